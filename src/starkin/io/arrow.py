"""Arrow tables to Astropy tables and back, keeping nulls, units and every digit of an integer."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy import units
from astropy.table import Column, MaskedColumn, Table, meta

_HEADER = "table_meta_yaml"  # where Astropy's own Parquet files keep their units
CHARACTER_BYTES = np.dtype("U1").itemsize


def declared_columns(yaml_lines: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The unit, description and type of each column, from the YAML header of an ECSV or Parquet file."""
    return {column["name"]: column for column in meta.get_header_from_yaml(yaml_lines)["datatype"]}


def _column(values: pa.ChunkedArray) -> Column:
    kind = values.type
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind) or pa.types.is_large_list(kind):
        lengths = pc.unique(pc.list_value_length(values))
        if len(lengths) == 1 and not values.null_count:
            return Column(pc.list_flatten(values).to_numpy().reshape(len(values), -1), copy=False)
    if pa.types.is_nested(kind):
        return Column(np.zeros((len(values), 0)))
    if pa.types.is_null(kind) or pa.types.is_decimal(kind):
        values = values.cast(pa.float64())
    if pa.types.is_floating(values.type):
        return Column(values.to_numpy(), copy=False)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        data = values.fill_null(pa.scalar(0).cast(kind)).to_numpy()
    else:
        # Python strings, since one long cell would widen every cell of a fixed-width array.
        data = pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("").to_numpy()
        return Column(data, copy=False)
    return MaskedColumn(data, mask=values.is_null().to_numpy()) if values.null_count else Column(data, copy=False)


def from_arrow(arrow: pa.Table, declared: dict[str, dict[str, Any]] | None = None) -> Table:
    if declared is None:
        header = (arrow.schema.metadata or {}).get(_HEADER.encode())
        declared = declared_columns(header.decode().splitlines()) if header else {}
    table = Table()
    for field, values in zip(arrow.schema, arrow.columns):
        column = _column(values)
        about = declared.get(field.name, {})
        if unit := about.get("unit") or (field.metadata or {}).get(b"unit", b"").decode():
            column.unit = units.Unit(unit, parse_strict="silent")
        column.description = about.get("description")
        table.add_column(column, name=field.name.strip() or "unnamed", rename_duplicate=True, copy=False)
    for name in table.colnames:  # Astropy writes a masked column as two
        if name.endswith(".mask") and name[:-5] in table.colnames:
            table[name[:-5]] = MaskedColumn(table[name[:-5]], mask=np.asarray(table.columns.pop(name), bool))
    return table


def to_arrow(table: Table) -> pa.Table:
    arrays = []
    for column in table.itercols():
        data = np.asarray(column)
        data = data.astype(data.dtype.newbyteorder("="), copy=False)
        if data.ndim == 2:
            arrays.append(pa.FixedSizeListArray.from_arrays(data.ravel(), data.shape[1]))
        else:
            arrays.append(pa.array(data, mask=np.ma.getmaskarray(column) if np.ma.is_masked(column) else None))
    header = "\n".join(meta.get_yaml_from_table(table[:0]))
    texts = [column for column in table.itercols() if column.dtype.kind == "U"]
    widths = {f"table::len::{one.name}": str(max(one.itemsize // CHARACTER_BYTES, 1)) for one in texts}
    return pa.table(arrays, names=table.colnames, metadata={_HEADER: header, **widths})
