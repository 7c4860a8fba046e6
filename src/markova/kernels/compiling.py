"""When and how kernels are compiled."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import llvmlite.binding as llvm
import numba
from numba.core import event
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock

from markova.kernels.compile_cache import get_cache_directory, load_or_compile

_FEATURES: str = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES

#: Sequences that run side by side: two of the CPU's vectors, so that four outputs keep eight accumulators busy.
LANES = 16 if "+avx512f" in _FEATURES.split(",") else 8
#: The instruction that rearranges the 32-bit halves of one of the CPU's vectors at run time, if it has one.
PERMUTE = "avx512.permvar.sf.512" if LANES == 16 else "avx2.permps" if "+avx2" in _FEATURES.split(",") else ""
#: Whether the CPU takes maxima in the units that add, which leaves those that multiply and add with nothing to do.
MAXIMA_ARE_SUMS = (numba.config.CPU_NAME or llvm.get_host_cpu_name()) == "znver3"

if hasattr(os, "register_at_fork"):
    # A fork waits for any compilation, or the child would inherit a lock that nobody will release.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark Numba code that only kernels call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "error_model": "numpy"}
    return cast(Function, numba.njit(**options)(function))


@cache
def _announce(kept: bool) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        after = "This happens once." if kept else "Set NUMBA_CACHE_DIR to a writable directory to keep them."
        print(f"markova: compiling kernels for this machine, which takes a few seconds. {after}", file=sys.stderr)


class Kernel:
    """A function that is compiled on first use. It takes integers, addresses and records, and releases the GIL."""

    def __init__(self, function: Callable[..., None], *arguments: Any) -> None:
        self._function = function
        self._signature = numba.void(*arguments)
        self._compiled: Any = None

    @property
    def address(self) -> int:
        """Where the machine code starts. Kernels call each other by address, so each compiles only once."""
        if self._compiled is None:
            with global_compiler_lock:
                if self._compiled is None:
                    self._compile()
        return self._compiled.address

    @property
    def function(self) -> Callable[..., None]:
        _ = self.address
        return self._call

    def __call__(self, *arguments: int) -> None:
        (self.function if self._compiled is None else self._call)(*arguments)

    def _compile(self) -> None:
        directory = get_cache_directory(self._function, (self._signature, numba.config.CPU_NAME, _FEATURES))
        compiled = load_or_compile(directory, self._compile_with_cache)
        self._call = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(self._signature.args))(compiled.address)
        self._compiled = compiled

    def _compile_with_cache(self, directory: Path | None) -> Any:
        default_directory = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(directory or default_directory)  # Numba has no per-function setting for this
        try:
            with event.install_listener("numba:run_pass", _Announcer(directory is not None)):
                return numba.cfunc(self._signature, cache=directory is not None, error_model="numpy")(self._function)
        finally:
            numba.config.CACHE_DIR = default_directory


class _Announcer(event.Listener):  # type: ignore[misc]
    """Speaks only if Numba really compiles, not when it loads from the cache."""

    def __init__(self, kept: bool) -> None:
        self._kept = kept

    def on_start(self, _: Any) -> None:
        _announce(self._kept)

    def on_end(self, _: Any) -> None:
        pass


def kernel(function: Callable[..., None]) -> Kernel:
    """Compile a function whose arguments are all integers or addresses."""
    return Kernel(function, *[numba.int64] * function.__code__.co_argcount)
