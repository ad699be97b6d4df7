"""Measure live sound: quality beside the offline result, processor time, delay through a pipe, and memory.

    python benchmarks/live.py CORPUS
    python benchmarks/live.py CORPUS --only enhancer pipe --model my-enhancer.safetensors

CORPUS holds speech/, noise/, music/, and the scripts that make and score sets.
"""

import argparse
import resource
import runpy
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from sonoprism import Enhancer, Separator
from sonoprism.audio import read_audio, resample
from sonoprism.audio.pipe import PipeReader, as_pcm
from sonoprism.metrics import si_sdr

RATE = 16000
BLOCK = 0.02  # seconds, as a sound card gives them
SPEECH = Path(__file__).parents[1] / "examples" / "conversation" / "three_voices.flac"


def blocks_of(audio, rate):
    return np.split(audio, range(round(BLOCK * rate), audio.shape[1], round(BLOCK * rate)), axis=1)


def pushed(live, audio):
    parts = [*map(live.push, blocks_of(audio, live.sample_rate)), live.flush()]
    return np.concatenate([part.sources for part in parts], axis=1)


def speech_at(rate, channels):
    return resample(read_audio(SPEECH)[0], RATE, rate).repeat(channels, 0)


def make(arguments, script, folder, count, *kinds):
    corpus, split = arguments.corpus, arguments.split
    sounds = "test" if split == "test" else "train"  # noise and music have no `valid`
    options = [word for kind in kinds for word in (f"--{kind}", corpus / kind / sounds)]
    command = [sys.executable, corpus / script, corpus / "speech" / split, folder, "--count", str(count)]
    subprocess.run([*command, *options], check=True)


def show_cost(pipeline):
    for rate, channels in (16000, 1), (48000, 1), (48000, 2):
        audio, live, before = speech_at(rate, channels), pipeline.live(rate), time.process_time()
        pushed(live, audio)
        share = (time.process_time() - before) / (audio.shape[1] / rate)
        print(f"  {rate} Hz, {channels} channels: {share:.0%} of a core, latency {live.latency:.2f} s")


def enhancer(arguments, folder):
    """Mixtures of 3 to 6 s, so the start of a stream, where it has no past, weighs much."""
    make(arguments, "make_mixtures.py", folder, arguments.mixtures, "noise")
    model, scores = Enhancer.load(arguments.model), []
    for path in sorted(folder.glob("mix/*.wav")):
        mixture, speech = read_audio(path)[0], read_audio(folder / "s1" / path.name)[0][0]
        versions = mixture, model.enhance(mixture, RATE).sources, pushed(model.live(RATE), mixture)
        scores.append([si_sdr(version[0], speech) for version in versions])
    before, offline, live = np.mean(scores, 0)
    print(f"  SI-SDR improvement: {live - before:.2f} dB live, {offline - before:.2f} dB offline")
    show_cost(model)


def separator(arguments, folder):
    make(arguments, "make_conversations.py", folder, arguments.conversations, "noise", "music")
    scoring = runpy.run_path(str(arguments.corpus / "score_conversations.py"))
    model, frame = Separator.load(arguments.model), scoring["FRAME"]
    for people in arguments.people:
        scores, speakers = {"live": [], "offline": []}, people if people > 2 else None
        for path in sorted(folder.glob(f"mix/*-of-{people}*.wav")):
            mixture = read_audio(path)[0]
            voices = scoring["framed"](sorted((folder / "voices" / path.stem).iterdir()))
            live = pushed(model.live(RATE, speakers=speakers), mixture)
            for name, tracks in (
                ("live", live),
                ("offline", model.separate(mixture, RATE, speakers=speakers).sources),
            ):
                framed = tracks[:, : voices.shape[1] * frame].reshape(len(tracks), -1, frame)
                scores[name].append(scoring["score"](voices, framed))
        for name, own in scores.items():
            print(f"  {len(own)} of {people} people, {name}: {scoring['line'](scoring['summary'](own))}")
    show_cost(model)


def pipe(arguments, folder):
    """From the moment at which a sample is spoken to that at which it has left the command."""
    for rate, channels in (16000, 1), (48000, 2):
        delays = pipe_delays(speech_at(rate, channels)[:, : 10 * rate], rate, arguments.model)
        print(
            f"  WAV, {rate} Hz, {channels} channels: the oldest sample of a step is {np.median(delays):.3f} s"
            f" behind (median), {max(delays):.3f} s at worst"
        )


def pipe_delays(audio, rate, model):
    header = b"RIFF\xff\xff\xff\xffWAVE"
    fields = (1, 2), (len(audio), 2), (rate, 4), (2 * len(audio) * rate, 4), (2 * len(audio), 2), (16, 2)
    header += b"fmt \x10\0\0\0" + b"".join(n.to_bytes(size, "little") for n, size in fields)  # 16 bits
    command = [
        sys.executable,
        "-m",
        "sonoprism",
        "enhance",
        "-",
        "-o",
        "-",
        *["--model", model] * bool(model),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(header + b"data\xff\xff\xff\xff")
        process.stdin.flush()
        reader = PipeReader(process.stdout)  # its header comes once the model has loaded
        began, samples, delays = time.monotonic(), 0, []

        def speak():
            for index, data in enumerate(as_pcm(blocks_of(audio, rate)), 1):
                time.sleep(max(began + index * BLOCK - time.monotonic(), 0))
                process.stdin.write(data)
                process.stdin.flush()
            process.stdin.close()

        threading.Thread(target=speak).start()
        step = round(Enhancer.pace.step * rate)
        for block in reader.blocks():
            if samples % step == 0:
                delays.append(time.monotonic() - began - samples / rate)
            samples += block.shape[1]
    assert process.returncode == 0 and samples == audio.shape[1]
    return delays


def memory(arguments, folder):
    """Resident memory. A peak would hide the second model's growth under the first's."""
    audio = speech_at(RATE, 1)
    repeats = max(round(arguments.minutes * 15 * RATE / audio.shape[1]), 1)
    for kind in Enhancer, Separator:
        live, sizes = kind.load(arguments.model).live(RATE), []
        for _ in range(4):
            before = time.process_time()
            for _ in range(repeats):
                for block in blocks_of(audio, RATE):
                    live.push(block)
            sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 20)
        print(f"  {kind.__name__}: MB after each quarter of {arguments.minutes:g} minutes: {sizes}")
        share = (time.process_time() - before) / (repeats * audio.shape[1] / RATE)
        print(f"  {kind.__name__}: {share:.0%} of a core in the last quarter")


def main():
    parts = {part.__name__: part for part in (enhancer, separator, pipe, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=["enhancer", "separator", "pipe"])
    parser.add_argument("--model", help="for every part that runs; each takes its own default otherwise")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--mixtures", type=int, default=60)
    parser.add_argument("--conversations", type=int, default=48, help="three in eight are of two people")
    parser.add_argument("--people", type=int, nargs="+", default=[2], help="above 2, the number is given")
    parser.add_argument("--minutes", type=float, default=60, help="of sound, for memory")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for name in arguments.only:
        print(name)
        with tempfile.TemporaryDirectory() as folder:
            parts[name](arguments, Path(folder))


if __name__ == "__main__":
    main()
