"""Polars, pyarrow and DuckDB on the tables of table_shapes.py.

Each decodes on two threads, and shuffles within pieces, down to NumPy batches. Text stays one Arrow
array for each batch.
"""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

os.environ["POLARS_MAX_THREADS"] = "2"

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from serve import Measurements, Request, serve

pa.set_cpu_count(2)
THREADS = ThreadPoolExecutor(2)
DUCKDB = duckdb.connect(config={"threads": 2})
PIECE_BYTES = 4 << 20

Piece = Callable[[], list[Any]]  # It gives a NumPy or an Arrow array for each field.


@dataclass
class Work:
    path: str
    floats: list[str]
    categories: list[str]
    columns: list[str]
    buckets: int
    packed: int
    batch: int

    @property
    def names(self) -> list[str]:
        return self.floats + self.categories + self.columns

    @property
    def kind(self) -> str:
        return self.path.removesuffix(".zst").rpartition(".")[2]


def field_of(array: Any, work: Work) -> Any:
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if work.packed:
        tokens = array.flatten().to_numpy()
        return tokens[: len(tokens) // work.packed * work.packed].reshape(-1, work.packed)
    if pa.types.is_nested(array.type):
        return array.flatten().to_numpy().reshape(len(array), -1)
    return array.to_numpy() if pa.types.is_primitive(array.type) else array


def stack_of(table: pa.Table, dtype: pa.DataType) -> Any:
    arrays = [pc.fill_null(a, 0) if a.null_count else a for a in table.columns]
    arrays = [a if a.type == dtype else a.cast(dtype, safe=False) for a in arrays]
    whole = pa.table(arrays, table.column_names).combine_chunks()
    return whole.to_batches()[0].to_tensor(row_major=True).to_numpy()


def fields_of_table(table: pa.Table, work: Work) -> list[Any]:
    stacks = [(work.floats, pa.float32()), (work.categories, pa.int64())]
    fields = [stack_of(table.select(names), dtype) for names, dtype in stacks if names]
    return fields + [field_of(table[name], work) for name in work.columns]


def fields_of_frame(frame: pl.DataFrame, work: Work) -> list[Any]:
    stacks = [names for names in [work.floats, work.categories] if names]
    fields = [frame.select(names).to_numpy(order="c") for names in stacks]
    # Arrow cannot take rows from views of strings.
    return fields + [field_of(frame[name].to_arrow(), work) for name in work.columns]


def slices(rows: int, size: int) -> list[tuple[int, int]]:
    length = max(1, rows * PIECE_BYTES // max(size, 1))
    return [(start, length) for start in range(0, rows, length)]


def pieces_of_table(table: pa.Table, work: Work) -> list[Piece]:
    parts = slices(len(table), table.nbytes)
    return [partial(fields_of_table, table.slice(*part), work) for part in parts]


def labelled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    return pa.chunked_array([chunk.indices for chunk in coded.unify_dictionaries().chunks])


def with_pyarrow(work: Work) -> list[Piece]:
    if work.kind == "arrow":
        source = pa.memory_map(work.path)
        is_file = source.read_at(6, 0) == b"ARROW1"
        table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).read_all()
        return [partial(fields_of_table, pa.table(batch), work) for batch in table.to_batches()]
    if work.kind == "csv":
        types = dict.fromkeys(work.floats, pa.float32())
        types |= dict.fromkeys(work.categories, pa.dictionary(pa.int32(), pa.string()))
        options = pyarrow.csv.ConvertOptions(include_columns=work.names, column_types=types)
        lines = pyarrow.csv.ParseOptions(newlines_in_values="reviews" in work.path)
        table = pyarrow.csv.read_csv(work.path, parse_options=lines, convert_options=options)
    elif work.kind == "jsonl":
        table = pyarrow.json.read_json(work.path).select(work.names)
    else:
        footer = pq.read_metadata(work.path)
        file = partial(pq.ParquetFile, work.path, metadata=footer, pre_buffer=False)
        if footer.num_row_groups > 1 and not work.categories:

            def group(number: int) -> list[Any]:
                return fields_of_table(file().read_row_group(number, work.names, False), work)

            return [partial(group, number) for number in range(footer.num_row_groups)]
        table = file(read_dictionary=work.categories).read(work.names)
    labels = THREADS.map(labelled, [table[name] for name in work.categories])
    for name, column in zip(work.categories, labels, strict=True):
        table = table.drop_columns(name).append_column(name, column)
    return pieces_of_table(table, work)


def polars_query(work: Work) -> pl.LazyFrame:
    if work.kind == "csv":
        query = pl.scan_csv(work.path, schema_overrides=dict.fromkeys(work.floats, pl.Float32))
    else:
        scans: dict[str, Any] = {
            "jsonl": pl.scan_ndjson,
            "parquet": pl.scan_parquet,
            "arrow": pl.scan_ipc,
        }
        query = scans[work.kind](work.path)
    categories = pl.col(work.categories)
    labels = (
        categories.hash() % work.buckets
        if work.buckets
        else categories.cast(pl.Categorical).to_physical()
    )
    floats = pl.col(work.floats).fill_null(0).cast(pl.Float32)
    return query.select(floats, labels.cast(pl.Int64), pl.col(work.columns))


def with_polars(work: Work) -> list[Piece]:
    frame = polars_query(work).collect(engine="streaming")
    parts = slices(len(frame), int(frame.estimated_size()))
    return [partial(fields_of_frame, frame.slice(*part), work) for part in parts]


def with_polars_by_piece(work: Work) -> list[Piece]:
    footer, query = pq.read_metadata(work.path), polars_query(work)
    sizes = [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]

    def group(start: int, rows: int) -> list[Any]:
        return fields_of_frame(query.slice(start, rows).collect(), work)

    return [partial(group, sum(sizes[:i]), rows) for i, rows in enumerate(sizes)]


def with_duckdb(work: Work) -> list[Piece]:
    label = f"(hash({{0}}) % {work.buckets})::BIGINT" if work.buckets else "{0}"
    terms = [f"coalesce({name}, 0)::FLOAT AS {name}" for name in work.floats]
    terms += [f"{label.format(name)} AS {name}" for name in work.categories]
    query = f"SELECT {', '.join(terms + work.columns)} FROM read_{work.kind.removesuffix('l')}(?)"
    table = DUCKDB.execute(query, [work.path]).to_arrow_table(1 << 16)
    for name in [] if work.buckets else work.categories:
        table = table.drop_columns(name).append_column(name, labelled(table[name]))
    return pieces_of_table(table, work)


def shuffle(piece: Piece, work: Work) -> int:
    fields = piece()
    order = np.random.default_rng().permutation(len(fields[0]))
    outs = [
        np.empty((work.batch, *field.shape[1:]), field.dtype)
        if isinstance(field, np.ndarray)
        else None
        for field in fields
    ]
    for start in range(0, len(order), work.batch):
        chosen = order[start : start + work.batch]
        for field, out in zip(fields, outs, strict=True):
            if out is None:
                pc.take(field, chosen, boundscheck=False)
            else:
                field.take(chosen, 0, out[: len(chosen)], "clip")
    return len(order)


def table_epoch(request: Request) -> Measurements:
    readers = {
        "Polars": with_polars,
        "Polars, by piece": with_polars_by_piece,
        "pyarrow": with_pyarrow,
        "DuckDB": with_duckdb,
    }
    work = Work(request["data"], **json.loads(request["work"]))
    np.ones(1 << 30, np.uint8)  # As warm_free_memory in contenders/trial.hpp.
    start = perf_counter()
    pieces = readers[request["contender"]](work)
    rows = sum(THREADS.map(partial(shuffle, work=work), pieces))
    return {"milliseconds": 1e3 * (perf_counter() - start), "rows": rows}


serve({"table_epoch": table_epoch})
