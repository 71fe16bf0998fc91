"""The global generators that a map-style dataset may draw from: PyTorch's, NumPy's and Python's."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from ._core import Random


class Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


_TORCH = torch.default_generator
GENERATORS = [
    Generator(_TORCH.get_state, _TORCH.set_state, _TORCH.manual_seed),
    Generator(np.random.get_state, np.random.set_state, np.random.seed),
    Generator(random.getstate, random.setstate, random.seed),
]


def _as_bytes(state: Any) -> bytes:
    return pickle.dumps(state.numpy() if isinstance(state, torch.Tensor) else state)


@contextmanager
def _restored() -> Iterator[list[Any]]:
    states = [generator.get_state() for generator in GENERATORS]
    try:
        yield states
    finally:
        for generator, state in zip(GENERATORS, states, strict=True):
            generator.set_state(state)


def tried(read: Callable[[], Any]) -> tuple[Any, bool]:
    """The result, and whether any generator was drawn from. Those draws are undone."""
    with _restored() as states:
        result = read()
        return result, any(
            _as_bytes(generator.get_state()) != _as_bytes(state)
            for generator, state in zip(GENERATORS, states, strict=True)
        )


@contextmanager
def seeded(own: Random) -> Iterator[None]:
    """Has all follow an example's own numbers, since one may decide whether another draws."""
    with _restored():
        for generator in GENERATORS:
            generator.seed(own.integer(0, 2**32))
        yield
