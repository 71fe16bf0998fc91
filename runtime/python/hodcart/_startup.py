"""Loads the extension, which fits only the release of PyTorch that it was built for."""

import ctypes
import importlib
import importlib.util
from pathlib import Path
from typing import Any

import torch

from ._built import PARQUET, TORCH
from ._built import VERSION as VERSION

REBUILD = (
    "To rebuild it for this environment, run: "
    "pip install --force-reinstall --no-deps --no-cache-dir SOURCE, "
    "where SOURCE is hodcart's folder or its git URL."
)

if torch.__version__.split(".")[:2] != TORCH.split("."):
    raise ImportError(
        f"hodcart was built for torch {TORCH}, but this is torch {torch.__version__}. {REBUILD}"
    )


def _load_pyarrows_parquet() -> None:
    """Loaded through the extension, it would call our simdjson and OpenSSL, also for pyarrow."""
    pyarrow = importlib.util.find_spec("pyarrow") if PARQUET else None
    if pyarrow and pyarrow.origin and (path := Path(pyarrow.origin).parent / PARQUET).exists():
        ctypes.CDLL(path)


try:
    _load_pyarrows_parquet()
    importlib.import_module("._core", __package__)
except (ImportError, OSError) as error:
    raise ImportError(f"hodcart's extension does not load: {error}. {REBUILD}") from error


def _absent(name: str) -> Any:
    declared = (Path(__file__).parent / "_core.pyi").read_text("utf-8")
    if not name.startswith("_") and any(
        f"{word} {name}" in declared.replace("(", "\n").replace(":", "\n").splitlines()
        for word in ("def", "class")
    ):
        raise AttributeError(
            f"hodcart was built without {name}, since a library that it needs was missing; "
            f"the manual's page on installing lists them. {REBUILD}"
        )
    raise AttributeError(f"module 'hodcart' has no attribute {name!r}", name=name)


def finish(package: dict[str, Any]) -> None:
    """Has help and tracebacks show the public names, and explains those that were left out."""
    for name, value in package.items():
        if not name.startswith("_") and hasattr(value, "__module__"):
            value.__module__ = "hodcart"
    package["__getattr__"] = _absent
