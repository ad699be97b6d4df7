"""Separate a clip of two people talking at once, and score the tracks against the original voices."""

import time
from pathlib import Path

import numpy as np

from sonoprism import Separator
from sonoprism.audio import read_audio, write_audio
from sonoprism.metrics import match_tracks, si_sdr

CLIP = Path(__file__).parent / "clip"
VOICES = ("reader", "digits")
OUTPUT = Path("demo-output")

(mixture,), rate = read_audio(CLIP / "two_voices.flac")
references = np.concatenate([read_audio(CLIP / f"{voice}.flac")[0] for voice in VOICES])

separator = Separator.load()
started = time.perf_counter()
result = separator.separate(mixture, sample_rate=rate)
print(f"Separated {len(mixture) / rate:.1f} s of two voices in {time.perf_counter() - started:.2f} s\n")

result.save(OUTPUT, "two_voices", overwrite=True)
write_audio(OUTPUT / "two_voices.wav", mixture, rate)

gains = []
for voice, reference, track in zip(VOICES, references, match_tracks(result.sources, references), strict=True):
    before, after = si_sdr(mixture, reference), si_sdr(result.sources[track], reference)
    gains.append(after - before)
    print(f"{OUTPUT}/two_voices_{track + 1}.wav  {voice:<7} SI-SDR {before:5.1f} dB -> {after:4.1f} dB")
print(f"\nSI-SDR improvement: {np.mean(gains):.1f} dB. The mixture is in {OUTPUT}/two_voices.wav.")
