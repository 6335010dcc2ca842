"""Compiling kernels with numba."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile without the GIL, and cache the result where some folder is writable."""
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # numba's way of saying that it found no folder for its cache
        return numba.njit(function, **options)
