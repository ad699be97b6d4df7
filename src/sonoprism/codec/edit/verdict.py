"""Whether an edit worked, from its audio and the recording's. Nothing here is used to make an edit.

The pitch is tracked by torch-yin. The energy on the old and the new harmonics comes from plain spectra.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torchyin
from scipy import fft, ndimage

from sonoprism.audio import resample

STEP_SECONDS = 0.02
RATE = 16000  # of the spectra
LOWEST_HZ, HIGHEST_HZ = 30.0, 4200.0  # that the tracker hears
LAGS_A_PERIOD = 60  # the tracker's lags are whole samples, so this many keep it within 15 cents
APERIODICITY = 0.25
QUARTER_TONE = 50  # cents
BAND_SHARE = 0.01  # of a harmonic's frequency, either side
AUDIBLE_DB = -30.0  # under the note's loudest frame
SHORTEST_NOTE_STEPS = 8

OLD_ENERGY_AT_MOST = 0.03
HEARD_OLD_AT_MOST, HEARD_NEW_AT_LEAST = 0.05, 0.7
LEVEL_WITHIN_DB = 6.0
LOST_DB = -15.0
TINY = 1e-15

Outcome = Literal["worked", "partial", "failed"]


@dataclass(frozen=True)
class Neighbour:
    """A sound that stays, and overlaps one that moves."""

    hertz: float
    start: float  # seconds
    end: float

    def sounds_at(self, seconds: np.ndarray) -> np.ndarray:
        return (self.start <= seconds) & (seconds <= self.end)


@dataclass(frozen=True)
class Claim:
    """That the sound at `hertz` moved by `ratio`. It says where to look, and nothing of what is found."""

    channel: int
    seconds: np.ndarray
    hertz: np.ndarray
    ratio: float
    harmonic: bool
    others: tuple[Neighbour, ...] = ()


@dataclass(frozen=True)
class Reading:
    """Of one note. None means that there was nothing to measure."""

    channel: int
    start_seconds: float
    end_seconds: float
    measured_hz: float  # the old pitch
    heard_hz: float | None  # the tracker's median in the edited audio
    heard_new: float | None  # of the time in which the tracker hears the old pitch in the recording
    heard_old: float | None
    old_energy: float | None  # on the old harmonics, over that on the old and the new
    source_db: float | None  # on the old harmonics, against the recording
    target_db: float  # on the new harmonics, against the old ones in the recording
    kept_db: float | None  # everything else, against the recording, if that is a tenth of it or more
    energy: float  # of the note in the recording

    @property
    def shortfalls(self) -> list[str]:
        old, heard_old, heard_new, kept = (
            self.old_energy or 0,
            self.heard_old or 0,
            self.heard_new,
            self.kept_db or 0,
        )
        checks = {
            f"{old:.1%} of the harmonic energy is still at the old pitch": old >= OLD_ENERGY_AT_MOST,
            f"the old pitch is heard {heard_old:.0%} of the time": heard_old > HEARD_OLD_AT_MOST,
            f"the new pitch is heard only {heard_new or 0:.0%} of the time": (
                heard_new is not None and heard_new < HEARD_NEW_AT_LEAST
            ),
            f"the note's level changed by {self.target_db:+.1f} dB": abs(self.target_db) > LEVEL_WITHIN_DB,
            f"the other sound fell by {-kept:.1f} dB": kept < -LEVEL_WITHIN_DB,
        }
        return [words for words, missed in checks.items() if missed]

    @property
    def outcome(self) -> Outcome:
        if not self.shortfalls:
            return "worked"
        stays = (self.old_energy or 0) > 0.5 or (self.heard_old or 0) > max(
            self.heard_new or 0, HEARD_OLD_AT_MOST
        )
        return "failed" if stays or self.target_db < LOST_DB else "partial"


def overall(readings: Sequence[Reading]) -> Outcome:
    outcomes = {reading.outcome for reading in readings}
    return outcomes.pop() if len(outcomes) == 1 else "partial"


def judge(
    before: np.ndarray,
    after: np.ndarray,
    rate: int,
    claims: Sequence[Claim],
    asked: tuple[float, float, float] | None = None,
) -> list[Reading]:
    """Both are (channels, samples). `asked` is the old pitch, and the times between which it was to move.

    A note that the tracker hears at that pitch is judged even if no claim covers it.
    """
    readings = []
    for channel in range(len(before)):
        own = [claim for claim in claims if claim.channel == channel]
        old, new = (resample(audio[channel], rate, RATE) for audio in (before, after))
        highest = max(claim.hertz.max() * max(1, claim.ratio) for claim in claims)
        lowest = min(claim.hertz.min() * min(1, claim.ratio) for claim in claims)
        tracker = Tracker(lowest, highest)
        heard = tracker.track(old, 0, math.ceil(len(old) / RATE / STEP_SECONDS))
        for claim in own + (_unclaimed(old, heard, own, asked, claims[0], channel) if asked else []):
            readings.append(_read(old, new, heard, claim, tracker))
    return sorted(readings, key=lambda reading: (reading.start_seconds, reading.channel))


class Tracker:
    """Its range reaches over an octave beyond both pitches, so that it can hear a wrong one."""

    def __init__(self, lowest_hz: float, highest_hz: float) -> None:
        self.lowest, self.highest = (
            max(LOWEST_HZ, min(60, lowest_hz / 2.2)),
            min(HIGHEST_HZ, max(2000, 2.2 * highest_hz)),
        )
        self.rate = RATE * min(6, math.ceil(LAGS_A_PERIOD * highest_hz / RATE))

    def track(self, audio: np.ndarray, first: int, end: int) -> np.ndarray:
        """The pitch at each step, or 0."""
        reach, step = round(RATE / self.lowest), round(RATE * STEP_SECONDS)
        pitches = []
        for start in range(first, end, 250):
            count = min(250, end - start)
            excerpt = _excerpt(audio, start * step - reach, (start + count) * step + reach)
            excerpt = resample(excerpt / (np.abs(excerpt).max() + TINY), RATE, self.rate).astype(np.float32)
            found = torchyin.estimate(
                excerpt, self.rate, self.lowest, self.highest, STEP_SECONDS, APERIODICITY
            )
            pitches.append(found.numpy()[:count])
        return np.concatenate(pitches)


def _excerpt(audio: np.ndarray, first: int, end: int) -> np.ndarray:
    inside = audio[max(0, first) : max(0, end)]
    return np.pad(inside, (max(0, -first), end - max(0, first) - len(inside)))


def _cents(hertz: np.ndarray, reference: np.ndarray | float) -> np.ndarray:
    ratio: np.ndarray = np.maximum(hertz, 1) / reference
    return 1200 * np.abs(np.log2(ratio))


def _steps(claim: Claim, count: int) -> np.ndarray:
    first, last = (min(count - 1, round(seconds / STEP_SECONDS)) for seconds in claim.seconds[[0, -1]])
    return np.arange(first, last + 1)


def _unclaimed(
    audio: np.ndarray,
    heard: np.ndarray,
    claims: list[Claim],
    asked: tuple[float, float, float],
    like: Claim,
    channel: int,
) -> list[Claim]:
    """Stretches at the old pitch that the edit passed over. Vibrato that only touches it is too short."""
    (hertz, start, end), seconds = asked, np.arange(len(heard)) * STEP_SECONDS
    power = (_excerpt(audio, 0, len(heard) * round(RATE * STEP_SECONDS)).reshape(len(heard), -1) ** 2).mean(1)
    missed = (_cents(heard, hertz) < QUARTER_TONE - 10) & (start <= seconds) & (seconds <= end)
    missed &= power > power.max() * 10 ** (AUDIBLE_DB / 10)
    for claim in claims:
        missed[_steps(claim, len(heard))] = False
    runs = [run for (run,) in ndimage.find_objects(ndimage.label(missed)[0])]
    long = [run for run in runs if run.stop - run.start >= SHORTEST_NOTE_STEPS]
    claimed = [Claim(channel, seconds[run], heard[run], like.ratio, like.harmonic) for run in long]
    # Two notes of a chord can repeat at a lower pitch that nothing plays, and a tracker hears that one.
    return [claim for claim in claimed if _has_fundamental(audio, claim)]


def _has_fundamental(audio: np.ndarray, claim: Claim) -> bool:
    excerpt = audio[round(claim.seconds[0] * RATE) : round(claim.seconds[-1] * RATE)]
    power = np.abs(fft.rfft(excerpt * np.hanning(len(excerpt)))) ** 2
    near = _cents(fft.rfftfreq(len(excerpt), 1 / RATE), float(np.median(claim.hertz))) < 4 * QUARTER_TONE
    return bool(power[near].sum() > power.sum() * 10 ** (AUDIBLE_DB / 10))


def _read(old: np.ndarray, new: np.ndarray, heard: np.ndarray, claim: Claim, tracker: Tracker) -> Reading:
    steps = _steps(claim, len(heard))
    pitch = np.interp(steps * STEP_SECONDS, claim.seconds, claim.hertz)
    was, now = _energies(old, new, steps, pitch, claim)  # each (steps, 5)
    audible = was[:, 0] > was[:, 0].max() * 10 ** (AUDIBLE_DB / 10)
    tracked = audible & (_cents(heard[steps], pitch) < QUARTER_TONE)
    heard_now = tracker.track(new, steps[0], steps[-1] + 1)
    within = min(QUARTER_TONE, abs(1200 * math.log2(claim.ratio)) / 2)
    at_old, at_new = (
        _cents(heard_now, heard[steps].clip(1)) < within,
        _cents(heard_now, pitch * claim.ratio) < QUARTER_TONE,
    )
    (whole, alone, _, under, rest), (_, left, arrived, joined, kept) = was.sum(0), now.sum(0)
    arrived += max(0, joined - under)  # on a neighbour's harmonics, only what was added is the note's
    # A tracker follows one voice. It can't be asked for a note in a chord, or for one partial of a note.
    followed = tracked.copy()
    if rest >= whole / 10:
        followed &= claim.harmonic
        for other in claim.others:
            followed &= ~other.sounds_at(steps * STEP_SECONDS)
    in_range = tracker.lowest < pitch.min() * claim.ratio < tracker.highest / 1.1
    follows = in_range and followed.sum() > audible.sum() / 2
    loudness = was[:, 0] ** 0.3
    voiced = heard_now[audible & (heard_now > 0)]
    measurable = alone > whole / 100
    return Reading(
        channel=claim.channel,
        start_seconds=round(float(steps[0] * STEP_SECONDS), 2),
        end_seconds=round(float(steps[-1] * STEP_SECONDS), 2),
        measured_hz=float(np.average(pitch, weights=was[:, 0] + TINY)),
        heard_hz=float(np.median(voiced)) if follows and len(voiced) else None,
        heard_new=float(np.average(at_new, weights=loudness * followed)) if follows else None,
        heard_old=float(np.average(at_old, weights=loudness * tracked))
        if tracked.sum() > audible.sum() / 4 and within > 20
        else None,
        old_energy=float(left / (left + arrived + TINY)) if measurable else None,
        source_db=decibels(left, alone) if measurable else None,
        target_db=decibels(arrived, whole),
        kept_db=decibels(kept, rest) if rest > whole / 10 else None,
        energy=float(whole),
    )


def decibels(power: float, reference: float) -> float:
    return 10 * math.log10((power + TINY) / (reference + TINY))


def _energies(
    old: np.ndarray, new: np.ndarray, steps: np.ndarray, pitch: np.ndarray, claim: Claim
) -> np.ndarray:
    """(2, steps, 5), for both sounds: on the old harmonics; on those of them that are clear of the new ones;
    on the new harmonics; on the new ones that a neighbour shares, which the first three omit; elsewhere."""
    # The window is long enough to part the two fundamentals, and sees nothing outside the note.
    step, gap_hz = round(RATE * STEP_SECONDS), float(np.median(pitch)) * abs(claim.ratio - 1)
    size = fft.next_fast_len(round(RATE * np.clip(4.5 / max(gap_hz, 1), 0.1, 0.5)), real=True)
    notes = [
        np.pad(audio[steps[0] * step : (steps[-1] + 1) * step], (size // 2, size)) for audio in (old, new)
    ]
    frames = [np.lib.stride_tricks.sliding_window_view(note, size)[::step][: len(steps)] for note in notes]
    hertz, window = fft.rfftfreq(size, 1 / RATE).astype(np.float32), np.hanning(size).astype(np.float32)
    span = size // step | 1
    centre = ndimage.uniform_filter1d(pitch, span)
    swing = (ndimage.maximum_filter1d(pitch, span) - ndimage.minimum_filter1d(pitch, span)) / centre / 2
    every = max(1, span // 4)  # frames that overlap by more than three quarters say the same
    blocks = []
    for rows in np.array_split(np.arange(0, len(steps), every), len(steps) // (100 * every) + 1):
        share = (BAND_SHARE + swing[rows, None]).astype(np.float32)
        reach = np.maximum(1.5 * RATE / size, np.minimum(share * hertz, 0.2 * centre[rows, None]))
        here, there = (
            _distance(hertz, centre[rows, None] * ratio, claim.harmonic) for ratio in (1, claim.ratio)
        )
        shared = np.zeros(reach.shape, bool)
        for other in claim.others:
            during = other.sounds_at(steps[rows] * STEP_SECONDS)
            shared[during] |= _distance(hertz, other.hertz, claim.harmonic) < reach[during]
        on_old, on_new = (here < reach) & ~shared, (there < reach) & ~shared
        clear = on_old & (there > 1.5 * reach)
        joined, elsewhere = (there < reach) & shared, (here >= reach) & (there >= reach)
        masks = np.stack([on_old, clear, on_new, joined, elsewhere], -1).astype(np.float32)
        power = np.array([np.abs(fft.rfft(each[rows] * window)) ** 2 for each in frames]) / size**2
        blocks.append((power[:, :, None] @ masks)[:, :, 0])
    return np.concatenate(blocks, 1).repeat(every, 1)[:, : len(steps)].astype(np.float64)


def _distance(hertz: np.ndarray, pitch: np.ndarray | float, harmonic: bool) -> np.ndarray:
    number: np.ndarray = np.round(hertz / pitch)
    nearest = pitch * number.clip(1) if harmonic else pitch
    distance: np.ndarray = hertz - nearest
    return np.abs(distance)
