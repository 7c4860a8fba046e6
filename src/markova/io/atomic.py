"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FileName = str | os.PathLike[str]


@contextmanager
def replacing(name: FileName) -> Iterator[BinaryIO]:
    """A file that takes the place of `name` once the block ends without an error. A pipe or device is written to."""
    if os.path.exists(name) and not os.path.isfile(name):
        with open(name, "wb") as device:
            yield device
        return
    target = Path(os.path.realpath(name))
    draft = target.with_name(f".markova-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(name)
        raise
    finally:
        draft.unlink(missing_ok=True)
