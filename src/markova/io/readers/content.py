"""Bytes from a file or a pipe, and text from bytes. Libraries do each."""

import io
from typing import BinaryIO

from markova.errors import Argument, DataError, Message

MAX_BYTE_COUNT = 2**32  # after decompression


def check_size(byte_count: int) -> None:
    if byte_count > MAX_BYTE_COUNT:
        raise DataError(
            f"The data is past the limit of {MAX_BYTE_COUNT >> 30} GB.", remedy="Split it by sequence.", argument="data"
        )


def decompress(file: BinaryIO) -> bytes:
    """All that is in a file, which need not be compressed."""
    from xopen import xopen

    content = io.BytesIO()
    try:
        with xopen(file, "rb", threads=0) as stream:
            while content.tell() <= MAX_BYTE_COUNT and (block := stream.read(2**22)):
                content.write(block)
    except MemoryError:
        raise
    except Exception as error:  # each codec has an exception of its own, and they have no common base
        raise DataError(
            f"The file is cut off or damaged ({error}).", remedy="Copy or compress it again.", argument="data"
        ) from None
    check_size(content.tell())
    return content.getvalue()


def decode_text(content: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, with every line ending as a newline, and its encoding."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    encoding = encoding or chardet.detect(content, encoding_era=era, max_bytes=len(content) + 1)["encoding"]
    if encoding is None:
        raise DataError(
            "The file is not text, an .xlsx workbook or Parquet.",
            remedy="Save it as one of those, such as CSV in UTF-8.",
            argument="data",
        )
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff"), encoding
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"The file cannot be read as {encoding}: {error}.",
            remedy=Message("Save it as UTF-8, or give ", Argument("encoding"), "."),
            argument="encoding",
            value=encoding,
        ) from None
