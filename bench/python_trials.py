"""What every contender of the suite `python` does with its batches."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

from serve import Measurements, Request, first_and_second, serve

ROWS = 16
LENGTH = 2048

Epoch = Callable[[], Iterable[Any]]
Maker = Callable[[Request], Epoch]


def mib_under(name: str, path: Path) -> float:
    return (
        next(
            int(line.split()[1]) for line in path.read_text().splitlines() if line.startswith(name)
        )
        / 1024
    )


def private_mib(process: int) -> float:
    """Of a process and those below it. A page that several have inherited counts once."""
    folder = Path(f"/proc/{process}")
    children = (
        child for path in folder.glob("task/*/children") for child in path.read_text().split()
    )
    return mib_under("Pss_Anon:", folder / "smaps_rollup") + sum(
        private_mib(int(child)) for child in children
    )


def shared_mib() -> float:
    """Of the machine, since no process has a batch mapped while it waits in a queue."""
    return mib_under("Shmem:", Path("/proc/meminfo"))


@contextmanager
def busy_thread(is_wanted: bool) -> Iterator[None]:
    is_over = threading.Event()

    def spin() -> None:
        while is_wanted and not is_over.is_set():
            sum(range(1000))

    thread = threading.Thread(target=spin)
    thread.start()
    yield
    is_over.set()
    thread.join()


def serve_loaders(photos: Maker, tokens: Maker) -> None:
    def classification_epoch(request: Request) -> Measurements:
        epoch = photos(request)
        with busy_thread("busy" in request):
            return first_and_second(lambda: ((x.numpy(), y.numpy().argmax(1)) for x, y in epoch()))

    def memory(request: Request) -> Measurements:
        before, shared_before = private_mib(os.getpid()), shared_mib()
        epoch = photos(request)
        peak = max(
            private_mib(os.getpid()) + shared_mib() - shared_before
            for _ in range(2)
            for _batch in epoch()
        )
        return {"whole": peak, "added": peak - before}

    def packed_rows(request: Request) -> Measurements:
        epoch = tokens(request)
        rows = firsts = batches = 0
        start = perf_counter()
        for inputs in epoch():
            rows += inputs.shape[0]
            batches += 1
            if batches % 4 == 0:
                firsts += int(inputs.numpy()[0, 0])
        return {
            "rate": rows * LENGTH / (perf_counter() - start),
            "mean_token": firsts / (batches // 4),
        }

    serve({trial.__name__: trial for trial in [classification_epoch, memory, packed_rows]})
