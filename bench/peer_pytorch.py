"""Trials of PyTorch's Python side and of safetensors."""

import mmap
import os
from pathlib import Path
from time import perf_counter

import safetensors.torch
import torch
from serve import BATCH_SIZE, MEAN, STD, Measurements, Request, first_and_second, serve
from torchvision import datasets, io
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


def photo_epoch(request: Request) -> Measurements:
    transform = v2.Compose(
        [
            v2.RandomResizedCrop(224, antialias=True),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD, inplace=True),
        ]
    )
    photos = datasets.ImageFolder(request["data"], transform, loader=io.decode_image)
    loader = torch.utils.data.DataLoader(
        photos, BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True
    )
    return first_and_second(lambda: ((images.numpy(), labels.numpy()) for images, labels in loader))


if __name__ == "__main__":
    torch.set_num_threads(1)
    serve({"save_and_load": save_and_load, "photo_epoch": photo_epoch})
