"""The pool, and what composes on it."""

import sys
from collections.abc import Iterator

from harness import ROOT, SCRATCH, Arena, Contender, busy_machine, named
from results import Row, Target

QUEUES = ["Asio", "oneTBB", "Taskflow", "c10"]
POOL_PEERS = [*QUEUES, "task_group"]


def pool(arena: Arena) -> Iterator[Row]:
    pools = named("hodcart", *POOL_PEERS)
    level = Target(0.95, POOL_PEERS)

    contest = arena.contest("plain_jobs", pools, 15, workers=2, jobs=500_000, steps=0)
    yield contest.row("empty jobs", "rate", "jobs/s", Target(1.8, POOL_PEERS))
    contest = arena.contest("jobs_with_callbacks", pools, 15, workers=2, jobs=500_000, tensors=0)
    yield contest.row("jobs with a callback", "rate", "jobs/s")
    contest = arena.contest("jobs_with_callbacks", pools, 21, workers=2, jobs=500_000, tensors=64)
    yield contest.row(
        "jobs with a tensor and a callback", "rate", "jobs/s", Target(2.5, POOL_PEERS)
    )
    yield contest.row("allocations by `new` for each such job", "allocations", "calls", Target(0))
    slow = [Contender(name, every=5) for name in QUEUES if name != "oneTBB"]
    fast = named("hodcart", "hodcart, 64 B captured", "two bare threads", "oneTBB")
    contest = arena.contest("round_trips", fast + slow, 51, workers=2)
    yield contest.row("hot round trip", "microseconds", "µs", Target(2, QUEUES))

    for length, steps in [("1 µs", 10**3), ("10 µs", 10**4), ("100 µs", 10**5), ("1 ms", 10**6)]:
        contest = arena.contest(
            "plain_jobs", pools, 9, workers=2, jobs=2 * 10**8 // steps, steps=steps
        )
        yield contest.row(f"jobs of {length}", "rate", "jobs/s", level)
    contest = arena.contest("plain_jobs", pools, 9, workers=2, jobs=50_000, steps=1000, uneven=True)
    yield contest.row("jobs of 1 µs, and 1 in 250 of 1 ms", "rate", "jobs/s", level)
    for workers in [16, 64]:
        contest = arena.contest("plain_jobs", pools, 9, workers=workers, jobs=40_000, steps=5000)
        yield contest.row(f"jobs of 5 µs on {workers} workers", "rate", "jobs/s", level)
    arena.restart()
    queues = named("hodcart", *QUEUES)
    contest = arena.contest("many_submitters", queues, 15, workers=2, jobs=200_000, steps=1000)
    yield contest.row("jobs of 1 µs from 4 threads", "rate", "jobs/s", Target(1, QUEUES))

    with busy_machine():
        pair = named("hodcart", "Asio")  # Asio never spins, which suits a busy machine.
        contest = arena.contest("jobs_with_callbacks", pair, 7, workers=2, jobs=200_000, tensors=64)
        yield contest.row("a tensor and a callback, on a busy machine", "rate", "jobs/s")
        contest = arena.contest("round_trips", pair, 3, workers=2)
        yield contest.row("round trip on a busy machine", "microseconds", "µs")

    contest = arena.contest("trickle", queues, 3, workers=2, per_millisecond=1)
    yield contest.row("a trickle of 1,000 jobs a second", "percent", "% of a core", Target(10))
    contest = arena.contest("trickle", queues, 3, workers=2, per_millisecond=0)
    yield contest.row("an idle pool", "percent", "% of a core", Target(1))

    contest = arena.contest(
        "jobs_with_callbacks",
        named("hodcart", "traced"),
        5,
        workers=2,
        jobs=500_000,
        tensors=64,
        path=SCRATCH,
    )
    SCRATCH.unlink()
    yield contest.row("those small jobs with tracing on", "rate", "jobs/s")

    compiler = (sys.executable, "-B", str(ROOT / "bench/peer_compiler.py"))
    contest = arena.contest(
        "compile_file", [Contender("hodcart", compiler), Contender("Tensor.h", compiler)], 5
    )
    yield contest.row(
        "compiling a file that adds one job", "seconds", "s", Target(1 / 2, ["Tensor.h"])
    )


def futures(arena: Arena) -> Iterator[Row]:
    pair = named("hodcart", "task_group")
    contest = arena.contest("submit_and_get", pair, 15)
    yield contest.row("`submit` and `get`", "rate", "jobs/s", Target(0.9, ["task_group"]))
    contest = arena.contest("submit_and_get", pair, 15, then=True)
    yield contest.row("the same with `then`", "rate", "chains/s", Target(0.5, ["task_group"]))
    contest = arena.contest("large_closures", pair, 15, workers=2)
    yield contest.row("a closure of 200 bytes", "rate", "jobs/s", Target(1, ["task_group"]))

    pipelines = [Contender(f"parallel_pipeline, {n}", arguments={"tokens": n}) for n in [4, 64]]
    mappers, level = [*named("hodcart"), *pipelines], Target(1, [each.name for each in pipelines])
    contest = arena.contest("map_elements", mappers, 15, elements=200_000, steps=0)
    yield contest.row("`map` of empty elements", "rate", "elements/s", level)
    contest = arena.contest("map_elements", mappers, 9, elements=5000, steps=20_000)
    yield contest.row("`map` of elements of 20 µs", "rate", "elements/s")

    counts = [
        Contender(f"{n:,} futures", arguments={"futures": n}) for n in [2000, 20_000, 200_000]
    ]
    yield arena.contest("drain_futures", counts, 9).row(
        "draining with `wait_any`",
        "rate",
        "futures/s",
        Target(0.5, [counts[0].name], counts[1].name),
    )
    feeds = named("hodcart", "a channel of pairs")
    contest = arena.contest("live_examples", feeds, 15)
    yield contest.row(
        "live `batches` of small `Dict`s", "rate", "examples/s", Target(0.3, ["a channel of pairs"])
    )
    contest = arena.contest("live_examples", feeds, 15, ready_made=True)
    yield contest.row("the same, of tensors that are made beforehand", "rate", "examples/s")


def composing(arena: Arena) -> Iterator[Row]:
    pair, level = named("hodcart", "oneTBB"), Target(0.9, ["oneTBB"])
    loops: dict[str, dict[str, int]] = {
        "a million elements of 2 ns": {"size": 10**6, "steps": 2, "repeats": 30},
        "2,000 elements of 1 µs": {"size": 2000, "steps": 1000, "repeats": 50},
        "the same, skewed": {"size": 2000, "steps": 1000, "repeats": 50, "skewed": True},
        "10,000 of 10 µs, skewed": {"size": 10**4, "steps": 10**4, "repeats": 2, "skewed": True},
    }
    for work, arguments in loops.items():
        contest = arena.contest("loops", pair, 11, **arguments)
        yield contest.row(f"`parallel_for`: {work}", "milliseconds", "ms", level)
    for leaves, steps, depth in [("empty leaves", 0, 18), ("leaves of 1 µs", 1000, 16)]:
        contest = arena.contest("fork_and_join", pair, 11, depth=depth, steps=steps)
        yield contest.row(f"fork and join, {leaves}", "rate", "leaves/s", Target(0.5, ["oneTBB"]))

    rivals = ["oneTBB", "a deque and a mutex"]
    queues = named("hodcart", *rivals)
    for ends, pairs in [("one to one", 1), ("four to four", 4)]:
        contest = arena.contest("channels", queues, 11, pairs=pairs, tensors=400_000, capacity=1024)
        yield contest.row(f"a channel, {ends}", "rate", "tensors/s", Target(2, rivals))
    contest = arena.contest("idle_receiver", queues, 3, capacity=8)
    yield contest.row("an idle receiver", "percent", "% of a core", Target(0.1))

    contest = arena.contest("batch_behind_jobs", named("hodcart", "its own work"), 3)
    yield contest.row(
        "a batch behind 100 background jobs", "milliseconds", "ms", Target(0.95, ["its own work"])
    )
    contest = arena.contest(
        "product_beside_trickle", named("hodcart", "Asio", "alone"), 7, workers=1
    )
    yield contest.row("a matrix product beside a trickle of jobs", "milliseconds", "ms")
