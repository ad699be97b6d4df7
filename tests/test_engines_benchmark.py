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
        return [[cell.strip() for cell in line.split("|")[4:]] for line in lines if "whamr-small" in line]

    baseline, fast = rows("--seconds 0.02 --engines baseline fast")
    assert baseline[2] == "1.00" and float(fast[4]) > 80
    assert rows("--seconds 0.02 --engines fast --limit 0.01")[0][1] == "over 0.01 s"
    assert rows("--seconds 600 --engines baseline --gigabytes 2")[0][1] == "over 2 GB"
