"""The fast engine gives what the plain network gives."""

import multiprocessing
import os
import pickle
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from fast_helpers import BANDS, EXAMPLES, SMALL, agreement, configs, gradients, network_for, noise, threads
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sonoprism.errors import ModelError
from sonoprism.fast import _swap, gpu, tune
from sonoprism.fast.backward import fuse_for_training
from sonoprism.fast.cpu import FusedBlock
from sonoprism.fast.products import available_precisions
from sonoprism.fast.workers import run_all
from sonoprism.model.layers import ConvSwiGLU, DualPathBlock
from sonoprism.toom_cook import ToomCook


@pytest.fixture(scope="module")
def network():
    return network_for(SMALL)


@settings(max_examples=EXAMPLES)
@given(configs(), st.integers(1, 3), st.integers(40, 1500))
@example(BANDS.model_copy(update={"blocks": 6}), 2, 16000)
@example(SMALL, 1, 20000)  # rows that are longer than a tile
@example(SMALL.model_copy(update={"kernel": 8}), 2, 2)
def test_engines_agree(config, batch, samples):
    network, mixture = network_for(config), noise(batch, samples)
    tuned = tune(network)
    assert all(type(block) is FusedBlock for block in tuned.blocks)
    assert agreement(network(mixture), tuned(mixture)) > 80


@pytest.mark.slow
@settings(max_examples=EXAMPLES // 2)
@given(configs(), st.tuples(st.integers(1, 5), st.integers(2, 70), st.integers(2, 20)), st.integers(1, 3))
@example(SMALL, (1, 1700, 3), 2)  # rows that are longer than a tile
def test_the_training_kernels_give_the_plain_gradients(config, shape, count):
    plain = network_for(config).blocks[0].requires_grad_()
    fused, x = deepcopy(plain), noise(*shape, config.dim).requires_grad_()
    assert fuse_for_training(fused) != config.depthwise
    with threads(count):
        found, again = gradients(fused, x), gradients(fused, x)
    for expected, first, second in zip(gradients(plain, x), found, again, strict=True):
        assert agreement(expected, first) > 65
        assert torch.equal(first, second)


def test_the_training_kernels_give_finite_gradients_for_zeros():
    block = network_for(SMALL).blocks[0].requires_grad_()
    fuse_for_training(block)
    found = gradients(block, torch.zeros(1, 5, 7, SMALL.dim, requires_grad=True))
    assert all(gradient.isfinite().all() for gradient in found)


@pytest.mark.slow
@pytest.mark.parametrize("capability", ["avx2", "default"])
def test_engines_agree_on_narrower_processors(capability):
    if capability == "avx2" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("this is the narrower processor")
    tests = [f"{__file__}::test_engines_agree", Path(__file__).with_name("test_fast_buffers.py")]
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability, "SONOPRISM_EXAMPLES": "8"}
    subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], env=environment, check=True)


@given(configs(), st.integers(40, 600))
def test_gpu_layers_agree(config, samples):
    """On the processor, since they are ordinary torch."""
    mixture = noise(2, samples)
    swapped = _swap(network_for(config), gpu.swaps(torch.float32)).requires_grad_(False)
    assert type(swapped.blocks[0].time) is gpu.TiledMacaron
    assert agreement(network_for(config)(mixture), swapped(mixture)) > 80


@pytest.mark.parametrize(("dtype", "floor"), [(torch.bfloat16, 35), (torch.float16, 53)])
def test_gpu_layers_at_half_precision_and_in_tiles(network, monkeypatch, dtype, floor):
    monkeypatch.setattr(gpu, "TILE", 200)
    swapped = _swap(network_for(SMALL), gpu.swaps(dtype)).requires_grad_(False)
    assert floor < agreement(network(noise(2, 600)), swapped(noise(2, 600))) < 90


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize(("precision", "floor"), [("float32", 80), ("bf16", 35), ("fp16", 53)])
def test_on_cuda(network, precision, floor):
    tuned = tune(network_for(SMALL).cuda(), precision)
    assert agreement(network(noise(2, 4000)), tuned(noise(2, 4000).cuda()).cpu()) > floor


@pytest.mark.parametrize(("precision", "floor"), [("bf16", 30), ("int8", 20)])
@pytest.mark.parametrize("changes", [{}, {"kernel": 8}, {"stride": 2}, {"depthwise": True}])
def test_lower_precision(precision, floor, changes):
    if precision not in available_precisions():
        pytest.skip(f"this processor has no {precision}")
    network, mixture = network_for(SMALL.model_copy(update=changes)), noise(2, 1000)
    assert floor < agreement(network(mixture), tune(network, precision)(mixture)) < 80


def test_unknown_precision_names_the_choices(network):
    with pytest.raises(ModelError, match=r"no precision 'fp16' on this processor\. Use float32"):
        tune(network, "fp16")
    with pytest.raises(ModelError, match="float32"):
        tune(network_for(SMALL).double())


@given(st.integers(1, 13), st.sampled_from([6, 12]))
def test_toom_cook_is_a_convolution(taps, points):
    method, generator = ToomCook(taps, points), np.random.default_rng(0)
    x, weight = generator.normal(size=method.step), generator.normal(size=taps)
    narrow, wide = (np.linalg.multi_dot([np.eye(method.points), *f]) for f in (method.narrow, method.wide))
    np.testing.assert_allclose(
        wide @ ((method.taps @ weight) * (narrow @ x)), np.convolve(x, weight), atol=1e-8
    )


def test_a_subclass_or_a_hook_stays_plain():
    class Doubled(ConvSwiGLU):
        def forward(self, x):
            return 2 * super().forward(x)

    network = network_for(SMALL.model_copy(update={"blocks": 3}))
    network.blocks[0].time.after.layer.__class__ = Doubled
    network.blocks[1].time.attention.register_forward_hook(lambda module, inputs, output: -output)
    tuned = tune(network)
    assert [type(block) for block in tuned.blocks] == [DualPathBlock, DualPathBlock, FusedBlock]
    assert agreement(network(noise(1, 500)), tuned(noise(1, 500))) > 80


def test_the_given_network_stays_plain_and_apart():
    network = network_for(SMALL).train().requires_grad_(True)
    tuned = tune(network)
    assert type(network.blocks[0]) is DualPathBlock and network.training
    assert all(parameter.requires_grad for parameter in network.parameters())
    before = tuned(noise(1, 500))
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.zero_()
    assert torch.equal(tuned(noise(1, 500)), before)


def test_a_tuned_network_pickles(network):
    tuned = tune(network)
    assert torch.equal(pickle.loads(pickle.dumps(tuned))(noise(1, 500)), tuned(noise(1, 500)))


def test_threads_and_callers_change_nothing(network):
    tuned, inputs = tune(network), [noise(1, samples) for samples in range(2000, 6000, 500)]
    with threads(1):
        expected = [tuned(mixture) for mixture in inputs]
    with threads(3), ThreadPoolExecutor(4) as callers:
        results = list(callers.map(tuned, inputs))
        assert torch.get_num_threads() == 3 and torch.is_grad_enabled()
    assert min(map(agreement, expected, results, strict=True)) > 90


def test_a_bad_item_spoils_nothing_else(network):
    tuned, mixture = tune(network), noise(2, 700)
    expected = network(mixture[1:, :500])
    mixture[0, 5] = torch.nan
    tracks = tuned(mixture)
    assert tracks[0].isnan().all() and tracks[1].isfinite().all()
    assert agreement(expected, tuned(mixture[1:, :500])) > 80  # with NaN left in the scratch memory
    assert not tuned(torch.zeros(1, 300)).any()


def test_extreme_scores_and_gates_stay_exact():
    network = network_for(SMALL.model_copy(update={"blocks": 1}))
    layer = network.blocks[0].frequency
    layer.attention.layer.qkv.weight[:64] *= 8
    layer.after.layer.up.bias[48:] = torch.linspace(-200, 200, 48)
    assert agreement(network(noise(1, 900)), tune(network)(noise(1, 900))) > 80


def test_a_very_long_kernel_stays_plain():
    assert type(tune(network_for(SMALL.model_copy(update={"kernel": 33}))).blocks[0]) is DualPathBlock


def test_gradients_are_refused_rather_than_wrong(network):
    with pytest.raises(ModelError, match="no gradients"):
        tune(network)(noise(1, 100).requires_grad_())


def test_the_wrong_width_is_refused(network):
    with pytest.raises(ValueError, match="32 channels"):
        tune(network).blocks(noise(1, 4, 4, 16))


def meet_on_two_threads():
    with threads(2):
        both = threading.Barrier(2, timeout=20)
        run_all(lambda index: both.wait(), 2)


@pytest.mark.skipif(platform.system() != "Linux", reason="needs fork")
def test_tiles_run_side_by_side_even_after_a_fork():
    meet_on_two_threads()
    child = multiprocessing.get_context("fork").Process(target=meet_on_two_threads)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_an_error_on_any_thread_reaches_the_caller():
    both, caller = threading.Barrier(2, timeout=20), threading.current_thread()

    def task(index):
        both.wait()
        if threading.current_thread() is not caller:
            raise MemoryError

    with threads(2), pytest.raises(MemoryError):
        run_all(task, 2)
