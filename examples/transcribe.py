"""Write down what each speaker says, even where they talk at once: separate, then give Whisper each turn.

pip install transformers
python examples/transcribe.py examples/clip/two_voices.flac
"""

import argparse

from transformers import pipeline

from sonoprism import Separator
from sonoprism.audio import resample

WHISPER_RATE = 16000
MARGIN = 0.2  # seconds around a turn, so that no word is clipped

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("recording")
parser.add_argument("--whisper", default="openai/whisper-small", help="a Hugging Face repository or folder")
parser.add_argument("--language", help="such as en; guessed for each turn by default")
arguments = parser.parse_args()

result = Separator.load().separate(arguments.recording)
tracks = resample(result.sources, result.sample_rate, WHISPER_RATE)
whisper = pipeline("automatic-speech-recognition", arguments.whisper)
settings = {"language": arguments.language, "task": "transcribe", "num_beams": 1}

# Whisper invents words in silence, so it hears only the turns.
for turn in result.turns:
    start, end = (round(time * WHISPER_RATE) for time in (max(turn.start - MARGIN, 0), turn.end + MARGIN))
    heard = whisper(tracks[turn.track, start:end], return_timestamps=True, generate_kwargs=settings)
    print(f"{turn.start:7.1f} s  Speaker {turn.track + 1}: {heard['text'].strip()}", flush=True)
