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
def watched() -> Iterator[list[Generator]]:
    """Undoes every draw, and then fills its list with the generators that were drawn from."""
    states = [generator.get_state() for generator in GENERATORS]
    drawn_from: list[Generator] = []
    try:
        yield drawn_from
    finally:
        for generator, state in zip(GENERATORS, states, strict=True):
            if _as_bytes(generator.get_state()) != _as_bytes(state):
                generator.set_state(state)
                drawn_from.append(generator)


@contextmanager
def seeded(generators: list[Generator], own: Random) -> Iterator[None]:
    """Has those follow an example's own random numbers, and then puts them back."""
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.seed(own.integer(0, 2**32))
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
