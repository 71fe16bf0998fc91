"""NumPy's and pyarrow's side of the trials on tables and tokens."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from time import perf_counter

import numpy as np
from numpy.typing import NDArray
from serve import Measurements, Request, serve

ROWS = 1_000_000
LENGTH = 2048
SEPARATOR = 50256


@cache
def table() -> NDArray[np.float32]:
    return np.random.default_rng(0).random((ROWS, 40), np.float32)


def table_rows(_: Request) -> Measurements:
    """Each of two threads takes its batches into one array, without checking the indices."""
    rows, epochs, size = table(), 4, 4096
    random = np.random.default_rng(1)

    def take(indices: NDArray[np.int64]) -> list[float]:
        out = np.empty((size, 40), np.float32)
        parts = (indices[start : start + size] for start in range(0, len(indices), size))
        return [float(np.take(rows, p, 0, out[: len(p)], "clip")[-1, -1]) for p in parts]

    values = []
    with ThreadPoolExecutor(2) as threads:
        start = perf_counter()
        for _epoch in range(epochs):
            for half in threads.map(take, np.array_split(random.permutation(ROWS), 2)):
                values += half
        seconds = perf_counter() - start
    return {"rate": ROWS * epochs / seconds, "mean_value": sum(values) / len(values)}


@cache
def mapped(path: str) -> NDArray[np.uint16]:
    return np.asarray(np.memmap(path, np.uint16, "r"))


def packed_rows(request: Request) -> Measurements:
    """Inputs, targets and positions, a whole batch in one array."""
    windows = np.lib.stride_tricks.sliding_window_view(mapped(request["data"] + ".bin"), LENGTH + 1)
    rows = windows[::LENGTH]
    places = np.arange(16 * LENGTH)
    row_starts = places[::LENGTH]
    firsts = 0
    start = perf_counter()
    order = np.random.default_rng(0).permutation(len(rows))[: len(rows) // 16 * 16]
    for chosen in order.reshape(-1, 16):
        narrow = rows[chosen]
        wide = narrow.astype(np.int64)
        inputs, _targets = wide[:, :-1], wide[:, 1:]
        ends = np.flatnonzero(narrow[:, :-1] == SEPARATOR) + 1
        starts = np.sort(np.concatenate([row_starts, ends, [len(places)]]))
        _positions = (places - np.repeat(starts[:-1], np.diff(starts))).reshape(16, LENGTH)
        firsts += int(inputs[0, 0])
    seconds = perf_counter() - start
    return {"rate": len(order) * LENGTH / seconds, "mean_token": firsts / (len(order) / 16)}


serve({"table_rows": table_rows, "packed_rows": packed_rows})
