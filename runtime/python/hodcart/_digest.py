"""Tells a stored pass what a Python function does, so that it notices a change.

It follows the function into all that it names. Installed libraries count by their files' times.
"""

import contextlib
import dis
import functools
import hashlib
import importlib.util
import os
import pickle
import site
import sys
import sysconfig
import types
import uuid
from typing import Any

import torch

LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        os.path.dirname(__file__),
    )
)
CODE = (types.FunctionType, types.MethodType, types.ModuleType, functools.partial, type)
PLAIN_DATA = (int, float, str, bytes, tuple, list, dict, set, frozenset, types.NoneType)
CLASS_PLUMBING = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__slotnames__",
    "__firstlineno__",
    "_abc_impl",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__annotations__",
    "__orig_bases__",
    "__parameters__",
}


def _is_library(module: str | None) -> bool:
    path = getattr(sys.modules.get(module or ""), "__file__", None)
    return module in sys.builtin_module_names or (path is not None and path.startswith(LIBRARIES))


def _file_stamp(path: str | None) -> object:
    if path is None or not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _module_stamp(name: str) -> object:
    return name, _file_stamp(getattr(sys.modules.get(name), "__file__", None))


def _all_code(code: types.CodeType) -> list[types.CodeType]:
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return [code, *(nested for each in inner for nested in _all_code(each))]


def _imported_by(function: types.FunctionType) -> list[object]:
    """The modules that it imports itself. The user's own are loaded now, to look into them."""
    modules: list[object] = []
    for code in _all_code(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname != "IMPORT_NAME":
                continue
            with contextlib.suppress(ImportError, ValueError):
                found = (
                    None if level.argval else importlib.util.find_spec(step.argval.split(".")[0])
                )
                if found and found.origin and found.origin.startswith(LIBRARIES):
                    modules.append(_file_stamp(found.origin))
                else:
                    modules.append(
                        __import__(
                            step.argval, function.__globals__, None, members.argval, level.argval
                        )
                    )
    return modules


class _Hashed:
    def __init__(self) -> None:
        self.hash = hashlib.blake2b(digest_size=16)
        self.write = self.hash.update


class _Digester(pickle.Pickler):
    """A pickle that nobody reads, in which code is spelled out where pickle would only name it."""

    def __init__(self, with_captured: bool) -> None:
        self.out = _Hashed()
        super().__init__(self.out, protocol=5)
        self.with_captured = with_captured

    def captured(self, value: object) -> object:
        if self.with_captured or isinstance(value, CODE):
            return value
        return None

    def persistent_id(self, value: object) -> object:
        # The order of a set differs between processes.
        if type(value) not in (set, frozenset):
            return None
        assert isinstance(value, set | frozenset)
        return sorted(
            repr(each) if isinstance(each, str | int | bytes) else digest(each, self.with_captured)
            for each in value
        )

    def reducer_override(self, value: Any) -> Any:
        if value is object:
            return NotImplemented
        parts = self.parts_of(value)
        # The parts are the object's state, and so may lead back to it.
        return NotImplemented if parts is None else (object, (), parts)

    def parts_of(self, value: Any) -> object:
        if isinstance(value, types.CodeType):
            return (
                value.co_code,
                value.co_consts,
                value.co_names,
                value.co_varnames,
                value.co_exceptiontable,
            )
        if isinstance(value, types.FunctionType):
            return self.function_parts(value)
        if isinstance(value, types.MethodType):
            return value.__func__, type(value.__self__), self.captured(value.__self__)
        if isinstance(value, functools.partial):
            return value.func, [*map(self.captured, value.args)], self.captured(value.keywords)
        if isinstance(value, type):
            return self.class_parts(value)
        if isinstance(value, types.ModuleType):
            return self.module_parts(value)
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return (value.func,)
        if isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
            return (value.__wrapped__,)
        if type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided:
            flat = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
            return str(value.dtype), tuple(value.shape), hashlib.blake2b(flat.numpy().data).digest()
        return None

    def module_parts(self, module: types.ModuleType) -> object:
        if _is_library(module.__name__):
            return _module_stamp(module.__name__)
        settings = {
            name: value
            for name, value in vars(module).items()
            if name[:2] != "__" and isinstance(value, PLAIN_DATA)
        }
        return _module_stamp(module.__name__), self.captured(settings)

    def class_parts(self, kind: type) -> object:
        if _is_library(kind.__module__):
            return _module_stamp(kind.__module__), kind.__qualname__
        members = {name: value for name, value in vars(kind).items() if name not in CLASS_PLUMBING}
        methods = (staticmethod, classmethod, property)
        return kind.__bases__, {
            name: value if isinstance(value, methods) else self.captured(value)
            for name, value in members.items()
        }

    def function_parts(self, function: types.FunctionType) -> object:
        cells = [
            self.captured(cell.cell_contents)
            for cell in function.__closure__ or ()
            if cell != types.CellType()
        ]
        module = function.__globals__.get("__name__")
        if _is_library(module):
            return _module_stamp(str(module)), function.__qualname__, cells
        code = function.__code__
        names = sorted({name for each in _all_code(code) for name in each.co_names})
        values = [function.__globals__[name] for name in names if name in function.__globals__]
        values += [*cells, *_imported_by(function), *(function.__defaults__ or ())]
        values += [*(function.__kwdefaults__ or {}).values(), *vars(function).values()]
        opened = set()
        for value in values:
            is_users_module = isinstance(value, types.ModuleType) and not _is_library(
                value.__name__
            )
            if is_users_module and value not in opened:  # As in `helpers.clean(text)`.
                opened.add(value)
                values += [vars(value)[name] for name in names if name in vars(value)]
        return code, [*map(self.captured, values)]


def digest(subject: object, with_captured: bool) -> str:
    """What cannot be pickled gives a new digest each time, so that nothing stale is used."""
    digester = _Digester(with_captured)
    try:
        digester.dump(subject if with_captured or isinstance(subject, CODE) else type(subject))
    except Exception:
        return uuid.uuid4().hex if with_captured else ""
    return digester.out.hash.hexdigest()
