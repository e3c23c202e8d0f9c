"""Read and write the native format: a JSON header, then mappable arrays. See docs/vectors.md."""

import json
import math
import re
import struct
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import SeqloomError
from seqloom.files import StrPath

MAGIC = b"\x89SEQLOOM"
VERSION = 1

_PREFIX = struct.Struct("<8sIIQ")  # magic, version, the header's CRC-32 and its length
_ALIGNMENT = 64
_MAX_AUTO_VERIFIED_BYTES = 32 << 20  # a checksum reads the whole array, unlike a memory map
_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|<f16")
_MAX_AXES = 32
_REQUIRED_DTYPES = {
    "matrix": "<f4",
    "lengths": "<f4",
    "text": "|u1",
    "starts": "<i8",
    "hashes": "<u4",
    "hash_rows": "<u4",
}

NamedArrays = Mapping[str, NDArray[Any]]


def write_arrays(file: BinaryIO, arrays: NamedArrays, metadata: Mapping[str, Any]) -> None:
    entries, contents, offset = {}, [], 0
    for name, array in arrays.items():
        little_endian = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        content = little_endian.reshape(-1).view(np.uint8).data
        entries[name] = {
            "dtype": little_endian.dtype.str,
            "shape": little_endian.shape,
            "offset": offset,
            "crc32": zlib.crc32(content),
        }
        contents.append(content)
        offset += len(content) + -len(content) % _ALIGNMENT
    try:
        header = json.dumps({"arrays": entries, "bytes": offset, "metadata": metadata}).encode()
    except (TypeError, ValueError) as error:
        raise SeqloomError(f"The vectors' metadata cannot be saved as JSON: {error}.") from error
    header += b" " * (-(_PREFIX.size + len(header)) % _ALIGNMENT)
    file.write(_PREFIX.pack(MAGIC, VERSION, zlib.crc32(header), len(header)) + header)
    for content in contents:
        file.write(content)
        file.write(bytes(-len(content) % _ALIGNMENT))


def read_arrays(file: BinaryIO, path: StrPath, verify: bool) -> tuple[NamedArrays, dict[str, Any]]:
    """Return the read-only mapped arrays and the metadata. `verify` checks large arrays too."""

    def create_damage_error(reason: str) -> SeqloomError:
        return SeqloomError(f"{path} is damaged: {reason}. Copy or create it again.")

    content = np.asarray(np.memmap(file, np.uint8, "r"))
    if len(content) < _PREFIX.size:
        raise create_damage_error("it is truncated")
    _, version, checksum, header_length = _PREFIX.unpack_from(content.data)
    if version > VERSION:
        raise SeqloomError(
            f"{path} has vector format {version}, and this seqloom reads up to {VERSION}. "
            "Upgrade it: pip install --upgrade seqloom"
        )
    start = _PREFIX.size + header_length
    if (
        not version
        or not header_length
        or zlib.crc32(content[_PREFIX.size : start].data) != checksum
    ):
        raise create_damage_error("its header does not match its checksum")
    try:
        header = json.loads(content[_PREFIX.size : start].tobytes())
        _validate_header(header)
    except (ValueError, RecursionError) as error:
        raise create_damage_error(f"its header is invalid ({error})") from error
    if len(content) != (expected := start + header["bytes"]):
        raise create_damage_error(f"it has {len(content):,} bytes and should have {expected:,}")
    arrays = {}
    for name, entry in header["arrays"].items():
        dtype = np.dtype(entry["dtype"])
        array_bytes = content[start + entry["offset"] :][
            : math.prod(entry["shape"]) * dtype.itemsize
        ]
        is_checked = verify or len(array_bytes) <= _MAX_AUTO_VERIFIED_BYTES
        if is_checked and zlib.crc32(array_bytes.data) != entry["crc32"]:
            raise create_damage_error(f"its array {name!r} does not match its checksum")
        arrays[name] = array_bytes.view(dtype).reshape(entry["shape"])
    return arrays, header["metadata"]


def _validate_header(header: Any) -> None:
    """Raise ValueError unless `header` describes the arrays of one table of vectors."""
    _validate_fields(header, "it", bytes=int, metadata=dict, arrays=dict)
    entries = header["arrays"]
    for name, entry in entries.items():
        _validate_fields(entry, f"array {name!r}", dtype=str, shape=list, offset=int, crc32=int)
        dtype, shape, offset = entry["dtype"], entry["shape"], entry["offset"]
        if not _DTYPE.fullmatch(dtype) or dtype != _REQUIRED_DTYPES.get(name, dtype):
            raise ValueError(f"array {name!r} has the dtype {dtype!r}")
        if len(shape) > _MAX_AXES or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError(f"array {name!r} has an impossible shape")
        if not 0 <= offset <= header["bytes"] - math.prod(shape) * np.dtype(dtype).itemsize:
            raise ValueError(f"array {name!r} lies outside the file")
    _validate_fields(entries, "'arrays'", **dict.fromkeys(_REQUIRED_DTYPES, dict))
    shape = entries["matrix"]["shape"]
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"array 'matrix' has the shape {shape}")
    sizes = dict.fromkeys(["lengths", "hashes", "hash_rows", "counts"], shape[0])
    sizes |= {"starts": shape[0] + 1, "text": math.prod(entries["text"]["shape"])}
    for name, size in sizes.items():
        if name in entries and entries[name]["shape"] != [size]:
            raise ValueError(f"array {name!r} has the shape {entries[name]['shape']}, not [{size}]")


def _validate_fields(record: object, description: str, **field_types: type) -> None:
    for key, field_type in field_types.items():
        if not isinstance(record, dict) or type(record.get(key)) is not field_type:
            raise ValueError(f"{description} lacks the key {key!r} of type {field_type.__name__}")
