"""Give a column of text the type that its cells were meant to have."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from workbench.tables import spellings
from workbench.tables.evidence import Evidence, Style
from workbench.tables.labels import ISO_DATE, MISSING_WORDS, PLAIN_NUMBER, warn
from workbench.tables.spellings import COMMA, POINT, Reading, read_date, read_duration, read_number

_TRUTHS = {"true": Reading({None: "1"}, "boolean"), "false": Reading({None: "0"}, "boolean")}
_READERS: dict[str | None, Callable[[str], Reading | None]] = {
    "number": lambda cell: _TRUTHS.get(cell.lower()) or read_number(cell),
    "boolean": spellings.read_boolean,
    "date": read_date,
    "duration": read_duration,
}
_SAMPLE = 2000  # distinct cells that decide a column's kind; all of them are then checked
_PROBE = 200  # cells that often settle a question, and save going through them all
_DOUBTFUL = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
Reader = Callable[[Style], pa.Array]


def study(cells: pa.Array, evidence: Evidence, missing: Sequence[str]) -> Callable[[Style], pd.Series] | None:
    """Add what the cells show to `evidence`, and return what reads them once that is settled.

    A column of labels gives None. Plain numbers are quicker to read than to tell apart, but any other cell
    is read only once.
    """
    if _has_letter(cells, b"N"):  # R's NA, which would send a column of plain numbers the long way
        cells = blanked(cells, pc.equal(cells, pa.scalar("NA", cells.type)))
    rows, plain = None, None if missing or evidence.kind not in (None, "number") else _plain_numbers(cells)
    if plain is None:
        coded = cells.dictionary_encode()
        words = pc.utf8_trim_whitespace(coded.dictionary)
        present = ~np.asarray(is_among(words, [*MISSING_WORDS, *missing]))
        cells, rows = words.filter(present), pa.array(present.cumsum() - 1, mask=~present).take(coded.indices)
        plain = _plain_numbers(cells)
    evidence.kind = evidence.kind or _guess_kind(cells, rows if plain is None else None, evidence.title)
    if evidence.kind == "text":
        return None
    is_plain = plain is not None and evidence.kind in ("number", "duration")  # such a duration is in seconds
    read = _plain(cells, evidence, plain) if is_plain else _spelt(cells, evidence)
    return lambda style: as_series(read(style) if rows is None else read(style).take(rows), missing, True)


def _guess_kind(cells: pa.Array, rows: pa.Array | None, title: str) -> str:
    """The kind of most cells, which are plain numbers if there are no `rows`."""
    first = cells.drop_null()[:_PROBE].to_pylist()
    are_partial = all(spellings.UNREAD_DATE.fullmatch(cell) and not read_date(cell) for cell in first)
    if are_partial and not all(":" in cell and read_duration(cell) for cell in first):
        warn(
            f"Cells such as {first[0]!r} in {title} are not read as dates or times. Write them as "
            "2024-01-31 or 13:30, or name the column in `categorical` if they are labels."
        )
    # Whole numbers padded with zeros, like postcodes, are labels.
    are_codes = not _any_cell(cells, r"\d[.,]\d|^-\d") and _any_cell(cells, r"^0\d+$")
    if rows is None:
        return "text" if are_codes else "number"
    step = -(-len(cells) // _SAMPLE)
    sample, counts = cells[::step].to_pylist(), np.bincount(rows.drop_null())[::step]

    def mostly(fits: list[bool]) -> bool:
        return 2 * sum(fits) > len(fits) or counts[fits].sum() > 0.8 * counts.sum()

    if {cell.lower() for cell in sample} <= _TRUTHS.keys():
        return "boolean"
    if mostly([read_date(cell) is not None for cell in sample]):
        return "date"
    if mostly(spellings.meant_as_numbers(sample)) and not are_codes:
        return "number"
    are_durations = all(reading and reading.unit for reading in map(read_duration, sample))
    return "duration" if are_durations and ":" in "".join(sample) else "text"


def _any_cell(cells: pa.Array, pattern: str) -> bool:
    return any(pc.match_substring_regex(part, pattern).true_count for part in (cells[:_PROBE], cells))


def _plain(cells: pa.Array, evidence: Evidence, numbers: pa.Array) -> Reader:
    """The first cell, and one with a point, show all that there is to see."""
    is_whole = pa.types.is_integer(numbers.type)
    _spelt(cells.drop_null()[:1], evidence)
    for part in (cells[:_PROBE], cells):
        if not is_whole and POINT not in evidence.facts:
            pointed = part.filter(pc.match_substring(part, "."))
            proofs = pointed.filter(pc.invert(pc.match_substring_regex(pointed, _DOUBTFUL)))
            _spelt((proofs or pointed)[:1], evidence)

    def read(style: Style) -> pa.Array:
        if not style.shift and (is_whole or style.notation != COMMA):
            return numbers
        coded = cells.dictionary_encode()
        return _spelt(coded.dictionary, evidence)(style).take(coded.indices)

    return read


def _spelt(cells: pa.Array, evidence: Evidence) -> Reader:
    """Cell by cell. A column in which one cannot be read is refused before the reader is called."""
    if evidence.kind == "date" and pc.all(pc.match_substring_regex(cells, f"^{ISO_DATE.pattern}Z?$")).as_py():
        with suppress(pa.ArrowInvalid):
            instants = cells.cast(pa.timestamp("us", "UTC" if cells[0].as_py().endswith("Z") else None))
            return lambda _: instants
    readings = [evidence.add(cell, _READERS[evidence.kind](cell)) for cell in cells.to_pylist()]

    def read(style: Style) -> pa.Array:
        values = [ways.get(style.notation, next(iter(ways.values()))) for ways in readings]
        if evidence.kind == "number":  # moving the point rounds once, where dividing would round twice
            values = [float(Decimal(text).scaleb(style.shift) if style.shift else text) for text in values]
        return pa.array(values, None if values else pa.float64())

    return read


def _plain_numbers(cells: pa.Array) -> pa.Array | None:
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            cells[:_PROBE].drop_null()[:5].cast(kind)  # Arrow is slow to fail on many cells
            return None if _has_letter(cells, b"xXaA") else cells.cast(kind)  # it would read 0x10 and nan
    return None


def _has_letter(cells: pa.Array, letters: bytes) -> bool:
    """Whether any cell may have one of them, by a search of all their bytes at once."""
    return any(map(bytes(cells.buffers()[2] or b"").__contains__, letters))


def as_series(cells: pa.Array, missing: Sequence[str], was_text: bool = False) -> pd.Series:
    """Whole numbers and booleans keep their type beside a missing cell. A `missing` -999 is also -999.0."""
    if pa.types.is_decimal(cells.type):  # by way of text, which gives the nearest float
        cells = cells.cast(pa.string()).cast(pa.float64())
    is_whole = pa.types.is_integer(cells.type)
    if missing and (is_whole or pa.types.is_floating(cells.type)):
        codes = pa.array([float(word) for word in missing if PLAIN_NUMBER.fullmatch(word)], pa.float64())
        kind = pa.float32() if cells.type == pa.float32() else pa.float64()
        cells = blanked(cells, pc.is_in(cells.cast(kind, safe=False), codes.cast(kind)))
    if was_text and is_whole and cells.null_count:
        with suppress(pa.ArrowInvalid):  # long identifiers would lose digits as floats
            return cells.cast(pa.float64()).to_pandas()
    if cells.null_count and (is_whole or pa.types.is_boolean(cells.type)):
        return cells.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes(dtype_backend="numpy_nullable")
    values = cells.to_pandas(date_as_object=False)
    if missing and isinstance(values.dtype, pd.CategoricalDtype):
        named = is_among(as_text(pd.Series(values.cat.categories)), missing)
        return values.cat.remove_categories(values.cat.categories[np.asarray(named)])
    return values


def as_text(cells: pd.Series) -> pa.Array:
    return pa.table({"cells": cells.astype("string[pyarrow]")})["cells"].combine_chunks()


def blanked(cells: pa.Array, chosen: pa.Array) -> pa.Array:
    return pc.if_else(chosen, None, cells) if chosen.true_count else cells


def is_among(cells: pa.Array, words: Sequence[str]) -> pa.Array:
    """In any case."""
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(words, cells.type)))
    return pc.is_in(pc.utf8_lower(cells), lowered)
