"""Score the enhancer beside RNNoise and noisereduce, on noisy speech and on the same speech left clean.

pip install '.[pesq]' noisereduce==3.0.3 pyrnnoise==0.4.5
python benchmarks/quality/enhancer.py SETS/enhance
"""

import argparse
from dataclasses import replace
from pathlib import Path

import noisereduce
import numpy as np
from pyrnnoise import rnnoise

from sonoprism.audio import resample
from sonoprism.audio.stream import fit_length
from sonoprism.checkpoint import load_network
from sonoprism.data.manifest import Manifest
from sonoprism.evaluate import ScoringSet, evaluate, load_scoring_set
from sonoprism.evaluate.estimators import from_model

RNNOISE_DELAY = 2 * rnnoise.FRAME_SIZE  # 20 ms; left in, it would ruin RNNoise's SI-SDR


def run_rnnoise(item, mixture):
    audio = resample(mixture, item.sample_rate, rnnoise.SAMPLE_RATE)
    audio = np.pad(audio.clip(-1, 1), (0, RNNOISE_DELAY + -len(audio) % rnnoise.FRAME_SIZE))
    state = rnnoise.create()
    frames = [rnnoise.process_mono_frame(state, frame)[0] for frame in audio.reshape(-1, rnnoise.FRAME_SIZE)]
    rnnoise.destroy(state)
    audio = np.concatenate(frames)[RNNOISE_DELAY:] / 32767
    return fit_length(resample(audio, rnnoise.SAMPLE_RATE, item.sample_rate), item.samples)


def spectral_gate(stationary):
    return lambda item, mixture: noisereduce.reduce_noise(mixture, item.sample_rate, stationary=stationary)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="enhancer")
    arguments = parser.parse_args()
    noisy = load_scoring_set(arguments.data)
    clean = ScoringSet(Manifest(tuple(replace(i, mixture=i.sources[0]) for i in noisy.manifest.items)))
    systems = {
        "Sonoprism": from_model(load_network(arguments.model)),
        "RNNoise": run_rnnoise,
        "noisereduce": spectral_gate(stationary=False),
        "noisereduce, stationary": spectral_gate(stationary=True),
    }
    print("| System | SI-SDR gain, dB | STOI | PESQ | SI-SDR on clean speech, dB |\n" + "| --- " * 5 + "|")
    for name, system in systems.items():
        results = evaluate(noisy, system, ["si_sdr", "stoi", "pesq"]), evaluate(clean, system, ["si_sdr"])
        assert not any(result.failures for result in results)
        scores, on_clean = (result.summary() for result in results)
        cells = scores["si_sdr_improvement"].text(1), scores["stoi"].text(3), scores["pesq"].text(2)
        print(f"| {name} | {' | '.join(cells)} | {on_clean['si_sdr'].text(1)} |", flush=True)
    print(f"| Unprocessed | 0 | {scores['stoi_mixture'].text(3)} | {scores['pesq_mixture'].text(2)} | |")
    print(
        f"\n{len(clean.manifest.items)} items, at {scores['si_sdr_mixture'].mean:.1f} dB SI-SDR unprocessed"
    )


if __name__ == "__main__":
    main()
