"""Time the fast engine beside the authors' way of running the network, and beside other runtimes.

    pip install '.[onnx]' openvino
    python benchmarks/engines.py --shapes wsj0-2mix --seconds 4 --threads 2

Each cell runs the whole input in one pass, in a process of its own, on Linux. With no options it runs
every cell, which takes hours. Ratios and agreement are against the first engine that finishes.
"""

import argparse
import itertools
import json
import math
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from engines_peers import ENGINES, LOWER_PRECISIONS, convert
from engines_shapes import SHAPES, agreement, network_for, noise

from sonoprism.fast.jit import Array, Int, Variable, Vector, build, loop
from sonoprism.fast.processor import LANES, REGISTERS
from sonoprism.fast.products import Float32
from sonoprism.fast.toom_cook import ToomCook

READ_ONNX = ("onnxruntime", "openvino")
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
ENOUGH_SECONDS = 3  # of calls after the first
LONG_CALL = 15  # seconds; a first call this long has no warm-up worth leaving out


@dataclass
class Cell:
    shape: str
    blocks: int | None
    seconds: float
    threads: int
    engine: str
    precision: str
    folder: str
    gigabytes: float

    @property
    def onnx(self):
        return Path(self.folder) / f"{self.shape}-{self.blocks or 'all'}.onnx"


def measure(cell):
    """Runs in the child. The time is that of the quickest call."""
    resource.setrlimit(resource.RLIMIT_DATA, (int(cell.gigabytes * 1e9),) * 2)
    torch.set_num_threads(cell.threads if cell.engine not in READ_ONNX else 1)
    network = network_for(cell.shape, cell.blocks)
    mixture, start = noise(network, cell.seconds), time.perf_counter()
    call, times = ENGINES[cell.engine](network, cell), []
    setup = time.perf_counter() - start
    with torch.no_grad():
        while len(times) < 20 and sum(times[1:]) < ENOUGH_SECONDS:
            start = time.perf_counter()
            tracks = call(mixture)
            times.append(time.perf_counter() - start)
            if times[0] > LONG_CALL and cell.engine != "compile":
                break
    np.save(cell.onnx.with_suffix(".npy"), tracks.numpy())
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    return {"time": min(times), "setup": setup + times[0] - min(times), "memory": peak}


def in_child(job, cell, limit):
    """The job's result, or why there is none."""
    environment = os.environ | (KEEP_FREED_MEMORY if cell.engine == "baseline-malloc" else {})
    command = [sys.executable, __file__, "--child", job, json.dumps(asdict(cell))]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return f"over {limit:g} s"
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    if re.search("allocate|bad_alloc|MemoryError", done.stderr):
        return f"over {cell.gigabytes:g} GB"
    return f"failed ({done.returncode}): {done.stderr.strip()[-200:]!r}"


def child(job, cell):
    if job == "convert":
        return convert(network_for(cell.shape, cell.blocks), cell.onnx)
    return measure(cell)


@dataclass
class MultiplyAdds:
    """Independent multiply-adds on registers alone, which no real work can beat."""

    chains: int
    steps: Int
    memory: Array

    def run(self):
        factor = self.memory.read(LANES)
        sums = [Variable(Vector.full(i, LANES)) for i in range(self.chains)]
        for _ in loop(self.steps):
            for total in sums:
                total.value = total.value * factor + factor
        self.memory[0] = sum((total.value for total in sums), factor)


def peak_flops(threads):
    chains, steps = REGISTERS * 3 // 4, 10**7
    kernel, memories, best = build(MultiplyAdds, chains), torch.zeros(threads, 64), math.inf
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(8):
            start = time.perf_counter()
            list(pool.map(lambda memory: kernel(steps, memory.data_ptr()), memories))
            best = min(best, time.perf_counter() - start)
    return 2 * LANES * chains * steps * threads / best


def our_flops(cell):
    """The blocks' matrix products as the fast engine does them, without padding or transforms."""
    network = network_for(cell.shape, cell.blocks)
    config, method = network.config, ToomCook(network.config.kernel, Float32.points)
    frames = round(cell.seconds * config.sample_rate) // config.hop + 1
    tokens = sum(count for count, _ in config.bands) or config.bins
    convolutions = (
        3 * config.dim * sum(config.hidden) * (1 if config.depthwise else method.points / method.step)
    )
    layers = 2 * (convolutions + 4 * config.dim * config.attention_dim)
    return 2 * len(network.blocks) * frames * tokens * (layers + 2 * (frames + tokens) * config.attention_dim)


def compare(cells, limit, peak):
    """Print a row for each engine, on one input."""
    first = None
    for cell in cells:
        name = cell.engine if cell.precision == "float32" else f"{cell.engine}:{cell.precision}"
        label = f"| {cell.shape} | {cell.seconds:g} | {cell.threads} | {name} |"
        # Converting takes a process of its own, so that its memory is not counted.
        failure = (
            in_child("convert", cell, None) if cell.engine in READ_ONNX and not cell.onnx.exists() else None
        )
        result = failure or in_child("measure", cell, limit)
        if isinstance(result, str):
            print(label, result, "| | | | | |", flush=True)
            continue
        tracks, taken = np.load(cell.onnx.with_suffix(".npy")), result["time"]
        decibels = f"{agreement(first[1], tracks):.0f}" if first else ""
        first = first or (taken, tracks)
        share = f"{our_flops(cell) / taken / peak:.0%}" if name == "fast" else ""
        figures = f"{taken:.3f}", f"{first[0] / taken:.2f}", f"{result['memory'] / 1e9:.2f}", decibels
        print(label, " | ".join([*figures, f"{result['setup']:.1f}", share]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 10**9
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--seconds", nargs="+", type=float, default=[1, 4, 60])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--engines", nargs="+", choices=[*ENGINES, *LOWER_PRECISIONS], default=list(ENGINES))
    parser.add_argument("--blocks", type=int, help="run only this many of each network's blocks")
    parser.add_argument("--limit", type=float, default=900, help="seconds for a cell")
    parser.add_argument("--gigabytes", type=float, default=memory // 2, help="memory for a cell")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the peers' converted models")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(child(args.child[0], Cell(**json.loads(args.child[1])))))
        return
    processor = re.search(r"Model name:\s*(.*)", subprocess.getoutput("LC_ALL=C lscpu"))[1]
    peaks = {threads: peak_flops(threads) for threads in args.threads}
    print(f"{processor}, {torch.backends.cpu.get_cpu_capability()}, torch {torch.__version__}.", end=" ")
    print("Peak:", ", ".join(f"{flops / 1e9:.0f} GFLOPS on {n} thread(s)" for n, flops in peaks.items()))
    print(f"Only the first {args.blocks} block(s) of each network.\n" if args.blocks else "Whole networks.\n")
    print("| Shape | Audio, s | Threads | Engine | Time, s | Speed | Memory, GB | dB | Setup, s | Of peak |")
    print("| --- " * 10 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(args.keep or temporary)
        folder.mkdir(exist_ok=True)
        engines = [[*name.split(":"), "float32"][:2] for name in args.engines]
        for shape, seconds, threads in itertools.product(args.shapes, args.seconds, args.threads):
            cells = [
                Cell(shape, args.blocks, seconds, threads, *e, str(folder), args.gigabytes) for e in engines
            ]
            compare(cells, args.limit, peaks[threads])


if __name__ == "__main__":
    main()
