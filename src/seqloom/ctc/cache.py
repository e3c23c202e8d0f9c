"""Cache arrays that are computed from a file, keyed by its content, and memory-map them."""

import contextlib
import hashlib
import json
import mmap
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from seqloom.errors import SeqloomError, warn
from seqloom.files import StrPath, get_cache_directory, write_atomically

Arrays = dict[str, NDArray[np.uint8]]

# A newer file could change again with the same timestamps, which some file systems round to 2 s.
_MIN_AGE_SECONDS = 3


def load_or_build(source: StrPath, version: str, build: Callable[[StrPath], Arrays]) -> Arrays:
    """Return `build(source)`, from the cache if it has an entry for this content and `version`."""
    if not os.path.isfile(source):  # a pipe can be read only once
        return build(source)
    path = Path(source).resolve()
    entry_path = (
        get_cache_directory() / f"{hashlib.sha256(bytes(path)).hexdigest()[:32]}.safetensors"
    )
    # This file maps the status of `source` to its digest, which avoids hashing it on each use.
    status_path = entry_path.with_suffix(".seen")
    now, status = time.time(), _read_status(source)
    with contextlib.suppress(OSError, ValueError):
        *cached_status, digest = json.loads(status_path.read_bytes())
        if cached_status == status and (
            arrays := _map_entry(entry_path, {"format": version, "source": digest})
        ):
            return arrays

    with path.open("rb") as file:
        metadata = {"format": version, "source": hashlib.file_digest(file, "sha256").hexdigest()}
    cached_arrays = _map_entry(entry_path, metadata)
    arrays = cached_arrays or build(source)
    if _read_status(source) != status:
        raise SeqloomError(f"{source} changed while it was being read.")
    try:
        if not cached_arrays:
            entry_path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(entry_path) as output:
                output.write(save(arrays, metadata))
        if now - status[-1] / 1e9 > _MIN_AGE_SECONDS:
            with write_atomically(status_path) as output:
                output.write(json.dumps([*status, metadata["source"]]).encode())
    except (OSError, SeqloomError) as error:
        if not cached_arrays:
            warn(
                f"{source} will be compiled on each use ({error}). "
                "Set SEQLOOM_CACHE to a writable directory."
            )
    return arrays


def _read_status(path: StrPath) -> list[int]:
    status = os.stat(path)
    # `cp -p` and `touch` can restore the mtime, but not the ctime.
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _map_entry(entry_path: Path, metadata: dict[str, str]) -> Arrays | None:
    try:
        with entry_path.open("rb") as file, safe_open(entry_path, "numpy"):  # validates the layout
            # Copy-on-write, since read-only arrays would need separately compiled kernels.
            content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    except OSError, SafetensorError:
        return None
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:start].tobytes())
    if header.pop("__metadata__", None) != metadata:
        return None
    return {
        name: content[start:][slice(*tensor["data_offsets"])] for name, tensor in header.items()
    }
