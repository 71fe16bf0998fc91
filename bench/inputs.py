"""The data and the environment that the suites need, made under build/ on first use."""

import io
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import BUILD, ROOT, WEIGHTS, Command
from PIL import Image

CLASSES = 10


def debian_data(name: str) -> Path:
    done = subprocess.run([ROOT / "scripts/fetch-data", name], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(1)
    return Path(done.stdout.strip())


def image_folder(name: str, count: int, write: Callable[[int, Path], object]) -> Path:
    folder = BUILD / "data" / name
    if not folder.exists():
        print(f"making {folder.relative_to(ROOT)}", file=sys.stderr)
        partial = folder.with_suffix(".partial")
        for label in range(CLASSES):
            (partial / str(label)).mkdir(parents=True, exist_ok=True)
        for i in range(count):
            write(i, partial / str(i % CLASSES) / f"{i}.jpg")
        partial.rename(folder)
    return folder


def photo_crops(count: int, width: int, height: int) -> Path:
    """Random parts of real photographs, as JPEG of quality 90."""
    sources = [Image.open(path) for path in sorted(debian_data("photos").glob("*.jpg"))]
    draw = random.Random(0)

    def write(i: int, path: Path) -> None:
        source = sources[i % len(sources)]
        scale = draw.uniform(0.4, 1) * min(source.width / width, source.height / height)
        left = draw.uniform(0, source.width - scale * width)
        top = draw.uniform(0, source.height - scale * height)
        box = (left, top, left + scale * width, top + scale * height)
        source.resize((width, height), Image.Resampling.BILINEAR, box).save(path, quality=90)

    return image_folder(f"photos-{count}-{width}x{height}", count, write)


def made(name: str, write: Callable[[Path], object]) -> Path:
    path = BUILD / "data" / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write(partial := path.with_name(name + ".partial"))
        partial.rename(path)
    return path


def weights(kind: str, tensors: int, first: float = 0) -> Path:
    """Tensors of 4 MiB, as "sharded", "safetensors" or "pt"."""
    return made(
        f"weights-{tensors}-from-{first}.{kind}",
        lambda path: subprocess.run([*WEIGHTS, kind, path, str(tensors), str(first)], check=True),
    )


def labelled(folder: Path) -> list[tuple[bytes, int]]:
    return [(path.read_bytes(), int(path.parent.name)) for path in sorted(folder.glob("*/*.jpg"))]


def photo_masks(folder: Path) -> Path:
    """Palette PNGs with about as many edges as those of Pascal VOC."""

    def write(masks: Path) -> None:
        for path in folder.glob("*/*.jpg"):
            photo = Image.open(path)
            coarse = photo.convert("L").resize((8, 6)).resize(photo.size, Image.Resampling.BICUBIC)
            mask = coarse.point(lambda level: level // 32)
            mask.putpalette(bytes(range(256)) * 3)
            (masks / path.parent.name).mkdir(parents=True, exist_ok=True)
            mask.save(masks / path.relative_to(folder).with_suffix(".png"))

    return made(folder.name + "-masks", write)


def photo_pngs(folder: Path) -> Path:
    def write(pngs: Path) -> None:
        for path in folder.glob("*/*.jpg"):
            (pngs / path.parent.name).mkdir(parents=True, exist_ok=True)
            Image.open(path).save(pngs / path.relative_to(folder).with_suffix(".png"))

    return made(folder.name + "-png", write)


def small_pixels(count: int) -> Path:
    def write(path: Path) -> None:
        with path.open("wb") as file:
            np.save(file, np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8))

    return made(f"pixels-{count}.npy", write)


def coco_json(pictures: int) -> Path:
    """As COCO's own: 7 objects in a picture, each with an outline of 25 points."""

    def write(path: Path) -> None:
        draw = np.random.default_rng(0)
        images = [
            {"file_name": f"{i:012}.jpg", "height": 480, "width": 640, "id": i}
            for i in range(pictures)
        ]
        annotations = [
            {
                "segmentation": [draw.uniform(0, 480, 50).round(2).tolist()],
                "area": draw.uniform(1, 9999),
                "iscrowd": 0,
                "image_id": int(draw.integers(pictures)),
                "bbox": draw.uniform(1, 240, 4).round(2).tolist(),
                "category_id": i % 80,
                "id": i,
            }
            for i in range(7 * pictures)
        ]
        categories = [{"id": i, "name": str(i)} for i in range(80)]
        coco = {"images": images, "annotations": annotations, "categories": categories}
        path.write_text(json.dumps(coco, separators=(",", ":")))

    return made(f"coco-{pictures}.json", write)


def photo_parquet(folder: Path) -> Path:
    def write(path: Path) -> None:
        rows = [{"image": {"bytes": data}, "label": label} for data, label in labelled(folder)]
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=100)

    return made(folder.name + ".parquet", write)


def photo_shards(folder: Path, extension: str = "tar.gz") -> Path:
    def write(shards: Path) -> None:
        shards.mkdir(exist_ok=True)
        examples = list(enumerate(labelled(folder)))
        mode: Literal["w", "w:gz"] = "w:gz" if extension == "tar.gz" else "w"
        for shard in range(8):
            with tarfile.open(shards / f"{shard}.{extension}", mode) as tar:
                for i, (photo, label) in examples[shard::8]:
                    for name, data in [(f"{i}.jpg", photo), (f"{i}.cls", b"%d" % label)]:
                        header = tarfile.TarInfo(name)
                        header.size = len(data)
                        tar.addfile(header, io.BytesIO(data))

    return made(f"{folder.name}-{extension}", write) / f"{{0..7}}.{extension}"


def parquet_table(rows: int, group: int) -> Path:
    """40 columns of float32, as pyarrow writes them by default."""

    def write(path: Path) -> None:
        draw = np.random.default_rng(0)
        schema = pa.schema([(f"c{i}", pa.float32()) for i in range(40)])
        with pq.ParquetWriter(path, schema) as file:
            for start in range(0, rows, group):
                columns = draw.random((40, min(group, rows - start)), np.float32)
                file.write_table(pa.table(list(columns), schema))

    return made(f"table-{rows}-{group}.parquet", write)


def empty_files(count: int) -> Path:
    return image_folder(f"empty-{count}", count, lambda _, path: path.touch())


def megatron_files(tokens: int, is_sparse: bool = False) -> Path:
    """Random uint16 tokens, in documents of log-normal length that each end in token 50256."""
    prefix = BUILD / "data" / f"tokens-{tokens}"
    if prefix.with_suffix(".idx").exists():
        return prefix
    prefix.parent.mkdir(exist_ok=True)
    draw = np.random.default_rng(0)
    if is_sparse:
        lengths = np.full(tokens // 1000, 1000, np.int32)
    else:
        lengths = np.ceil(draw.lognormal(6.2, 1.0, tokens // 800)).astype(np.int32)
        lengths = lengths[lengths.cumsum() <= tokens]
    ends = lengths.cumsum(dtype=np.int64)
    with prefix.with_suffix(".bin").open("wb") as file:
        if not is_sparse:
            content = draw.integers(0, 50256, int(ends[-1]), np.uint16)
            content[ends - 1] = 50256
            content.tofile(file)
        file.truncate(2 * int(ends[-1]))
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(lengths) + 1)
    tables = lengths.tobytes() + (2 * (ends - lengths)).tobytes()
    marks = np.arange(len(lengths) + 1, dtype=np.int64).tobytes()
    prefix.with_suffix(".idx").write_bytes(header + tables + marks)
    return prefix


def small_members(shards: int, members: int, size: int) -> Path:
    def write(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        draw = random.Random(0)
        for shard in range(shards):
            with tarfile.open(folder / f"{shard}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
                for i in range(members):
                    header = tarfile.TarInfo(f"{shard}-{i}.txt")
                    header.size = size
                    tar.addfile(header, io.BytesIO(draw.randbytes(size)))

    return made(f"members-{shards}-{members}-{size}", write)


def documents(count: int, mean_bytes: int) -> list[str]:
    """Random stretches of real English in ASCII, whose lengths are log-normal."""
    files = sorted(path for path in debian_data("prose").iterdir() if not path.suffix)
    prose = b"".join(path.read_bytes() for path in files).decode("ascii", "ignore")
    draw = np.random.default_rng(0)
    lengths = np.minimum(draw.lognormal(np.log(mean_bytes) - 0.5, 1, count), 50_000).astype(int)
    starts = draw.integers(0, len(prose) - 50_000, count)
    return [prose[start : start + length] for start, length in zip(starts, lengths, strict=True)]


def parquet_texts(rows: int) -> Path:
    """In row groups of 1,000, as FineWeb has them."""

    def write(path: Path) -> None:
        scores = np.random.default_rng(1).integers(1, 6, rows)
        table = pa.table({"id": np.arange(rows), "score": scores, "text": documents(rows, 1000)})
        pq.write_table(table, path, row_group_size=1000)

    return made(f"texts-{rows}.parquet", write)


def parquet_tokens(tokens: int) -> Path:
    """Lists of int32 of log-normal length, drawn from a Zipf distribution, in groups of 1,000."""

    def write(path: Path) -> None:
        draw = np.random.default_rng(0)
        lengths = np.minimum(np.ceil(draw.lognormal(6.2, 0.5, tokens // 400)), 8192).astype(
            np.int32
        )
        ends = lengths.cumsum()
        ends = ends[ends <= tokens]
        ids = np.floor(50_000 ** draw.random(int(ends[-1]), np.float32)).astype(np.int32)
        lists = pa.ListArray.from_arrays(np.concatenate([[0], ends]).astype(np.int32), ids)
        table = pa.table({"id": np.arange(len(lists)), "tokens": lists})
        pq.write_table(table, path, row_group_size=1000)

    return made(f"tokens-{tokens}.parquet", write)


def peer_in(environment: str, script: str) -> Command:
    """A peer whose packages are in bench/ENVIRONMENT.yml."""
    prefix = BUILD / f"env-{environment}"
    if not (prefix / "bin/python").exists():
        conda = shutil.which("micromamba") or shutil.which("mamba") or "conda"
        recipe = ROOT / f"bench/{environment}.yml"
        # DALI's package asks for a CUDA driver, which its CPU operators do not use.
        subprocess.run(
            [conda, "env", "create", "--yes", "--prefix", prefix, "--file", recipe],
            env=os.environ | {"CONDA_OVERRIDE_CUDA": "13.0"},
            stdout=sys.stderr,
            check=True,
        )
    return (str(prefix / "bin/python"), "-B", str(ROOT / "bench" / script))
