"""The Numba options that all kernels are compiled with."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compile_kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Return a `numba.njit` decorator that compiles lazily, caches on disk and releases the GIL.

    Edits to other files do not invalidate the cache, so a kernel and its callees share a module.
    """

    def compile_lazily(function: Function) -> Function:
        settings: dict[str, Any] = {"nogil": True, "error_model": "numpy"} | options
        try:
            return cast(Function, numba.njit(cache=True, **settings)(function))
        except RuntimeError:  # neither the package's directory nor the user's cache is writable
            return cast(Function, numba.njit(**settings)(function))

    return compile_lazily
