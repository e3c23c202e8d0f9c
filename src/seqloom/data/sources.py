"""Define the accepted forms of data: a file, two aligned files, or Python objects."""

import os
from collections.abc import Iterable
from typing import Any, Protocol

from seqloom.files import StrPath


class DataFrame(Protocol):
    """Matches a pandas or Polars frame, eager or lazy."""

    @property
    def columns(self) -> Any: ...


type Data = StrPath | Iterable[Any] | DataFrame
"""Accepts a table's path, the paths of two line-aligned files, rows as sequences or mappings, a
dict of columns, a data frame, or a Hugging Face dataset."""


def get_first_path(data: Data) -> str | None:
    """Return the path of the first file in `data`, or None for data in memory."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return os.fspath(first) if isinstance(first, str | os.PathLike) else None


def get_single_path(data: Data) -> str | None:
    """Return the path of `data`, if it is one file or directory."""
    return None if isinstance(data, list | tuple) and len(data) != 1 else get_first_path(data)
