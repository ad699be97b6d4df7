"""Where each stream holds speech. Every threshold is relative, so the recording's level plays no part."""

from collections.abc import Callable, Iterable

import numpy as np

from sonoprism.audio import Audio
from sonoprism.audio.spool import Spool
from sonoprism.separation.detector import STEP
from sonoprism.speakers.frames import FRAME, Activity, Energies, Flags, frame_energies, runs, smooth, widen

type Detect = Callable[[Iterable[Audio]], np.ndarray]

BLOCK = 512 * FRAME  # samples: 10 s, in whole frames and whole steps of the detector
DETECTOR_LEVEL = 0.07  # the RMS at which it hears loud speech
STARTS_AT, GOES_ON_AT = 0.6, 0.2  # chances of speech
DETECTOR_LAG = 5  # frames
BELOW_SPEECH = 10**-3.0  # a frame this far below loud speech is a pause
BELOW_MIXTURE = 10**-1.5  # a frame this far below the mixture is a leak
BELOW_RECORDING = 10**-2.5  # how far the speech of one passage may be below that of the whole recording


def find_activity(local: Spool, detect: Detect, reached: Callable[[int], None]) -> Activity:
    """`local` holds the mixture and the streams, at 16 kHz. `reached` is told the frame that is next."""
    mixture, *own = np.concatenate([_energies(block) for block in local.blocks(BLOCK)], axis=1)
    levels = passage_levels(mixture)

    def at_one_level() -> Iterable[Audio]:
        for index, block in enumerate(local.blocks(BLOCK)):
            reached(index * BLOCK // FRAME)
            yield block / np.float32(np.sqrt(levels[index]) / DETECTOR_LEVEL or 1)

    chances = detect(at_one_level())
    chances = chances[
        :, ((np.arange(len(mixture)) * FRAME + FRAME // 2) // STEP).clip(max=chances.shape[1] - 1)
    ]
    energies, floor = smooth(np.array(own), 5), BELOW_SPEECH * levels.repeat(BLOCK // FRAME)[: len(mixture)]
    loud = energies > np.maximum(floor, BELOW_MIXTURE * smooth(mixture, 15))
    return Activity(
        energies, loud & widen(np.array([_speech(row, chances[0]) for row in chances[1:]]), DETECTOR_LAG)
    )


def _energies(block: Audio) -> Energies:
    return frame_energies(block - block.mean(1, keepdims=True))  # an offset is not sound


def _speech(chances: np.ndarray, in_mixture: np.ndarray) -> Flags:
    """A network that was taught to find speech makes music sound like it, so the mixture must agree."""
    speech = np.zeros(len(chances), bool)
    for start, end in runs(chances > GOES_ON_AT):
        speech[start:end] = np.minimum(chances[start:end], in_mixture[start:end]).max() > STARTS_AT
    return speech


def passage_levels(energies: Energies) -> Energies:
    """The level round each block."""
    step = BLOCK // FRAME
    levels = [_level(energies[max(at - step, 0) : at + 2 * step]) for at in range(0, len(energies), step)]
    return np.maximum(levels, BELOW_RECORDING * _level(energies))


def _level(energies: Energies) -> float:
    """The energy of loud sound: the geometric mean, weighted by amplitude, which pauses can't lower."""
    energies = energies[energies > 0]
    return float(np.exp(np.average(np.log(energies), weights=np.sqrt(energies)))) if len(energies) else 0.0
