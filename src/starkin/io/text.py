"""Text tables. Arrow parses them; our part is to find the line that names the columns."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile

import pyarrow as pa
import pyarrow.csv
from astropy.table import Table
from charset_normalizer import from_bytes

from starkin.io.arrow import declared_columns, from_arrow
from starkin.io.spellings import count_known

MISSING = ("", "nan", "NaN", "NAN", "null", "NULL", "NA", "N/A", "n/a", "#N/A", "--", "-", "None", "masked")
_SEPARATORS = ",;\t| "
_FILLER = b',;\t| "-+='  # a line of nothing else is an empty row, or a rule under the header
_FOOTER = re.compile(rb"(?i)\W*(totals?|sum|mean|average|median)\b|```")  # a spreadsheet's last rows, which are no star
_VIZIER_TABLE = re.compile(rb"(?m)^#Table(.*)$")
_VIZIER_ROW = re.compile(rb"(?m)^-{2,}[-;|\t, ]*\r?\n[^#\r\n]")  # the first, under the header's rule
_LONG_CHAIN = re.compile(r"\d{21,}|\d{16,}\.0+")  # flags, or an identifier, that would lose digits as a float
_TITLE_LINES = 100
_BLOCK_BYTES = 1 << 20  # Arrow's default; a row must fit in one block


def _fields(line: bytes, separator: str) -> list[str]:
    text = line.decode().removeprefix("#")[:100_000]
    return next(csv.reader([" ".join(text.split()) if separator == " " else text], delimiter=separator), [])


def find_header(lines: Sequence[bytes], named: Iterable[str] = ()) -> tuple[int, str]:
    """The index of the line with the most columns that we know, and the separator that shows them."""
    plain = list(islice((i for i, line in enumerate(lines) if not line.startswith(b"#")), _TITLE_LINES))
    candidates = sorted({*plain, *(i - back for i in plain for back in (1, 2, 3) if i >= back)} or {len(lines) - 1})

    def merit(index: int, separator: str) -> tuple[int, bool, bool, int]:
        fields = _fields(lines[index], separator)
        below = next((i for i in plain if i > index), index)
        fits = len(fields) > 1 and len(fields) == len(_fields(lines[below], separator))
        return count_known(fields, named) * (fits or index in plain), fits, index in plain, -index

    return max(((i, s) for i in candidates for s in _SEPARATORS), key=lambda pair: merit(*pair))


def decoded(data: bytes) -> bytes:
    """As UTF-8."""
    text = from_bytes(data, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise ValueError("it is neither text nor a format of tables that starkin knows")
    return str(text).encode()


def vizier_sections(data: bytes) -> list[tuple[str, bytes]]:
    """The name and text of each table that has rows, if VizieR wrote several; or else the whole, with no name."""
    pieces = _VIZIER_TABLE.split(data) if data.count(b"#Table") > 1 else []
    sections = [(name.decode().strip(" \t\r:"), text) for name, text in zip(pieces[1::2], pieces[2::2])]
    return [(name, text) for name, text in sections if _VIZIER_ROW.search(text)] or [("", data)]


def read_text(data: bytes, named: Iterable[str] = ()) -> Table:
    """From UTF-8."""
    lines = [line for line in data.splitlines() if line.strip(_FILLER)]
    if not lines:
        raise ValueError("it is empty")
    declared = {}
    if lines[0].startswith(b"# %ECSV"):
        declared = declared_columns(line[2:].decode() for line in takewhile(lambda x: x[:1] == b"#", lines[1:]))
    index, separator = find_header(lines, named)
    names = _fields(lines[index], separator)
    rows = [line for line in lines[index + 1 :] if (line != lines[index] and line[:1] != b"#") or line[:4] == b"#N/A"]
    if rows and re.search(rb"\b(deg|mas|dex|K|h:m:s)\b", rows[0]) and not re.search(rb"\d\.\d|\d\d", rows[0]):
        declared = {name: {"unit": unit.strip(" []()")} for name, unit in zip(names, _fields(rows.pop(0), separator))}
    while rows and _FOOTER.match(rows[-1]):
        rows.pop()
    if not rows:
        raise ValueError("it has no rows of data")
    body = b"\n".join(b" ".join(row.split()) for row in rows) if separator == " " else b"\n".join(rows)
    texts = [name for name, about in declared.items() if about.get("datatype") == "string"]
    texts += [name for name, cell in zip(names, _fields(rows[0], separator)) if _LONG_CHAIN.fullmatch(cell.strip())]
    # In Arrow's own memory: its threads may still be letting go of a Python object as Python exits, which aborts it.
    copy = pa.BufferOutputStream()
    copy.writelines([body, b"\n"])
    arrow = pyarrow.csv.read_csv(
        pa.BufferReader(copy.getvalue()),
        pyarrow.csv.ReadOptions(column_names=names, block_size=max(_BLOCK_BYTES, 4 * max(map(len, rows)))),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            null_values=MISSING,
            column_types=dict.fromkeys(texts, pa.string()),
        ),
    )
    return from_arrow(arrow, declared)
