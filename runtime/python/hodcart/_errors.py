"""The exception for each of C++'s error kinds, and the messages for wrong arguments."""

import difflib
import errno
import functools
import reprlib
import traceback
from collections.abc import Callable
from typing import Any, NoReturn


class Error(Exception):
    """The base of every error that hodcart raises. `kind` is the name of C++'s ErrorKind."""

    kind = "argument"

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class ArgumentError(Error, ValueError):
    """The call or its options are wrong, or leave the data ambiguous."""


class NotFoundError(Error, FileNotFoundError):
    """A file, a folder or a key is absent."""

    kind = "not_found"


class UnsupportedError(Error, NotImplementedError):
    """The data may be sound, but is of a format or a size that hodcart does not take."""

    kind = "unsupported"


class DamagedError(Error, ValueError):
    """The data is cut short, or holds what it must not."""

    kind = "damaged"


class ChangedError(Error, RuntimeError):
    """A file, a tensor or a dataset changed while it was in use."""

    kind = "changed"


class SystemFailure(Error, OSError):
    """Memory, descriptors, a disk or another process failed. The data is not at fault."""

    kind = "system"


class ExampleError(Error):
    """One example failed. It is also an instance of the class of its `__cause__`.

    `index` is the example's, and `position` is where the epoch can go on.
    """

    index: int
    position: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return ExampleError, self.args, self.__dict__


KINDS = [ArgumentError, NotFoundError, UnsupportedError, DamagedError, ChangedError, SystemFailure]
SYSTEM_ERRNOS = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EIO}


def kind_number(raised: Exception) -> int:
    """Only an example's own fault may be skipped, so the system's are told apart."""
    if isinstance(raised, Error):
        return [kind.kind for kind in KINDS].index(raised.kind)
    is_systems = isinstance(raised, OSError) and raised.errno in SYSTEM_ERRNOS
    if is_systems or isinstance(raised, ConnectionError | TimeoutError):
        return KINDS.index(SystemFailure)
    return KINDS.index(NotFoundError if isinstance(raised, FileNotFoundError) else DamagedError)


def summary(raised: BaseException) -> bytes:
    lines = [str(raised)] if isinstance(raised, Error) else traceback.format_exception_only(raised)
    return "".join(lines).strip().encode(errors="backslashreplace")


def error(kind: int, message: str, cause: BaseException | None) -> BaseException:
    if cause is not None and (not isinstance(cause, Exception) or isinstance(cause, MemoryError)):
        return cause
    made = KINDS[kind](message)
    made.__cause__ = cause
    return made


def fit_to_raise(raised: BaseException) -> BaseException:
    """A StopIteration from a user's function would end the caller's loop without a word."""
    if not isinstance(raised, StopIteration):
        return raised
    wrapped = RuntimeError("a function raised StopIteration")
    wrapped.__cause__ = raised
    return wrapped


def _example_error_class(cause: type[BaseException]) -> type[ExampleError]:
    if issubclass(cause, StopIteration | ExampleError):
        return ExampleError
    try:
        both: type[ExampleError] = type(
            "ExampleError",
            (ExampleError, cause),
            {"__module__": "hodcart", "__init__": Exception.__init__},
        )
        str(both(""))
    except Exception:  # Not every class can be derived from.
        return ExampleError
    return both


_known_example_error_class: Callable[[type], type[ExampleError]] = functools.cache(
    _example_error_class
)


def example_error(
    kind: int, message: str, cause: BaseException | None, index: int, position: dict[str, Any]
) -> ExampleError:
    made = _known_example_error_class(type(cause) if cause else KINDS[kind])(message)
    made.__dict__.update(kind=KINDS[kind].kind, index=index, position=position)
    made.__cause__ = cause
    return made


# What DataLoader calls them.
OTHER_NAMES = {
    "shuffle": "order",
    "num_workers": "workers",
    "batch_sampler": "sampler",
    "prefetch_factor": "prefetch",
    "generator": "seed",
}


def _advice(given: object, names: list[str]) -> str:
    if given == "collate_fn" and "transform" in names:
        return " A padded Field pads, and 'transform' changes a whole batch."
    other = OTHER_NAMES.get(str(given))
    likely = [other] if other in names else difflib.get_close_matches(str(given), names, n=1)
    return f" Did you mean {likely[0]!r}?" if likely else ""


def refuse_option(called: str, given: object, names: list[str]) -> NoReturn:
    known = ", ".join(names) or "none"
    raise TypeError(f"{called} has no option {given!r}.{_advice(given, names)} It takes: {known}")


def refuse_choice(called: str, names: list[str], given: object) -> NoReturn:
    known = ", ".join(map(repr, names))
    raise ArgumentError(f"{called} must be one of {known}, not {given!r}.{_advice(given, names)}")


def refuse_argument(called: str, expected: str, given: object) -> NoReturn:
    raise TypeError(f"{called} must be {expected}, not {reprlib.repr(given)}")
