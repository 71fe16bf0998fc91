"""What the extension needs from Python to convert values."""

import io
import pickle
import warnings
from collections import OrderedDict as OrderedDict
from collections.abc import Iterator
from collections.abc import Mapping as Mapping
from os import fsdecode as fsdecode
from typing import Any

import numpy as np
import torch as torch

from . import _core

ARRAY_MAKERS = ["_core.multiarray._reconstruct", "core.multiarray._reconstruct"]
PLAIN_CLASSES = {
    *(
        f"{module}.{name}"
        for module in ("builtins", "__builtin__")
        for name in ("set", "bytearray", "complex")
    ),
    *(f"numpy.{name}" for name in ARRAY_MAKERS),
    "collections.Counter",
    "torch.Size",
    "torch.device",
    *(str(value) for value in vars(torch).values() if isinstance(value, torch.dtype)),
}


def is_plain(class_name: str) -> bool:
    return class_name in PLAIN_CLASSES


def rebuilt(saved: bytes) -> object:
    """A plain object or a storage, by PyTorch's restricted reader. None if that refuses it."""
    make_array = np.empty(0).__reduce__()[0]
    dtypes = {type(np.dtype(code)) for code in "?bhilqBHILQefdFDSU"}
    makers = [(make_array, f"numpy.{name}") for name in ARRAY_MAKERS]
    wanted: list[Any] = [*makers, np.ndarray, np.dtype, *dtypes]
    # The context removes what it was given, even if the user had allowed that already.
    allowed = torch.serialization.get_safe_globals()
    try:
        with torch.serialization.safe_globals([each for each in wanted if each not in allowed]):
            return torch.load(io.BytesIO(saved), weights_only=True)
    except pickle.UnpicklingError:
        return None


def big_integer(twos_complement: bytes) -> int:
    return int.from_bytes(twos_complement, "little", signed=True)


def pickled(value: object) -> bytes:
    """For any value that C++ has no type for. It travels there as inert data."""
    saved = io.BytesIO()
    try:
        torch.save(value, saved)
    except (pickle.PicklingError, AttributeError) as error:
        raise TypeError(f"hodcart cannot store a {type(value).__name__}: {error}") from error
    return saved.getvalue()


def as_tensor(value: Any) -> torch.Tensor | None:
    """It shares an array's memory where PyTorch can."""
    if isinstance(value, torch.Tensor):
        return value.as_subclass(torch.Tensor)
    array = np.asarray(value)
    # NumPy rounds large whole numbers to floats where they stand beside others.
    if array.dtype == float and not hasattr(value, "dtype") and (abs(array) >= 2**53).any():
        exact = np.asarray(value, dtype=object)
        if all(isinstance(each, int | np.integer) and each >= 0 for each in exact.flat):
            array = exact.astype(np.uint64)
        elif any(isinstance(each, int) and float(each) != each for each in exact.flat):
            return None
    if array.dtype.kind not in "biufc":
        return None
    if not array.dtype.isnative or min(array.strides, default=0) < 0:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore"):  # It warns of writes, and hodcart only reads.
        return torch.from_numpy(array)


def messages(inbox: "_core.Inbox") -> Iterator[Any]:
    while True:
        try:
            message = inbox.receive()
        except EOFError:
            return
        yield message
