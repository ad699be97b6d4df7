"""Whisper-tiny's word error rate on mixtures, beside that on the separated tracks.

    pip install jiwer transformers
    python benchmarks/quality/word_errors.py SETS/test-16k

The sets have no human transcripts. Each reference is Whisper-tiny's own transcript of the clean source
(model-labelled), so the rate counts the words that overlap changes, and clean speech would score 0%.
"""

import argparse
from pathlib import Path

import jiwer
import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

from sonoprism import Separator
from sonoprism.audio import resample
from sonoprism.data.reading import read_clip
from sonoprism.evaluate import load_scoring_set
from sonoprism.metrics import match_tracks

WHISPER, WHISPER_RATE = "openai/whisper-tiny", 16000
MAX_TOKENS = 48  # well above 6 s of speech; it stops a transcript that loops from swamping the rest


def load_transcriber():
    logging.set_verbosity_error()
    processor = WhisperProcessor.from_pretrained(WHISPER)
    model = WhisperForConditionalGeneration.from_pretrained(WHISPER)

    @torch.inference_mode()
    def transcribe(clips, rate):
        clips = list(resample(clips, rate, WHISPER_RATE))
        inputs = processor(clips, sampling_rate=WHISPER_RATE, return_tensors="pt", return_attention_mask=True)
        tokens = model.generate(**inputs, language="en", task="transcribe", max_new_tokens=MAX_TOKENS)
        texts = processor.batch_decode(tokens, skip_special_tokens=True)
        return [processor.tokenizer.normalize(text) for text in texts]

    return transcribe


def errors_and_words(reference, hypothesis):
    edits = jiwer.process_words(reference, hypothesis)
    return edits.substitutions + edits.deletions + edits.insertions, len(reference.split())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="separator")
    parser.add_argument("--items", type=int, default=50)
    arguments = parser.parse_args()
    separator, transcribe = Separator.load(arguments.model), load_transcriber()
    counts = {
        "Mixture, against each talker": [],
        "Mixture, against the talker it follows best": [],
        "Tracks": [],
    }
    each, best, separated = counts.values()
    items = load_scoring_set(arguments.data).manifest.items[: arguments.items]
    for item in items:
        mixture, sources = read_clip(item.mixture), np.stack([read_clip(path) for path in item.sources])
        tracks = separator.separate(mixture, sample_rate=item.sample_rate).sources
        clips = np.vstack([mixture, sources, tracks[match_tracks(tracks, sources)]])
        mixed, *texts = transcribe(clips, item.sample_rate)
        references, hypotheses = texts[: len(sources)], texts[len(sources) :]
        against_mixture = [errors_and_words(reference, mixed) for reference in references]
        each += against_mixture
        best.append(min(against_mixture, key=lambda count: count[0] / max(count[1], 1)))
        separated += map(errors_and_words, references, hypotheses)
    print("| Whisper-tiny hears | Word error rate | Reference words |\n| --- | --- | --- |")
    for name, pairs in counts.items():
        errors, words = np.sum(pairs, axis=0)
        print(f"| {name} | {errors / words:.0%} | {words} |")
    print(f"\n{len(items)} mixtures")


if __name__ == "__main__":
    main()
