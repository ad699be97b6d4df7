"""The cpWER of `sonoprism transcribe`, beside that of the same Whisper on the recording as it is.

    python benchmarks/quality/word_errors.py CORPUS --asr tiny

CORPUS has speech/<split>/<speaker>/<utterance>.flac, and transcripts.txt with LibriSpeech's words for each.
cpWER joins each speaker's words, and pairs speakers with references in the way that gives the fewest errors.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from sonoprism.audio import read_audio, write_audio
from sonoprism.hub import fetch_file, quiet
from sonoprism.transcribe.models import download_whisper
from sonoprism.transcribe.passages import RATE


def edit_distance(reference, hypothesis):
    row = list(range(len(hypothesis) + 1))
    for word in reference:
        above, row = row, [row[0] + 1]
        for index, heard in enumerate(hypothesis):
            row.append(min(above[index] + (word != heard), above[index + 1] + 1, row[-1] + 1))
    return row[-1]


def cp_errors(references, hypotheses):
    """Each is a list with the words of each speaker. One with no partner is compared with no words."""
    size = max(len(references), len(hypotheses))
    references, hypotheses = ([*texts, *[[]] * (size - len(texts))] for texts in (references, hypotheses))
    errors = np.array([[edit_distance(said, heard) for heard in hypotheses] for said in references])
    return int(errors[linear_sum_assignment(errors)].sum())


def make_set(corpus, split, talkers, items, folder):
    """Whole utterances that start together, within 5 dB of each other. Gives each file's references."""
    words = dict(line.split(" ", 1) for line in (corpus / "transcripts.txt").read_text().splitlines())
    people = [sorted(person.glob("*.flac")) for person in sorted((corpus / "speech" / split).iterdir())]
    random, references = np.random.default_rng(talkers), {}
    unused = [[own[i] for i in random.permutation(len(own))] for own in people]
    folder.mkdir(parents=True)
    for item in range(items):
        first = item % len(people)
        others = random.choice(np.delete(np.arange(len(people)), first), talkers - 1, replace=False)
        files = [(unused[person] or people[person][:]).pop() for person in (first, *others)]
        voices = [read_audio(file)[0][0] for file in files]
        mixture = np.zeros(max(map(len, voices)), np.float32)
        for voice in voices:
            mixture[: len(voice)] += voice * 0.05 / voice.std() * 10 ** (random.uniform(-2.5, 2.5) / 20)
        write_audio(folder / f"{item}.wav", mixture[None], RATE)
        references[folder / f"{item}.wav"] = [words[file.stem] for file in files]
    return references


def load_normaliser():
    """Whisper's own, which makes "MISTER" and "Mr." or "TEN" and "10" the same."""
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    spellings = json.loads(fetch_file("openai/whisper-tiny", "normalizer.json").read_text())
    normalise = EnglishTextNormalizer(spellings)
    return lambda texts: [normalise(text).split() for text in texts]


def load_recogniser(name):
    """Whisper as transformers runs it, with none of our code round it, and told that it hears English."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    folder = download_whisper(name)
    with quiet("transformers"):
        model = WhisperForConditionalGeneration.from_pretrained(folder, dtype="float32")
        processor = WhisperProcessor.from_pretrained(folder)
    english = {"language": "en"} if model.generation_config.is_multilingual else {}

    def recognise(audio):
        inputs = processor(audio, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
        with quiet("transformers"):
            return processor.batch_decode(model.generate(**inputs, **english), skip_special_tokens=True)

    return recognise


def said_by_each(path):
    transcript = json.loads(path.read_text())
    segments = transcript["segments"]
    return [" ".join(s["text"] for s in segments if s["speaker"] == name) for name in transcript["speakers"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--asr", default="tiny")
    parser.add_argument("--items", type=int, default=24)
    parser.add_argument("--talkers", type=int, nargs="+", default=[1, 2])
    arguments, options = parser.parse_known_args()  # the rest go to the command
    recognise, normalised = load_recogniser(arguments.asr), load_normaliser()
    print("| Talkers | Recordings | Words | Whisper alone | `transcribe` | People counted right |")
    print("| --- " * 6 + "|")
    for talkers in arguments.talkers:
        with tempfile.TemporaryDirectory() as name:
            sounds, out = Path(name, "in"), Path(name, "out")
            references = make_set(arguments.corpus, arguments.split, talkers, arguments.items, sounds)
            command = [sys.executable, "-m", "sonoprism", "transcribe", sounds, "-o", out]
            subprocess.run(
                [*command, "--asr", arguments.asr, *options], check=True, stdout=subprocess.DEVNULL
            )
            counts = []
            for path, texts in references.items():
                said = normalised(texts)
                alone = normalised(recognise(read_audio(path)[0][0]))
                ours = normalised(said_by_each(out / f"{path.stem}.transcript.json"))
                errors = cp_errors(said, alone), cp_errors(said, ours)
                counts.append([sum(map(len, said)), *errors, len(ours) == talkers])
        words, alone, ours, right = np.sum(counts, axis=0)
        rates = f"{alone / words:.1%} | {ours / words:.1%}"
        print(f"| {talkers} | {len(counts)} | {words} | {rates} | {right} |", flush=True)


if __name__ == "__main__":
    main()
