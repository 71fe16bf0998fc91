"""Trials of torch.multiprocessing.Queue, as their namesakes in contenders/processes.cpp."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter
from typing import Any

import torch
import torch.multiprocessing as mp
from serve import Measurements, Request, serve

Answer = Callable[[Any], Any]


def answer_all(answer: Answer, questions: Any, answers: Any) -> None:
    while (got := questions.get()) is not None:
        if (reply := answer(got)) is not None:
            answers.put(reply)


@contextmanager
def exchange(request: Request, answer: Answer) -> Iterator[tuple[Any, Any]]:
    mp.set_sharing_strategy(request["strategy"])  # type: ignore[no-untyped-call]
    context = mp.get_context("fork")
    there, back = context.Queue(), context.Queue()
    partner = context.Process(target=answer_all, args=(answer, there, back))
    partner.start()
    yield there, back
    there.put(None)
    partner.join()
    assert partner.exitcode == 0


def shared_round_trip(request: Request) -> Measurements:
    def bump(tensor: torch.Tensor) -> torch.Tensor:
        tensor.numpy()[-1:] += 1
        return tensor

    with exchange(request, bump) as (there, back):
        tensor = torch.zeros(int(request["bytes"]), dtype=torch.uint8)
        tensor.share_memory_()  # type: ignore[no-untyped-call]
        own = tensor.numpy()
        times: list[float] = []
        while sum(times[3:]) < 0.1:
            start = perf_counter()
            there.put(tensor)
            assert back.get().numpy()[-1] == own[-1] == (len(times) + 1) % 256
            times.append(perf_counter() - start)
    return {"median": 1e6 * median(times[3:])}


def private_stream(request: Request) -> Measurements:
    size, count = int(request["bytes"]), int(request["tensors"])
    total = 0

    def add(got: Any) -> int | None:
        nonlocal total
        if got is True:
            reply, total = total, 0
            return reply
        total += int(got.numpy()[-1])
        return None

    with exchange(request, add) as (there, back):
        for _ in ["warming", "timed"]:
            # Sending moves a tensor to shared memory, so each pass needs new ones.
            tensors = [torch.ones(size, dtype=torch.uint8) for _ in range(count)]
            start = perf_counter()
            for tensor in tensors:
                there.put(tensor)
            there.put(True)
            assert back.get() == count
            seconds = perf_counter() - start
    return {"rate": count / seconds}


if __name__ == "__main__":
    torch.set_num_threads(1)
    serve({"shared_round_trip": shared_round_trip, "private_stream": private_stream})
