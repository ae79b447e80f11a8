"""MONAI and MONAI Label show a component only its own arguments. The rest is found among its callers."""

import inspect
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back


def caller_of(method: Callable[..., Any]) -> Any:
    """The object whose `method` is running now, or None."""
    return next((frame.f_locals["self"] for frame in _frames() if frame.f_code is method.__code__), None)


def callers_in(module: str) -> list[dict[str, Any]]:
    """The local variables of each function of `module` that is running now."""
    return [frame.f_locals for frame in _frames() if frame.f_globals.get("__name__") == module]
