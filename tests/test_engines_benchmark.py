import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_benchmark_reports_results_and_cells_that_do_not_fit():
    script = Path(__file__).parents[1] / "benchmarks" / "engines.py"
    command = [sys.executable, script, "--shapes", "whamr-small", "--blocks", "1", "--threads", "1"]

    def rows(options):
        lines = subprocess.check_output([*command, *options.split()], text=True).splitlines()
        headings, _, *table = ([c.strip() for c in line.split("|")] for line in lines if line.startswith("|"))
        return [dict(zip(headings, row, strict=True)) for row in table]

    fast, baseline = rows("--seconds 0.5 --engines fast baseline")
    ratio = float(baseline["Time, s"]) / float(fast["Time, s"])
    assert float(fast["Over the authors'"]) == pytest.approx(ratio, rel=0.1) and float(fast["dB"]) > 80
    assert fast["Over OpenVINO"] == "" and int(baseline["Page faults"]) < 5000
    assert rows("--seconds 0.02 --engines fast --limit 0.01")[0]["Time, s"] == "over 0.01 s"
    assert rows("--seconds 600 --engines baseline --gigabytes 2")[0]["Time, s"] == "over 2 GB"
