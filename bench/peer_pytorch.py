"""Trials of PyTorch's Python side and of safetensors."""

import gc
import json
import mmap
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import safetensors.torch
import torch
from serve import BATCH_SIZE, MEAN, STD, Measurements, Request, first_and_second, serve
from torchvision import datasets, io, tv_tensors
from torchvision.transforms import v2


def flush_to_disk(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def warm_free_memory(size: int) -> None:
    """As its namesake in contenders/files.cpp."""
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for page in range(0, size, mmap.PAGESIZE):
            memory[page] = 1


def save_and_load(request: Request) -> Measurements:
    path = Path(request["path"])
    is_torch = request["contender"] == "torch.save"
    count, elements = int(request["tensors"]), int(request["bytes"]) // 4
    torch.set_num_threads(len(os.sched_getaffinity(0)))  # As in a program that sets nothing.
    tensors = {f"layer{i}.weight": torch.full((elements,), float(i)) for i in range(count)}

    warm_free_memory(count * elements * 5)
    start = perf_counter()
    if is_torch:
        torch.save(tensors, path)
    else:
        safetensors.torch.save_file(tensors, path)
    flush_to_disk(path, path.parent)
    saving = perf_counter() - start

    del tensors
    warm_free_memory(count * elements * 5)
    start = perf_counter()
    tensors = torch.load(path) if is_torch else safetensors.torch.load_file(path)
    loading = perf_counter() - start

    assert all(tensors[f"layer{i}.weight"][-1] == i for i in range(count))
    del tensors
    path.unlink()
    flush_to_disk(path.parent)
    return {"save": 1e3 * saving, "load": 1e3 * loading}


NORMALISING = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
CROPPING = [v2.RandomResizedCrop(224, antialias=True), v2.RandomHorizontalFlip()]


def loader_of(dataset: Any, batch_size: int = BATCH_SIZE, collate: Any = None) -> Any:
    return torch.utils.data.DataLoader(
        dataset, batch_size, True, num_workers=2, collate_fn=collate, persistent_workers=True
    )


def photo_epoch(request: Request) -> Measurements:
    transform = v2.Compose([*CROPPING, *NORMALISING])
    loader = loader_of(datasets.ImageFolder(request["data"], transform, loader=io.decode_image))
    return first_and_second(lambda: ((images.numpy(), labels.numpy()) for images, labels in loader))


def classification_epoch(request: Request) -> Measurements:
    """The usual recipe, on tensors or on Pillow's pictures, which some operations are faster on."""
    is_pillow = request["contender"].endswith("Pillow")
    steps = [*CROPPING, v2.TrivialAugmentWide(), *([v2.PILToTensor()] if is_pillow else [])]
    transform = v2.Compose([*steps, *NORMALISING, v2.RandomErasing(0.1, inplace=True)])
    read = datasets.folder.pil_loader if is_pillow else io.decode_image
    mixing = v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=1000), v2.CutMix(num_classes=1000)])
    loader = loader_of(
        datasets.ImageFolder(request["data"], transform, loader=read),
        collate=lambda examples: mixing(*torch.utils.data.default_collate(examples)),
    )
    return first_and_second(lambda: ((x.numpy(), y.argmax(1).numpy()) for x, y in loader))


class Segmented:
    def __init__(self, pictures: Path, masks: Path) -> None:
        self.pictures = sorted(pictures.glob("*/*.jpg"))
        self.masks = sorted(masks.glob("*/*.png"))
        fill = {tv_tensors.Image: 0, tv_tensors.Mask: 255}
        crop = v2.RandomCrop(480, pad_if_needed=True, fill=fill)
        self.move = v2.Compose([v2.RandomResize(260, 1040), crop, v2.RandomHorizontalFlip()])
        self.normalise = v2.Compose(NORMALISING)

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        image, mask = self.move(
            tv_tensors.Image(io.decode_image(self.pictures[index])),
            tv_tensors.Mask(io.decode_image(self.masks[index])[0]),
        )
        return self.normalise(image.as_subclass(torch.Tensor)), mask.long()


def segmentation_epoch(request: Request) -> Measurements:
    loader = loader_of(Segmented(Path(request["data"]), Path(request["masks"])), 8)
    return first_and_second(lambda: ((x.numpy(), y[:, 240, 240].numpy()) for x, y in loader))


def cifar_epoch(request: Request) -> Measurements:
    """NumPy on 2 threads. The pictures are padded and made planar once, outside the timing."""
    pixels = np.load(request["data"])
    padded = np.pad(pixels, ((0, 0), (4, 4), (4, 4), (0, 0))).transpose(0, 3, 1, 2).copy()
    crops = np.lib.stride_tricks.sliding_window_view(padded, (32, 32), (2, 3))
    scale = (1 / (255 * np.array(STD))).astype(np.float32)[:, None, None]
    offset = (np.array(MEAN) / STD).astype(np.float32)[:, None, None]

    def batch(indices: Any) -> tuple[Any, Any]:
        draw = np.random.default_rng(indices[0])
        top, left = draw.integers(9, size=(2, len(indices)))
        chosen = crops[indices, :, top, left]
        flips = draw.random(len(indices)) < 0.5
        chosen[flips] = chosen[flips, :, :, ::-1]
        images = chosen.astype(np.float32)
        images *= scale
        images -= offset
        return images, indices % 10

    def epoch() -> Iterator[tuple[Any, Any]]:
        order = np.random.default_rng().permutation(len(pixels))
        with ThreadPoolExecutor(2) as pool:
            yield from pool.map(batch, np.array_split(order, len(order) // 128))

    return first_and_second(epoch)


def open_coco(request: Request) -> Measurements:
    gc.disable()  # The collector would take a third of the time.
    start = perf_counter()
    coco = json.loads(Path(request["data"]).read_bytes())
    milliseconds = 1e3 * (perf_counter() - start)
    gc.enable()
    return {"milliseconds": milliseconds, "pictures": len(coco["images"])}


if __name__ == "__main__":
    torch.set_num_threads(1)
    trials = [save_and_load, photo_epoch, classification_epoch, segmentation_epoch]
    trials += [cifar_epoch, open_coco]
    serve({trial.__name__: trial for trial in trials})
