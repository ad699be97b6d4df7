"""The kernels refuse an array that they would misread, and stay within every one that they accept."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch
from fast_helpers import BANDS, EXAMPLES, SMALL, agreement, configs, gradients, network_for, noise, threads
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sonoprism.fast import attention, calling
from sonoprism.fast.backward import fuse_for_training
from sonoprism.fast.cpu import FusedBlock
from sonoprism.fast.products import available_precisions

GUARD = 1 << 14  # floats on each side; more than the rows that a product overshoots by
# A NaN, so that a stray read spoils the result. A signalling one, since sums give a quiet NaN back unchanged.
MARK = 0x7F80FF00
FLOORS = {"float32": 80, "bf16": 25, "int8": 15}


@contextmanager
def guarded():
    """Give each argument of each call memory of its own, between two guards. Scratch starts as NaN."""
    call, fenced, checked = calling.Call.__call__, [], []

    def fence(size):
        # Each has its own mark, so that a copy from one guard to another shows.
        fenced.append(torch.full([GUARD + size + GUARD], MARK + len(fenced), dtype=torch.int32))
        return fenced[-1][GUARD:-GUARD].view(torch.float32)

    def run(kernel, **arrays):
        fenced.clear()
        copies = {name: fence(a.numel()).view(a.shape).copy_(a.detach()) for name, a in arrays.items()}
        call(kernel, **copies)
        for mark, (name, memory) in enumerate(
            zip([*arrays, *kernel.layout.scratch], fenced, strict=True), MARK
        ):
            assert memory[:GUARD].eq(mark).all(), f"wrote before {name}"
            assert memory[-GUARD:].eq(mark).all(), f"wrote after {name}"
        for name, array in arrays.items():
            if name.startswith("d_") or (name == "x" and "d_x" not in arrays):
                array.data.copy_(copies[name])
            else:
                assert array.view(torch.int32).equal(copies[name].view(torch.int32)), f"changed {name}"
        checked.append(kernel)

    with (
        patch.object(calling.Call, "__call__", run),
        patch.object(calling, "scratch", lambda *sizes: [fence(size).data_ptr() for size in sizes]),
        threads(1),
    ):
        yield
    assert checked


# (batch, frames, tokens), on both sides of the sizes of a register, a block of queries and a tile
sizes = st.tuples(st.integers(1, 2), st.integers(1, 70), st.integers(1, 35))


@settings(max_examples=EXAMPLES // 2)
@given(configs(), sizes, st.sampled_from(available_precisions()))
@example(BANDS, (1, 251, 28), "float32")
@example(BANDS, (2, 1, 28), "float32")
@example(SMALL, (1, 1100, 2), "float32")  # more pieces than are convolved at once
def test_inference_stays_within_its_buffers(config, size, precision):
    plain, x = network_for(config).blocks[0], noise(*size, config.dim)
    with guarded():
        found = FusedBlock(plain, precision)(x)
    assert agreement(plain(x), found) > FLOORS[precision]


@pytest.mark.parametrize("precision", available_precisions())
@settings(max_examples=EXAMPLES // 8)
@given(st.integers(1, 130))
def test_a_wide_banded_block_stays_within_its_buffers(precision, frames):
    plain, x = network_for(BANDS).blocks[0], noise(1, frames, 28, BANDS.dim)
    with guarded():
        found = FusedBlock(plain, precision)(x)
    assert agreement(plain(x), found) > FLOORS[precision]


@settings(max_examples=EXAMPLES // 5)
@given(configs().filter(lambda config: not config.depthwise), sizes)
@example(BANDS, (1, 63, 28))
@example(SMALL, (1, 600, 2))
def test_training_stays_within_its_buffers(config, size):
    block, x = network_for(config).blocks[0].requires_grad_(), noise(*size, config.dim).requires_grad_()
    assert fuse_for_training(block)
    with guarded():
        found = gradients(block, x)
    with threads(1):
        assert all(map(torch.equal, gradients(block, x), found, strict=True))


def test_the_guards_notice_a_buffer_that_is_too_small(monkeypatch):
    block = FusedBlock(network_for(SMALL).blocks[0], "float32")
    monkeypatch.setattr(attention, "prepare", calling.prepare.__wrapped__)  # so that nothing is cached
    monkeypatch.setattr(attention, "SPARE_ROWS", 0)
    with pytest.raises(AssertionError, match="wrote after scores"), guarded():
        block(noise(1, 7, 7, SMALL.dim))


SPOILERS = {
    "short": lambda array: array[..., 1:].contiguous(),
    "strided": lambda array: torch.stack([array, array], -1)[..., 0],
    "repeated": lambda array: array[..., :1].expand(array.shape),
    "half": lambda array: array.half(),
    "elsewhere": lambda array: array.to("meta"),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_each_array_of_each_kernel_is_checked(spoil):
    block, calls = network_for(SMALL).blocks[0].requires_grad_(), {}
    fuse_for_training(block)
    with patch.object(
        calling.Call, "__call__", lambda call, **arrays: calls.update({call.name: (call, arrays)})
    ):
        gradients(block, noise(1, 5, 7, SMALL.dim).requires_grad_())
    assert len(calls) == 4  # attention and feed-forward, each way
    for call, arrays in calls.values():
        for name in (name for name, array in arrays.items() if array.numel()):
            with pytest.raises(ValueError, match=f"needs {name} as contiguous float32"):
                call(**arrays | {name: spoil(arrays[name])})


def test_a_missing_or_unknown_array_and_an_empty_input_are_refused():
    step = FusedBlock(network_for(SMALL).blocks[0], "float32").time.steps[0]
    with pytest.raises(ValueError, match="must be positive"):
        step(noise(0, 5, SMALL.dim))
    step.weights["gain"] = step.weights.pop("affine")
    with pytest.raises(TypeError, match=r"takes .*affine.*, not .*gain"):
        step(noise(1, 5, SMALL.dim))
