"""Work in progress, as named arrays in NumPy's .npz format. Reading one runs no code."""

import os
import zipfile
from collections.abc import Mapping

import numpy as np

from markova.arrays import Array
from markova.errors import MarkovaError
from markova.io.atomic import FileName, replacing


def write_arrays(path: FileName, kind: str, arrays: Mapping[str, Array]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, kind=np.array(kind), **arrays)


class _Arrays(dict[str, Array]):
    refusal: MarkovaError

    def __missing__(self, name: str) -> Array:
        raise self.refusal


def read_arrays(path: FileName, kind: str) -> dict[str, Array]:
    """`kind` says what the file must be, and in which version of its format."""
    arrays = _Arrays()
    arrays.refusal = MarkovaError(f"{os.fspath(path)} is not a whole file of the kind {kind!r}. Check the name.")
    try:
        with zipfile.ZipFile(path) as file:
            if any(member.compress_type != zipfile.ZIP_STORED for member in file.infolist()):
                raise arrays.refusal  # so that none can be larger than the file
            for name in file.namelist():
                with file.open(name) as member:
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
    except zipfile.BadZipFile, ValueError, MemoryError:
        raise arrays.refusal from None
    if str(arrays["kind"]) != kind:
        raise arrays.refusal
    return arrays
