"""Values on their way to another thread or process."""

import sys
from collections.abc import Iterator

from harness import ROOT, SCRATCH, Arena, Contender, named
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
    for workers in [1, 4, 8]:
        cases[f"256 KiB, {workers} worker{'s' * (workers > 1)}"] = {
            "bytes": 256 * KIB,
            "workers": workers,
        }
    cases["a Hash of a million strings"] = {"hash": True}

    for case, arguments in cases.items():
        is_slow = "hash" in arguments or arguments["bytes"] >= 64 * MIB
        rounds = 3 if is_slow else 11
        contest = arena.contest(
            "hand_over", named(*WAYS), rounds, **{"workers": 2, "tensors": 1} | arguments
        )
        yield contest.row(f"Round trip, median: {case}", "median", "µs")
        yield contest.row(f"Round trip, 99th percentile: {case}", "p99", "µs")
        yield contest.row(f"Throughput: {case}", "rate", "jobs/s")
        yield contest.row(f"Peak extra memory: {case}", "peak", "MiB")

    arena.restart()
    ways = named("pointer", "shared memory", "copy", "bytes through a pipe")
    for case, arguments in cases.items():
        if "tensor" in case:
            rounds = 3 if arguments["bytes"] >= 64 * MIB else 7
            contest = arena.contest("hand_across", ways, rounds, **{"tensors": 1} | arguments)
            yield contest.row(f"To another process and back, median: {case}", "median", "µs")
