"""Audit an encoder of your own. Replace `Encoder` with your model, and load its weights in `build`.

python examples/audit_own_encoder.py my-audit
sonoprism codec geometry examples/audit_own_encoder.py:build
sonoprism codec audit examples/audit_own_encoder.py:build -o my-audit --overwrite
sonoprism codec audit my-audit stft log-mel -o side-by-side --plots pdf
"""

import sys

import torch
from torch import nn

from sonoprism.codec import Codec, audit_codec, rank_schedules

SAMPLE_RATE = 16000


class Encoder(nn.Sequential):
    """(batch, 1, samples) -> (batch, 32, frames), at 50 frames a second."""

    def __init__(self) -> None:
        super().__init__(nn.Conv1d(1, 4, 7, padding=3))
        for inputs, outputs, stride in ((4, 8, 8), (8, 16, 8), (16, 32, 5)):
            self.extend([nn.ELU(), nn.Conv1d(inputs, outputs, 2 * stride, stride, padding=stride // 2)])
        self.extend([nn.ELU(), nn.Conv1d(32, 32, 5, padding=2)])


def build() -> Codec:
    """Add `decoder=`, from latent to audio, and the audit tries pitch edits; `tokenizer=`, tokens."""
    torch.manual_seed(0)
    return Codec(Encoder(), SAMPLE_RATE, name="my encoder")


if __name__ == "__main__":
    audit = audit_codec(build())
    print(audit.summary())
    print("Wrote", audit.save(sys.argv[1] if len(sys.argv) > 1 else "my-audit"))

    now = audit.data["collapse"]["families"]["round"]["alone"]
    best = rank_schedules(SAMPLE_RATE, "round", latent_rate=50, blocks=3)[0]
    print(f"Round frequencies collapse by {now:.0%}. Strides {best.strides} would give {best.collapse:.0%}.")
