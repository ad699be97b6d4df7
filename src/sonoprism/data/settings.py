"""How training examples are cut and mixed. A `Chance` is the share of examples that get the effect."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

Chance = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Mixing(Settings):
    """The defaults give clean, fully overlapped talkers."""

    remix: bool = False  # mix a corpus's sources afresh, although it has mixtures
    level_db: NonNegativeFloat = 5  # the largest gap between two talkers
    faint: Chance = 0  # the gap may be four times as large
    speed: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    equalizer_db: NonNegativeFloat = 0  # the spread of each voice's random frequency response
    clean_db: NonNegativeFloat = 0  # a voice whose pauses are less far below its speech is drawn less often

    lone: Chance = 0  # some tracks are silent
    partial: Chance = 0  # talkers start late or stop early
    turns: Chance = 0  # talkers alternate
    interjection: Chance = 0  # one talks throughout, and the others say a word or two
    handover: Chance = 0  # where several tracks are in use, one of them passes to a new talker
    laughs: Chance = 0  # of the voices, those that break into a synthetic laugh

    noise: Chance = 0
    snr_db: tuple[float, float] = (5, 30)
    speechless: Chance = 0  # noise alone, as in a long pause
    babble: Chance = 0  # of the noises, the share that is a crowd
    room: Chance = 0
    direct_db: tuple[float, float] = (0, 18)  # the direct sound over the room's reverberation
    dry_targets: bool = False  # teach the model to remove the room as well
    telephone: Chance = 0
    coding: Chance = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lone + self.partial + self.turns + self.interjection > 1:
            raise ValueError("lone, partial, turns and interjection add up to more than 1")
        if any(low > high for low, high in (self.speed, self.snr_db, self.direct_db)):
            raise ValueError("speed, snr_db and direct_db are [lowest, highest]")
        return self
