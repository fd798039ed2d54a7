"""Calling a user's code."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, which may be plain or async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result
