"""Each feature, on a small and a large input. A row has the command's, Python's and the page's seconds."""

from functools import cache

import numpy as np
from speed_interfaces import timed

from sonoprism import Enhancer, Separator, Transcriber, codec
from sonoprism.audio import read_audio
from sonoprism.debleed import debleed_files
from sonoprism.evaluate import evaluate, load_scoring_set
from sonoprism.evaluate.estimators import from_model
from sonoprism.training import loop
from sonoprism.training.recipe_files import load_recipe
from sonoprism.training.task import Corpus, prepare_task

SMALL, LARGE = 10, 600  # seconds


@cache
def loaded(kind):
    return kind.load()


def length(seconds):
    return f"{seconds} s" if seconds < 60 else f"{seconds // 60} min"


def on_files(run, verb, paths, call, tab=None, options=()):
    """`paths` maps a length to its file. The first call loads what Python and the server keep."""
    warm = next(iter(paths.values()))
    call(warm, run.output())
    if tab:
        run.page(tab, warm)
    for seconds, path in paths.items():
        command = run.command(verb, path, "-o", run.output(), *options)
        python, page = timed(call, path, run.output()), tab and run.page(tab, path)
        yield f"`{' '.join([verb, *options])}`, {length(seconds)}", command, python, page


def conversations(inputs, *lengths):
    return {seconds: inputs.conversation(seconds) for seconds in lengths}


def separate(inputs, run):
    paths = conversations(inputs, SMALL, LARGE)
    return on_files(run, "separate", paths, loaded(Separator).separate_file, "Separate")


def report(inputs, run):
    def call(path, folder):
        loaded(Separator).separate_file(path, folder, report=True)

    return on_files(run, "separate", conversations(inputs, SMALL, LARGE), call, options=["--report"])


def enhance(inputs, run):
    paths = conversations(inputs, SMALL, LARGE)
    return on_files(run, "enhance", paths, loaded(Enhancer).enhance_file, "Enhance")


def debleed(inputs, run):
    paths = {seconds: inputs.microphones(seconds) for seconds in (3 * SMALL, LARGE)}
    return on_files(run, "debleed", paths, debleed_files, "Remove bleed")


def transcribe(inputs, run):
    paths = conversations(inputs, SMALL, 120)
    return on_files(run, "transcribe", paths, loaded(Transcriber).transcribe_file, "Transcribe")


def live(inputs, run):
    """The sound comes as fast as it is taken, in blocks of 20 ms."""

    def push(kind, audio, rate):
        stream = loaded(kind).live(rate)
        for block in np.array_split(audio, 50 * audio.shape[1] // rate, axis=1):
            stream.push(block)
        stream.flush()

    for kind in Enhancer, Separator:
        push(kind, *read_audio(inputs.conversation(SMALL)))
        for seconds, path in conversations(inputs, SMALL, 120).items():
            command = run.command("enhance", "-", "-o", "-", stdin=path) if kind is Enhancer else None
            label = f"Live {kind.__name__.lower()}, {length(seconds)}"
            yield label, command, timed(push, kind, *read_audio(path)), None


def scoring(inputs, run):
    def call(path):
        evaluate(load_scoring_set(path), estimator)

    estimator = from_model(loaded(Separator).network)
    call(inputs.mixtures(4))
    for count in 4, 100:
        path = inputs.mixtures(count)
        yield f"`evaluate`, {count} mixtures", run.command("evaluate", path), timed(call, path), None


def audit(inputs, run):
    def call(name):
        codec.audit_codec(codec.load_codec(name)).save(run.output())

    for name in "stft", "mimi":
        command = run.command("codec", "audit", name, "-o", run.output())
        yield f"`codec audit {name}`", command, timed(call, name), run.page("Audit a codec", choice=name)


def train(inputs, run):
    speech = inputs.corpus / "speech" / "test"

    def call(settings):
        task = prepare_task(load_recipe("separator", settings), Corpus(speech, speech))
        loop.train(task, run.output())

    for steps in 2, 12:
        settings = [f"steps={steps}", "valid_items=2"]
        options = ["--train", speech, "--valid", speech, *(f"--set={setting}" for setting in settings)]
        command = run.command("train", "separator", *options, "-o", run.output())
        yield f"`train separator`, {steps} steps", command, timed(call, settings), None


FEATURES = [separate, report, enhance, debleed, transcribe, live, scoring, audit, train]
