"""Find the notes of a recording, or its single tones, and follow their pitch."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import ndimage, signal

from sonoprism.codec.edit.peaks import FRAME_RATE, Peaks

QUARTER_TONE = 50  # cents
LOWEST_HZ = 25.0
MOST_AT_ONCE = 4
WEAKEST_SHARE = 0.01  # of a frame's energy, for a note under another
STRONG_PEAKS, DIVISORS = 4, np.arange(1, 6)  # a pitch is one of these peaks over one of these numbers
CLEAR = 0.02  # of the strongest peak, for a harmonic that vouches for a pitch
LEAP_CENTS, GAP_FRAMES = 130, 3  # the most that a note moves in a frame, and is lost for
SHORTEST_FRAMES, ATTACK_FRAMES = 5, 8
VIBRATO_FRAMES = 9  # about one cycle
STEP_CENTS, FALL_CENTS = 65, 250
ONSET_SHARE = 0.15  # of a note's energy is new, or gone, where another takes over
FAINTEST_DB = -45.0  # under the recording's loudest note
RESONANCE = 0.1  # of the peak level of the note above it
FAINT_FUNDAMENTAL = 0.01  # times n squared, of the energy of a note n times as high
ODD_SHARE = 0.003  # of the even harmonics' energy: the least on the 3rd, 5th... that vouches for a pitch
LEAD_FRAMES, TAIL_FRAMES = 3, 15  # added to a note where no other sounds


@dataclass(frozen=True, eq=False)
class Note:
    first: int  # frame
    hertz: np.ndarray  # (frames,)
    level: np.ndarray  # (frames,): the root of its partials' summed squared amplitudes
    harmonics: int  # the highest that it has

    @property
    def end(self) -> int:
        return self.first + len(self.hertz)

    @property
    def seconds(self) -> np.ndarray:
        return np.arange(self.first, self.end) / FRAME_RATE

    @cached_property
    def energy(self) -> float:
        return float(self.level @ self.level)

    @cached_property
    def centre(self) -> np.ndarray:
        """The pitch without its vibrato."""
        return ndimage.uniform_filter1d(self.hertz, VIBRATO_FRAMES)

    @cached_property
    def pitch(self) -> float:
        curve = self.centre if np.count_nonzero(self.level) > 3 * VIBRATO_FRAMES else self.hertz
        return float(np.quantile(curve, 0.5, weights=self.level + 1e-12, method="inverted_cdf"))

    @cached_property
    def wobble(self) -> float:
        """The depth of its vibrato, in cents."""
        return float(np.sqrt(2 * np.average(cents(self.hertz, self.centre) ** 2, weights=self.level + 1e-12)))

    def overlap(self, other: Note) -> int:
        return min(self.end, other.end) - max(self.first, other.first)

    def pitch_near(self, hertz: float) -> float | None:
        """Its own pitch, if that is within a quarter tone. A glide that passes through `hertz` gives that."""
        if abs(cents(self.pitch, hertz)) <= QUARTER_TONE:
            return self.pitch
        loud = self.centre[self.level > self.level.max() / 10]
        glides = np.ptp(cents(loud, hertz)) > 3 * QUARTER_TONE
        return (
            hertz if glides and (np.abs(cents(loud, hertz)) < QUARTER_TONE).sum() >= SHORTEST_FRAMES else None
        )

    def part(self, first: int, end: int) -> Note:
        """Between two frames of the recording. Beyond its own ends, the pitch is held and the level is 0."""
        frames, own = np.arange(first, end), np.arange(self.first, self.end)
        return Note(
            first,
            np.interp(frames, own, self.hertz),
            np.interp(frames, own, self.level, 0, 0),
            self.harmonics,
        )


def cents(hertz: np.ndarray | float, reference: np.ndarray | float) -> np.ndarray:
    return np.asarray(1200 * np.log2(hertz / reference))


def find_notes(peaks: Peaks) -> list[Note]:
    """Harmonic sounds, up to four at once, in the order in which they start."""
    amplitude, whole = peaks.amplitude.copy(), (peaks.amplitude**2).sum(1)
    heard = np.zeros((3, len(whole), MOST_AT_ONCE), np.float32)
    for voice in range(MOST_AT_ONCE):
        busy = np.flatnonzero((amplitude**2).sum(1) > WEAKEST_SHARE * whole)
        for frames in np.array_split(busy, len(busy) // 500 + 1):
            hertz, numbers = _strongest_pitch(peaks.hertz[frames], amplitude[frames])
            energy = (amplitude[frames] ** 2 * (numbers > 0)).sum(1)
            level = np.sqrt(energy) * (energy > WEAKEST_SHARE * whole[frames])
            heard[:, frames, voice] = hertz, level, numbers.max(1)
            amplitude[frames] *= numbers == 0
    pieces = [piece for track in _link(*heard) for piece in _split_at_steps(track)]
    notes = [_at_heard_pitch(note, peaks) for note in _audible(_merge(pieces, peaks))]
    return _widen(_without_resonances(notes))


def find_tones(peaks: Peaks, around_hz: float | None = None) -> list[Note]:
    """Single sinusoids: the strongest of each frame, and any within a major third of `around_hz`."""
    wanted = np.arange(peaks.hertz.shape[1]) < MOST_AT_ONCE
    if around_hz:
        wanted = wanted | (np.abs(cents(peaks.hertz, around_hz)) < 400)
    tracks = _link(
        peaks.hertz, peaks.amplitude * wanted * (peaks.hertz > LOWEST_HZ), np.ones_like(peaks.hertz)
    )
    return _widen(_audible([piece for track in tracks for piece in _split_at_steps(track)]))


def _numbers(hertz: np.ndarray, pitch: np.ndarray | float) -> np.ndarray:
    """Which harmonic of `pitch` each frequency is; 0 for none. A stiff string's are a little sharp."""
    numbers = np.round(hertz / pitch)
    return numbers * (np.abs(hertz - numbers * pitch) < np.minimum(2 + 0.012 * hertz, 0.2 * pitch))


def _strongest_pitch(hertz: np.ndarray, amplitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, the pitch whose harmonics hold the most loudness, and its number for each peak."""
    frames = np.arange(len(hertz))
    strong = np.take_along_axis(hertz, np.argsort(-amplitude)[:, :STRONG_PEAKS], 1)
    pitches = (strong[..., None] / DIVISORS.astype(np.float32)).reshape(-1, STRONG_PEAKS * len(DIVISORS))
    numbers = _numbers(hertz[:, None], pitches[..., None]) * (amplitude[:, None] > 0)
    # The gentle slope gives a tie to the higher pitch, since a lower octave explains all that it does.
    scores = (amplitude[:, None] ** 0.8 * (numbers > 0) * np.maximum(numbers, 1) ** -0.2).sum(2)
    # With no fundamental, harmonics 2 to 6 alone may be a major chord.
    clear = numbers * (amplitude > CLEAR * amplitude.max(1, keepdims=True))[:, None]
    first, second, third, fifth, seventh = ((clear == number).any(2) for number in (1, 2, 3, 5, 7))
    scores *= (first | ((second | third) & fifth & seventh)) & (pitches > LOWEST_HZ)
    numbers = numbers[frames, scores.argmax(1)] * (scores.max(1, keepdims=True) > 0)
    weights = amplitude**2 * (numbers > 0) + 1e-30
    return np.average(hertz / np.maximum(numbers, 1), 1, weights), numbers


def _link(hertz: np.ndarray, level: np.ndarray, harmonics: np.ndarray) -> list[Note]:
    """Join each frame's pitches, (frames, candidates), to the nearest of the frames before."""
    tracks: list[list[tuple[int, float, float, float]]] = []
    alive: list[list[tuple[int, float, float, float]]] = []
    frames, found = np.nonzero(level)[0].tolist(), level > 0
    for point in zip(frames, *(each[found].tolist() for each in (hertz, level, harmonics)), strict=True):
        frame, pitch = point[:2]
        alive = [track for track in alive if frame - track[-1][0] <= GAP_FRAMES + 1]
        leaps = [abs(math.log2(pitch / track[-1][1])) if track[-1][0] < frame else 1 for track in alive]
        if min(leaps, default=1) < LEAP_CENTS / 1200:
            alive[leaps.index(min(leaps))].append(point)
        else:
            tracks.append([point])
            alive.append(tracks[-1])
    notes = []
    for track in tracks:
        at, pitches, levels, highest = np.transpose(track)
        every = np.arange(at[0], at[-1] + 1)
        if len(at) >= max(3, len(every) / 2):
            curves = np.interp(every, at, pitches), np.interp(every, at, levels)
            notes.append(Note(int(at[0]), *curves, int(np.quantile(highest, 0.9))))
    return notes


def _split_at_steps(track: Note) -> list[Note]:
    """Where the pitch moves at once and stays. Vibrato comes back, and a glide takes its time."""
    margin = VIBRATO_FRAMES
    curve = np.pad(cents(track.hertz, 440), margin, "mean", stat_length=margin)
    means = np.convolve(curve, np.ones(margin) / margin, "valid")
    lasting = means[margin:] - means[:-margin]  # between each frame and the one before
    sudden = (curve[4:] - curve[:-4])[margin - 2 : margin - 2 + len(lasting)]
    steps = np.abs(lasting) * (sudden * lasting > 0.7 * lasting**2)
    cuts, _ = signal.find_peaks(steps, STEP_CENTS, distance=SHORTEST_FRAMES)
    return [track.part(track.first + a, track.first + b) for a, b in pairwise([0, *cuts, len(track.hertz)])]


def _merge(pieces: list[Note], peaks: Peaks) -> list[Note]:
    """As a note's balance changes, frames take one of its harmonics for its pitch. Give those back to it."""
    notes: list[Note] = []
    for piece in sorted(pieces, key=lambda piece: piece.first):
        while True:
            near = (note for note in reversed(notes) if note.end + GAP_FRAMES >= piece.first)
            pairs = ((note, _joined(note, piece, peaks)) for note in near)
            note, joined = next((pair for pair in pairs if pair[1]), (None, None))
            if note is None or joined is None:
                break
            notes.remove(note)
            piece = joined
        notes.append(piece)
    return sorted(notes, key=lambda note: note.first)


def _joined(one: Note, other: Note, peaks: Peaks) -> Note | None:
    low, high = sorted((one, other), key=lambda note: note.pitch)
    weak, strong = sorted((one, other), key=lambda note: note.energy)
    early, late = sorted((one, other), key=lambda note: note.first)
    number = round(high.pitch / low.pitch)
    fragment = len(weak.hertz) < ATTACK_FRAMES and weak.energy < strong.energy / 4
    together = one.overlap(other) > len(high.hertz) / 2
    # A frame can take vibrato for two pitches at once.
    within = QUARTER_TONE + 1.5 * strong.wobble * (fragment or one.overlap(other) >= SHORTEST_FRAMES)
    if number == 1 and _is_scoop_or_fall(weak, strong):
        within = FALL_CENTS
    if abs(cents(high.pitch, number * low.pitch)) > within:
        return None
    if weak is low and number > 1 and not fragment and _too_faint(low.energy, high.energy, number):
        return None
    first, end = early.first, max(one.end, other.end)
    if fragment:
        lower = strong is low or number == 1
        return _union(low, high, number, first, end) if lower else strong.part(first, end)
    if together or number == 1 or not _changes_hands(peaks, low.pitch, late.first):
        return _union(low, high, number, first, end)
    return None


def _too_faint(lower: float, higher: float, number: int) -> bool:
    """Whether a sound of energy `lower` goes unheard as the fundamental of one `number` times as high."""
    return lower < higher * number**2 * FAINT_FUNDAMENTAL


def _at_heard_pitch(note: Note, peaks: Peaks) -> Note:
    """A body that rings an octave under a string passes for its fundamental, but brings no odd harmonics."""
    frames = slice(note.first, note.end)
    numbers, power = _numbers(peaks.hertz[frames], note.hertz[:, None]), peaks.amplitude[frames] ** 2
    energy = np.bincount(numbers.astype(int).ravel(), power.ravel(), 2)  # by harmonic
    even, odd = energy[2::2].sum(), energy[3::2].sum()
    if odd > ODD_SHARE * even or not _too_faint(energy[1], even, 2):
        return note
    return Note(note.first, 2 * note.hertz, note.level, max(1, note.harmonics // 2))


def _is_scoop_or_fall(weak: Note, strong: Note) -> bool:
    """A faint way into a note, or a way out of it with no attack of its own."""
    if weak.energy > strong.energy / 15 or weak.level.max() > strong.level.max() / 1.5:
        return False
    if weak.first <= strong.first:
        return len(weak.hertz) <= VIBRATO_FRAMES
    return bool(weak.level.max() < 1.2 * strong.level[max(0, weak.first - strong.first - 3) :].max(initial=0))


def _union(low: Note, high: Note, number: int, first: int, end: int) -> Note:
    lower, higher = low.part(first, end), high.part(first, end)
    hertz = np.where(higher.level > 3 * lower.level, higher.hertz / number, lower.hertz)
    return Note(
        first, hertz, np.hypot(lower.level, higher.level), max(low.harmonics, number * high.harmonics)
    )


def _changes_hands(peaks: Peaks, pitch: float, frame: int) -> bool:
    """Whether harmonics of `pitch` rise across a frame, or the balance between them jumps."""
    sides = []
    for at in (max(frame - 2, 0), min(frame + 4, len(peaks.hertz) - 1)):
        numbers = _numbers(peaks.hertz[at], pitch).astype(int)
        sides.append(np.bincount(numbers, peaks.amplitude[at], 13)[1:13] + 1e-9)
    before, after = sides
    risen = (np.maximum(after - before, 0) ** 2).sum() / (after @ after)
    return bool(max(risen, 1 - (before @ after) ** 2 / (before @ before * (after @ after))) > ONSET_SHARE)


def _audible(notes: list[Note]) -> list[Note]:
    lasting = [note for note in notes if len(note.hertz) >= SHORTEST_FRAMES]
    floor = max((note.level.max() for note in lasting), default=0) * 10 ** (FAINTEST_DB / 20)
    return [note for note in lasting if note.level.max() > floor]


def _without_resonances(notes: list[Note]) -> list[Note]:
    """An instrument's body and its other strings ring faintly under a note."""
    loudest = np.zeros(max((note.end for note in notes), default=0))
    for note in notes:
        loudest[note.first : note.end] = np.maximum(loudest[note.first : note.end], note.level.max())
    over = [np.quantile(loudest[note.first : note.end], 0.75) for note in notes]
    return [note for note, level in zip(notes, over, strict=True) if note.level.max() > level * RESONANCE]


def _widen(notes: list[Note]) -> list[Note]:
    """An attack has no pitch yet, and a tail is too faint to follow."""
    taken = np.zeros(max((note.end for note in notes), default=0) + TAIL_FRAMES, bool)
    for note in notes:
        taken[note.first : note.end] = True
    widened = []
    for note in notes:
        lead = np.append(taken[: note.first][::-1][:LEAD_FRAMES], True).argmax()
        tail = np.append(taken[note.end : note.end + TAIL_FRAMES], True).argmax()
        widened.append(note.part(note.first - int(lead), note.end + int(tail)))
    return widened
