"""Read and write vector files. Writing selects the format by suffix, and reading by content."""

import os
from typing import Literal, get_args

from seqloom.data.text import get_format_suffix, is_compressed
from seqloom.errors import SeqloomError, check_choice
from seqloom.files import StrPath, check_writable

VectorFormat = Literal["native", "binary", "text", "glove"]

_FORMAT_BY_SUFFIX: dict[str, VectorFormat] = {".bin": "binary", ".vec": "text", ".txt": "glove"}
# Any other suffix selects the native format, except these, which would misidentify the file.
_RESERVED_SUFFIXES = {".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".html", ".htm", ".zip"}


def resolve_output_format(
    path: StrPath, format: VectorFormat | None = None, *, overwrite: bool = True
) -> VectorFormat:
    """Return the format for `path`, or raise if `Vectors.save` could not write it."""
    check_writable(path)
    if format is None and (suffix := get_format_suffix(path)) in _RESERVED_SUFFIXES:
        raise SeqloomError(
            f"Cannot write {path}: seqloom does not save vectors as {suffix}. Use .slv (native, "
            "memory-mapped), .bin (word2vec binary), .vec (word2vec text) or .txt (GloVe text)."
        )
    format = format or _FORMAT_BY_SUFFIX.get(get_format_suffix(path), "native")
    check_choice("format", format, get_args(VectorFormat))
    if format == "native" and is_compressed(path):
        raise SeqloomError(
            f"Cannot write {path}: a native file is memory-mapped, so it cannot be compressed. "
            "Use a suffix such as .bin.gz."
        )
    if not overwrite and os.path.exists(path):
        raise SeqloomError(f"{path} exists. Specify another --out, or --overwrite to replace it.")
    return format
