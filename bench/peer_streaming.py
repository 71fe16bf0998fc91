"""Hugging Face datasets' and litdata's side of the trials on stores."""

import os
import shutil
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from serve import BATCH_SIZE, MEAN, STD, Measurements, Request, serve
from torchvision import io
from torchvision.transforms import v2

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"
torch.set_num_threads(1)
STEPS = [v2.RandomResizedCrop(224, antialias=True), v2.RandomHorizontalFlip()]
RECIPE = v2.Compose([*STEPS, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, True)])


def shuffled_rows(request: Request) -> Any:
    import datasets

    datasets.disable_progress_bars()
    rows = datasets.IterableDataset.from_parquet(
        request["data"] + "/*.parquet", cache_dir=request["cache"]
    )
    # Arrow's batches are its fastest; torch's are many times slower.
    for batch in rows.shuffle(0, buffer_size=10_000).with_format("arrow").iter(BATCH_SIZE):
        yield batch["tokens"].combine_chunks().flatten().to_numpy().reshape(len(batch), -1)


def prepared(example: tuple[bytes, int]) -> tuple[torch.Tensor, int]:
    photo = io.decode_image(torch.frombuffer(bytearray(example[0]), dtype=torch.uint8))
    return RECIPE(photo), example[1]


def shuffled_photos(request: Request) -> Any:
    import litdata

    # The store is on loopback, and litdata has no option for one without TLS.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = "true"
    place = litdata.streaming.resolver.Dir(request["cache"], request["data"])
    photos = litdata.StreamingDataset(place, shuffle=True, transform=prepared)
    for images, _ in litdata.StreamingDataLoader(photos, batch_size=BATCH_SIZE, num_workers=2):
        yield images


def remote_epoch(request: Request) -> Measurements:
    shutil.rmtree(request["cache"], ignore_errors=True)
    Path(request["cache"]).mkdir(parents=True)
    start, rows, first = perf_counter(), 0, 0.0
    for batch in (shuffled_photos if request["work"] == "photos" else shuffled_rows)(request):
        first = first or perf_counter() - start
        rows += len(batch)
    return {"rate": rows / (perf_counter() - start), "first": 1e3 * first, "rows": rows}


def convert(photos: Path, folder: str) -> None:
    """litdata reads only chunks of its own. These are small, so that both workers have some."""
    from litdata.streaming import Cache

    Path(folder).mkdir(exist_ok=True)
    chunks = Cache(folder, chunk_bytes="16MB")
    for number, path in enumerate(sorted(photos.glob("*/*.jpg"))):
        chunks[number] = (path.read_bytes(), int(path.parent.name))
    chunks.done()
    chunks.merge()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        convert(Path(sys.argv[1]), sys.argv[2])
    else:
        serve({"remote_epoch": remote_epoch})
