"""DataLoader's, SPDL's and Grain's side of the suite `python`."""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

import grain
import numpy as np
import torch
from python_trials import LENGTH, ROWS, Epoch, serve_loaders
from serve import BATCH_SIZE, MEAN, STD, Request
from spdl.pipeline import PipelineBuilder
from torch.utils.data import DataLoader, default_collate
from torchvision import datasets, io
from torchvision.transforms import v2

SEPARATOR = 50256
torch.set_num_threads(1)
RECIPE = v2.Compose(
    [
        v2.RandomResizedCrop(224, antialias=True),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD, inplace=True),
        v2.RandomErasing(0.1, inplace=True),
    ]
)
MIXING = v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=1000), v2.CutMix(num_classes=1000)])


class Batches:
    """Whole batches by number, so that each peer pays its own overhead only once for each."""

    def __init__(self, examples: int, size: int) -> None:
        self.order = np.random.default_rng(0).permutation(examples)
        self.size = size

    def __len__(self) -> int:
        return -(-len(self.order) // self.size)

    def __getitem__(self, number: int) -> Any:
        return self.read(self.order[number * self.size : (number + 1) * self.size])

    def read(self, indices: Any) -> tuple[Any, ...]:
        raise NotImplementedError


class PhotoBatches(Batches):
    def __init__(self, root: str) -> None:
        self.folder = datasets.ImageFolder(root, RECIPE, loader=io.decode_image)
        super().__init__(len(self.folder), BATCH_SIZE)

    def read(self, indices: Any) -> tuple[Any, ...]:
        torch.set_num_threads(1)  # It holds only for the thread that sets it.
        return tuple(
            part.numpy() for part in MIXING(*default_collate([self.folder[i] for i in indices]))
        )


@cache
def windows_of(path: str) -> Any:
    tokens = np.asarray(np.memmap(path, np.uint16, "r"))
    return np.lib.stride_tricks.sliding_window_view(tokens, LENGTH + 1)[::LENGTH]


class TokenBatches(Batches):
    """Inputs, targets and positions, as in peer_numpy.py."""

    def __init__(self, path: str, size: int) -> None:
        self.path = path
        self.places = np.arange(size * LENGTH)
        super().__init__(len(windows_of(path)) // ROWS * ROWS, size)

    def read(self, indices: Any) -> tuple[Any, ...]:
        narrow = windows_of(self.path)[indices]
        wide = narrow.astype(np.int64)
        ends = np.flatnonzero(narrow[:, :-1] == SEPARATOR) + 1
        starts = np.sort(np.concatenate([self.places[::LENGTH], ends, [len(self.places)]]))
        positions = self.places - np.repeat(starts[:-1], np.diff(starts))
        return wide[:, :-1], wide[:, 1:], positions.reshape(self.size, LENGTH)


def through_spdl(batches: Batches) -> Iterator[Any]:
    builder = PipelineBuilder().add_source(range(len(batches)))
    pipeline = builder.pipe(batches.__getitem__, concurrency=2).add_sink(4).build(num_threads=2)
    with pipeline.auto_stop():
        yield from pipeline


def epochs_of(batches: Any, contender: str) -> Epoch:
    if contender == "SPDL":
        return lambda: through_spdl(batches)
    if contender.startswith("Grain"):
        has_threads = contender.endswith("threads")
        reading = grain.ReadOptions(
            num_threads=2 * has_threads, prefetch_buffer_size=4 * has_threads
        )
        endless = grain.MapDataset.source(batches).repeat().to_iter_dataset(reading)
        if not has_threads:
            endless = endless.mp_prefetch(grain.MultiprocessingOptions(num_workers=2))
        running = iter(endless)
        next(running)  # Its processes start outside the timing.
        return lambda: itertools.islice(running, len(batches))
    workers = 0 if contender.endswith("no workers") else 2
    by_row = contender.endswith("by row")
    loader = DataLoader(
        batches, ROWS if by_row else None, num_workers=workers, persistent_workers=workers > 0
    )
    return lambda: loader


def photos(request: Request) -> Epoch:
    epoch = epochs_of(PhotoBatches(request["data"]), request["contender"])
    return lambda: ((torch.as_tensor(x), torch.as_tensor(y)) for x, y in epoch())


def tokens(request: Request) -> Epoch:
    size = 1 if request["contender"].endswith("by row") else ROWS
    epoch = epochs_of(TokenBatches(request["data"] + ".bin", size), request["contender"])
    return lambda: (torch.as_tensor(fields[0]).squeeze(1) for fields in epoch())


if __name__ == "__main__":
    from absl import flags  # type: ignore[import-not-found]

    flags.FLAGS.mark_as_parsed()  # Grain's processes read them.
    serve_loaders(photos, tokens)
