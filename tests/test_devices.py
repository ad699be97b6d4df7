"""GPUs and their failures are simulated, with the messages in torch's source."""

import numpy as np
import pytest
import torch

from sonoprism.devices import resolve_device
from sonoprism.errors import ModelError, SonoprismError
from sonoprism.separation.runner import Runner

OLD_DRIVER = (
    "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver"
)
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nFor debugging consider"


@pytest.fixture
def gpus(monkeypatch):
    """Takes, for each GPU that torch is to count, the message that it fails with, or None."""

    def install(*faults):
        def ones(size, device):
            if fault := faults[torch.device(device).index or 0]:
                raise RuntimeError(fault)
            return torch.zeros(size)

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(faults))
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch, "ones", ones)

    return install


@pytest.mark.parametrize(("fault", "cause"), [(OLD_DRIVER, "is too old"), (NO_KERNEL, "no kernel image")])
def test_a_gpu_that_is_counted_but_cannot_run(fault, cause, gpus, caplog):
    gpus(fault)
    assert resolve_device("auto") == torch.device("cpu")
    (notice,) = caplog.messages
    assert "taking the CPU" in notice and cause in notice and "\n" not in notice
    with pytest.raises(SonoprismError, match=f"cuda can't be used: .*{cause}"):
        resolve_device("cuda")


def test_auto_takes_the_first_gpu_that_works(gpus, caplog):
    gpus(None, NO_KERNEL)
    assert (resolve_device("auto"), caplog.messages) == (torch.device("cuda"), [])
    gpus(NO_KERNEL, None)
    assert resolve_device("auto") == torch.device("cuda:1")
    with pytest.raises(SonoprismError, match="Choose from: auto, cuda, cuda:1, cpu"):
        resolve_device("cuda:2")


def runner_that_fails(error, above):
    def module(rows):
        if len(rows) > above:
            raise error
        return 2 * rows

    runner = Runner(module, torch.device("cpu"), None)
    runner.batch = 16
    return runner


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"),
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.00 GB"),
        RuntimeError("Invalid buffer size: 18.00 GB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        MemoryError(),
    ],
)
def test_a_batch_that_does_not_fit_is_halved(error):
    rows = np.arange(40, dtype=np.float32).reshape(20, 2)
    np.testing.assert_array_equal(runner_that_fails(error, above=5)(rows), 2 * rows)
    with pytest.raises(ModelError, match="out of memory"):
        runner_that_fails(error, above=0)(rows)


def test_other_errors_are_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError, match="shapes"):
        runner_that_fails(RuntimeError("shapes cannot be multiplied"), above=5)(np.ones((8, 2), np.float32))
