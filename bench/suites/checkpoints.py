"""Saving and loading."""

from collections.abc import Iterator

import inputs
from harness import BUILD, PYTORCH, SCRATCH, WEIGHTS, Arena, Contender, named
from results import Row, Target

from suites.sizes import MIB


def files(arena: Arena) -> Iterator[Row]:
    peers = [
        Contender("torch::save", every=3),
        Contender("pickle_save"),
        Contender("torch.save", PYTORCH, every=3),
        Contender("safetensors", PYTORCH, every=3),
    ]
    contenders = named("hodcart", "hodcart, 1 thread", "hodcart, mapped", "plain I/O") + peers
    near_plain = Target(1 / 1.15, ["plain I/O"])

    contest = arena.contest(
        "save_and_load", contenders, 5, tensors=256, bytes=4 * MIB, path=SCRATCH
    )
    for measurement in ["save", "save_memory", "load_memory"]:
        for same_as_hodcart in ["hodcart, 1 thread", "hodcart, mapped"]:
            del contest.samples[measurement][same_as_hodcart]
    yield contest.row("save 1 GiB", "save", "ms", near_plain)
    yield contest.row(
        "load 1 GiB", "load", "ms", near_plain, Target(20, ["hodcart"], "hodcart, mapped")
    )
    yield contest.row("extra memory to save it", "save_memory", "MiB", Target(32))
    yield contest.row("extra memory to load it", "load_memory", "MiB", Target(32))

    arena.restart()
    tenfold = Contender("hodcart, 200,000", arguments={"tensors": 200_000})
    contest = arena.contest(
        "save_and_load",
        [*named("hodcart", "plain I/O"), tenfold, *peers],
        7,
        tensors=20_000,
        bytes=64,
        path=SCRATCH,
    )
    targets = Target(3, [peer.name for peer in peers]), Target(1 / 13, ["hodcart"], tenfold.name)
    yield contest.row("save 20,000 tensors of 64 B", "save", "ms", *targets)
    yield contest.row("load 20,000 tensors of 64 B", "load", "ms", *targets)

    yield from model_folders(arena)
    arena.restart()
    yield from weights(arena)


def weights(arena: Arena) -> Iterator[Row]:
    pair = [Contender("hodcart"), Contender("PyTorch", WEIGHTS)]

    def row(work: str, lead: float, trial: str, **arguments: object) -> Row:
        contest = arena.contest(trial, pair, 11, path=SCRATCH, **arguments)
        return contest.row(work, "milliseconds", "ms", Target(lead, ["PyTorch"]))

    sharded = {"data": inputs.weights("sharded", 128), "tensors": 128}
    yield row("merge a sharded checkpoint of 512 MiB", 2.5, "merge_sharded", **sharded)
    yield row("load it", 1.5, "load_sharded", **sharded)
    for kind in ["safetensors", "pt"]:
        file = {"data": inputs.weights(kind, 64), "tensors": 64}
        for dtype in ["float32", "bfloat16"]:
            work = f"`load_params` of 256 MiB, .{kind} into {dtype}"
            yield row(work, 0.95, "load_into_module", dtype=dtype, **file)
        other = inputs.weights(kind, 64, first=0.5)
        work = f"`diff` of 256 MiB that all differ, .{kind}"
        yield row(work, 0.95, "compare_weights", other=other, **file)

    contest = arena.contest(
        "stall_of_save", named("hodcart", "a plain copy"), 9, tensors=128, path=BUILD / "bench/run"
    )
    near_copy = Target(1 / 1.3, ["a plain copy"])
    yield contest.row("stall of a first `Checkpoints::save` of 512 MiB", "first", "ms", near_copy)
    yield contest.row("stall of a later one", "later", "ms", near_copy)


def model_folders(arena: Arena) -> Iterator[Row]:
    layouts = [
        Contender("8 shards", arguments={"shards": 8}),
        Contender("one file", arguments={"shards": 1}),
    ]
    level = Target(0.95, ["one file"], "8 shards")
    for kind, extension in [("safetensors", ".safetensors"), ("pickled", ".bin")]:
        arena.restart()
        contest = arena.contest(
            "load_weights",
            layouts,
            9,
            tensors=256,
            bytes=4 * MIB,
            extension=extension,
            path=BUILD / "bench/model",
        )
        yield contest.row(f"`load` a model of 1 GiB, {kind}", "load", "ms", level)
        yield contest.row(f"`load_params` of it, {kind}", "load_params", "ms", level)
        yield contest.row(f"its memory beyond the module, {kind}", "memory", "MiB")
