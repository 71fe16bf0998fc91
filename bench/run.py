"""Runs hodcart's benchmarks, and writes their results and charts to build/bench."""

import argparse
import datetime
import json
import os
import platform
import re
import subprocess
from pathlib import Path
from time import monotonic

from charts import write_charts
from harness import BUILD, ROOT, arena_for
from report import changes, terminal_lines, with_figures
from results import Results
from suites import SUITES

PUBLISHED = ROOT / "docs/figures/results.json"
PACKAGES = [
    "libtorch",
    "gxx_linux-64",
    "libboost",
    "tbb",
    "taskflow",
    "libjpeg-turbo",
    "torchvision",
    "safetensors",
]


def stolen_seconds() -> float:
    """How long, since boot, a virtual machine's CPUs have waited for their host."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def machine() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    records = (
        json.loads(path.read_bytes())
        for name in PACKAGES
        for path in BUILD.glob(f"env/conda-meta/{name}-[0-9]*.json")
    )
    versions: dict[str, str] = {}
    for record in records:
        versions.setdefault(record["name"], record["version"])
    return {
        "Machine": f"{len(os.sched_getaffinity(0))} CPUs ({processor}), {memory:.0f} GiB, Linux",
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }


def publish(new: Results) -> None:
    """The suites that did not run keep their figures."""
    old = Results.read(PUBLISHED)
    rows = [
        row
        for suite in SUITES
        for row in (new if suite in new.runs else old).rows
        if row.suite == suite
    ]
    results = Results(new.machine, old.runs | new.runs, rows)
    results.write(PUBLISHED)
    write_charts(results, ROOT / "docs/figures")
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        page.write_text(with_figures(page.read_text("utf-8"), results), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; by default all"
    )
    parser.add_argument(
        "--rounds", type=int, help="samples of each contender, in place of each row's own number"
    )
    parser.add_argument(
        "--compare", type=Path, metavar="OLD.json", help="list what moved beyond the noise"
    )
    parser.add_argument("--publish", action="store_true", help="rewrite the figures in the docs")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}; choose from {', '.join(SUITES)}")
    if options.publish and options.rounds:
        parser.error("the docs' figures come from each row's own number of rounds")
    if options.publish and options.suites and machine() != Results.read(PUBLISHED).machine:
        parser.error("the docs' figures are of another machine or other versions; run every suite")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        old = Results.read(options.compare) if options.compare else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{options.compare} holds no results: {error}")

    programs = ["hodcart_bench", "hodcart_python"]
    subprocess.run(["cmake", "--build", BUILD / "release", "--target", *programs], check=True)
    output = BUILD / "bench"
    output.mkdir(exist_ok=True)
    rows = []
    runs = {}
    for name in options.suites or SUITES:
        print(f"\n== {name}", flush=True)
        start, stolen_before = monotonic(), stolen_seconds()
        with arena_for(name, options.rounds) as arena:
            for row in SUITES[name](arena):
                print(terminal_lines(row), flush=True)
                rows.append(row)
        runs[name] = (
            f"{datetime.date.today()}, {monotonic() - start:.0f} s, in which the host withheld "
            f"{stolen_seconds() - stolen_before:.0f} s of CPU time"
        )
        print(runs[name], flush=True)

    results = Results(machine(), runs, rows)
    if options.rounds:
        results.machine["Rounds"] = f"{options.rounds} for every row, in place of each row's own"
    results.write(output / "results.json")
    write_charts(results, output)
    print("\nwrote build/bench/results.json and its charts")
    if old:
        print("\n".join(changes(old, results)) or "nothing moved beyond the noise")
    if options.publish:
        publish(results)


if __name__ == "__main__":
    main()
