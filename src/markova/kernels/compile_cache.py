"""Keep each kernel's machine code in a directory of its own, and rebuild a directory that is damaged.

A directory is filled under a temporary name and then renamed, so no process sees one that is half written.
"""

import hashlib
import inspect
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

_CHECKSUM_FILE = "checksum"


@cache
def _read_kernel_sources() -> bytes:
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def get_cache_directory(function: Callable[..., Any], settings: tuple[Any, ...]) -> Path:
    """The directory for this one build of `function`.

    Numba alone would miss an edit to a callee, so the name covers every kernel's source. It also covers the path and
    modification time that Numba checks, so that Numba never has a reason to write into a finished directory.
    """
    source = Path(inspect.getfile(function))
    identity = (function.__qualname__, str(source), source.stat().st_mtime_ns, numba.__version__, sys.version)
    key = hashlib.sha256(_read_kernel_sources() + source.read_bytes() + repr((identity, settings)).encode())
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir()
    return Path(root, "markova", f"{function.__name__}-{key.hexdigest()[:20]}")


def _compute_checksum(directory: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(directory.glob("*/*.nb?")))).digest()


def _is_intact(directory: Path) -> bool:
    """Checked before loading, since damaged machine code aborts the interpreter and raises no exception."""
    try:
        return (directory / _CHECKSUM_FILE).read_bytes() == _compute_checksum(directory)
    except OSError:
        return False


def load_or_compile[Compiled](directory: Path, compile_function: Callable[[Path | None], Compiled]) -> Compiled:
    """`compile_function` takes the directory for Numba's cache, or None if there is none that can be written."""
    with suppress(OSError, RuntimeError):  # a full disk, or Numba's error for a read-only directory
        if _is_intact(directory):
            return compile_function(directory)
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary:
            draft = Path(temporary, "draft")
            draft.mkdir()
            compiled = compile_function(draft)
            (draft / _CHECKSUM_FILE).write_bytes(_compute_checksum(draft))
            with suppress(OSError):  # another process may finish the same kernel first
                if not _is_intact(directory):
                    shutil.rmtree(directory, ignore_errors=True)
                    draft.rename(directory)
            return compiled
    return compile_function(None)
