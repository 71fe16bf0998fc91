"""Runs contenders in turn and collects their measurements."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from results import Row, Target
from serve import Measurements

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
SCRATCH = BUILD / "bench/scratch.pt"
OURS = (str(BUILD / "release/bench/hodcart_bench"),)
PYTORCH = (sys.executable, "-B", str(ROOT / "bench/peer_pytorch.py"))
WEIGHTS = (sys.executable, "-B", str(ROOT / "bench/peer_weights.py"))
NUMPY = (sys.executable, "-B", str(ROOT / "bench/peer_numpy.py"))

Command = tuple[str, ...]
Arguments = Mapping[str, object]
Plan = Mapping[str, tuple[int, Arguments]]  # Each case's rounds and arguments.


@dataclass
class Contender:
    name: str
    command: Command = OURS
    arguments: Arguments = field(default_factory=dict)
    every: int = 1  # A slow peer sits out rounds, which keeps the whole run short.


@dataclass
class Contest:
    """For each measurement, each contender's samples."""

    suite: str
    samples: dict[str, dict[str, list[float]]]

    def row(self, work: str, measurement: str, unit: str, *targets: Target) -> Row:
        return Row(self.suite, work, unit, self.samples[measurement], list(targets))

    def require_agreement(self, measurement: str, tolerance: float) -> None:
        means = {
            name: sum(values) / len(values) for name, values in self.samples[measurement].items()
        }
        if max(means.values()) - min(means.values()) > tolerance:
            sys.exit(f"the contenders did different work: their {measurement} is {means}")


class Arena:
    """Each contender has a process of its own, so that none inherits another's heap or threads."""

    def __init__(self, suite: str, rounds: int | None) -> None:
        self.suite = suite
        self.rounds = rounds
        self.processes: dict[tuple[str, Command], subprocess.Popen[str]] = {}

    def contest(
        self, trial: str, contenders: list[Contender], rounds: int, **arguments: object
    ) -> Contest:
        return self.sweep(trial, contenders, {trial: (rounds, arguments)})[trial]

    def sweep(self, trial: str, contenders: list[Contender], cases: Plan) -> dict[str, Contest]:
        """Each case has its own number of rounds, and they are spread over the whole time."""
        contests = {case: Contest(self.suite, defaultdict(dict)) for case in cases}
        counts = {case: self.rounds or rounds for case, (rounds, _) in cases.items()}
        turns = [(case, turn) for case, count in counts.items() for turn in range(count)]
        turns.sort(key=lambda item: (item[1] + 0.5) / counts[item[0]])
        for done, (case, turn) in enumerate(turns):
            if sys.stderr.isatty():
                progress = f"{self.suite}: {trial}, round {done + 1} of {len(turns)}"
                print(f"\r{progress}\033[K\r", end="", file=sys.stderr)
            first = turn % len(contenders)
            for contender in contenders[first:] + contenders[:first]:
                if turn % contender.every != 0:
                    continue
                arguments = {"trial": trial, "case": case, **cases[case][1]}
                for name, value in self.ask(contender, arguments).items():
                    samples = contests[case].samples[name].setdefault(contender.name, [])
                    samples.append(float(f"{value:.4g}"))
        if sys.stderr.isatty():
            print("\033[K", end="", file=sys.stderr)
        return contests

    def ask(self, contender: Contender, arguments: Arguments) -> Measurements:
        key = (contender.name, contender.command)
        if key not in self.processes:
            self.processes[key] = subprocess.Popen(
                contender.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        process = self.processes[key]
        assert process.stdin and process.stdout
        request = {"contender": contender.name, **arguments, **contender.arguments}
        print(
            json.dumps({name: str(value) for name, value in request.items()}),
            file=process.stdin,
            flush=True,
        )
        reply = process.stdout.readline()
        if not reply:
            sys.exit(f"{contender.name} failed on {request}")
        measurements: Measurements = json.loads(reply)
        return measurements

    def restart(self) -> None:
        for process in self.processes.values():
            process.communicate()
        self.processes.clear()


@contextmanager
def arena_for(suite: str, rounds: int | None) -> Iterator[Arena]:
    arena = Arena(suite, rounds)
    try:
        yield arena
    finally:
        arena.restart()


@contextmanager
def busy_machine() -> Iterator[None]:
    """Other processes that would use every core twice over."""
    hogs = [
        subprocess.Popen(["sh", "-c", "while :; do :; done"])
        for _ in range(2 * len(os.sched_getaffinity(0)))
    ]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def named(*names: str) -> list[Contender]:
    return [Contender(name) for name in names]
