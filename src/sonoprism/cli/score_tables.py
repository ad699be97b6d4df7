"""What `sonoprism evaluate` prints for people."""

import sys
from collections.abc import Sequence

from sonoprism.cli.batch import say
from sonoprism.evaluate.diarization import Errors
from sonoprism.evaluate.results import VIEWS, Evaluation, Remarked
from sonoprism.evaluate.turns import TurnEvaluation

NAMED_ITEMS = 10
LISTED_RECORDINGS = 50


def print_scores(result: Evaluation | TurnEvaluation, subject: str) -> None:
    say(f"{subject}: {result.scored} of {len(result.items)} items scored", sys.stdout)
    if not result.scored:
        return
    print()
    if isinstance(result, TurnEvaluation):
        _print_turns(result)
    else:
        _print_tracks(result)


def _print_tracks(result: Evaluation) -> None:
    summary = result.summary()
    rows = [["", "Mixture", "Tracks", "Improvement"]]
    for metric in result.metrics:
        if metric in summary:
            label = metric.upper().replace("_", "-") + " (dB)" * metric.endswith("sdr")
            rows.append(
                [label, *(summary[metric + view].text(3 if metric == "stoi" else 2) for view in VIEWS)]
            )
    for label, *cells in rows:
        print(f"{label:<12}" + "".join(f"{cell:>17}" for cell in cells))
    miscounted = result.counts["right"] < result.scored
    if result.scored > 1 or miscounted:
        print()
    if result.scored > 1:
        print("Means over items, with 95% confidence intervals.")
    if miscounted:
        print(_counted(result.counts, "tracks with sound"))
    if result.counts["too_few"] and (median := result.medians().get("si_sdr_improvement")) is not None:
        print(f"A source with no track scores -100 dB. The median SI-SDR improvement is {median:z.2f} dB.")


def _print_turns(result: TurnEvaluation) -> None:
    def row(name: str, errors: Errors, speakers: str) -> list[str]:
        rates = ("-" if rate is None else f"{rate:.1%}" for rate in errors.rates().values())
        return [name, f"{errors.speech:.1f}", *rates, speakers]

    rows = [["", "Speech (s)", "Missed", "False alarm", "Confusion", "DER", "People found"]]
    if result.scored <= LISTED_RECORDINGS:
        rows += [row(i.id, i.errors, f"{i.found} of {i.speakers}") for i in result.items if i.errors]
    rows.append(row("All", result.total, ""))
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        say("   ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)]).rstrip(), sys.stdout)
    collar = f"a collar of {result.collar:g} s on each side" if result.collar else "no collar"
    print(f"\nShares of the references' speech, with overlap scored and {collar}.")
    print(_counted(result.counts, "people"))


def _counted(counts: dict[str, int], what: str) -> str:
    return (
        f"The number of {what} is right in {counts['right']} of {sum(counts.values())}, "
        f"too low in {counts['too_few']} and too high in {counts['too_many']}."
    )


def print_problems(items: Sequence[Remarked]) -> None:
    failures = [f"error: {item.id} is not scored: {item.failure}" for item in items if item.failure]
    notes = [f"note: {item.id}: {note}" for item in items for note in item.notes]
    for lines in failures, notes:
        for line in lines[:NAMED_ITEMS]:
            say(line, sys.stderr)
        if len(lines) > NAMED_ITEMS:
            say(f"and {len(lines) - NAMED_ITEMS} more; --csv and --json list them all", sys.stderr)
