"""The plain structs of C++ that users make or are given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from . import _core


@dataclass(frozen=True)
class Field:
    """One tensor of an example. `shape` has no batch dimension.

    A size of -1 varies between examples. A "padded" field is padded to its batch's longest example,
    and a "ragged" one comes as a list, or as one buffer with offsets.
    """

    name: str
    dtype: torch.dtype = torch.float32
    shape: Sequence[int] = ()
    extent: Literal["fixed", "padded", "ragged"] = "fixed"
    padding: float = 0
    channels_last: bool = False
    classes: Sequence[str] | None = None
    is_text_list: bool = False
    padding_range: float | None = None
    is_binary: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def holds_text(self) -> bool:
        """Whether an example has a str, bytes or a list of them here, in place of a tensor."""
        return self.extent == "ragged" and self.dtype == torch.uint8 and len(self.shape) == 1

    def __str__(self) -> str:
        if self.holds_text:
            one = "bytes" if self.is_binary else "str"
            return f"{self.name}: list[{one}]" if self.is_text_list else f"{self.name}: {one}"
        text = f"{self.name}: {str(self.dtype).removeprefix('torch.')}{list(self.shape)}"
        text += "" if self.extent == "fixed" else f" {self.extent}"
        return text + (f" of {len(self.classes):,} classes" if self.classes else "")


def text_field(name: str) -> Field:
    """A field with one str for each example."""
    return Field(name, torch.uint8, (-1,), "ragged")


def bytes_field(name: str) -> Field:
    """A field with one bytes object for each example, such as a file's."""
    return Field(name, torch.uint8, (-1,), "ragged", is_binary=True)


def text_list_field(name: str) -> Field:
    """A field with a list of str for each example."""
    return Field(name, torch.uint8, (-1,), "ragged", is_text_list=True)


def describe_dataset(kind: type, size: int, fields: list[Field]) -> str:
    most = 12
    shown = [
        *map(str, fields[:most]),
        *([f"and {len(fields) - most} more"] if fields[most:] else []),
    ]
    return f"{kind.__name__}({size:,} examples; {', '.join(shown)})"


def process_group() -> "Shard | None":
    if not torch.distributed.is_available() or not torch.distributed.is_initialized():
        return None
    return Shard(torch.distributed.get_rank(), torch.distributed.get_world_size())


@dataclass(frozen=True)
class Shard:
    """This process's part of the work. `Shard()` is all of it."""

    rank: int = 0
    world_size: int = 1

    @staticmethod
    def from_env() -> "Shard":
        """That of torch.distributed or, before it starts, of torchrun, mpirun or srun."""
        return process_group() or _core._shard_from_env()

    @staticmethod
    def local_from_env() -> "Shard":
        """The launcher's rank among those on this machine, as for choosing a GPU."""
        return _core._local_shard_from_env()


@dataclass(frozen=True)
class Sampler:
    """Chooses whole batches: `draw(epoch, batch, random)` gives one's indices."""

    batches: int
    draw: Callable[[int, int, "_core.Random"], Sequence[int] | torch.Tensor]
    fingerprint: str = ""


@dataclass(frozen=True)
class SkippedExample:
    """An example that `on_error="skip"` has left out."""

    index: int
    message: str
    cause: BaseException | None
    name: str


@dataclass(frozen=True)
class LoaderStats:
    """What a loader has done. Printing it gives a few lines that end in advice."""

    examples: int
    skipped: int
    seconds: float
    examples_per_second: float
    waiting: float
    busy: float
    workers: int
    slowest: list[tuple[int, float]]
    report: str = field(repr=False)

    def __str__(self) -> str:
        return self.report


@dataclass(frozen=True)
class Checkpoint:
    """A step that every rank finished. `own` is None if the number of ranks has changed."""

    step: int
    state: Any = field(repr=False)
    own: Any = field(repr=False)


@dataclass(frozen=True)
class Departure:
    """A sender that has left an Inbox."""

    pid: int
    cause: Literal["closed", "died", "dropped"]
    error: str


@dataclass
class ChatFormat:
    """How a chat is written as one text. Each role has a dict of "before" and "after"."""

    start: str = ""
    roles: Mapping[str, Mapping[str, str] | tuple[str, str]] = field(default_factory=dict)
    trims: bool = False
    system_joins_user: bool = False
    default_system: str = ""
    plain_marks: Sequence[str] = ()

    @staticmethod
    def chatml() -> "ChatFormat":
        return _core._chat_format("chatml")

    @staticmethod
    def llama3() -> "ChatFormat":
        return _core._chat_format("llama3")

    @staticmethod
    def gemma() -> "ChatFormat":
        return _core._chat_format("gemma")
