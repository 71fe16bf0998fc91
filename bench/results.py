"""What a run of the benchmark finds, and its JSON."""

import dataclasses
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles


@dataclass
class Target:
    """`subject` should lead the best of `rivals` by `bound` times or, with none, be as good."""

    bound: float
    rivals: list[str] = field(default_factory=list)
    subject: str = "hodcart"


@dataclass
class Row:
    suite: str
    work: str
    unit: str
    samples: dict[str, list[float]]
    targets: list[Target] = field(default_factory=list)

    @property
    def higher_is_better(self) -> bool:
        return self.unit.endswith("/s")

    def median(self, contender: str) -> float:
        return median(self.samples[contender])

    def spread(self, contender: str) -> float:
        """Half the interquartile range, as a share of the median."""
        samples = self.samples[contender]
        if len(samples) < 2 or median(samples) == 0:
            return 0
        low, middle, high = quantiles(samples, n=4, method="inclusive")
        return (high - low) / 2 / middle

    def interval(self, contender: str) -> tuple[float, float]:
        """The median's 95% interval. With under 6 samples it is their range, and less sure."""
        samples = sorted(self.samples[contender])
        outside = int(max((len(samples) - 1.96 * math.sqrt(len(samples)) - 1) / 2, 0))
        return samples[outside], samples[-1 - outside]

    def best_of(self, contenders: list[str]) -> str:
        return (max if self.higher_is_better else min)(contenders, key=self.median)

    def lead(self, subject: str, rival: str) -> float:
        """A ratio of medians that is above 1 when the subject is better."""
        above, below = self.median(subject), self.median(rival)
        if not self.higher_is_better:
            above, below = below, above
        return above / below if below else math.inf

    def meets(self, target: Target) -> bool:
        if not target.rivals:
            median = self.median(target.subject)
            return median >= target.bound if self.higher_is_better else median <= target.bound
        return self.lead(target.subject, self.best_of(target.rivals)) >= target.bound


@dataclass
class Results:
    machine: dict[str, str]
    runs: dict[str, str]  # When each suite ran, and how disturbed it was.
    rows: list[Row]

    def write(self, path: Path) -> None:
        rows = ",\n".join(
            json.dumps(dataclasses.asdict(row), ensure_ascii=False) for row in self.rows
        )
        head = f'"machine": {json.dumps(self.machine)},\n"runs": {json.dumps(self.runs)}'
        path.write_text(f'{{{head},\n"rows": [\n{rows}\n]}}\n', "utf-8")

    @staticmethod
    def read(path: Path) -> "Results":
        stored = json.loads(path.read_bytes())
        rows = [
            Row(**row | {"targets": [Target(**target) for target in row["targets"]]})
            for row in stored["rows"]
        ]
        return Results(stored["machine"], stored.get("runs", {}), rows)
