#!/usr/bin/env python3
"""Usage: r_table.py DATA_FOLDER NAME
Prints a data frame of an installed R package as CSV, with no need for R. Its columns are texts or factors."""

import csv
import gzip
import io
import lzma
import sys
from pathlib import Path
from typing import Any

SYMBOL, PAIRS, TEXT, INTEGERS, TEXTS, LIST, NULL, REFERENCE = 1, 2, 9, 13, 16, 19, 254, 255
HAS_ATTRIBUTES = 1 << 9


class Reader:
    """Reads what R's `serialize` writes. A vector becomes its values and its attributes."""

    def __init__(self, content: bytes) -> None:
        self.file = io.BytesIO(content.removeprefix(b"X\n"))
        self.symbols: list[str] = []
        version, _, _ = self.integer(), self.integer(), self.integer()
        if version == 3:
            self.file.read(self.integer())  # The name of an encoding.

    def integer(self) -> int:
        return int.from_bytes(self.file.read(4), "big", signed=True)

    def read(self) -> Any:
        flags = self.integer()
        kind = flags & 0xFF
        if kind == NULL:
            return {}
        if kind == TEXT:
            return self.file.read(max(self.integer(), 0)).decode()
        if kind == SYMBOL:
            self.symbols.append(self.read())
            return self.symbols[-1]
        if kind == REFERENCE:
            return self.symbols[(flags >> 8) - 1]
        if kind == PAIRS:
            return {self.read(): self.read()[0]} | self.read()
        element = {INTEGERS: self.integer, TEXTS: self.read, LIST: self.read}[kind]
        values = [element() for _ in range(self.integer())]
        return values, self.read() if flags & HAS_ATTRIBUTES else {}


def by_name(vector: tuple[list[Any], dict[str, Any]]) -> dict[str, Any]:
    return dict(zip(vector[1].get("names", []), vector[0], strict=True))


def main(folder: Path, name: str) -> None:
    index = by_name(Reader(gzip.decompress((folder / "Rdata.rdx").read_bytes())).read())
    start, size = by_name(index["variables"])[name][0]
    # Before the stream come its size and a letter for its format.
    packed = (folder / "Rdata.rdb").read_bytes()[start + 5 : start + size]
    content = lzma.decompress(packed, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2}])
    table = by_name(Reader(content).read())
    columns = [
        [attributes["levels"][code - 1] for code in values] if "levels" in attributes else values
        for values, attributes in table.values()
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([table, *zip(*columns, strict=True)])
    sys.stdout.buffer.write(text.getvalue().encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
