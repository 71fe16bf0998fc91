"""Hugging Face datasets' side of the trials on passes."""

import shutil
from time import perf_counter
from typing import Any

import datasets
import pyarrow.compute as pc
from serve import Measurements, Request, serve

datasets.disable_progress_bars()


def keeps_in_python(scores: list[int], texts: list[str]) -> list[bool]:
    return [score >= 3 and len(text) > 200 for score, text in zip(scores, texts, strict=True)]


def keeps_in_arrow(table: Any) -> Any:
    is_long = pc.greater(pc.binary_length(table["text"]), 200)
    return pc.and_(pc.greater_equal(table["score"], 3), is_long)


def lower_in_python(texts: list[str]) -> dict[str, list[Any]]:
    return {"text": [text.lower() for text in texts], "chars": [len(text) for text in texts]}


def lower_in_arrow(table: Any) -> Any:
    lowered = table.set_column(2, "text", pc.ascii_lower(table["text"]))
    return lowered.append_column("chars", pc.binary_length(table["text"]))


def start(request: Request) -> int:
    table = datasets.Dataset.from_parquet(request["data"], cache_dir=request["cache"])
    options = {"batched": True, "num_proc": 2}
    if request["contender"].endswith("Arrow"):
        table = table.with_format("arrow")
        if request["work"] == "filter":
            return len(table.filter(keeps_in_arrow, **options))
        return len(table.map(lower_in_arrow, **options))
    if request["work"] == "filter":
        return len(table.filter(keeps_in_python, input_columns=["score", "text"], **options))
    return len(table.map(lower_in_python, input_columns="text", **options))


def stored_pass(request: Request) -> Measurements:
    shutil.rmtree(request["cache"], ignore_errors=True)
    began = perf_counter()
    rows = start(request)
    between = perf_counter()
    start(request)
    ended = perf_counter()
    shutil.rmtree(request["cache"])
    return {"milliseconds": 1e3 * (between - began), "again": 1e3 * (ended - between), "rows": rows}


serve({"stored_pass": stored_pass})
