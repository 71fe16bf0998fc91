"""Lets workers call a user's function while the thread that waits for them is importing."""

import inspect


def share_unfinished_modules() -> None:
    """Other threads then get this one's half-imported modules at once, as it would itself.

    Python makes them wait for the end of the import, and cannot see that the import waits for them.
    """
    frame = inspect.currentframe()
    while frame is not None:
        spec = frame.f_globals.get("__spec__")
        if spec is not None and getattr(spec, "_initializing", False) is True:
            spec._initializing = False
        frame = frame.f_back
