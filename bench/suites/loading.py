"""The loader, over arrays, tokens and tables."""

from collections.abc import Iterator

import inputs
import table_shapes
from harness import BUILD, NUMPY, Arena, Contender, named
from results import Row, Target

CACHE = BUILD / "bench/cache"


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
    arena.restart()
    yield from fields_and_members(arena)
    yield from passes(arena)


def fields_and_members(arena: Arena) -> Iterator[Row]:
    contest = arena.contest("short_fields", named("ragged", "padded", "fixed"), 15)
    contest.require_agreement("mean", 0.1)
    yield contest.row("64 bytes of text", "rate", "examples/s", Target(0.7, ["fixed"], "ragged"))

    contest = arena.contest("mapped_fields", named("with_fields", "one fill"), 15)
    contest.require_agreement("mean", 0)
    yield contest.row(
        "counting its words", "rate", "examples/s", Target(0.8, ["one fill"], "with_fields")
    )

    shape = {"members": 25_000, "bytes": 250}
    data = inputs.small_members(8, shape["members"], shape["bytes"])
    reopening = "opening for each member"
    contest = arena.contest("tar_members", named("hodcart", reopening), 9, data=data, **shape)
    contest.require_agreement("mean", 0.001)
    yield contest.row("tar members of 250 bytes", "rate", "examples/s", Target(3, [reopening]))
    arena.restart()


def passes(arena: Arena) -> Iterator[Row]:
    peers = ["datasets, Python", "datasets, Arrow"]
    command = inputs.peer_in("peers", "peer_datasets.py")
    contenders = [Contender("hodcart"), *(Contender(peer, command) for peer in peers)]
    for rows in [20_000, 400_000]:
        for work in ["filter", "cached"]:
            data = inputs.parquet_texts(rows)
            contest = arena.contest("stored_pass", contenders, 5, data=data, work=work, cache=CACHE)
            contest.require_agreement("rows", 0)
            yield contest.row(f"`{work}` of {rows:,} texts", "milliseconds", "ms", Target(5, peers))
            if rows > 20_000:
                yield contest.row(f"the second start of `{work}`", "again", "ms", Target(100))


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
    command = inputs.peer_in("peers", "peer_tables.py")
    for shape in table_shapes.TARGETED + table_shapes.OTHERS:
        contenders = [Contender("hodcart"), *(Contender(peer, command) for peer in shape.peers)]
        arguments = {"data": shape.make(), "work": shape.work(), "cache": CACHE}
        contest = arena.contest("table_epoch", contenders, 9, **arguments)
        contest.require_agreement("rows", 100 if shape.packed else 0)
        yield contest.row(shape.name, "milliseconds", "ms", Target(shape.target, shape.peers))

    arena.restart()
    data = table_shapes.repeated_reviews("csv", 5)
    contest = arena.contest("second_start", named("hodcart"), 3, data=data, cache=CACHE)
    yield contest.row("a second start on 1 GB of CSV", "milliseconds", "ms", Target(200))
    arena.restart()
    arguments = {"data": table_shapes.repeated_reviews("csv.zst", 7), "rows": 7 * 850_000}
    contest = arena.contest(
        "compressed_text", named("hodcart"), 1, budget=128 << 20, cache=CACHE, **arguments
    )
    yield contest.row(
        "peak memory for compressed CSV of ten budgets", "peak", "% of the budget", Target(120)
    )

    arena.restart()
    rows = 330 * 32_768
    data = inputs.parquet_table(rows, 32_768)
    contest = arena.contest("small_cache", named("hodcart"), 3, data=data, rows=rows)
    yield contest.row("the same from ten times the cache", "rate", "rows/s")
    yield contest.row("its peak memory", "peak", "% of the cache", Target(120))
    yield contest.row("what it reads", "read", "% of the file", Target(110))

    arena.restart()
    budget = 256 << 20
    ways = ["sequential", "shuffled", "with_replacement", "block_shuffled", "streamed", "split"]
    ways += ["packed of a split", "mix of 10 parts", "max_tokens", "max_tokens, streamed"]
    data = inputs.parquet_tokens(2 * budget // 4)
    contest = arena.contest("over_budget", named(*ways), 5, data=data, budget=budget, cache=CACHE)
    targets = [Target(1 / 3, ["sequential"], way) for way in ways[1:]]
    yield contest.row("an epoch of twice the budget", "milliseconds", "ms", *targets)
    peaks = [Target(120, [], way) for way in ways]
    yield contest.row("the peak memory of those", "peak", "% of the budget", *peaks)
