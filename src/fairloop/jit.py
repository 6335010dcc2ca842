"""Compiling kernels with numba, for the processor that numba is set to."""

import hashlib
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from llvmlite import binding
from numba.core import codegen

_CONFIG: Any = numba.config
_PACKAGE = Path(__file__).parent
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}  # none is called from C

# NUMBA_CPU_FEATURES, NUMBA_CPU_NAME and NUMBA_ENABLE_AVX all take features away from those of the host.
CPU_FEATURES: str = codegen.get_host_cpu_features() if _CONFIG.CPU_FEATURES is None else _CONFIG.CPU_FEATURES


@cache
def cache_folder() -> Path | None:
    """A writable folder for this processor alone.

    numba numbers its files without a lock, so unlike nodes that share a folder can load each other's code.
    It also misses an edit to the vector instructions, which are therefore part of the name.
    """
    processor = binding.get_process_triple(), _CONFIG.CPU_NAME or binding.get_host_cpu_name(), CPU_FEATURES
    instructions = b"".join(file.read_bytes() for file in _PACKAGE.glob("simd.py"))
    name = "kernels-" + hashlib.sha256(repr(processor).encode() + instructions).hexdigest()[:16]
    for place in filter(None, (_CONFIG.CACHE_DIR, _PACKAGE / "__pycache__", platformdirs.user_cache_dir("fairloop"))):
        with suppress(OSError):
            (folder := Path(place, name)).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile without the GIL, and cache the result where some folder is writable."""
    folder, theirs = cache_folder(), _CONFIG.CACHE_DIR
    _CONFIG.CACHE_DIR = str(folder or "")  # numba reads it here, and not again for this function
    try:
        return numba.njit(function, cache=folder is not None, **_OPTIONS | options)
    finally:
        _CONFIG.CACHE_DIR = theirs


def inner_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """One that only other kernels call. It becomes a part of them, and of what is cached for them."""
    options |= _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(function, **options)


def for_any_layout(compiled: Any) -> Callable[..., Any]:
    """A kernel of arrays that is compiled once for whole arrays and slices alike, where numba would for each mix."""

    @cache
    def version(*kinds: tuple[np.dtype, int]) -> Any:
        return compiled.compile(tuple(numba.types.Array(numba.from_dtype(dtype), axes, "A") for dtype, axes in kinds))

    return lambda *arrays: version(*[(array.dtype, array.ndim) for array in arrays])(*arrays)
