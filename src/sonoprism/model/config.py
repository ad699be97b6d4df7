"""The settings that fix a network's shape and arithmetic."""

from bisect import bisect
from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)


class ModelConfig(BaseModel):
    """One config for every form of TF-Locoformer. The defaults are the authors' size M."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["locoformer"] = "locoformer"
    sample_rate: PositiveInt = 8000
    tracks: PositiveInt = 2
    # True if training fixed each track's gain and sign. If not, they must be fitted to the mixture.
    keeps_scale: bool = False
    normalize_variance: bool = True

    n_fft: PositiveInt = 128
    hop: PositiveInt = 64
    window: Literal["hann", "sqrt_hann"] = "hann"

    # direct: 3x3 convolutions in and out, giving spectra (the authors' form)
    # mask:   1x1 layers in and out, giving complex masks
    # bands:  one token for each band of bins, giving complex filters over neighbouring frames
    # gains:  one token for each band of magnitudes, giving a real gain for each bin. Phase features and a
    #         complex filter, if set, are added for the bands that lie within `context_bins`
    form: Literal["direct", "mask", "bands", "gains"] = "direct"
    bands: tuple[tuple[PositiveInt, PositiveInt], ...] = ()  # (count, bins in each), from 0 Hz up
    filter_frames: PositiveInt = 1
    phase_features: bool = False
    context_bins: NonNegativeInt = 0  # the lowest bins, which every token reads beside its own band

    dim: PositiveInt = 128
    blocks: PositiveInt = 6
    order: Literal["ft", "tf"] = "ft"
    norm: Literal["rms_group", "layer"] = "rms_group"
    groups: PositiveInt = 4
    eps: PositiveFloat = 1e-5

    # Widths of the ConvSwiGLUs before and after attention. With one width, only the latter exists.
    hidden: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=2)] = (384, 384)
    kernel: PositiveInt = 4
    stride: PositiveInt = 1
    depthwise: bool = False

    heads: PositiveInt = 4
    attention_dim: PositiveInt = 128
    rotary: bool = True

    # A long recording is heard in chunks, which should be about as long as the examples of training.
    chunk_seconds: Annotated[float, Field(ge=0.05, le=120)] = 4
    overlap_seconds: PositiveFloat = 1

    @property
    def bins(self) -> int:
        return self.n_fft // 2 + 1

    @property
    def token_widths(self) -> list[int]:
        """How many bins each token stands for, from 0 Hz up."""
        return [width for count, width in self.bands or [(self.bins, 1)] for _ in range(count)]

    @property
    def low_widths(self) -> list[int]:
        """The same, for the tokens that lie within `context_bins`."""
        return self.token_widths[: bisect(list(accumulate(self.token_widths)), self.context_bins)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        banded = self.form in ("bands", "gains")
        rules = {
            "n_fft must be even, and hop at most half of it": not self.n_fft % 2
            and 2 * self.hop <= self.n_fft,
            "groups must divide dim": self.norm == "layer" or not self.dim % self.groups,
            "heads must divide attention_dim": not self.attention_dim % self.heads,
            "rotary positions need an even head size": not (
                self.rotary and self.attention_dim // self.heads % 2
            ),
            "overlap_seconds can't exceed half of chunk_seconds": 2 * self.overlap_seconds
            <= self.chunk_seconds,
            "stride can't exceed kernel": self.stride <= self.kernel,
            "depthwise layers need a stride of 1": not self.depthwise or self.stride == 1,
            "bands must cover n_fft / 2 bins": not banded
            or sum(n * w for n, w in self.bands) == self.bins - 1,
            "filter_frames must be odd": self.filter_frames % 2,
            "bands need form: bands or gains": banded or not self.bands,
            "filter_frames and phase_features need form: bands, or context_bins": self.form == "bands"
            or (self.bands and self.bands[0][1] <= self.context_bins)
            or not (self.filter_frames > 1 or self.phase_features),
            "context_bins need form: gains": self.form == "gains" or not self.context_bins,
            "context_bins can't exceed n_fft / 2": self.context_bins < self.bins,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError("; ".join(broken))
        return self


class Thresholds(BaseModel):
    """How an embedding's cosine similarities are judged. Evidence is a similarity times its seconds."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    same_person: float = 0.69  # two clusters that are more alike are merged
    known_voice: float = 0.55  # a sample that is less like everyone matches nobody
    sure: float = 0.15  # a turn whose person leads the next by less is in doubt
    noise_seconds: PositiveFloat = 0.95  # the mean embedding of this much speech is half noise
    continuity: NonNegativeFloat = 0.19  # the evidence that unbroken speech in a stream is one person's
    exclusion: PositiveFloat = 0.3  # the evidence, for each second, that speech at once is two people's
    ties: NonNegativeFloat = 0.5  # how much those two count when clusters are merged
    duet: NonNegativeFloat = 0.5  # the likeness that two clusters lose if they always speak at once
    newcomer: NonNegativeFloat = 0.3  # the evidence that it takes to be another person, beyond `same_person`
    least_seconds: PositiveFloat = 2.5  # that a person speaks for, in 100 s of speech


class VoiceprintConfig(BaseModel):
    """The speaker embedding that tells who is who."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["voiceprint"] = "voiceprint"
    sample_rate: PositiveInt = 16000
    n_fft: PositiveInt = 512
    hop: PositiveInt = 160
    mel_bands: PositiveInt = 64
    channels: PositiveInt = 192
    blocks: PositiveInt = 4
    size: PositiveInt = 128
    pattern_channels: NonNegativeInt = 0  # of 2-D convolutions on a finer spectrum; 0 for none
    thresholds: Thresholds = Thresholds()
