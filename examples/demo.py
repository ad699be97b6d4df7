"""Separate a conversation without being told how many people are in it, and score each person's track."""

import time
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from sonoprism import Separator
from sonoprism.audio import read_audio, write_audio
from sonoprism.metrics import si_sdr

CONVERSATION = Path(__file__).parent / "conversation"
VOICES = ("reader", "dealer", "driver")
OUTPUT = Path("demo-output")
COLUMNS = 60

(mixture,), rate = read_audio(CONVERSATION / "three_voices.flac")
seconds = len(mixture) / rate

separator = Separator.load()
started = time.perf_counter()
result = separator.separate(mixture, sample_rate=rate)
people = sorted({turn.track for turn in result.turns})
print(f"Found {len(people)} people in {seconds:.1f} s of talk, in {time.perf_counter() - started:.1f} s.\n")

moments = (np.arange(COLUMNS) + 0.5) * seconds / COLUMNS
for track in people:
    turns = [turn for turn in result.turns if turn.track == track]
    lane = ("#" if any(turn.start <= moment < turn.end for turn in turns) else "." for moment in moments)
    print(f"Speaker {track + 1}  {''.join(lane)}")

turns_file, *track_files = result.save(OUTPUT, "three_voices", overwrite=True)
write_audio(OUTPUT / "three_voices.wav", mixture, rate)

print("\nSI-SDR against each person's own recording, before and after:")
voices = [read_audio(CONVERSATION / f"{voice}.flac")[0][0] for voice in VOICES]
scores = np.array([[si_sdr(source, voice) for source in result.sources] for voice in voices])
for voice, track in zip(*linear_sum_assignment(scores, maximize=True), strict=True):
    before, after = si_sdr(mixture, voices[voice]), scores[voice, track]
    print(f"{track_files[track]}  {VOICES[voice]}  {before:5.1f} dB -> {after:5.1f} dB")
print(f"\nThe conversation is in {OUTPUT / 'three_voices.wav'}, and who spoke when in {turns_file}.")
