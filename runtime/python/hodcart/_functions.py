"""Datasets that call Python. Their functions hold the GIL, so only one runs at a time."""

import functools
import inspect
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import torch

from . import _core, _generators
from ._batch import Batch, text_kinds
from ._core import Dataset, Random
from ._digest import digest, name_of
from ._errors import ArgumentError, ChangedError
from ._fields import check_shapes, columns_for, first_of_batch, flattened, inferred
from ._options import FieldLike, MapOptions, MapStyle, PassOptions
from ._records import Field


def takes_random(function: Callable[..., Any]) -> bool:
    """Whether it needs a second argument."""
    try:
        inspect.signature(getattr(function, "forward", function)).bind(None)
    except TypeError:
        return True
    except ValueError:  # It has no signature.
        pass
    return False


def image_step(function: Any) -> Callable[[torch.Tensor, Random], torch.Tensor]:
    if not callable(function):
        raise TypeError(
            f"a step of augment must be one of hodcart's or a function, not {function!r}"
        )
    draws = takes_random(function)

    def step(image: torch.Tensor, random: Random) -> torch.Tensor:
        shape = image.shape
        result = function(image, random) if draws else function(image)
        changed: torch.Tensor = image if result is None else result
        if not isinstance(changed, torch.Tensor) or (changed.dtype, changed.shape) != (
            torch.uint8,
            shape,
        ):
            raise ArgumentError(f"a step of augment must leave the image as uint8 {list(shape)}")
        return changed

    return step


def examples(dataset: Dataset) -> Iterator[dict[str, Any]]:
    return (dataset[index] for index in range(len(dataset)))


def _known_by(dataset: Dataset, subject: object, version: object = None) -> Dataset:
    return _core._with_digest(
        dataset,
        name_of(subject),
        lambda with_captured: digest(subject, with_captured and not version),
    )


def _resolved(fields: Sequence[FieldLike] | FieldLike, sample: Callable[[], Any]) -> list[Field]:
    """A name alone gets the type that it has in the sample."""
    listed: list[Any] = [fields] if isinstance(fields, str | Field) else list(fields)
    first = sample() if any(isinstance(field, str) for field in listed) else {}
    resolved = []
    for field in listed:
        if isinstance(field, str):
            if isinstance(first, Mapping) and field not in first:
                raise ArgumentError(f'the function returns {list(first)}, without "{field}"')
            resolved.append(inferred(field, first[field] if isinstance(first, Mapping) else first))
        else:
            resolved.append(field if isinstance(field, Field) else Field(*field))
    return resolved


def make_dataset(size: int, fields: Sequence[FieldLike], read: Callable[..., Any]) -> Dataset:
    """`read(index)`, or `read(index, random)`, gives a dict with a value for each field.

    Workers call it, several at once where it releases the GIL.
    """
    call: Callable[..., Any] = read if takes_random(read) else lambda index, random: read(index)
    resolved = _resolved(fields, lambda: call(0, Random(0)))
    return _known_by(_core._make_dataset(size, resolved, call), read)


def _copied(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    return value.copy() if isinstance(value, np.ndarray | list) else value


def from_torch(
    dataset: MapStyle, fields: Sequence[FieldLike] = (), *, thread_safe: bool = False
) -> Dataset:
    """Any object with `__len__` and `__getitem__`. Whatever takes a dataset calls this for you.

    A dict keeps its names, a pair becomes "data" and "target", and a longer tuple "0", "1" and so
    on. Example 0 shows the types of all but `fields`. Unless the dataset is `thread_safe`, one call
    runs at a time, and a loader has no workers by default.
    """
    size, own_thread = len(dataset), threading.get_ident()
    locks: dict[int, threading.RLock] = {}  # By process, since a fork may copy one that is held.
    first, draws = _generators.tried(lambda: flattened(dataset[0]) if size > 0 else {})
    given = {field.name: field for field in _resolved(fields, lambda: first)}
    if size > 0 and (unknown := [name for name in given if name not in first]):
        raise ArgumentError(
            f"from_torch was given the fields {unknown}, but an example has {list(first)}"
        )
    resolved = [
        given.get(name) or inferred(name, value) for name, value in (first or given).items()
    ]
    guessed = {
        field.name: field.shape
        for field in resolved
        if field.name not in given and field.shape and field.extent == "fixed"
    }

    def members_of(index: int, random: Random) -> dict[str, Any]:
        if len(dataset) != size:
            raise ChangedError(f"the dataset had {size} examples, but now has {len(dataset)}")
        # On any other thread, seeding would disturb what the training loop draws meanwhile.
        if draws and threading.get_ident() == own_thread:
            with _generators.seeded(random):
                members = flattened(dataset[index])
        else:
            if draws:
                random.uniform()  # Whatever keeps examples then knows that they vary.
            members = flattened(dataset[index])
        check_shapes(members, guessed)
        return members

    def read(index: int, random: Random) -> dict[str, Any]:
        if thread_safe:
            return members_of(index, random)
        with locks.setdefault(os.getpid(), threading.RLock()):
            # The next call may write to the same buffer, once this thread lets go of the GIL.
            return {name: _copied(value) for name, value in members_of(index, random).items()}

    made = _known_by(_core._make_dataset(size, resolved, read), dataset)
    vars(made).update(_wants_no_workers=not thread_safe, _draws=draws and not thread_safe)
    return made


def wants_no_workers(dataset: Dataset) -> bool:
    """Whether it is a map-style dataset, or is made from one whose draws need the loop's thread."""
    if vars(dataset).get("_wants_no_workers"):
        return True
    reached = [dataset]
    for each in reached:
        sources = vars(each).get("_made_from", [])
        reached += [s for s in sources if isinstance(s, Dataset) and s not in reached]
    return any(vars(each).get("_draws") for each in reached)


def _unwrapped(given: Any) -> Dataset | None:
    """One of hodcart's datasets, also from inside PyTorch's wrappers, which would need the GIL."""
    if type(given) is torch.utils.data.Subset and (inner := _unwrapped(given.dataset)) is not None:
        indices = torch.as_tensor(given.indices, dtype=torch.int64)
        return _core.subset(inner, torch.where(indices < 0, indices + len(inner), indices))
    if type(given) is torch.utils.data.ConcatDataset:
        parts = [part for part in map(_unwrapped, given.datasets) if part is not None]
        return _core.concat(parts) if len(parts) == len(given.datasets) else None
    return given if isinstance(given, Dataset) else None


def as_dataset(given: Any) -> Dataset | None:
    if (own := _unwrapped(given)) is not None:
        return own
    is_indexed = hasattr(given, "__getitem__") and hasattr(given, "__len__")
    if not is_indexed or isinstance(given, str | bytes | Mapping):
        return None
    return from_torch(given)


def checked_dataset(given: Any, called: str) -> Dataset:
    dataset = as_dataset(given)
    if dataset is None:
        raise TypeError(
            f"{called}() needs a dataset with __len__ and __getitem__, not {type(given).__name__}"
        )
    return dataset


def _in_batches(
    dataset: Dataset, fields: list[Field], function: Callable[[Batch], Any], batch_size: int
) -> Dataset:
    kinds = text_kinds(dataset.fields())

    def compute(native: "_core._Batch") -> list[Any]:
        return columns_for(fields, function(Batch.of_native(native, kinds)), native.size())

    return _core._in_batches(dataset, fields, compute, batch_size)


def _first_result(dataset: Dataset, function: Callable[[Any], Any], batched: bool) -> Any:
    if len(dataset) == 0:
        raise ArgumentError("an empty dataset cannot show a field's type; give a hodcart.Field")
    results = []

    def call(example: "_core.Example") -> None:
        if batched:
            loader = _core._loader(dataset, workers=0)
            result = function(
                Batch.of_native(
                    loader.batch(0, example.index(), {"workers": 0}), text_kinds(dataset.fields())
                )
            )
            results.append(first_of_batch(result, dataset.fields()))
        else:
            result = function(example)
            results.append(dict(result) if isinstance(result, Mapping) else result)

    _core._call_with_first(dataset, call)
    return results[0]


def with_fields(
    dataset: MapStyle,
    fields: Sequence[FieldLike] | FieldLike,
    function: Callable[[Any], Any],
    *,
    batched: bool = False,
    batch_size: int = 1000,
    **options: Unpack[MapOptions],
) -> Dataset:
    """The same examples with `fields` added or replaced. A name alone gets its type from example 0.

    `function(example)` returns a dict of the fields, or the value of the only one. If it is
    `batched`, it gets a Batch of neighbouring examples and returns a value for each. Those results
    are kept for later epochs, so it must draw no random numbers.
    """
    source = checked_dataset(dataset, "with_fields")
    resolved = _resolved(fields, lambda: _first_result(source, function, batched))
    if not batched:
        made = _core._with_fields(source, resolved, function, **options)
        return _known_by(made, function, options.get("version"))

    def digest_now(with_captured: bool = True) -> str:
        return digest(function, with_captured and not options.get("version"))

    # Results are kept, so they may be from before a change to what the function has captured.
    first_digest = functools.cache(digest_now)

    def noting_digest(batch: Batch) -> Any:
        first_digest()
        return function(batch)

    results = _in_batches(source, resolved, noting_digest, batch_size)

    def digest_of_results(with_captured: bool) -> str:
        if not with_captured:
            return digest_now(False)
        return digest_now() + first_digest() + _core._first_captured(results)

    made = _core._with_fields_of(source, results, **options)
    return _core._with_digest(made, name_of(function), digest_of_results)


def filter(
    dataset: MapStyle,
    keeps: Callable[[Any], Any],
    *,
    batched: bool = False,
    batch_size: int = 1000,
    **options: Unpack[PassOptions],
) -> Dataset:
    """The examples for which `keeps(example)` is true, in order. It reads them all at once.

    If it is `batched`, it gets a Batch and returns a bool for each example.
    """
    source = checked_dataset(dataset, "filter")
    if not batched:
        return _core._filter(
            source, keeps, name_of(keeps), functools.partial(digest, keeps), **options
        )

    def kept_indices(batch: Batch) -> torch.Tensor:
        answers = torch.as_tensor(keeps(batch), dtype=torch.bool)
        if answers.shape != (batch.size(),):
            raise ArgumentError(
                f"a batched filter must give a bool for each of {batch.size()} examples"
            )
        return torch.where(answers, torch.tensor(batch.indices()), -1)

    marks = _in_batches(source, [Field("kept", torch.int64)], kept_indices, batch_size)
    indices = _core.column(_known_by(marks, keeps), "kept", **options)
    return _core.subset(source, indices[indices >= 0])
