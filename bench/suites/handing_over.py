"""Values on their way to another thread or process."""

import sys
from collections.abc import Iterable, Iterator

from harness import ROOT, SCRATCH, Arena, Contender, Plan, named
from results import Row, Target

from suites.sizes import KIB, MIB, size_text

WAYS = ["pointer", "copy", "serialize", "jit::pickle_save"]


def handoff(arena: Arena) -> Iterator[Row]:
    sharing = [
        Contender(f"share {size_text(size)}", arguments={"bytes": size}) for size in [64 * MIB, KIB]
    ]
    contest = arena.contest("pack_tensor", sharing, 9, repeats=1_000_000)
    yield contest.row(
        "pack and unpack by pointer",
        "microseconds",
        "µs",
        Target(1 / 1.2, ["share 1 KiB"], "share 64 MiB"),
    )
    for size, repeats in [(64 * MIB, 5), (MIB, 1000), (KIB, 100_000)]:
        contest = arena.contest(
            "pack_tensor", named("hodcart", "clone()"), 9, bytes=size, repeats=repeats
        )
        yield contest.row(
            f"pack and unpack a copy of {size_text(size)}",
            "microseconds",
            "µs",
            Target(1 / 1.2, ["clone()"]),
        )

    contest = arena.contest(
        "checkpoint_stall", named("hodcart", "clone()"), 7, tensors=100, bytes=2 * MIB, path=SCRATCH
    )
    SCRATCH.unlink()
    yield contest.row(
        "stall of a background checkpoint of 200 MiB",
        "milliseconds",
        "ms",
        Target(1 / 1.2, ["clone()"]),
    )

    readers = {"Hash": 2, "Hash, 1 thread": 1, "shared_mutex": 2}
    tables = [Contender(name, arguments={"threads": n}) for name, n in readers.items()]
    contest = arena.contest("look_up", tables, 21, reads_per_write=0)
    yield contest.row(
        "look-ups in a million entries from 2 threads",
        "rate",
        "look-ups/s",
        Target(1.7, ["Hash, 1 thread"], "Hash"),
        Target(1, ["shared_mutex"], "Hash"),
    )
    contest = arena.contest("look_up", tables, 3, reads_per_write=10)
    yield contest.row("the same, with a write after every ten", "rate", "look-ups/s")

    arena.restart()
    pair, level = named("hodcart", "oneTBB"), Target(1, ["oneTBB"])
    contest = arena.contest("fill_vec", pair, 15)
    yield contest.row("a million strings into a `Vec` and out", "milliseconds", "ms", level)
    yield contest.row("its memory", "memory", "MiB")
    arena.restart()
    contest = arena.contest("fill_hash", pair, 5)
    yield contest.row("the same in a `Hash`", "milliseconds", "ms")
    yield contest.row("the `Hash`'s memory", "memory", "MiB", level)


def processes(arena: Arena) -> Iterator[Row]:
    python = (sys.executable, "-B", str(ROOT / "bench/peer_queue.py"))
    queues = [
        Contender("Queue", python, {"strategy": "file_descriptor"}, every=2),
        Contender("Queue, file_system", python, {"strategy": "file_system"}, every=2),
    ]
    rivals = [queue.name for queue in queues]

    huge = Contender("hodcart, 1 GiB", arguments={"bytes": 1024 * MIB})
    contest = arena.contest(
        "shared_round_trip", [*named("hodcart"), huge, *queues], 21, bytes=4 * KIB
    )
    yield contest.row(
        "hot round trip of a shared tensor of 4 KiB",
        "median",
        "µs",
        Target(100, rivals),
        Target(100, rivals, huge.name),
        Target(1 / 1.2, ["hodcart"], huge.name),
    )

    ours = Contender("hodcart", arguments={"tensors": 50_000})
    contest = arena.contest("private_stream", [ours, *queues], 9, bytes=4 * KIB, tensors=500)
    yield contest.row("private tensors of 4 KiB, one way", "rate", "tensors/s", Target(100, rivals))
    contenders = [*named("hodcart", "memcpy"), *queues]
    contest = arena.contest("private_stream", contenders, 7, bytes=64 * MIB, tensors=8)
    yield contest.row(
        "private tensors of 64 MiB, one way", "rate", "tensors/s", Target(1 / 1.5, ["memcpy"])
    )

    contest = arena.contest("idle_inbox", named("hodcart"), 3)
    yield contest.row("an idle inbox", "percent", "% of a core", Target(0.1))


def study(arena: Arena) -> Iterator[Row]:
    cases: dict[str, dict[str, int]] = {}
    for size in [64, KIB, 16 * KIB, 256 * KIB, 4 * MIB, 64 * MIB, 256 * MIB]:
        cases[f"1 tensor of {size_text(size)}"] = {"bytes": size}
    for count in [10, 100, 1000]:
        cases[f"{count} tensors of 1 KiB"] = {"bytes": KIB, "tensors": count}
    for workers in [2, 4, 8]:
        cases[f"256 KiB, {workers} workers"] = {"bytes": 256 * KIB, "workers": workers}
    cases["a Hash of a million strings"] = {"hash": True}

    def plan(names: Iterable[str], quick: int, slow: int, **more: int) -> Plan:
        def is_slow(case: str) -> bool:
            return "hash" in cases[case] or cases[case]["bytes"] >= 64 * MIB

        common = {"workers": 1, "tensors": 1, **more}
        return {
            case: (slow if is_slow(case) else quick, {**common, **cases[case]}) for case in names
        }

    timed = arena.sweep("hand_over", named(*WAYS), plan(cases, 41, 7))
    weighed = arena.sweep("hand_over", named(*WAYS), plan(cases, 3, 1, memory=True))
    for case in cases:
        yield timed[case].row(f"Round trip, median: {case}", "median", "µs")
        yield timed[case].row(f"Round trip, 99th percentile: {case}", "p99", "µs")
        yield timed[case].row(f"Throughput: {case}", "rate", "jobs/s")
        yield weighed[case].row(f"Peak extra memory of a job: {case}", "peak", "KiB")

    arena.restart()
    ways = named("pointer", "shared memory", "copy", "bytes through a pipe")
    of_tensors = plan((case for case in cases if "tensor" in case), 21, 5)
    for case, contest in arena.sweep("hand_across", ways, of_tensors).items():
        yield contest.row(f"To another process and back, median: {case}", "median", "µs")
