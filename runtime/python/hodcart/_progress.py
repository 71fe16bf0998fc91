"""Progress bars for whatever takes `progress`."""

import sys
from collections.abc import Callable
from typing import Any

Progress = Callable[[int, int], object]


class Bar:
    def __init__(self, name: str, delay: float) -> None:
        from tqdm.auto import tqdm

        counts_bytes = name in ("load", "save", "serialize", "deserialize")
        self.bar: Any = tqdm(
            desc=name, delay=delay, unit="B" if counts_bytes else "it", unit_scale=True
        )

    def __call__(self, done: int, total: int) -> None:
        self.bar.total = total or None
        self.bar.update(done - self.bar.n)


def reporter(name: str, progress: Progress | bool | None) -> Progress | None:
    """By default a bar appears after a second, in a terminal or a notebook."""
    if progress is None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return Bar(name.lstrip("_"), delay=1) if is_watched else None
    if isinstance(progress, bool):
        return Bar(name.lstrip("_"), delay=0) if progress else lambda done, total: None
    return progress
