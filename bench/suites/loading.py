"""The loader, over arrays, tokens and tables."""

from collections.abc import Iterator

import inputs
from harness import NUMPY, Arena, Contender, named
from results import Row, Target


def loader(arena: Arena) -> Iterator[Row]:
    data = inputs.debian_data("fashion-mnist")
    ours = named("hodcart")
    plain, idiomatic, raw = "hodcart, zeroed, no hint", "idiomatic libtorch", "libtorch, raw loop"
    contest = arena.contest("fashion_epochs", named("hodcart", plain, idiomatic, raw), 9, data=data)
    contest.require_agreement("mean_label", 0.001)
    contest.require_agreement("mean_value", 0.15)
    yield contest.row(
        "Fashion-MNIST",
        "rate",
        "examples/s",
        Target(1.5, [raw]),
        Target(15, [idiomatic], plain),
    )

    tables = [*named("hodcart", "through concat", "through mix"), Contender("np.take", NUMPY)]
    contest = arena.contest("table_rows", tables, 9)
    contest.require_agreement("mean_value", 0.1)
    yield contest.row(
        "a shuffled table",
        "rate",
        "rows/s",
        Target(1.5, ["np.take"]),
        Target(0.5, ["hodcart"], "through concat"),
        Target(0.5, ["hodcart"], "through mix"),
    )

    contest = arena.contest("memory_growth", ours, 3, data=data)
    yield contest.row("growth over 100 epochs", "growth", "MiB", Target(1))
    contest = arena.contest("huge_start", ours, 7)
    yield contest.row(
        "first batch of ten billion shuffled examples", "milliseconds", "ms", Target(10)
    )
    contest = arena.contest("slow_trainer", ours, 3, data=data, step_microseconds=2000)
    yield contest.row("wait of a trainer whose step takes 2 ms", "percent", "%", Target(1))

    teams = [
        Contender(f"{n} worker{'s' * (n > 1)}", arguments={"workers": n})
        for n in [1, 4, 16, 64, 256]
    ]
    for extent in ["fixed", "padded", "ragged"]:
        yield arena.contest("sleeping_rows", teams, 5, extent=extent).row(
            f"{extent} rows that sleep 1 ms",
            "rate",
            "examples/s",
            Target(0.9 * 64, ["1 worker"], "64 workers"),
        )


def tokens(arena: Arena) -> Iterator[Row]:
    data, ours = inputs.megatron_files(10**8), named("hodcart")
    contenders = [*named("hodcart", "a bare loop"), Contender("NumPy", NUMPY)]
    contest = arena.contest("packed_rows", contenders, 9, data=data)
    contest.require_agreement("mean_token", 1500)
    yield contest.row(
        "packed rows of tokens",
        "rate",
        "tokens/s",
        Target(3, ["NumPy"]),
        Target(0.5, ["a bare loop"]),
    )

    contest = arena.contest("whole_packing", ours, 7, data=data)
    yield contest.row("`Packing::whole`: padding", "padding", "%", Target(0.1))
    yield contest.row("its indexing", "rate", "documents/s", Target(2e6))
    yield contest.row("its peak memory for each document", "bytes", "B", Target(32))
    contest = arena.contest("budgeted_batches", ours, 1, data=data, budget=8192)
    yield contest.row("`max_tokens` of 8,192: padding", "padding", "%", Target(3))
    yield contest.row("the part of that budget that holds no token", "unused", "%", Target(15))

    arena.restart()
    contest = arena.contest("huge_mix", ours, 1, data=inputs.megatron_files(10**10, is_sparse=True))
    yield contest.row("first batch of a mix of huge files", "milliseconds", "ms", Target(1000))
    yield contest.row("its memory, besides mapped pages", "memory", "MiB", Target(95))


def tables(arena: Arena) -> Iterator[Row]:
    rows = 10**6
    pair = [Contender("hodcart"), Contender("pyarrow", NUMPY)]
    data = inputs.parquet_table(rows, 65_536)
    contest = arena.contest("parquet_rows", pair, 15, data=data, rows=rows)
    contest.require_agreement("mean_value", 0.1)
    yield contest.row("shuffled rows from Parquet", "rate", "rows/s", Target(2, ["pyarrow"]))

    rows = 330 * 32_768
    data = inputs.parquet_table(rows, 32_768)
    contest = arena.contest("small_cache", named("hodcart"), 3, data=data, rows=rows)
    yield contest.row("the same from ten times the cache", "rate", "rows/s")
    yield contest.row("its peak memory", "peak", "% of the cache", Target(120))
    yield contest.row("what it reads", "read", "% of the file", Target(110))
