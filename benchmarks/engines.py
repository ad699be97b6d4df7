"""Time the fast engine beside OpenVINO, other runtimes, and the authors' way of running the network.

    pip install '.[onnx]'
    pip install --no-deps openvino  # it runs on a later NumPy than it allows
    python benchmarks/engines.py --shapes wsj0-2mix --seconds 4 --threads 2

Each cell runs the whole input in one pass, in a process of its own, on Linux. With no options it runs
every cell, which takes hours. The peers and the authors' way (`baseline`) run with glibc told to keep freed
memory, so that page faults don't slow them. Our engines run as users get them. Agreement, in dB, is with the
baseline, or else with the first engine that finishes.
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
from sonoprism.toom_cook import ToomCook

READ_ONNX = ("onnxruntime", "openvino")
OURS = ("plain", "fast")
RATIOS = {"openvino": "Over OpenVINO", "baseline": "Over the authors'"}
HEADINGS = ["Shape", "Audio, s", "Threads", "Engine", "Time, s", *RATIOS.values()]
HEADINGS += ["Page faults", "Memory, GB", "dB", "Setup, s", "Of peak"]
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
ENOUGH_SECONDS = 3  # of calls after the first
FEWEST_CALLS = 4  # the heap is still growing in the first two
LONG_CALL = 120  # seconds; a first call this long has no warm-up worth leaving out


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
    def name(self):
        return self.engine if self.precision == "float32" else f"{self.engine}:{self.precision}"

    @property
    def onnx(self):
        return Path(self.folder) / f"{self.shape}-{self.blocks or 'all'}.onnx"


def measure(cell):
    """Runs in the child. The time is that of the quickest call."""
    resource.setrlimit(resource.RLIMIT_DATA, (int(cell.gigabytes * 1e9),) * 2)
    torch.set_num_threads(cell.threads if cell.engine not in READ_ONNX else 1)
    network = network_for(cell.shape, cell.blocks)
    mixture, start = noise(network, cell.seconds), time.perf_counter()
    call, times, faults = ENGINES[cell.engine](network, cell), [], []
    setup = time.perf_counter() - start
    with torch.no_grad():
        while len(times) < FEWEST_CALLS or (len(times) < 20 and sum(times[1:]) < ENOUGH_SECONDS):
            before, start = page_faults(), time.perf_counter()
            tracks = call(mixture)
            times.append(time.perf_counter() - start)
            faults.append(page_faults() - before)
            if times[0] > LONG_CALL and cell.engine != "compile":
                break
    np.save(cell.onnx.with_suffix(".npy"), tracks.numpy())
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    taken, faulted = min(zip(times, faults, strict=True))
    return {"time": taken, "faults": faulted, "setup": setup + times[0] - taken, "memory": peak}


def page_faults():
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def in_child(job, cell, limit):
    """The job's result, or why there is none."""
    environment = os.environ | (KEEP_FREED_MEMORY if job == "measure" and cell.engine not in OURS else {})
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


def run_cell(cell, limit):
    # Converting takes a process of its own, so that its memory is not counted.
    if cell.engine in READ_ONNX and not cell.onnx.exists() and (failure := in_child("convert", cell, None)):
        return failure
    result = in_child("measure", cell, limit)
    return result if isinstance(result, str) else result | {"tracks": np.load(cell.onnx.with_suffix(".npy"))}


def compare(cells, limit, peak):
    """Print a row for each engine, on one input."""
    results = {cell.name: run_cell(cell, limit) for cell in cells}
    finished = {name: result for name, result in results.items() if not isinstance(result, str)}
    reference = finished.get("baseline") or next(iter(finished.values()), None)
    for cell in cells:
        row, result = [cell.shape, f"{cell.seconds:g}", cell.threads, cell.name], results[cell.name]
        if isinstance(result, str):
            print_row([*row, result])
            continue
        taken = result["time"]
        row += [
            f"{taken:.3f}",
            *(f"{finished[peer]['time'] / taken:.2f}" if peer in finished else "" for peer in RATIOS),
            result["faults"],
            f"{result['memory'] / 1e9:.2f}",
            "" if result is reference else f"{agreement(reference['tracks'], result['tracks']):.0f}",
            f"{result['setup']:.1f}",
            f"{our_flops(cell) / taken / peak:.0%}" if cell.name == "fast" else "",
        ]
        print_row(row)


def print_row(cells):
    print("|", " | ".join(map(str, [*cells, *[""] * (len(HEADINGS) - len(cells))])), "|", flush=True)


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
    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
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
