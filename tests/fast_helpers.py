"""Networks and inputs for the fast engine's tests."""

import os
from contextlib import contextmanager

import torch
from hypothesis import strategies as st

from sonoprism.model.config import ModelConfig
from sonoprism.model.network import TFLocoformer

EXAMPLES = int(os.environ.get("SONOPRISM_EXAMPLES", 40))
BANDS = ModelConfig(
    form="bands", sample_rate=16000, n_fft=512, hop=256, bands=((16, 4), (8, 8), (4, 32)),
    dim=128, hidden=(192,), blocks=1, heads=2, attention_dim=64, groups=4,
)  # fmt: skip
SMALL = ModelConfig(n_fft=32, hop=16, dim=32, blocks=2, hidden=(48, 48), attention_dim=32, heads=2)


@st.composite
def configs(draw):
    def pick(*values):
        return draw(st.sampled_from(values))

    form, depthwise, kernel = (
        pick("direct", "mask", "bands", "gains"),
        pick(False, False, True),
        draw(st.integers(1, 13)),
    )
    heads, groups, rotary = pick(1, 2, 3), pick(1, 2, 4), pick(True, False)
    bands = {"bands": ((4, 2), (2, 4)), "filter_frames": pick(1, 3), "phase_features": pick(True, False)}
    return ModelConfig(
        n_fft=32,
        hop=pick(8, 16),
        tracks=pick(1, 2, 3),
        form=form,
        **{"bands": bands, "gains": {"bands": bands["bands"]}}.get(form, {}),
        dim=groups * pick(3, 8, 12, 20),
        groups=groups,
        blocks=1,
        order=pick("ft", "tf"),
        norm=pick("rms_group", "layer"),
        hidden=pick((8,), (70,), (40, 40), (33, 16)),
        kernel=kernel,
        stride=1 if depthwise else min(kernel, pick(1, 1, 2, 3, 8)),
        depthwise=depthwise,
        heads=heads,
        attention_dim=heads * (pick(2, 12, 18, 32) if rotary else pick(1, 7, 16)),
        rotary=rotary,
    )


def network_for(config):
    """With every gain and bias away from its starting value, so that none can be skipped unseen."""
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        network = TFLocoformer(config).eval().requires_grad_(False)
        for parameter in network.parameters():
            parameter += torch.randn_like(parameter) * (0.3 if parameter.ndim == 1 else 0.03)
    return network


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def agreement(expected, actual):
    assert actual.shape == expected.shape and actual.dtype == expected.dtype
    return 20 * torch.log10(expected.norm() / (expected - actual).norm()).item()


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def gradients(block, x):
    output = block(x)
    return output, *torch.autograd.grad(output, [x, *block.parameters()], noise(*output.shape).flip(-1))
