"""Read vector files inside zip archives, as GloVe, fastText and NLPL publish them."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from seqloom.data.text import open_decompressed
from seqloom.errors import SeqloomError, format_list
from seqloom.files import StrPath

_DOCUMENT_STEMS = {"readme", "license", "licence", "copying", "notice"}
_DOCUMENT_SUFFIXES = {".md", ".json", ".html", ".pdf"}


def find_archive(path: StrPath) -> Path | None:
    """Return the zip archive of a `path` of the form ARCHIVE.zip or ARCHIVE.zip/MEMBER."""
    candidates = Path(path), *Path(path).parents
    return next(
        (
            candidate
            for candidate in candidates
            if candidate.suffix.lower() == ".zip" and candidate.is_file()
        ),
        None,
    )


@contextmanager
def open_member(archive_path: Path, path: StrPath) -> Iterator[BinaryIO]:
    """Stream the member that `path` names or, by default, the archive's only vector file."""
    with open_decompressed(archive_path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                member = _select_member(archive, archive_path, Path(path).relative_to(archive_path))
                if member.flag_bits & 1:
                    raise SeqloomError(f"{path} is encrypted. Unpack it first.")
                with archive.open(member) as stream:
                    yield cast(BinaryIO, stream)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
            raise SeqloomError(f"Cannot read {path}: {error}.") from error


def _select_member(archive: zipfile.ZipFile, archive_path: Path, name: Path) -> zipfile.ZipInfo:
    members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
    if name.as_posix() in members:
        return members[name.as_posix()]
    candidates = list(filter(_is_candidate_member, members))
    if not candidates:
        raise SeqloomError(f"{archive_path} contains no vector file.")
    if not name.parts and len(candidates) == 1:
        return members[candidates[0]]
    problem = f"has no file {name.as_posix()}" if name.parts else "contains several files"
    raise SeqloomError(
        f"{archive_path} {problem}. Choose among {format_list(candidates)}, as in "
        f"{archive_path / candidates[0]}"
    )


def _is_candidate_member(name: str) -> bool:
    path = PurePosixPath(name.lower())
    is_document = path.stem in _DOCUMENT_STEMS or path.suffix in _DOCUMENT_SUFFIXES
    return not (is_document or path.name.startswith("."))  # macOS adds ._NAME and .DS_Store
