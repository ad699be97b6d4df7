"""The stages, in order: read each file, put all on one clock, find the bleed, and take it from each file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.source import Source
from sonoprism.audio.spool import Spool, spooled
from sonoprism.audio.stream import BLOCK_SECONDS
from sonoprism.background import ahead, cores
from sonoprism.debleed.cancelling import bleed_blocks
from sonoprism.debleed.clocks import Clock, find_clocks
from sonoprism.debleed.coupling import find_coupling, measure_energies
from sonoprism.debleed.guessing import guess_bleed, release_freed_memory
from sonoprism.debleed.notices import LEAST_GAP, Microphone, clock_notices, coupling_notices
from sonoprism.debleed.offset import fingerprint
from sonoprism.debleed.spectra import RATE
from sonoprism.outputs.values import Piece, Rendering
from sonoprism.separation.blocks import forked, resampled, stacked
from sonoprism.separation.progress import Pass
from sonoprism.separation.render import restore

STEP = BLOCK_SECONDS * RATE
READ, ALIGNED = 0.1, 0.15  # shares of the work
COUPLED, CANCELLED = 0.03, 0.95  # and of the rest


@dataclass(frozen=True)
class Bleed:
    """What is to be taken from one file."""

    source: Source
    clock: Clock = field(default_factory=Clock)
    spool: Spool | None = None  # the file's channels, on the common clock and from its own start
    notices: Sequence[str] = ()

    def render(self, bar: Pass) -> Rendering:
        """The file less its bleed. Only the bleed is resampled, so the rest keeps each of its samples."""
        rate, channels = self.source.recording.rate, self.source.recording.channels
        done = Pass(lambda seconds, _: bar.reached(seconds * bar.seconds / self.source.seconds))

        def pieces() -> Iterator[Piece]:
            blocks = done.counting(ahead(self.source.recording.blocks(), cores()), rate)
            if not self.spool:
                yield from (Piece(block, block) for block in blocks)
                return
            cleaned = [self._channel(*branch, self.spool) for branch in enumerate(forked(blocks, channels))]
            for parts in zip(*cleaned, strict=True):
                yield Piece(*map(np.concatenate, zip(*parts, strict=True)))

        return Rendering(pieces(), rate, notices=self.notices)

    def _channel(self, row: int, blocks: Iterator[Audio], spool: Spool) -> Iterator[Piece]:
        rate, own = self.source.recording.rate, itemgetter(slice(row, row + 1))
        whole, heard = forked(map(own, blocks), 2)
        low = min(rate, RATE)
        both = stacked(
            resampled(heard, rate, low),
            ahead(self.clock.from_common(map(own, spool.blocks(STEP)), low), cores()),
        )
        return restore(whole, (np.stack([sound, sound - bleed]) for sound, bleed in both), low, rate)


def find_bleed(
    sources: Sequence[Source], names: Sequence[str], guess: bool, scratch: Path | None, bar: Pass
) -> list[Bleed]:
    """`scratch` is the folder for working data; the system's own by default."""
    sounds = []
    for file, source in enumerate(sources):
        own = bar.part(0, READ).part(file / len(sources), (file + 1) / len(sources))
        blocks = resampled(source.recording.blocks(), source.recording.rate, RATE)
        sounds.append(spooled(own.counting(blocks, RATE), scratch))
    groups = _clocks(sources, sounds, scratch, partial(bar.part(READ, ALIGNED).reached, 0))
    found: dict[int, Bleed] = {}
    for index, clocks in enumerate(groups):
        own = bar.part(ALIGNED, 1).part(index / len(groups), (index + 1) / len(groups))
        files = [_Placed(names[file], sources[file], sounds[file], clock) for file, clock in clocks.items()]
        found.update(zip(clocks, _group_bleed(files, len(sources) > 1, guess, scratch, own), strict=True))
    return [found[file] for file in range(len(sources))]


def _clocks(
    sources: Sequence[Source], sounds: Sequence[Spool], scratch: Path | None, heartbeat: Callable[[], None]
) -> list[dict[int, Clock]]:
    if len(sources) == 1:
        return [{0: Clock()}]
    mixes, fingerprints = [], []
    for source, sound in zip(sources, sounds, strict=True):
        heartbeat()
        mixes.append(
            sound if sound.rows == 1 else spooled(map(source.survey.mix, sound.blocks(STEP)), scratch)
        )
        fingerprints.append(spooled(fingerprint(mixes[-1].blocks(STEP), RATE), scratch))
    return find_clocks(mixes, fingerprints, heartbeat)


@dataclass(frozen=True)
class _Placed:
    name: str
    source: Source
    sound: Spool  # at RATE, by its own clock
    clock: Clock

    @property
    def span(self) -> tuple[int, int]:
        """In common samples."""
        first = self.clock.first_sample
        return first, first + round(self.sound.samples * (1 + self.clock.drift))

    def on_common_clock(self) -> Iterator[Audio]:
        silence = _silence(self.sound.rows, self.clock.first_sample)
        return chain(silence, self.clock.to_common(self.sound.blocks(STEP)))


def _group_bleed(
    files: Sequence[_Placed], several: bool, guess: bool, scratch: Path | None, bar: Pass
) -> list[Bleed]:
    """Of files that share sound. With `several` files given, one file's channels may be one microphone."""
    microphones = [
        Microphone(index, file.name, channel + 1 if file.sound.rows > 1 else None)
        for index, file in enumerate(files)
        for channel in range(file.sound.rows)
    ]
    lone = ["it shares no sound with the other inputs, so no bleed of theirs was removed"]
    lone *= several and len(files) == 1
    if len(microphones) == 1:
        return [Bleed(files[0].source, notices=lone)]
    samples = max(file.span[1] for file in files)

    def aligned() -> Iterator[Audio]:
        blocks = _silence(0, samples)
        for file in files:
            blocks = stacked(blocks, file.on_common_clock())
        return blocks

    owners = [microphone.file for microphone in microphones] if several else range(len(microphones))
    coupling = find_coupling(measure_energies(bar.part(0, COUPLED).counting(aligned(), RATE)), owners)
    spools, at = [Spool(scratch) for _ in files], 0
    ends = np.cumsum([file.sound.rows for file in files])
    for block in bleed_blocks(
        aligned(), samples, coupling, lambda share: bar.part(COUPLED, CANCELLED).reached(share * bar.seconds)
    ):
        for file, spool, rows in zip(files, spools, np.split(block, ends[:-1]), strict=True):
            if (own := rows[:, max(file.span[0] - at, 0) : max(file.span[1] - at, 0)]).size:
                spool.append(own)
        at += block.shape[1]
    places = [(file.name, file.clock, file.source.seconds) for file in files]
    spans, found = np.array([files[microphone.file].span for microphone in microphones]), []
    for index, (file, heard) in enumerate(zip(files, np.split(coupling.bleed, ends[:-1]), strict=True)):
        own_bar = bar.part(CANCELLED, 1).part(index / len(files), (index + 1) / len(files))
        talkers = spans[heard.any(0)] - file.span[0]
        guessed = _with_guesses(file, spools[index], talkers, scratch, own_bar) if guess else None
        notices = clock_notices(index, places, bool(guessed)) + coupling_notices(index, microphones, coupling)
        found.append(Bleed(file.source, file.clock, guessed or spools[index], lone + notices))
    release_freed_memory()
    return found


def _with_guesses(
    file: _Placed, cancelled: Spool, talkers: np.ndarray, scratch: Path | None, bar: Pass
) -> Spool | None:
    """The file's bleed, with what the separator adds, if it adds any.

    `talkers` is (talkers, 2): the samples between which their own microphones record.
    """
    first, last = int(talkers[:, 0].max(initial=0)), int(talkers[:, 1].min(initial=cancelled.samples))
    if max(first, cancelled.samples - last) <= LEAST_GAP * RATE or first >= last:
        return None
    rows, guesses = cancelled.rows, []
    for row in range(rows):
        own = itemgetter(slice(row, row + 1))
        bleed = spooled(map(own, cancelled.blocks(STEP)), scratch)
        both = stacked(bleed.blocks(STEP), file.clock.to_common(map(own, file.sound.blocks(STEP))))
        cleaned = spooled((block[1:] - block[:1] for block in both), scratch)
        guesses.append(
            guess_bleed(cleaned, bleed, (first, last), scratch, bar.part(row / rows, (row + 1) / rows))
        )
    if not any(guesses):
        return None
    blocks = cancelled.blocks(STEP)
    for guess in guesses:
        blocks = stacked(blocks, guess or _silence(1, cancelled.samples))
    return spooled((block[:rows] + block[rows:] for block in blocks), scratch)


def _silence(rows: int, samples: int) -> Iterator[Audio]:
    return (np.zeros((rows, min(STEP, samples - at)), np.float32) for at in range(0, samples, STEP))
