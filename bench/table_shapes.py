"""The tables that `./dev bench tables` reads, and what each contender makes of them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import inputs
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

GROUP = 65_536
FLOATS = [f"c{i}" for i in range(40)]
COUNTS = [f"I{i}" for i in range(13)]
CATEGORIES = [f"C{i}" for i in range(26)]


@dataclass
class Shape:
    name: str
    make: Callable[[], Path]
    target: float
    peers: list[str]
    floats: list[str] = field(default_factory=list)  # One float32 stack, with 0 for a null.
    categories: list[str] = field(default_factory=list)  # One int64 stack.
    columns: list[str] = field(default_factory=list)  # A field each.
    buckets: int = 0  # Categories are hashed into so many, or else their classes are found.
    packed: int = 0  # The length of the rows that "tokens" is packed into.
    batch: int = 4096

    def work(self) -> str:
        keys = ["floats", "categories", "columns", "buckets", "packed", "batch"]
        return json.dumps({key: getattr(self, key) for key in keys})


def clicks(rows: int) -> pa.Table:
    """As Criteo's logs: counts of which a fifth are null, and up to 100,000 kinds of hex codes."""
    draw = np.random.default_rng(0)
    columns = {
        name: pa.array(draw.geometric(0.01, rows).astype(np.int32), mask=draw.random(rows) < 0.2)
        for name in COUNTS
    }
    for name, kinds in zip(CATEGORIES, np.geomspace(10, 100_000, 26).astype(int), strict=True):
        names = pa.array([f"{n:08x}" for n in draw.integers(0, 2**32, kinds)])
        columns[name] = names.take(draw.integers(0, kinds, rows))
    return pa.table(columns)


def numbers(rows: int, width: int = 40) -> pa.Table:
    values = np.random.default_rng(0).normal(size=(width, rows)).astype(np.float32)
    return pa.table(list(values), [f"c{i}" for i in range(width)])


def reviews(rows: int) -> pa.Table:
    draw = np.random.default_rng(0)
    kinds = pa.array([f"kind {i}" for i in range(20)]).take(draw.integers(0, 20, rows))
    table = numbers(rows, 4).add_column(0, "id", [np.arange(rows)])
    return table.append_column("kind", kinds).append_column("text", [inputs.documents(rows, 170)])


def embeddings(rows: int) -> pa.Table:
    values = np.random.default_rng(0).random(rows * 768, np.float32)
    return pa.table({"embedding": pa.FixedSizeListArray.from_arrays(values, 768)})


def token_lines(rows: int) -> pa.Table:
    return pq.read_table(inputs.parquet_tokens(30_000_000)).slice(0, rows)


def write_json_lines(table: pa.Table, path: Path, compression: str | None = None) -> None:
    with pa.output_stream(path, compression=compression) as out:
        for batch in table.to_batches(GROUP):
            out.write("".join(json.dumps(row) + "\n" for row in batch.to_pylist()).encode())


def write_stream(table: pa.Table, path: Path) -> None:
    with pa.ipc.new_stream(path, table.schema) as out:
        out.write_table(table, 1000)


def write_arrow(table: pa.Table, path: Path) -> None:
    with pa.ipc.new_file(path, table.schema) as out:
        out.write_table(table, 4096)


def repeated_reviews(ending: str, times: int) -> Path:
    def write(path: Path) -> None:
        header, _, rows = TARGETED[4].make().read_bytes().partition(b"\n")
        with pa.output_stream(path, "zstd" if ending.endswith(".zst") else None) as out:
            for text in [header + b"\n", *[rows] * times]:
                out.write(text)

    return inputs.made(f"reviews-{times}.{ending}", write)


def stored(
    name: str, table: Callable[[], pa.Table], write: Callable[[pa.Table, Path], object]
) -> Callable[[], Path]:
    return lambda: inputs.made(name, lambda path: write(table(), path))


def in_groups(rows: int, **options: object) -> Callable[[pa.Table, Path], object]:
    return partial(pq.write_table, row_group_size=rows, **options)


PARQUET = ["Polars", "Polars, by piece", "pyarrow", "DuckDB"]
TEXT = ["Polars", "pyarrow", "DuckDB"]
CLICKS = stored("clicks.parquet", partial(clicks, 2_000_000), in_groups(4 * GROUP))
FORTY = partial(inputs.parquet_table, 10**6, GROUP)
REVIEWS = partial(reviews, 850_000)
TARGETED = [
    Shape("clicks, classes found", CLICKS, 1.5, ["Polars", "pyarrow"], COUNTS, CATEGORIES),
    Shape(
        "clicks, hashed", CLICKS, 2, [*PARQUET[:2], "DuckDB"], COUNTS, CATEGORIES, buckets=1 << 20
    ),
    Shape("their nullable counts", CLICKS, 1.3, PARQUET, COUNTS),
    Shape(
        "CSV of numbers",
        stored("numbers.csv", partial(numbers, 460_000), pyarrow.csv.write_csv),
        1.3,
        TEXT,
        FLOATS,
    ),
    Shape(
        "CSV with text",
        stored("reviews.csv", REVIEWS, pyarrow.csv.write_csv),
        1,
        TEXT,
        FLOATS[:4],
        ["kind"],
        ["id", "text"],
    ),
    Shape(
        "JSON Lines",
        stored("reviews.jsonl", partial(reviews, 600_000), write_json_lines),
        1.2,
        TEXT,
        FLOATS[:4],
        ["kind"],
        ["id", "text"],
    ),
    Shape(
        "Parquet of texts",
        partial(inputs.parquet_texts, 120_000),
        1.2,
        PARQUET,
        columns=["text"],
        batch=256,
    ),
    Shape(
        "lists of floats",
        stored("embeddings.parquet", partial(embeddings, GROUP), in_groups(4096)),
        1.2,
        PARQUET,
        columns=["embedding"],
        batch=256,
    ),
    Shape(
        "tokens through `packed`",
        partial(inputs.parquet_tokens, 30_000_000),
        1.2,
        PARQUET,
        columns=["tokens"],
        packed=2048,
        batch=32,
    ),
    Shape("a field for each of 40 columns", FORTY, 1, PARQUET, columns=FLOATS),
    Shape("one row group", partial(inputs.parquet_table, 10**6, 10**6), 1, TEXT, FLOATS),
    Shape("shuffled rows from Parquet", FORTY, 1.4, PARQUET, FLOATS),
    Shape(
        "Arrow of embeddings",
        stored("embeddings.arrow", partial(embeddings, GROUP), write_arrow),
        0.9,
        ["Polars", "pyarrow"],
        columns=["embedding"],
        batch=256,
    ),
]
OTHERS = [
    Shape(
        "clicks in CSV, hashed",
        stored("clicks.csv", partial(clicks, 600_000), pyarrow.csv.write_csv),
        1,
        ["Polars", "DuckDB"],
        COUNTS,
        CATEGORIES,
        buckets=1 << 20,
    ),
    Shape("3 of 40 columns of a CSV", TARGETED[3].make, 1, TEXT, FLOATS[5:8]),
    Shape(
        "JSON Lines of tokens",
        stored("tokens.jsonl", partial(token_lines, 30_000), write_json_lines),
        1,
        TEXT,
        columns=["tokens"],
        packed=2048,
        batch=32,
    ),
    Shape(
        "JSON Lines in zstd",
        stored(
            "reviews.jsonl.zst",
            partial(reviews, 300_000),
            partial(write_json_lines, compression="zstd"),
        ),
        1,
        TEXT,
        columns=["text"],
        batch=256,
    ),
    Shape(
        "Arrow stream of texts",
        stored("texts.arrow", lambda: pq.read_table(inputs.parquet_texts(120_000)), write_stream),
        1,
        ["pyarrow"],
        columns=["text"],
        batch=256,
    ),
    Shape(
        "a small CSV",
        stored("small.csv", partial(reviews, 2000), pyarrow.csv.write_csv),
        1,
        TEXT,
        FLOATS[:4],
        ["kind"],
        ["id", "text"],
        batch=64,
    ),
]
