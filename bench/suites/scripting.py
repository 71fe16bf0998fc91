"""The loader from Python, beside C++ and Python's other loaders."""

import sys
from collections.abc import Iterator

import inputs
from harness import BUILD, ROOT, Arena, Contender
from results import Row, Target

PACKAGE = (
    "env",
    f"PYTHONPATH={BUILD}/release/python",
    sys.executable,
    "-B",
    str(ROOT / "bench/package.py"),
)


def python(arena: Arena) -> Iterator[Row]:
    command = inputs.peer_in("loaders", "peer_loaders.py")
    ours = Contender("hodcart", PACKAGE)
    native = Contender("C++", arguments={"contender": "hodcart"})
    names = ["DataLoader", "SPDL", "Grain", "Grain, threads"]
    photos = inputs.photo_crops(2000, 500, 375)
    peers = [Contender(name, command, every=4) for name in names]
    contest = arena.contest("classification_epoch", [ours, native, *peers], 9, data=photos)
    contest.require_agreement("mean_label", 0.2)
    contest.require_agreement("mean_value", 0.3)
    yield contest.row(
        "the full photo recipe", "rate", "examples/s", Target(0.95, ["C++"]), Target(3, names)
    )

    one = {"workers": 1}
    pair = [
        Contender("alone", PACKAGE, one),
        Contender("beside a busy thread", PACKAGE, one | {"busy": 1}),
    ]
    contest = arena.contest("classification_epoch", pair, 5, data=photos)
    yield contest.row(
        "the same on one worker", "rate", "examples/s", Target(0.95, ["alone"], pair[1].name)
    )

    arena.restart()
    contest = arena.contest("memory", [ours, peers[0]], 1, data=photos)
    yield contest.row("the memory that its loader adds", "added", "MiB", Target(3, names[:1]))
    yield contest.row("the same with Python and PyTorch", "whole", "MiB")

    arena.restart()
    names += ["DataLoader, no workers", "DataLoader, by row"]
    peers = [Contender(name, command, every=4) for name in names]
    contest = arena.contest(
        "packed_rows", [ours, native, *peers], 9, data=inputs.megatron_files(10**8)
    )
    contest.require_agreement("mean_token", 3000)
    yield contest.row("packed tokens", "rate", "tokens/s", Target(0.7, ["C++"]), Target(10, names))
