"""seeds.py TARGET FOLDER: writes the first inputs of a target in data_readers.hpp."""

import io
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
import torch
import torch.distributed.checkpoint as dcp
from PIL import Image


def table() -> Iterator[bytes]:
    rows = [
        {"a": "x", "b": 1.5, "c": [1, 2], "d": [{"e": "é"}]},
        {"a": None, "b": 2, "c": [], "d": []},
    ]
    texts = [
        'a,b,c\n1,"$1,234",true\nNA,2.5e3,"x ""y""\nz"\n',
        "\ufeffTitle\n\na;b\r\n007;1,5\r\n;\r\n",
        "a   b\n1   2\n-3  4e1\n",
        'a\tb\n"x\\"\t18446744073709551615\n',
        "".join(json.dumps(row) + "\n" for row in rows),
        json.dumps(rows, indent=1),
    ]
    for text in texts:
        yield from ((text + "\n" * extra).encode() for extra in range(10))


def columnar() -> Iterator[bytes]:
    columns = {
        "a": ["x", None, "x", "y"],
        "b": [1.5, 2, 3, 4],
        "c": [[[1, 2], [3, 4]], [], None, [[5, 6]]],
        "d": [[{"e": "é"}], [], [{"e": None}], []],
    }
    for names in ["a", "ab", "ac", "ad"]:
        rows = pa.table({name: columns[name] for name in names})
        for version, has_dictionary in itertools.product(["1.0", "2.0"], [False, True]):
            saved = io.BytesIO()
            pq.write_table(
                rows,
                saved,
                compression="none",
                use_dictionary=has_dictionary,
                data_page_version=version,
                write_statistics=False,
                store_schema=False,
            )
            yield saved.getvalue()
        rows = rows.set_column(0, "a", rows["a"].dictionary_encode())
        for new_writer in [pa.ipc.new_file, pa.ipc.new_stream]:
            saved = io.BytesIO()
            with new_writer(saved, rows.schema) as writer:
                writer.write_table(rows, max_chunksize=2)
            yield saved.getvalue()


def sharded() -> Iterator[bytes]:
    for state in [{"a": torch.ones(2, 3)}, {"a": {"b": [torch.ones(1), 2]}, "c": "x"}]:
        with tempfile.TemporaryDirectory() as folder:
            dcp.save(state, checkpoint_id=folder, no_dist=True)
            names = [".metadata", "__0_0.distcp"]
            yield b"".join(Path(folder, name).read_bytes() for name in names)


def audio() -> Iterator[bytes]:
    kinds = [
        "WAV PCM_16",
        "WAV FLOAT",
        "RF64 PCM_24",
        "FLAC PCM_16",
        "OGG VORBIS",
        "OGG OPUS",
        "MP3 MPEG_LAYER_III",
    ]
    for kind in kinds:
        for channels in [1, 2]:
            saved, (form, subtype) = io.BytesIO(), kind.split()
            samples = np.sin(np.arange(300.0 * channels)).reshape(-1, channels) / 2
            soundfile.write(saved, samples, 16000, subtype, format=form)
            yield saved.getvalue()


def image() -> Iterator[bytes]:
    grey = Image.frombytes("L", (9, 5), bytes(range(45)))
    for form in ["PNG", "GIF", "BMP", "TIFF"]:
        for mode in ["1", "L", "P", "RGB", "RGBA", *(["I;16", "LA"] if form == "PNG" else [])]:
            saved = io.BytesIO()
            grey.convert(mode).save(saved, form)
            yield saved.getvalue()


def coco() -> Iterator[bytes]:
    images = [
        {"id": 1, "file_name": "a.pgm", "width": 2, "height": "2"},
        {"id": "2", "coco_url": "x/a.pgm", "width": None},
    ]
    boxes = [{"image_id": 1, "category_id": 3, "bbox": [0, 0, "2", 1.5], "iscrowd": 0}]
    yield json.dumps(
        {"images": images, "annotations": boxes, "categories": [{"id": 3, "name": "cat"}]}
    ).encode()


if __name__ == "__main__":
    writers = {writer.__name__: writer for writer in [table, columnar, sharded, audio, image, coco]}
    if sys.argv[1] in writers:
        for number, seed in enumerate(writers[sys.argv[1]]()):
            Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
