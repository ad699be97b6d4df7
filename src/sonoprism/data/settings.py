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
    speed: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    equalizer_db: NonNegativeFloat = 0  # the spread of each voice's random frequency response

    lone: Chance = 0  # some tracks are silent
    partial: Chance = 0  # talkers start late or stop early
    turns: Chance = 0  # talkers alternate

    noise: Chance = 0
    snr_db: tuple[float, float] = (5, 30)
    speechless: Chance = 0  # noise alone, as in a long pause
    babble: Chance = 0  # of the noises, the share that is a crowd
    room: Chance = 0
    dry_targets: bool = False  # teach the model to remove the room as well
    telephone: Chance = 0
    coding: Chance = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lone + self.partial + self.turns > 1:
            raise ValueError("lone, partial and turns add up to more than 1")
        if self.speed[0] > self.speed[1] or self.snr_db[0] > self.snr_db[1]:
            raise ValueError("speed and snr_db are [lowest, highest]")
        return self
