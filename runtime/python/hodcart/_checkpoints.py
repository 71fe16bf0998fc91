"""A run's checkpoints, across ranks."""

import atexit
import os
import weakref
from typing import Any

from . import _core
from ._errors import ArgumentError
from ._options import Path
from ._records import Checkpoint, Shard, process_group

_alive: "weakref.WeakSet[Checkpoints]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_alive.clear)  # The parent finishes its own saves.


class Checkpoints:
    """Checkpoints in a folder that all ranks see. Each rank makes one, and all save the same steps.

    `keep` is how many finished steps stay. Each method first waits for this rank's previous save,
    and raises if that failed.
    """

    def __init__(
        self, folder: Path, *, keep: int | None = None, shard: Shard | None = None
    ) -> None:
        if shard is None and (group := process_group()) and group.world_size > 1:
            raise ArgumentError(
                f"torch.distributed has {group.world_size} ranks; "
                "give shard=hodcart.Shard.from_env()"
            )
        self._folder = folder
        self._native = _core._Checkpoints(folder, keep=keep, shard=shard)
        _alive.add(self)

    def latest(self) -> Checkpoint | None:
        """The newest step that every rank finished. Its tensors are on the CPU."""
        return self._native.latest()

    def save(self, step: int, state: Any, own: Any = None) -> None:
        """Takes a snapshot, and writes it in the background. `state` is the same on all ranks."""
        self._native.save(step, state, own)

    def wait(self) -> None:
        """Returns once this rank's last save is on disk."""
        self._native.wait()

    def __repr__(self) -> str:
        return f"Checkpoints({str(self._folder)!r})"


@atexit.register
def _finish_saves() -> None:
    """Python need not collect an object before it exits."""
    failures = []
    for run in list(_alive):
        try:
            run.wait()
        except Exception as failure:
            failures.append(failure)
    if failures:
        raise ExceptionGroup("a checkpoint was not saved", failures)
