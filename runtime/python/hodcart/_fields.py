"""Fits what Python functions return to their fields, and infers fields from an example."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ._errors import ArgumentError, ChangedError
from ._objects import as_tensor
from ._records import Field, bytes_field, text_field, text_list_field


def tensor_for(value: Any, name: str, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
    """Real numbers may be rounded to a floating-point dtype. No other change is allowed."""
    tensor = None if value is None else as_tensor(value)
    if tensor is None:
        raise ArgumentError(f'field "{name}" holds numbers, not {reprlib.repr(value)}')
    if tensor.shape == (0,) and len(shape) > 1:
        tensor = tensor.reshape(0, *(max(size, 0) for size in shape[1:]))
    if tensor.dtype == dtype:
        return tensor
    is_lossless = dtype.is_complex or not tensor.is_complex()
    made = tensor.to(dtype) if is_lossless else tensor
    if is_lossless and (dtype.is_floating_point or dtype.is_complex):
        is_lossless = torch.equal(made.isinf(), tensor.isinf())
    elif is_lossless:
        is_lossless = torch.equal(made.to(tensor.dtype), tensor) and torch.equal(
            made.double(), tensor.double()
        )
    if not is_lossless:
        raise ArgumentError(f'field "{name}" is {dtype}, which cannot hold {reprlib.repr(value)}')
    return made


def in_order(result: Any, names: list[str]) -> list[Any]:
    """A value for each name, from a mapping or, for one name, from the value itself."""
    if not isinstance(result, Mapping):
        if len(names) == 1 and result is not None:
            return [result]
        raise ArgumentError(
            f"the function must return a dict of {names}, not {reprlib.repr(result)}"
        )
    if len(result) != len(names) or not all(name in result for name in names):
        raise ArgumentError(f"the function returns {list(result)}, but its fields are {names}")
    return [result[name] for name in names]


def columns_for(fields: list[Field], result: Any, rows: int) -> list[Any]:
    """A batched function's result, as a sequence of that many values for each field."""
    lengths = {}
    if isinstance(result, Mapping):
        result = dict(result)
        lengths = {
            field.name: result.pop(f"{field.name}.lengths", None)
            for field in fields
            if field.extent != "fixed"
        }
    columns = in_order(result, [field.name for field in fields])
    for number, (field, column) in enumerate(zip(fields, columns, strict=True)):
        if isinstance(column, str | bytes) or len(column) != rows:
            raise ArgumentError(
                f'the function must give {rows} values for "{field.name}", one for each example'
            )
        if not isinstance(column, torch.Tensor | np.ndarray):
            continue
        if field.extent == "fixed":
            columns[number] = tensor_for(column, field.name, field.dtype, ()).unbind()
        elif (own := lengths.get(field.name)) is not None:
            varies = field.shape.index(-1) if -1 in field.shape else 0
            pairs = zip(torch.as_tensor(column), own, strict=True)
            columns[number] = [row.narrow(varies, 0, int(length)) for row, length in pairs]
        elif not (isinstance(column, np.ndarray) and column.dtype.kind in "OUS"):
            raise ArgumentError(
                f'the function gives "{field.name}" as one tensor, whose padding would count as '
                f'data; give a list of rows, or "{field.name}.lengths" too'
            )
    return columns


def first_of_batch(result: Any, inputs: list[Field]) -> Any:
    """A batched function's value for its first example, from which to infer the fields."""
    is_any_padded = any(field.extent == "padded" for field in inputs)

    def first(name: str, column: Any) -> Any:
        if not isinstance(column, torch.Tensor | np.ndarray) or column.ndim < 2:
            return column[0]
        if isinstance(result, Mapping) and f"{name}.lengths" in result or is_any_padded:
            raise ArgumentError(
                "a batch of one cannot show whether the function's tensor is padded; "
                "give a hodcart.Field for it"
            )
        return column[0]

    if isinstance(result, Mapping):
        return {name: first(name, column) for name, column in result.items()}
    return first("", result)


def flattened(example: Any) -> dict[str, Any]:
    """Names the members of what a map-style dataset gives, as `from_torch` says."""
    if isinstance(example, Mapping):
        members = {str(name): value for name, value in example.items()}
    elif isinstance(example, tuple) or (
        isinstance(example, list)
        and any(isinstance(each, torch.Tensor | np.ndarray) for each in example)
    ):
        usual = ["data", "target"] if len(example) <= 2 else map(str, range(len(example)))
        members = dict(zip(getattr(example, "_fields", usual), example, strict=False))
    else:
        return {"data": example}
    flat = {}
    for name, value in members.items():
        if isinstance(value, Mapping):
            flat.update({f"{name}.{inner}": each for inner, each in flattened(value).items()})
        else:
            flat[name] = value
    return flat


def check_shapes(members: Mapping[str, Any], guessed: Mapping[str, Sequence[int]]) -> None:
    """Another shape than example 0's is no fault of an example, so none is skipped for it."""
    for name, shape in guessed.items():
        own = getattr(members.get(name), "shape", shape)
        if own != shape:
            varying = [a if a == b else -1 for a, b in zip(own, shape, strict=False)]
            raise ChangedError(
                f'"{name}" has the shape {list(own)}, but {list(shape)} in example 0. To pad it, '
                f'give from_torch [hodcart.Field("{name}", dtype, {varying}, "padded")]'
            )


def inferred(name: str, value: Any) -> Field:
    """Tensors and arrays keep their shape. A list may have another length in each example."""
    if isinstance(value, str):
        return text_field(name)
    if isinstance(value, bytes):
        return bytes_field(name)
    is_list = isinstance(value, list | tuple)
    if is_list and value and all(isinstance(each, str) for each in value):
        return text_list_field(name)
    tensor = None if value is None or (is_list and not value) else as_tensor(value)
    if tensor is None:
        raise ArgumentError(
            f'the type of "{name}" cannot be told from {reprlib.repr(value)}; '
            "give a hodcart.Field for it"
        )
    if not is_list:
        return Field(name, tensor.dtype, tensor.shape)
    padding = -100 if name == "labels" and tensor.dtype == torch.int64 else 0
    return Field(name, tensor.dtype, (-1, *tensor.shape[1:]), "padded", padding)
