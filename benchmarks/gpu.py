"""Time both engines on a GPU, at each precision, and compare them with float64 on it.

python benchmarks/gpu.py [--device cuda]
"""

import argparse
import time
from contextlib import contextmanager
from copy import deepcopy

import torch
from engines_shapes import agreement, network_for, noise

from sonoprism.fast import GPU_PRECISIONS, tune


@contextmanager
def row(label):
    """One failure does not hide the other rows."""
    print(f"{label:34}", end=" ", flush=True)
    try:
        yield
    except Exception as error:
        print(f"failed: {error!r:.300}")


def timed(call, repeats=3):
    """The shortest time after a first call, and the result. `call` must bring its result to the CPU."""
    result, times = call(), []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare_engines(shape, device, seconds, batch):
    network = network_for(shape).to(device)
    mixture = noise(network, seconds, batch).to(device)
    exact = torch.float32 if device.type == "mps" else torch.float64
    expected = deepcopy(network).to(exact)(mixture[:1].to(exact))
    for precision in None, *GPU_PRECISIONS:
        with row(f"{shape} {f'fast {precision}' if precision else 'plain'}"):
            engine = tune(network, precision) if precision else network
            if device.type == "cuda":
                torch.cuda.reset_peak_memory_stats()
            taken, tracks = timed(lambda engine=engine: engine(mixture).cpu())
            memory = f"{torch.cuda.max_memory_allocated() / 1e9:5.1f} GB" if device.type == "cuda" else ""
            speed, decibels = batch * seconds / taken, agreement(expected, tracks[:1])
            print(f"{taken * 1000:7.1f} ms {speed:7.0f}x real time {decibels:6.1f} dB {memory}")


def whole_pipeline(device, seconds):
    from sonoprism import Separator

    network = network_for("separator")
    separator = Separator(network, device=str(device))
    audio = noise(network, seconds)[0].numpy()
    taken, result = timed(lambda: separator.separate(audio, network.config.sample_rate), repeats=1)
    print(f"{taken * 1000:7.1f} ms {seconds / taken:7.0f}x real time, tracks of {result.sources.shape}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", type=torch.device)
    parser.add_argument("--seconds", default=4, type=float)
    parser.add_argument("--batch", default=8, type=int)
    args = parser.parse_args()
    name = torch.cuda.get_device_name(args.device) if args.device.type == "cuda" else args.device
    print(f"{name}, torch {torch.__version__}, batches of {args.batch} x {args.seconds:g} s")
    for shape in "wsj0-2mix", "separator":
        compare_engines(shape, args.device, args.seconds, args.batch)
    with row(f"Separator on {30 * args.seconds:g} s"):
        whole_pipeline(args.device, 30 * args.seconds)


if __name__ == "__main__":
    main()
