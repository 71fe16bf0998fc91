"""A batch as a mapping, and what a loader's Python transform sees of one."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import numpy as np
import torch

from . import _core
from ._errors import ArgumentError
from ._objects import as_tensor
from ._records import Field


class TextKind(NamedTuple):
    is_list: bool
    is_binary: bool


def text_kinds(fields: Iterable[Field]) -> dict[str, TextKind]:
    return {
        field.name: TextKind(field.is_text_list, field.is_binary)
        for field in fields
        if field.holds_text
    }


class Batch(MutableMapping[str, Any]):
    """Some examples, stacked: a tensor for each field, or a list for a ragged one or for text.

    A padded field's lengths are under "NAME.lengths". The loader never changes a tensor while
    anything holds it.
    """

    __slots__ = ("_items", "_kinds", "_moved", "_native")

    def __init__(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        self._items: dict[str, Any] = dict(items)
        self._native: _core._Batch | None = None
        self._kinds: Mapping[str, TextKind] = {}
        self._moved: dict[str, torch.Tensor | None] = {}

    @classmethod
    def of_native(cls, native: "_core._Batch", kinds: Mapping[str, TextKind]) -> "Batch":
        batch = cls.__new__(cls)
        batch._items = native.dense_fields(_UNREAD)
        batch._native = native
        batch._kinds = kinds
        batch._moved = {}
        return batch

    def __getitem__(self, name: str | int) -> Any:
        try:
            value = self._items[name]  # type: ignore[index]
        except KeyError:
            if isinstance(name, int):
                return self[list(self._items)[name]]
            raise KeyError(f"there is no field {name!r} among {list(self._items)}") from None
        if value is _UNREAD:
            assert isinstance(name, str)
            value = self._items[name] = self._rows(name)
        return value

    def _rows(self, name: str) -> Any:
        if name in self._kinds:
            return self._loaded().texts(name, *self._kinds[name])
        rows = self._loaded().list(name)
        if (values := self._moved.get(name)) is None:
            return rows
        parts = torch.split(values.flatten(), [row.numel() for row in rows])
        return [part.view(row.shape) for part, row in zip(parts, rows, strict=True)]

    def __setitem__(self, name: str, value: Any) -> None:
        self._items[name] = value
        self._moved[name] = None

    def __delitem__(self, name: str) -> None:
        del self._items[name]

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        """The number of keys, as for any mapping. `size()` is the number of examples."""
        return len(self._items)

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if not isinstance(value, torch.Tensor):
                return "list" if value is _UNREAD else type(value).__name__
            return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"

        return (
            f"Batch({', '.join(f'{name}: {shown(value)}' for name, value in self._items.items())})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (dict(self),)

    def __copy__(self) -> "Batch":
        copy = Batch(self._items)
        copy._native, copy._kinds, copy._moved = self._native, self._kinds, dict(self._moved)
        return copy

    def _loaded(self) -> "_core._Batch":
        if self._native is None:
            raise ArgumentError(
                "this batch was rebuilt from its tensors; ask the one that the loader gave"
            )
        return self._native

    def _is_as_loaded(self, name: str) -> bool:
        return self._native is not None and self._moved.get(name, True) is not None

    def size(self) -> int:
        """The number of examples."""
        return self._native.size() if self._native else len(self[0])

    def indices(self) -> list[int]:
        """The dataset's index for each example."""
        return self._loaded().indices()

    def position(self) -> dict[str, Any]:
        """The position just after this batch, for `Loader.epoch` or `load_state_dict`."""
        return self._loaded().position()

    def lengths(self, name: str) -> torch.Tensor:
        """A padded field's lengths."""
        lengths: torch.Tensor = self[f"{name}.lengths"]
        return lengths

    def values(self, name: str | None = None) -> Any:
        """A ragged field's rows, end to end in one tensor. With no name, the mapping's values."""
        if name is None:
            return super().values()
        if not self._is_as_loaded(name):
            return torch.cat(self[name])
        return self._moved[name] if name in self._moved else self._loaded().values(name)

    def offsets(self, name: str) -> torch.Tensor:
        """Where each row starts in `values(name)`, and then the end. It is on the CPU."""
        if self._is_as_loaded(name):
            return self._loaded().offsets(name)
        return torch.tensor([0, *itertools.accumulate(map(len, self[name]))])

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Batch":
        """The same batch with its tensors on the device. The loader's option `device` is faster."""

        def moved(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return value.to(device, non_blocking=non_blocking)
            return [*map(moved, value)] if isinstance(value, list) else value

        copy = self.__copy__()
        for name, value in self._items.items():
            if value is _UNREAD and name not in self._kinds:
                copy._moved[name] = moved(self.values(name))
            elif not name.endswith(".lengths"):
                copy[name] = moved(value)
        return copy

    def texts(self, name: str) -> Any:
        """The same as `batch[name]`, under C++'s name. So are `text_lists` and `list`."""
        return self[name]

    text_lists = texts


setattr(Batch, "list", Batch.texts)  # noqa: B010 - In the class, it would hide the type.
_UNREAD = object()


def _stored(name: str, value: Any, kinds: dict[str, TextKind]) -> Any:
    """A transform's value as C++ keeps it. It notes which fields now hold text."""
    is_list = isinstance(value, list | tuple)
    if is_list and not value:
        return []
    if is_list and all(isinstance(each, str | bytes) for each in value):
        kinds[name] = TextKind(False, isinstance(value[0], bytes))
        encoded = (bytearray(each.encode() if isinstance(each, str) else each) for each in value)
        return [
            torch.frombuffer(each, dtype=torch.uint8) if each else torch.empty(0, dtype=torch.uint8)
            for each in encoded
        ]
    if is_list and all(isinstance(each, torch.Tensor) for each in value):
        return [each.as_subclass(torch.Tensor) for each in value]
    tensor = as_tensor(value)
    if tensor is None:
        raise ArgumentError(
            f'a transform gives "{name}" as neither numbers nor a list of tensors or texts'
        )
    return tensor.clone() if isinstance(value, np.ndarray) else tensor  # It may be used again.


def native_transform(
    transform: Callable[..., Any],
    draws: bool,
    before: Mapping[str, TextKind],
    after: dict[str, TextKind],
) -> Callable[[dict[str, Any], "_core.Random"], dict[str, Any]]:
    """`before` and `after` are the fields of text that the transform gets, and that it gives."""

    def change(tensors: dict[str, Any], random: "_core.Random") -> dict[str, Any]:
        def texts(name: str) -> list[Any]:
            return [_core._row_text(row, name, *before[name]) for row in tensors[name]]

        batch = Batch(
            {name: texts(name) if name in before else value for name, value in tensors.items()}
        )
        result = transform(batch, random) if draws else transform(batch)
        if result is None:
            result = batch
        if not isinstance(result, Mapping):
            raise ArgumentError(
                f"a transform must return a dict or None, not {type(result).__name__}"
            )
        stored = {}
        for name, value in result.items():
            is_same = (
                name in before
                and before[name].is_list
                and isinstance(value, list)
                and value == texts(name)
            )
            stored[name] = tensors[name] if is_same else _stored(name, value, after)
            if is_same:
                after[name] = before[name]
        return stored

    return change
