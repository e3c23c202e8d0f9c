"""Atomic writes, of one file or of several in one directory.

Several files are written to a draft directory, which one rename turns into the journal. They are
then moved one by one. A reader checks the journal first, so whenever the writer is killed,
it sees all of the old files or all of the new.
"""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from seqloom.errors import SeqloomError

StrPath = str | os.PathLike[str]

Content = bytes | Callable[[BinaryIO], None]  # the second writes what is too large to copy

_DRAFT, _JOURNAL = ".seqloom-draft", ".seqloom-journal"


def get_cache_directory() -> Path:
    if configured_path := os.environ.get("SEQLOOM_CACHE"):
        return Path(configured_path)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "seqloom"


def check_writable(path: StrPath) -> None:
    """Raise if `path` cannot be written, before any computation starts."""
    target = Path(path).resolve()
    if target.is_dir():
        raise SeqloomError(f"Cannot write {path}: it is a directory.")
    if not target.parent.is_dir():
        raise SeqloomError(f"Cannot write {path}: there is no directory {target.parent}.")
    if not os.access(target.parent, os.W_OK):
        raise SeqloomError(f"Cannot write {path}: its directory is read-only.")


def check_not_input(output_path: StrPath, *inputs: object) -> None:
    """Raise if `output_path` is one of `inputs`, through any equivalent path or link.

    An input of "-" is standard input. Inputs that are not paths, such as None, are ignored.
    """
    for input_path in inputs:
        if isinstance(input_path, str | os.PathLike) and _is_same_file(output_path, input_path):
            raise SeqloomError(
                f"Cannot write {output_path}: it would replace the input {input_path}. "
                "Choose another output path."
            )


def check_report_path(path: StrPath, *inputs: object) -> None:
    """Raise unless `path` is a writable HTML file that is none of `inputs`.

    The suffix test also protects inputs that the caller cannot list, such as recordings.
    """
    target = Path(path).resolve()
    for name in [Path(path), target] if target.exists() else [Path(path)]:
        if name.suffix.lower() not in (".html", ".htm"):
            raise SeqloomError(f"A report is a web page, so its name must end in .html: {name}")
    check_not_input(path, *inputs)
    check_writable(path)


@contextmanager
def add_path_to_disk_errors(path: StrPath) -> Iterator[None]:
    """Add `path` to a disk-full error, since a failed write or fsync reports no filename."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


@contextmanager
def write_atomically(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path`, with its permissions, once it is complete."""
    check_writable(path)
    target = Path(path).resolve()
    draft = target.with_name(f"{_DRAFT}-{uuid.uuid4().hex}")
    _remove_abandoned_drafts(target.parent)
    with add_path_to_disk_errors(path), _lock_draft(draft):
        with _create_replacement(draft, target) as file:
            yield file
        draft.replace(target)


def commit_files(directory: Path, files: Mapping[str, Content]) -> None:
    """Write all of `files` into `directory`, or none of them."""
    _apply_journal(directory)
    draft = directory / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        for name, content in files.items():
            target = directory / name
            with add_path_to_disk_errors(target), _create_replacement(draft / name, target) as file:
                if isinstance(content, bytes):
                    file.write(content)
                else:
                    content(file)
        draft.rename(directory / _JOURNAL)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _apply_journal(directory)


def read_committed(directory: Path, name: str) -> bytes:
    try:
        return (directory / _JOURNAL / name).read_bytes()
    except FileNotFoundError:
        return (directory / name).read_bytes()


def get_committed_path(directory: Path, name: str) -> Path:
    return (
        directory / _JOURNAL / name if (directory / _JOURNAL / name).is_file() else directory / name
    )


def is_committed(directory: Path, name: str) -> bool:
    return get_committed_path(directory, name).is_file() or (directory / name).is_file()


def _is_same_file(output_path: StrPath, input_path: StrPath) -> bool:
    try:
        is_standard_input = os.fspath(input_path) == "-"
        input_status = os.stat(sys.stdin.fileno() if is_standard_input else input_path)
        return os.path.samestat(os.stat(output_path), input_status)
    except OSError, ValueError:  # one of them does not exist, or is text rather than a path
        return False


@contextmanager
def _create_replacement(draft: Path, target: Path) -> Iterator[BinaryIO]:
    """Create `draft` with the group and mode of `target`, if that exists, and sync it on exit."""
    with draft.open("xb") as file:
        # Only a member may assign a group, and some file systems have no permissions.
        with suppress(OSError, AttributeError):  # Windows has no chown
            os.chown(draft, -1, target.stat().st_gid)
        with suppress(OSError):
            shutil.copymode(target, draft)
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _lock_draft(draft: Path) -> Iterator[None]:
    """Hold a lock that marks `draft` as in use, and remove `draft` on exit. A kill releases it."""
    import filelock  # slow to import, and most commands write nothing

    lock_path = draft.with_suffix(".lock")
    lock = filelock.FileLock(lock_path).acquire(timeout=0)
    try:
        with lock:
            yield
    finally:
        draft.unlink(missing_ok=True)
        lock_path.unlink(missing_ok=True)


def _remove_abandoned_drafts(directory: Path) -> None:
    for draft in directory.glob(f"{_DRAFT}-{'[0-9a-f]' * 32}"):
        with suppress(OSError), _lock_draft(draft):  # TimeoutError, if its writer is running
            pass


def _apply_journal(directory: Path) -> None:
    journal = directory / _JOURNAL
    if journal.is_dir():
        for file in list(journal.iterdir()):
            file.replace(directory / file.name)
        journal.rmdir()
