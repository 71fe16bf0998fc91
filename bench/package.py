"""The Python package's side of the suite `python`."""

from functools import cache

import torch
from python_trials import LENGTH, ROWS, Epoch, serve_loaders
from serve import BATCH_SIZE, MEAN, STD, Request

import hodcart


def photos(request: Request) -> Epoch:
    steps = [hodcart.trivial_augment(), hodcart.random_erasing(0.1)]
    folder = hodcart.ImageFolder(
        request["data"], crop="random_resized", flip=True, mean=MEAN, std=STD, augment=steps
    )
    loader = hodcart.Loader(
        folder,
        batch_size=BATCH_SIZE,
        order="shuffled",
        workers=int(request.get("workers", 2)),
        transform=hodcart.mixup_cutmix(classes=1000),
    )
    return lambda: ((batch["image"], batch["label"]) for batch in loader)


@cache
def rows_of(path: str) -> hodcart.Dataset:
    return hodcart.packed(hodcart.token_files(path), length=LENGTH)


def tokens(request: Request) -> Epoch:
    loader = hodcart.Loader(
        rows_of(request["data"] + ".idx"), batch_size=ROWS, order="shuffled", workers=2
    )
    return lambda: (batch["tokens"] for batch in loader)


if __name__ == "__main__":
    torch.set_num_threads(1)
    serve_loaders(photos, tokens)
