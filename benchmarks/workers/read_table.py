"""Time reading a table and splitting off validation data. Usage: python read_table.py TABLE

The public API has no call that stops before training, so this calls the two steps directly.
"""

import json
import sys
import time

from seqloom.data.options import TableOptions
from seqloom.data.pairs import read_pairs, split_validation


def main(path: str) -> None:
    start_time = time.perf_counter()
    pairs = read_pairs(path, TableOptions())
    read_time = time.perf_counter()
    training, validation = split_validation(pairs)
    record = {
        "read_seconds": read_time - start_time,
        "split_seconds": time.perf_counter() - read_time,
        "row_count": len(training) + len(validation),
    }
    print(json.dumps(record))


if __name__ == "__main__":
    main(*sys.argv[1:])
