"""FASTA: each record is a sequence of letters."""

import io
import string

import numpy as np
import polars as pl

from markova.data.dialect import ColumnKind
from markova.data.labels import LabelEncoder
from markova.data.sequences import Sequences
from markova.errors import DataError
from markova.io.readers.spec import ColumnSpec, Input

_BASES = b"ACGTU"
_AMBIGUOUS_BASES = b"RYSWKMBDHVN"
_AMBIGUOUS_RESIDUES = b"XBZJ*"
_GAPS = b"-.?"


def _build_translation(letters: bytes, kind: ColumnKind) -> bytes:
    """A table that gives letters the model's case, and makes zero those that stand for an unknown one."""
    symbols = "".join(map(str, kind)) if isinstance(kind, LabelEncoder) else ""
    if symbols:
        is_nucleic = set(symbols.upper().encode()) <= set(_BASES + _AMBIGUOUS_BASES)
    else:
        sample = letters[:: len(letters) // 100_000 + 1].upper()
        others = sample.translate(None, _BASES + b"N" + _GAPS)
        is_nucleic = len(others) <= 0.1 * len(sample) or not others.translate(None, _AMBIGUOUS_BASES)
    unknown = _GAPS + (_AMBIGUOUS_BASES if is_nucleic else _AMBIGUOUS_RESIDUES)
    table = bytearray(range(256))
    for code in range(33, 127):
        letter = chr(code)
        known = [choice for choice in (letter, letter.upper(), letter.lower()) if choice in symbols]
        table[code] = ord(known[0]) if known else 0 if ord(letter.upper()) in unknown else ord(letter.upper())
    return bytes(table)


def _read_records(text: str) -> dict[str, bytes]:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    records: dict[str, bytes] = {}
    for number, (title, letters) in enumerate(SimpleFastaParser(io.StringIO(text)), 1):
        name = next(iter(title.split()), f"record{number}")
        if name in records:
            remedy = "Give each its own first word after '>'."
            raise DataError(f"Two records are named {name!r}.", remedy=remedy, argument="data", value=name)
        records[name] = letters.encode().replace(b"\t", b"")
        if invalid := records[name].translate(None, string.ascii_letters.encode() + _GAPS + b"*"):
            index = records[name].index(invalid[:1])
            problem = f"Record {name!r} has {letters[index]!r} at position {index + 1}, which is no letter."
            raise DataError(problem, remedy="Remove it.", argument="data", value=letters[index])
    return records


def read_fasta(text: str, spec: ColumnSpec) -> Input:
    kind = spec.single_kind
    if kind is None or kind == "numbers":
        problem = "FASTA holds one column of letters, but the model reads other columns or numbers."
        raise DataError(problem, remedy="Give a table.", argument="data")
    records = _read_records(text)
    offsets = np.cumsum([0, *map(len, records.values())])
    letters = b"".join(records.values())
    if not letters:
        raise DataError("The records hold no letters.", argument="data")
    values = np.frombuffer(letters.translate(_build_translation(letters, kind)), "S1")

    def get_rows() -> pl.DataFrame:
        owners = np.repeat(np.arange(len(records), dtype=np.uint32), np.diff(offsets))
        return pl.DataFrame(
            {
                "sequence": pl.Series(list(records)).gather(owners),
                "position": np.arange(len(letters)) - offsets[owners] + 1,
                "letter": pl.Series(list(map(chr, range(128)))).gather(np.frombuffer(letters, np.uint8)),
            }
        )

    kind = kind if isinstance(kind, LabelEncoder) else "symbols"
    sequences = Sequences(values, offsets, names=list(records))
    result = Input(sequences, get_rows, {next(iter(spec.observed), "letter"): kind}, is_fasta=True)
    if missing_count := np.count_nonzero(values.view(np.uint8) == 0):
        result.notes.append(
            f"{missing_count:,} of the {len(values):,} letters are gaps or ambiguity codes, and so missing."
        )
    return result
