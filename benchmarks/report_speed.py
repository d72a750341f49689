"""The time and memory that a whole report takes, from a cold process and an empty folder.

    python -m benchmarks.report_speed [--seeds 10] [--arms 5 50]

Each run has 5,000 questions a split, curves and probes. Scores are made up.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.analysis.studies import Study, lifelike

REPORT = """
import sys
from pathlib import Path
from harness.cli.report import report

report([Path(sys.argv[1])], None, None)
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def timed_report(folder: Path) -> tuple[float, float]:
    """Seconds, and the peak of memory in MB."""
    began = time.perf_counter()
    peak_kb = subprocess.check_output([sys.executable, "-c", REPORT, folder])
    return time.perf_counter() - began, int(peak_kb.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, nargs="+", default=[5, 50])
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    print("| runs | seconds | peak MB | seconds when nothing changed |\n|---|---|---|---|")
    for arms in arguments.arms:
        with tempfile.TemporaryDirectory() as scratch:
            study = Study(Path(scratch), domains=("a", "b", "c", "d"), questions=1250)
            gains = {f"arm-{number}": number % 7 for number in range(arms)}
            runs = len(lifelike(study, gains, arguments.seeds).results().entries)
            seconds, peak = timed_report(study.folder)
            again, _ = timed_report(study.folder)
            print(f"| {runs:,} | {seconds:.1f} | {peak:,.0f} | {again:.1f} |", flush=True)


if __name__ == "__main__":
    main()
