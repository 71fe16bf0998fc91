"""The loader, with DataLoader's habits: loops, epochs and state."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from . import _core
from ._batch import Batch, native_transform, text_kinds
from ._errors import ArgumentError, ExampleError
from ._functions import checked_dataset, takes_random, wants_no_workers
from ._options import LoaderOptions, MapStyle
from ._records import LoaderStats, process_group

Position = Mapping[str, Any]


def _plain(position: Position | None) -> dict[str, Any] | None:
    if position is None:
        return None
    if not isinstance(position, Mapping):
        raise TypeError(f"a position is a dict or None, not {type(position).__name__}")
    return dict(position)


class Progress:
    """How far a loop over an epoch has come. It outlives the loop, and holds no worker."""

    def __init__(self, epoch: int, start: dict[str, Any] | None, era: int = -1) -> None:
        self.era = era
        self.epoch = epoch
        self.start = start
        self.last: _core._Bookmark | None = None
        self.has_ended = False

    def position(self) -> dict[str, Any] | None:
        if self.last is not None:
            self.start, self.last = self.last.position(), None
        return self.start


class Loop(Iterator[Batch]):
    """After ExampleError it goes on with the next batch. After any other, it tries again."""

    def __init__(self, loader: "Loader", progress: Progress | None) -> None:
        self._native: _core._Loop | None = None
        self._loader = loader
        self._progress = progress

    def __next__(self) -> Batch:
        # Lightning makes its iterator before it sets the epoch.
        progress = self._progress = self._progress or self._loader._begin()
        if self._native is None:
            if progress.has_ended:
                raise StopIteration
            self._loader._check_shard()
            self._native = self._loader._native.loop(progress.epoch, progress.position())
            vars(self._native)["loader"] = self._loader  # Its functions must outlive the workers.
        try:
            native = self._native.next()
        except ExampleError:
            raise
        except BaseException as error:
            failed, self._native = self._native, None
            failed.close(isinstance(error, Exception))  # Ctrl-C does not wait for the workers.
            raise
        if progress.era == self._loader._era:  # Another loop may have run inside this one.
            self._loader._current, self._loader._next_epoch = progress, progress.epoch + 1
        if native is None:
            progress.has_ended = True
            if progress.era == self._loader._era:
                self._loader._drop_state_before(progress.epoch + 1)
            raise StopIteration
        progress.last = native.bookmark()
        return Batch.of_native(native, self._loader._kinds)


class Epoch:
    """The batches of one epoch. Each loop over it starts from the first."""

    def __init__(self, loader: "Loader", epoch: int, position: dict[str, Any] | None) -> None:
        self._loader = loader
        self._epoch = epoch
        self._position = position
        loader._native.start(epoch, position)

    def __iter__(self) -> Iterator[Batch]:
        return Loop(self._loader, Progress(self._epoch, self._position))

    def __len__(self) -> int:
        return self._loader._native.size(self._epoch, self._position)

    size = __len__

    def __repr__(self) -> str:
        return f"Epoch({self._epoch} of {self._loader!r})"


class EpochSetter:
    """Lightning, and scripts for DistributedSampler, call `loader.sampler.set_epoch`."""

    def __init__(self, loader: "Loader") -> None:
        self._loader = weakref.proxy(loader)

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)
        self._loader._must_have_told_length = True


class Loader:
    """Turns a dataset into prefetched batches, which depend only on the seed and the epoch.

    Each `for batch in loader` takes the next epoch or, after `load_state_dict`, the rest of one.
    `epoch` and `batch` leave that state alone. The main options are `batch_size`, `order`, `seed`,
    `workers`, `drop_last`, `shard`, `max_tokens`, `transform`, `device` and `on_error`.
    """

    batch_sampler = None  # Lightning looks for it wherever it finds `sampler`.

    def __init__(self, dataset: MapStyle, **options: Unpack[LoaderOptions]) -> None:
        self.dataset = checked_dataset(dataset, "Loader")
        self.batch_size = options.get("batch_size") or 1
        self.sampler = EpochSetter(self)
        self._options = options
        self._kinds = text_kinds(self.dataset.fields())
        if options.get("workers") is None and wants_no_workers(self.dataset):
            options["workers"] = 0
        chosen: dict[str, Any] = dict(options)
        transform = options.get("transform")
        if callable(transform) and not isinstance(transform, _core.BatchTransform):
            before, self._kinds = self._kinds, {}
            chosen["transform"] = native_transform(
                transform, takes_random(transform), before, self._kinds
            )
        self._check_shard()
        self._native = _core._loader(self.dataset, **chosen)
        self._era = 0  # It rises when the user sets the state, which older loops then leave alone.
        self._next_epoch = 0
        self._loaded: dict[str, Any] | None = None  # Until its epoch is over.
        self._current: Progress | None = None
        self._told_length: int | None = None
        self._must_have_told_length = False

    def _check_shard(self) -> None:
        """C++ checks this for launchers, but a process group needs none."""
        group = process_group()
        if group is None or group.world_size == 1 or self._options.get("shard") is not None:
            return
        is_sequential = self._options.get("order") in (None, "sequential")
        if not is_sequential or self._options.get("sampler") or self.dataset.changes_with_epoch():
            raise ArgumentError(
                f"torch.distributed has {group.world_size} ranks, which would all get the same "
                "batches; give shard=hodcart.Shard.from_env(), or hodcart.Shard() for all the data"
            )

    def _begin(self) -> Progress:
        self._check_told_length()
        self._current = Progress(self._next_epoch, self._loaded, self._era)
        self._drop_state_before(self._next_epoch)
        self._next_epoch += 1
        return self._current

    def _drop_state_before(self, epoch: int) -> None:
        if self._loaded is not None and self._loaded["epoch"] < epoch:
            self._loaded = None

    def _check_told_length(self) -> None:
        """Lightning asks for the length once, and would cut every longer epoch short."""
        if not self._must_have_told_length or not self._options.get("max_tokens"):
            return
        length = self._native.size(self._next_epoch, None)
        if self._told_length not in (None, length):
            raise ArgumentError(
                f"len(loader) was {self._told_length}, but with max_tokens this epoch has "
                f"{length} batches. In Lightning, set reload_dataloaders_every_n_epochs=1, and "
                "call loader.set_epoch(self.current_epoch) in train_dataloader. Elsewhere, call "
                "loader.set_epoch in place of loader.sampler.set_epoch"
            )

    def __iter__(self) -> Iterator[Batch]:
        return Loop(self, None)

    def __len__(self) -> int:
        """The batches in a whole epoch: with `max_tokens`, in the running one or the next."""
        current = self._current
        epoch = self._next_epoch
        if (
            current
            and self._options.get("max_tokens")
            and self._native.size(current.epoch, current.position()) > 0
        ):
            epoch = current.epoch
        self._told_length = self._native.size(epoch, None)
        return self._told_length

    size = __len__

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch. A state that was loaded still holds."""
        self._native.start(epoch, None)
        self._next_epoch, self._current = epoch, None
        self._era += 1
        self._must_have_told_length = False

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that a loop gave. It is the same on every rank."""
        if self._current is None or self._current.has_ended:
            return self._native.start(self._next_epoch, self._loaded)
        return self._native.start(self._current.epoch, self._current.position())

    def load_state_dict(self, state: Position) -> None:
        """Has the next loop go on from a position, under any number of workers and ranks."""
        position = _plain(state) or {}
        epoch = position.get("epoch", 0)
        self._native.start(epoch, position)
        self._next_epoch, self._loaded, self._current = epoch, position, None
        self._era += 1

    def epoch(self, epoch: int, position: Position | None = None) -> Epoch:
        """The batches of an epoch that `position` does not cover."""
        return Epoch(self, epoch, _plain(position))

    def batch(self, epoch: int, index: int) -> Batch:
        """One of an epoch's batches."""
        return Batch.of_native(self._native.batch(epoch, index, self._options), self._kinds)

    def stats(self) -> LoaderStats:
        """Whether the loader is the bottleneck. Print it."""
        return self._native.stats()

    def close(self) -> None:
        """Ends the workers, once no loop is left. Collecting the loader does the same."""
        self._native.close(True)

    def __repr__(self) -> str:
        plain = (
            f", {name}={value!r}" for name, value in self._options.items() if name != "weights"
        )
        return f"Loader({self.dataset!r}{''.join(plain)})"
