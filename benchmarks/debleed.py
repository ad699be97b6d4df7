"""Score `sonoprism debleed` on simulated microphones, beside a plain mask from the ratio of their powers.

    python benchmarks/debleed.py CORPUS valid|test [--scenes dry room ...] [--takes N]
    python benchmarks/debleed.py CORPUS test --hours 2      time and memory
    python benchmarks/debleed.py CORPUS valid --scenes together together-moving --network NAME

Each take is a conversation of two, three or four people in turn. Every talker reaches every other
microphone 12 dB lower, and noise is 45 dB below a guest. The reference is the talker at their own microphone.

--network adds the most that a separator could gain on the outputs: in each half second, the reference picks
the best of the output, one of the network's tracks, and the output less one.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soxr
from scipy import signal

import sonoprism
from sonoprism.audio import read_audio, resample, write_audio
from sonoprism.audio.writer import AudioWriter
from sonoprism.metrics import si_sdr

RATE, LEVEL = 16000, 0.04


@dataclass(frozen=True)
class Scene:
    bleed_db: float = -12
    own_db: float | None = None  # direct sound over reverberation at the talker's microphone; None is dry
    measured: bool = False  # the reverberation is a real room's
    host_db: float = 0
    gains_db: float = 0  # the most that a microphone's gain differs by, either way
    noise_db: float = -45
    seconds: float = 60
    together: bool = False  # everyone talks all the time
    moving: float = 0  # metres that talkers sway by
    knocks: int = 0  # on each microphone, as loud as its talker, and heard by no other
    apart: float = 0  # seconds between the first recorder's start and the others'
    missed: float = 0  # seconds of the talk that are over before the last recorder starts
    ppm: float = 0
    rates: tuple[int, ...] = (RATE,)
    one_file: bool = False  # a channel each


ROOM = Scene(own_db=15)
HOST = replace(ROOM, host_db=-10)
SCENES = {
    "dry": Scene(),
    "dry-host": Scene(host_db=-10),
    "room": ROOM,
    "room-host": HOST,
    "real-room-host": replace(HOST, measured=True),
    "far-host": replace(HOST, own_db=5),
    "gains": replace(HOST, gains_db=12),
    "starts": replace(HOST, apart=180),
    "late": replace(HOST, seconds=80, missed=30),
    "drift": replace(HOST, ppm=100),
    "rates": replace(HOST, rates=(48000, 44100, 16000, 22050), apart=5),
    "all": replace(HOST, gains_db=12, apart=180, ppm=100, rates=(48000, 44100, 16000, 22050)),
    "short": replace(HOST, seconds=20),
    "together": replace(HOST, together=True, seconds=20),
    "knocks": replace(HOST, knocks=10),
    "moving": replace(HOST, moving=0.03),
    "together-moving": replace(HOST, together=True, seconds=20, moving=0.03),
    "no-bleed": replace(HOST, bleed_db=-np.inf),
    "no-bleed-channels": replace(HOST, bleed_db=-np.inf, one_file=True),
}


class Studio:
    def __init__(self, corpus, split):
        self.tools = runpy.run_path(corpus / "make_conversations.py")
        self.speakers = sorted((corpus / "speech" / split).iterdir())
        self.noises = self.tools["sounds"](corpus / "noise" / ("test" if split == "test" else "train"))
        self.room = self.tools["read"](corpus / "rir" / "seminar_room.flac")

    def voices(self, scene, people, random):
        """(people, samples), each at one level while it speaks."""
        folders = random.choice(self.speakers, people, replace=False)
        talkers, samples = [self.tools["Talker"](folder, random) for folder in folders], scene.seconds * RATE
        if scene.together:
            turns = [(who, 0, talker.say(1.3 * scene.seconds)) for who, talker in enumerate(talkers)]
        else:
            turns = self.tools["converse"](talkers, 0.5, random)
        voices = np.zeros((people, samples + 40 * RATE))
        for who, start, speech in turns:
            if start < samples:
                voices[who, start : start + len(speech)] = speech
        voices = voices[:, :samples]
        return voices if voices.std(1).min() > 0.2 else self.voices(scene, people, random)

    def response(self, scene, direct_db, delay, seconds, random):
        """Of unit energy. The direct sound comes `delay` samples late, which need not be whole."""
        taps = np.arange(int(seconds * RATE)) - 32 - delay
        direct = np.sinc(taps) * np.exp(-((taps / 12) ** 2))
        if scene.own_db is not None:
            tail = random.randn(len(taps)) * 1e-3 ** (taps / len(taps))
            if scene.measured:  # the same decay at each frequency, with other phases for each path
                *_, spectra = signal.stft(self.room[80 : 80 + RATE], nperseg=128)
                tail = signal.istft(spectra * np.exp(2j * np.pi * random.rand(*spectra.shape)))[1]
                tail, direct = np.r_[np.zeros(int(delay) + 64), tail], np.pad(direct, (0, 2 * RATE))
                direct = direct[: len(tail)]
            else:
                tail *= taps > 32
            direct = direct + tail / np.linalg.norm(tail) * 10 ** (-direct_db / 20)
        return direct / np.linalg.norm(direct)

    def record(self, scene, take):
        """What each microphone hears, and its own talker's part of that: (people, samples), on one clock."""
        people, random = 2 + take % 3, np.random.RandomState(take)
        voices = LEVEL * self.voices(scene, people, random)
        voices[0] *= 10 ** (scene.host_db / 20)
        heard, own, echo = np.zeros_like(voices), np.zeros_like(voices), random.uniform(0.3, 0.6)
        for mic, talker in np.ndindex(people, people):
            near = mic == talker
            delay = 0 if near else random.uniform(0.002, 0.008) * RATE
            response = self.response(scene, scene.own_db if near else 0, delay, echo, random)
            sound = signal.fftconvolve(voices[talker], response)[: voices.shape[1]]
            if near:
                own[mic] = sound
            else:
                sway = swayed(sound, scene.moving, random) if scene.moving else sound
                heard[mic] += 10 ** (scene.bleed_db / 20) * sway
        if scene.knocks:
            own += [knocks(scene.knocks, len(sound), np.abs(sound).max(), random) for sound in own]
        noises = map(self.tools["read"], random.choice(self.noises, people, replace=False))
        noises = [np.resize(noise, own.shape[1]) for noise in noises]
        noises = LEVEL * 10 ** (scene.noise_db / 20) * np.array(noises)
        gains = 10 ** (random.uniform(-1, 1, (people, 1)) * scene.gains_db / 20)
        if scene.bleed_db == -np.inf:  # then the right output is the input
            own, noises = own + noises, 0
        return gains * (heard + own + noises), gains * own


def knocks(count, samples, peak, random):
    """Dull thumps of 50 ms, as through a stand."""
    sound, decay = np.zeros(samples), np.geomspace(1, 0.01, RATE // 20)
    for start in random.randint(0, samples - len(decay), count):
        sound[start : start + len(decay)] = decay * signal.lfilter([1], [1, -0.9], random.randn(len(decay)))
    return sound * peak / np.abs(sound).max()


def swayed(sound, metres, random):
    """Its path is longer or shorter by a random amount, which changes every 2 s."""
    knots = np.arange(0, len(sound) + 2 * RATE, 2 * RATE)
    late = np.interp(np.arange(len(sound)), knots, random.uniform(-1, 1, len(knots)) * metres / 343 * RATE)
    fine = soxr.resample(sound, 1, 16)
    return np.interp(16 * (np.arange(len(sound)) - late), np.arange(len(fine)), fine)


def on_own_clock(scene, mic, sounds):
    """(rows, samples) as recorder `mic` keeps them, and its rate. The first starts early, and hears hiss."""
    rate, error = scene.rates[mic % len(scene.rates)], scene.ppm * 1e-6 * (0, 1, 0.37, 0.8)[mic]
    if scene.apart:
        before, after = (int(RATE * scene.apart * share) for share in ((1, 0.31, 0, 0.7)[mic], 0.1 * mic))
        sounds = np.pad(sounds, [(0, 0), (before, after)])
        hiss = np.random.RandomState(mic).randn(sounds.shape[1])
        sounds[0] += 1e-3 * sounds[1].std() * hiss
    return soxr.resample(sounds.T, RATE, rate * (1 + error)).T if rate != RATE or error else sounds, rate


def power_ratio_mask(heard):
    """It is given the microphones on one clock, which `debleed` has to find."""
    *_, spectra = signal.stft(heard, nperseg=1024, noverlap=768)
    powers = np.abs(spectra) ** 2 + 1e-20
    return signal.istft(spectra * powers / powers.sum(0), noverlap=768)[1][:, : heard.shape[1]]


def at_best_with(separator, output, reference, rate):
    from sonoprism.separation.local import fit_gains

    output, reference = (resample(sound, rate, RATE) for sound in (output, reference))
    tracks = fit_gains(separator.separate(output, RATE, raw=True).sources, output)
    choices, starts = np.stack([output, *tracks, *(output - tracks)]), np.arange(0, len(output), RATE // 2)
    best = np.add.reduceat((choices - reference) ** 2, starts, axis=1).argmin(0).repeat(RATE // 2)
    return si_sdr(np.choose(best[: len(output)], choices), reference)


def debleed(paths, folder):
    """The outputs' paths, the command's seconds on a processor, and its peak memory in MB."""
    command = [sys.executable, "-m", "sonoprism", "debleed", *paths, "-o", folder]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(messages)
    outputs = [folder / f"{path.stem}_debled.wav" for path in paths]
    return outputs, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def score(studio, scene, take, separator):
    """(microphones, columns): SI-SDR of the input, the plain mask, the command, and the separator at best."""
    heard, own = studio.record(scene, take)
    files = [
        on_own_clock(scene, mic, np.stack(pair)) for mic, pair in enumerate(zip(heard, own, strict=True))
    ]
    files[-1] = files[-1][0][:, round(scene.missed * files[-1][1]) :], files[-1][1]
    heard[-1, : round(scene.missed * RATE)] = own[-1, : round(scene.missed * RATE)] = 0
    with tempfile.TemporaryDirectory() as folder:
        inputs = [(heard, RATE)] if scene.one_file else [(sounds[0], rate) for sounds, rate in files]
        paths = [Path(folder, f"{number}.wav") for number in range(len(inputs))]
        for path, (sound, rate) in zip(paths, inputs, strict=True):
            write_audio(path, sound, rate)
        outputs = [row for path in debleed(paths, Path(folder))[0] for row in read_audio(path)[0]]
    rows = []
    for mic, (masked, output, (sounds, rate)) in enumerate(
        zip(power_ratio_mask(heard), outputs, files, strict=True)
    ):
        rows.append([si_sdr(heard[mic], own[mic]), si_sdr(masked, own[mic]), si_sdr(output, sounds[1])])
        if separator:
            rows[-1].append(at_best_with(separator, output, sounds[1], rate))
    return rows


def measure_long(studio, hours, people, late):
    """Microphones at 48 kHz, each on its own clock. They repeat 100 s of talk, each time shifted."""
    heard, own = studio.record(replace(HOST, seconds=100), people - 2)
    heard, repeats = heard.astype(np.float32), round(36 * hours)
    rates = [48000 * (1 + ppm * 1e-6) for ppm in (0, 100, 37, 80)[:people]]

    shifts = np.random.RandomState(0).randint(heard.shape[1], size=repeats)

    def blocks(sound, rate):
        stream = soxr.ResampleStream(RATE, rate, 1)
        for n in range(int(late and rate == rates[-1]), repeats):
            yield stream.resample_chunk(np.roll(sound, shifts[n]).astype(np.float32), n == repeats - 1)

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{mic}.wav") for mic in range(people)]
        for path, sound, rate in zip(paths, heard, rates, strict=True):
            with AudioWriter(path, 48000, 1) as writer:
                for block in blocks(sound, rate):
                    writer.write(block[None])
        started = time.monotonic()
        outputs, seconds, megabytes = debleed(paths, Path(folder))
        print(f"{hours} h: {megabytes:.0f} MB, {seconds:.0f} s of CPU, {time.monotonic() - started:.0f} s")
        for path, sound, rate in zip(outputs, own, rates, strict=True):
            start, scores = 0, []
            for reference in blocks(sound, rate):
                output = np.memmap(path, np.float32, "r", data_offset(path) + 4 * start, len(reference))
                start += len(reference)
                scores.append(si_sdr(output.astype(np.float64), reference.astype(np.float64)))
            print(f"  SI-SDR of each 100 s: median {np.median(scores):.1f} dB, worst {min(scores):.1f}")


def data_offset(path):
    with path.open("rb") as file:
        return file.read(4096).index(b"data") + 8


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("split", choices=["valid", "test"])
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=list(SCENES))
    parser.add_argument("--takes", type=int, default=3)
    parser.add_argument("--hours", type=float)
    parser.add_argument("--people", type=int, choices=[2, 3, 4], default=4, help="with --hours")
    parser.add_argument("--late", action="store_true", help="with --hours: one recorder misses 100 s")
    parser.add_argument("--network", metavar="NAME|PATH")
    arguments = parser.parse_args()
    studio = Studio(arguments.corpus, arguments.split)
    if arguments.hours:
        return measure_long(studio, arguments.hours, arguments.people, arguments.late)
    separator = arguments.network and sonoprism.Separator.load(arguments.network)
    columns = ["Scene", "Input", "Power ratio", "debleed", *["With the network, at best"] * bool(separator)]
    print(
        f"SI-SDR in dB, as mean / worst microphone\n\n| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|"
    )
    for name in arguments.scenes:
        scores = np.concatenate(
            [score(studio, SCENES[name], take, separator) for take in range(arguments.takes)]
        )
        cells = [f"{column.mean():.1f} / {column.min():.1f}" for column in scores.T]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
