"""Write the sets that the other scripts in this folder score.

    apt-get install ktuberling-data pocketsphinx-testdata asterisk-core-sounds-{en,fr,it,ru}-g722
    python benchmarks/quality/make_sets.py CORPUS SETS

CORPUS holds speech/, noise/ and make_mixtures.py, which writes the 8 kHz sets and the set for enhancing.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import av
import numpy as np
from scipy.signal import fftconvolve

from sonoprism.audio import read_audio, resample, write_audio
from sonoprism.data.layouts import load_manifest, load_sounds
from sonoprism.data.reading import read_clip

RATE = 16000
ITEMS = 200
SHORTEST, LONGEST = 3 * RATE, 6 * RATE
LEVEL = 0.03
NOISE_DB = 10  # below the two voices together
ROOM_SECONDS = 0.45
CLIPS_PER_VOICE = 12
PROMPT_VOICES = ("en_US_f_Allison", "fr_CA_f_June", "it_IT_m_Carlo", "ru_RU_f_IvrvoiceRU")
WORD_LANGUAGES = ("ca", "da", "de", "el", "en", "fr", "gl", "lt", "nn", "ru", "sl", "uk", "wa")


def read_mono(path):
    audio, rate = read_audio(path)
    return resample(audio[0], rate, RATE)


def read_g722(path):
    with av.open(path, format="g722") as file:
        return np.concatenate([frame.to_ndarray()[0] for frame in file.decode()]) / 32768


def trimmed(audio):
    """Without the silence at either end, which would make the mixtures easier."""
    loud = np.flatnonzero(np.abs(audio) > 0.03 * np.abs(audio).max())
    return audio[loud[0] : loud[-1] + 1]


def write_voice(folder, utterances):
    """Join utterances into clips of at least 4 s."""
    folder.mkdir(parents=True, exist_ok=True)
    pending, written = [], 0
    for utterance in utterances:
        pending += [trimmed(utterance), np.zeros(RATE // 20)]
        if sum(map(len, pending)) >= 4 * RATE:
            write_audio(folder / f"{written:02}.wav", np.concatenate(pending)[:LONGEST], RATE)
            pending, written = [], written + 1
        if written == CLIPS_PER_VOICE:
            return


def write_outside_voices(share, output):
    """Sentences from a studio or a desk, and lists of words that translators recorded themselves."""
    for voice in PROMPT_VOICES:
        prompts = sorted((share / "asterisk/sounds" / voice).glob("vm-*.g722"))
        write_voice(output / "sentences" / voice, map(read_g722, prompts))
    for voice in "cards", "librivox":
        recordings = sorted((share / "pocketsphinx/test/data" / voice).glob("*.wav"))
        write_voice(output / "sentences" / voice, map(read_mono, recordings))
    for language in WORD_LANGUAGES:
        words = sorted((share / "ktuberling/sounds" / language).iterdir())
        write_voice(output / "words" / language, map(read_mono, words))


def at_level(audio, decibels):
    return audio * (LEVEL * 10 ** (decibels / 20) / audio.std())


def in_room(audio, random):
    """With as much reverberation as direct sound."""
    tail = random.randn(round(ROOM_SECONDS * RATE))
    tail *= 1e-3 ** np.linspace(0, 1, len(tail))
    return fftconvolve(audio, np.r_[1, np.zeros(60), tail / np.linalg.norm(tail)])[: len(audio)]


def write_pairs(speech, output, noises=None, room=False, rate=RATE, items=ITEMS, seed=0, prefix=""):
    """Two talkers, fully overlapped and up to 5 dB apart: the pairs that make_mixtures.py draws."""
    voices = defaultdict(list)
    for item in load_manifest(speech).items:
        if item.samples >= SHORTEST:
            voices[item.speaker].append(item.sources[0])
    voices = list(voices.values())
    random, noise_random = np.random.RandomState(seed), np.random.RandomState(seed + 1)
    for index in range(items):
        pair = [voices[n] for n in random.choice(len(voices), 2, replace=False)]
        clips = [read_clip(paths[random.randint(len(paths))], 0, LONGEST) for paths in pair]
        clips = [in_room(clip, noise_random) if room else clip for clip in clips]
        samples, gap = min(map(len, clips)), random.uniform(-5, 5)
        sources = [at_level(clips[0][:samples], gap / 2), at_level(clips[1][:samples], -gap / 2)]
        mixture = sum(sources)
        if noises:
            item = noises[noise_random.randint(len(noises))]
            noise = np.resize(
                np.roll(read_clip(item.sources[0]), noise_random.randint(item.samples)), samples
            )
            mixture = mixture + noise * (mixture.std() / noise.std() * 10 ** (-NOISE_DB / 20))
        for name, audio in zip(("mix", "s1", "s2"), (mixture, *sources), strict=True):
            (output / name).mkdir(parents=True, exist_ok=True)
            write_audio(output / name / f"{prefix}{index:04}.wav", resample(audio, RATE, rate), rate)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--share", type=Path, default=Path("/usr/share"), help="where Debian's packages are")
    arguments = parser.parse_args()
    corpus, sets = arguments.corpus, arguments.sets
    speech, noise = corpus / "speech/test", corpus / "noise/test"

    def make_mixtures(*options):
        subprocess.run([sys.executable, corpus / "make_mixtures.py", *options], check=True)

    make_mixtures(speech, sets / "test-8k")
    make_mixtures(speech, sets / "enhance", "--noise", noise)
    make_mixtures(speech, sets / "enhance-music", "--noise", corpus / "music/test")
    write_pairs(speech, sets / "test-16k")
    write_pairs(speech, sets / "test-16k-noise", load_sounds(noise).items)
    write_pairs(speech, sets / "test-16k-room", room=True)
    write_outside_voices(arguments.share, sets / "voices")
    for kind in "sentences", "words":
        make_mixtures(sets / "voices" / kind, sets / f"outside-{kind}-8k")
        write_pairs(sets / "voices" / kind, sets / f"outside-{kind}-16k")


if __name__ == "__main__":
    main()
