"""The command beside itself: on fewer cores, as an earlier version, in small files, and with no cascade."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from speed_features import LARGE, loaded
from speed_interfaces import ROOT, timed

from sonoprism import Separator
from sonoprism.separation.counting import count_people
from sonoprism.speakers import Count

FIRST_RELEASE = "405415d"
HOURS = 10


def separating(run, path, *options, source=None):
    return run.command("separate", path, "-o", run.output(), *options, source=source)


def cores(inputs, run):
    """The second row shows how much the cores slow each other, even with nothing to share."""
    path, own = inputs.conversation(LARGE), sorted(os.sched_getaffinity(0))

    def on_one(core):
        return run.command("separate", path, "-o", folder / str(core), "--threads", 1, cores=[core])

    folder = run.output()
    yield "`separate`, 10 min, on one core", on_one(own[0]), None, None
    folder = run.output()
    with ThreadPoolExecutor(len(own)) as pool:
        yield "The same, while each other core does it too", max(pool.map(on_one, own)), None, None
    yield "The same on all cores", separating(run, path), None, None


def first_release(inputs, run):
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", run.folder], input=archive, check=True)
    separating(run, inputs.conversation(10), source=run.folder / "src")  # writes its bytecode
    taken = separating(run, inputs.conversation(LARGE), source=run.folder / "src")
    yield f"The same with commit {FIRST_RELEASE}, which writes two tracks", taken, None, None


def cascade(inputs, run):
    grown = inputs.conversation(LARGE), "--model", "separator-grown"
    yield "`separate --model separator-grown`, 10 min", separating(run, *grown), None, None
    yield "The same with `--cascade`", separating(run, *grown, "--cascade"), None, None
    path, model = inputs.conversation(120), inputs.size_m()
    yield "Size M, 2 min", separating(run, path, "--model", model), None, None
    yield "The same with `--cascade`", separating(run, path, "--model", model, "--cascade"), None, None


def many_files(inputs, run):
    yield "`separate`, 500 files of 5 s", separating(run, inputs.clips(500, 5)), None, None
    yield "One file of their length", separating(run, inputs.conversation(2500)), None, None


def hours(inputs, run):
    taken = separating(run, inputs.conversation(7200, "flac"), "--format", "flac")
    yield "`separate`, 2 hours, from and to FLAC", taken, None, None


def clustering(inputs, run):
    """The segments of ten minutes, repeated, with noise on their embeddings."""
    conversation, random = loaded(Separator).listen(inputs.conversation(LARGE)), np.random.default_rng(0)
    heard, repeats = conversation.heard, HOURS * 3600 // LARGE
    own, (streams, frames), copies = heard.segments, heard.shape, []
    for shift in range(0, repeats * frames, frames):
        noisy = own.embeddings + 0.02 * random.standard_normal(own.embeddings.shape, np.float32)
        noisy /= np.linalg.norm(noisy, axis=1, keepdims=True)
        copies.append(replace(own, starts=own.starts + shift, ends=own.ends + shift, embeddings=noisy))
    long = type(heard)(
        sum(copies[1:], copies[0]), np.tile(heard.energies, repeats), (streams, repeats * frames)
    )
    seconds = timed(count_people, long, Count.of(None), conversation.thresholds)
    yield f"Finding the people of {HOURS} hours", None, seconds, None


COMPARISONS = [cores, first_release, cascade, many_files, hours, clustering]
