"""The loader, over pictures."""

from collections.abc import Iterator

import inputs
from harness import PYTORCH, Arena, Contender, named
from results import Row, Target


def recipes(arena: Arena) -> Iterator[Row]:
    photos = inputs.photo_crops(2000, 500, 375)
    stored = {"Parquet": inputs.photo_parquet(photos), "`.tar.gz`": inputs.photo_shards(photos)}
    sources = [
        Contender(name, arguments={"data": data, "contender": "hodcart"})
        for name, data in stored.items()
    ]
    contest = arena.contest(
        "photo_epoch",
        [Contender("a folder", arguments={"contender": "hodcart"}), *sources],
        7,
        data=photos,
    )
    contest.require_agreement("mean_label", 0.001)
    level = [Target(0.8, ["a folder"], name) for name in stored]
    yield contest.row("those photos from other files", "rate", "examples/s", *level)
    yield contest.row("the first epoch from those", "first_rate", "examples/s", *level)

    peers = [Contender(name, PYTORCH, every=3) for name in ["DataLoader", "DataLoader, Pillow"]]
    contest = arena.contest(
        "classification_epoch", named("hodcart", "hodcart, plain") + peers, 7, data=photos
    )
    contest.require_agreement("mean_label", 0.2)
    contest.require_agreement("mean_value", 0.3)
    yield contest.row(
        "the classification recipe",
        "rate",
        "examples/s",
        Target(3.3, [peer.name for peer in peers]),
    )

    fewer = inputs.photo_crops(600, 500, 375)
    contest = arena.contest(
        "segmentation_epoch",
        named("hodcart") + peers[:1],
        7,
        data=fewer,
        masks=inputs.photo_masks(fewer),
    )
    contest.require_agreement("mean_label", 0.5)
    contest.require_agreement("mean_value", 0.15)
    yield contest.row("the segmentation recipe", "rate", "examples/s", Target(5, ["DataLoader"]))


def other_tasks(arena: Arena) -> Iterator[Row]:
    photos = inputs.photo_crops(600, 500, 375)
    views = [
        Contender("one view", arguments={"views": 1}),
        Contender("eight views", arguments={"views": 8}),
    ]
    contest = arena.contest("views_epoch", views, 7, data=photos)
    yield contest.row(
        "views of a JPEG", "rate", "examples/s", Target(1 / 4, ["one view"], "eight views")
    )

    contenders = [Contender("hodcart"), Contender("DataLoader", PYTORCH, every=2)]
    contest = arena.contest("photo_epoch", contenders, 7, data=inputs.photo_pngs(photos))
    contest.require_agreement("mean_value", 0.15)
    yield contest.row("the same photos as PNG", "rate", "examples/s", Target(2, ["DataLoader"]))

    contenders = [Contender("hodcart"), Contender("NumPy", PYTORCH)]
    contest = arena.contest("cifar_epoch", contenders, 9, data=inputs.small_pixels(50_000))
    contest.require_agreement("mean_label", 0.001)
    yield contest.row("CIFAR's recipe, from a tensor", "rate", "examples/s", Target(2, ["NumPy"]))

    contenders = [Contender("hodcart"), Contender("json.load", PYTORCH)]
    contest = arena.contest("open_coco", contenders, 5, data=inputs.coco_json(20_000))
    contest.require_agreement("pictures", 0)
    yield contest.row("opening COCO's JSON", "milliseconds", "ms", Target(2.5, ["json.load"]))


def images(arena: Arena) -> Iterator[Row]:
    idiomatic = "idiomatic libtorch"
    contenders = named("hodcart", "hodcart, cached", idiomatic)
    contenders += [
        Contender("DataLoader", PYTORCH, every=4),
        Contender("DALI", inputs.peer_in("dali", "peer_dali.py"), every=2),
    ]
    contest = arena.contest("photo_epoch", contenders, 9, data=inputs.photo_crops(2000, 500, 375))
    contest.require_agreement("mean_label", 0.1)
    contest.require_agreement("mean_value", 0.1)
    yield contest.row(
        "photos of 500×375",
        "rate",
        "examples/s",
        Target(2.7, [idiomatic]),
        Target(3, ["DALI"]),
        Target(1, ["DataLoader"]),
        Target(8, [idiomatic], "hodcart, cached"),
    )
    yield contest.row("the first epoch of those", "first_rate", "examples/s")
    yield contest.row("peak memory", "peak", "MiB", Target(1, [idiomatic]))

    arena.restart()
    yield from recipes(arena)
    arena.restart()
    yield from other_tasks(arena)

    large = inputs.photo_crops(200, 2000, 1500)
    contest = arena.contest(
        "photo_epoch", named("hodcart, scaled", "hodcart", idiomatic), 3, data=large
    )
    yield contest.row("photos of 2000×1500", "rate", "examples/s")
    contest = arena.contest("scaled_error", named("hodcart"), 1, data=large)
    yield contest.row("largest error of `scaled_decode` on those", "largest", "levels")
    yield contest.row("mean error of `scaled_decode` on those", "mean", "levels")

    folders = [
        Contender(f"{n:,} files", arguments={"files": n, "data": inputs.empty_files(n)})
        for n in [200_000, 20_000]
    ]
    contest = arena.contest("open_folder", folders, 7)
    yield contest.row(
        "opening a folder", "milliseconds", "ms", Target(1 / 13, ["20,000 files"], "200,000 files")
    )
