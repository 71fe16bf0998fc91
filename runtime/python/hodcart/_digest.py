"""Tells a stored pass what a Python function does, so that it notices a change.

It follows the function into all that it names. Installed libraries count by their files' times.
"""

import argparse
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
CODE = (
    types.FunctionType,
    types.MethodType,
    types.ModuleType,
    functools.partial,
    functools.cached_property,
    functools._lru_cache_wrapper,
    type,
)
SCALARS = (int, float, str, bytes, types.NoneType)
PLAIN_DATA = (*SCALARS, tuple, list, dict, set, frozenset)
# A library's lists and dicts are mostly its caches, which differ from one start to the next.
LIBRARY_SETTINGS = (*SCALARS, argparse.Namespace, types.SimpleNamespace)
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
    if module == "__main__":  # Under a profiler or a launcher, that module is not the script.
        return False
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


def _code_in(root: object) -> list[object]:
    """The functions and classes that a container, or an object of the user's, leads to."""
    code: list[object] = []
    reached, seen = [root], set()
    for value in reached:
        if isinstance(value, SCALARS) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, CODE):
            code.append(value)
        elif isinstance(value, list | tuple | dict):
            reached += value.values() if isinstance(value, dict) else value
        elif not _is_library(type(value).__module__):
            reached += [type(value), *getattr(value, "__dict__", {}).values()]
    return code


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
        self.environment = dict(os.environ)
        # What has been met so far: the names in the code, those of variables, and modules.
        self.names: set[str] = set()
        self.variables: set[str] = set()
        self.modules: list[types.ModuleType] = []

    def dump_whole(self, subject: object) -> None:
        """Also what is read through a module, as in `helpers.clean(text)` or `sys.argv[1]`."""
        self.dump(subject)
        done: set[tuple[types.ModuleType, str]] = set()
        while members := [
            (module, name)
            for module in self.modules
            for name in sorted(self.names & vars(module).keys())
            if (module, name) not in done
        ]:
            done.update(members)
            self.dump([self.member(module, name) for module, name in members])
        if self.with_captured and self.names & {"environ", "getenv"}:
            self.dump([(name, self.environment[name]) for name in sorted(self.variables)])

    def member(self, module: types.ModuleType, name: str) -> object:
        value = vars(module)[name]
        is_wanted = not _is_library(module.__name__) or isinstance(value, LIBRARY_SETTINGS)
        return self.captured(value) if is_wanted or value is sys.argv else None

    def captured(self, value: object) -> object:
        return value if self.with_captured or isinstance(value, CODE) else _code_in(value)

    def persistent_id(self, value: object) -> object:
        if type(value) is str and value in self.environment:
            self.variables.add(value)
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
        self.modules.append(module)
        if _is_library(module.__name__):
            return _module_stamp(module.__name__)
        settings = {
            name: value
            for name, value in vars(module).items()
            if name[:2] != "__" and isinstance(value, PLAIN_DATA)
        }
        return _module_stamp(module.__name__), settings if self.with_captured else None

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
        code = function.__code__
        names = sorted({name for each in _all_code(code) for name in each.co_names})
        values = [function.__globals__[name] for name in names if name in function.__globals__]
        if _is_library(module):
            settings = [value for value in values if isinstance(value, LIBRARY_SETTINGS)]
            return _module_stamp(str(module)), function.__qualname__, cells, self.captured(settings)
        self.names.update(names)
        values += [*cells, *_imported_by(function), *(function.__defaults__ or ())]
        values += [*(function.__kwdefaults__ or {}).values(), *vars(function).values()]
        return code, [*map(self.captured, values)]


def digest(subject: object, with_captured: bool) -> str:
    """What cannot be pickled gives a new digest each time, so that nothing stale is used."""
    digester = _Digester(with_captured)
    try:
        digester.dump_whole(
            subject if with_captured or isinstance(subject, CODE) else type(subject)
        )
    except Exception:
        return uuid.uuid4().hex if with_captured else ""
    return digester.out.hash.hexdigest()


def name_of(subject: object) -> str:
    """Its file's name and its own, which outlast an edit."""
    file = getattr(subject, "__globals__", {}).get("__file__", "")
    own = getattr(subject, "__qualname__", type(subject).__qualname__)
    return f"{os.path.basename(file)!a}:{own}"
