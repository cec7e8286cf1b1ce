"""Constant tables in the fewest bytes: each distinct value once, and whole numbers in just enough bits."""

from typing import NamedTuple

import numpy as np

from workbench.codegen.ctext import array, c_type, narrowed

READ_BYTES = 24  # about the code that one more step of reading costs
MOST_BITS = 25  # a field then lies within four bytes
FIELD = """\
/* Field i of a table of fields that are `width` bits wide. */
@APART static uint32_t @field(const uint8_t *table, size_t i, unsigned width) {
  const uint8_t *at = table + i / 8 * width + i % 8 * width / 8;
  const uint32_t word = at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
  return word >> (i % 8 * width % 8) & (((uint32_t)1 << width) - 1);
}"""


class Stored(NamedTuple):
    n_bytes: int
    item: str  # an expression for the value at the index
    definitions: list[str]


def squeezed(name: str, values: np.ndarray, index: str) -> Stored:
    """The smallest of the ways to store `values`, in tables whose names begin with `name`."""
    bits, first, place = np.unique(values.view(f"u{values.itemsize}"), return_index=True, return_inverse=True)
    direct = _plain_or_packed(name, values, index)
    if bits.nbytes + READ_BYTES >= direct.n_bytes:
        return direct
    places = _plain_or_packed(f"{name}_at", narrowed(place), index)
    if (n_bytes := bits.nbytes + places.n_bytes + READ_BYTES) >= direct.n_bytes:
        return direct
    return Stored(n_bytes, f"{name}[{places.item}]", [*places.definitions, array(name, values[first])])


def _plain_or_packed(name: str, values: np.ndarray, index: str) -> Stored:
    if values.dtype.kind == "u" and (width := max(int(values.max()).bit_length(), 1)) <= MOST_BITS:
        bits = values[:, None] >> np.arange(width, dtype=values.dtype) & 1
        packed = np.append(np.packbits(bits, bitorder="little"), np.zeros(3, np.uint8))
        if (n_bytes := len(packed) + READ_BYTES) < values.nbytes:
            item = f"({c_type(values.dtype)})@field({name}, {index}, {width})"
            return Stored(n_bytes, item, [FIELD, array(name, packed)])
    return Stored(values.nbytes, f"{name}[{index}]", [array(name, values)])
