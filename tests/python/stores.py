"""The data that the tests of stores serve, and the program that reads it."""

import gzip
import io
import itertools
import json
import os
import struct
import subprocess
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch
from local_store import environment_for
from PIL import Image

ODD = "a b+c=é%41"
SOURCES = {
    "parquet": {"source": "table", "paths": ["@/parquet"], "streamed": True},
    "odd keys": {"source": "table", "paths": [f"@/{ODD}/*.parquet"]},
    "mix": {"source": "mix", "paths": ["@/parquet/{0..1}.parquet"]},
    "filtered": {"source": "filtered", "paths": ["@/parquet"]},
    "arrow": {"source": "table", "paths": ["@/rows.arrow"]},
    "csv": {"source": "table", "paths": ["@/rows.csv"]},
    "json": {"source": "table", "paths": ["@/rows.jsonl.gz"]},
    "manifest": {"source": "manifest", "paths": ["@/rows.csv"], "root": "@/pictures"},
    "shards": {"source": "shards", "paths": ["@/shards/{0..3}.tar"]},
    "packed shards": {"source": "pictures in shards", "paths": ["@/all.tar.gz"]},
    "folder": {"source": "folder", "paths": ["@/pictures/"]},
    "coco": {"source": "coco", "paths": ["@/coco.json"], "root": "@/pictures"},
    "many files": {"source": "files", "paths": ["@/many/**"], "batch_size": 200},
    "tokens": {"source": "tokens", "paths": ["@/web"]},
    "documents": {"source": "documents", "paths": ["@/web.idx"]},
    "npy": {"source": "tokens", "paths": ["@/tokens.npy"]},
}
WEIGHT = torch.randn(700, 1000, generator=torch.manual_seed(0))


def write_data(root):
    draw = np.random.default_rng(0)

    def place(name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        return root / name

    for number in range(4):
        ids = np.arange(400) + 400 * number
        columns = {"id": ids, "wide": [draw.bytes(2000) for _ in ids]}
        pq.write_table(pa.table(columns), place(f"parquet/{number}.parquet"), row_group_size=100)
    for name in (ODD, "plain"):
        pq.write_table(pa.table({"x": draw.random(50)}), place(f"{ODD}/{name}.parquet"))
    table = pa.table({"x": draw.random(300)})
    with pa.ipc.new_file(root / "rows.arrow", table.schema) as file:
        file.write(table)
    names = [f"{'ab'[i % 2]}/{i}.png" for i in range(200)]
    for name in names:
        Image.fromarray(draw.integers(0, 256, (90, 90, 3), np.uint8)).save(
            place(f"pictures/{name}")
        )
    place("rows.csv").write_text(
        "id,path\n" + "".join(f"{i},{name}\n" for i, name in enumerate(names))
    )
    place("rows.jsonl.gz").write_bytes(
        gzip.compress("".join(f'{{"x": {i}}}\n' for i in range(300)).encode())
    )
    images = [{"id": i, "file_name": name} for i, name in enumerate(names)]
    place("coco.json").write_text(json.dumps({"images": images}))
    for path, some in [("all.tar.gz", []), *((f"shards/{i}.tar", names[i::4]) for i in range(4))]:
        with tarfile.open(place(path), "w" if some else "w:gz") as tar:
            for number, name in enumerate(some or names):
                for kind, data in [("png", (root / "pictures" / name).read_bytes()), ("cls", b"7")]:
                    header = tarfile.TarInfo(f"{number}.{kind}")
                    header.size = len(data)
                    tar.addfile(header, io.BytesIO(data))
    for number in range(1100):  # A page of a listing has 1,000.
        place(f"many/{number}").write_bytes(b"%d" % number * bool(number))
    lengths = draw.integers(1, 900, 300, np.int32)
    tokens = draw.integers(0, 50_000, lengths.sum(), np.uint16)
    tokens.tofile(root / "web.bin")
    np.save(root / "tokens.npy", tokens)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, 300, 301)
    tables = [lengths, 2 * (lengths.cumsum() - lengths), np.arange(301)]
    place("web.idx").write_bytes(header + b"".join(table.tobytes() for table in tables))
    torch.save({"weight": WEIGHT}, root / "weights.pt")
    safetensors.torch.save_file({"weight": WEIGHT}, place("model/model.safetensors"))


class Client:
    def __init__(self, build, folder, port):
        self.build, self.folder, self.numbers = build, folder, itertools.count()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AWS_", "HF_"))
        }
        self.variables = (
            inherited | environment_for(port) | {"HODCART_CACHE": str(folder / "cache")}
        )

    def start(self, requests, **variables):
        paths = [self.folder / f"{next(self.numbers)}.pt" for _ in range(2)]
        torch.save(requests, paths[0])
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        words = [self.build / "tests/remote_peer", *paths]
        return subprocess.Popen(words, env=self.variables | variables, text=True, **pipes)

    def finish(self, process):
        self.log = process.communicate("\n", timeout=60)[1]
        assert process.returncode == 0, self.log
        return torch.load(process.args[-1])

    def __call__(self, *requests, **variables):
        return self.finish(self.start(list(requests), **variables))

    def cached_bytes(self):
        total = 0
        for folder, _, names in os.walk(self.folder / "cache"):
            for name in names:
                try:
                    total += os.stat(f"{folder}/{name}").st_blocks * 512
                except FileNotFoundError:
                    continue
        return total


def at(root, request):
    return json.loads(json.dumps(request).replace('"@', f'"{root}'))


def in_bucket(name, **more):
    return at("s3://bucket/data", SOURCES[name]) | more


def assert_same(ours, expected):
    for got, wanted in zip(ours, expected, strict=True):
        assert "error" not in got, got
        assert wanted["batches"]
        torch.testing.assert_close(got["batches"], wanted["batches"], rtol=0, atol=0)
        assert got["position"] == wanted["position"]
