"""Score the command, with no count given, on the `test` sets of conversation_sets.py.

python benchmarks/conversations.py CORPUS SETS [options of `sonoprism separate`]
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

SONOPRISM = [sys.executable, "-m", "sonoprism"]


def separate(inputs, folder, options):
    command = [*SONOPRISM, "separate", *inputs, "-o", folder, *options]
    subprocess.run(command, check=True, capture_output=True)
    return [json.loads(path.read_text()) for path in folder.rglob("*.json")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("sets", type=Path)
    arguments, options = parser.parse_known_args()
    scorer = runpy.run_path(arguments.corpus / "score_conversations.py")
    with tempfile.TemporaryDirectory() as scratch:
        for kind in "conversations", "answers", "monologues":
            separate([arguments.sets / kind / "mix"], tracks := Path(scratch, kind), options)
            scores = scorer["score_set"](arguments.sets / kind, tracks)
            traits = ["of-1", "of-2", "of-3", "of-4", "of-5", "room", "music"] * (kind == "conversations")
            for trait in "", *traits:
                chosen = [score for name, score in scores.items() if trait in name]
                print(f"{kind} {trait} ({len(chosen)}):", scorer["line"](scorer["summary"](chosen)))
            right = sum(score["right"] > 0.9 and score["count"] for score in scores.values())
            print(f"{kind}: {right} of {len(scores)} are counted right, and right over 90% of the time")

        for kind in "noise", "music":
            results = separate([arguments.corpus / kind / "test"], Path(scratch, kind), options)
            spoken = sum(track["speech_seconds"] for result in results for track in result["tracks"])
            print(f"{kind}: {spoken:.1f} s called speech, of {sum(r['seconds'] for r in results):.0f} s")

        meetings, tracks = arguments.corpus / "real", Path(scratch, "real")
        separate([meetings], tracks, options)
        sys.stdout.flush()
        subprocess.run([*SONOPRISM, "evaluate", meetings, "--estimates", tracks], check=True)


if __name__ == "__main__":
    main()
