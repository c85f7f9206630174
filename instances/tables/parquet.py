"""Durations in Parquet files, which DuckDB reads as plain whole numbers."""

import struct
from base64 import b64decode

_DURATION = 18  # its place in the union Type of Arrow's Schema.fbs
_TICKS_A_DAY = (86_400, 86_400 * 10**3, 86_400 * 10**6, 86_400 * 10**9)


def duration_ticks(arrow_schema: bytes) -> dict[int, int]:
    """From a file's ARROW:schema entry, return each duration column's ticks in a day.

    The entry is a FlatBuffers message. Following three of its fields saves depending on PyArrow.
    """
    data = b64decode(arrow_schema)[8:]

    def read(kind: str, at: int) -> int:
        return int(struct.unpack_from(f"<{kind}", data, at)[0])

    def follow(at: int) -> int:
        return at + read("I", at)

    def slot(table: int, index: int) -> int:
        slots = table - read("i", table)
        entry = 4 + 2 * index
        offset = read("H", slots + entry) if entry < read("H", slots) else 0
        return offset and table + offset

    ticks = {}
    fields = follow(slot(follow(slot(follow(0), 2)), 1))
    for column in range(read("I", fields)):
        field = follow(fields + 4 + 4 * column)
        if read("B", slot(field, 2)) == _DURATION:
            unit = slot(follow(slot(field, 3)), 0)
            ticks[column] = _TICKS_A_DAY[read("h", unit) if unit else 1]
    return ticks
