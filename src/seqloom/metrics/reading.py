"""Read files or lists into one corpus per system, and warn about their formatting."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import cast

import numpy as np

from seqloom.data.text import STANDARD_INPUT, get_format_suffix, read_lines
from seqloom.errors import SeqloomError, format_count, format_line_numbers, warn
from seqloom.metrics.base import Corpus, TextArray, Texts, TextsPerOutput
from seqloom.metrics.utterance_ids import NamedLines, join_by_id

Outputs = Texts | PathLike[str]
References = Outputs | Sequence[PathLike[str]]

_BYTE_ORDER_MARK = "\ufeff"
# The structured text formats of `data.readers`, which is too slow to import for one warning.
_TABLE_SUFFIXES = frozenset(
    ".csv .json .jsonl .ndjson .po .pot .tmx .xlf .xliff .sdlxliff .mxliff .mqxliff".split()
)


def get_source_name(source: Outputs) -> str:
    """Return the name of `source`, a file or a list of outputs, for results and messages."""
    if not isinstance(source, PathLike):
        return "outputs"
    return "standard input" if os.fspath(source) == STANDARD_INPUT else os.fspath(source)


def read_corpora(
    systems: Sequence[tuple[str, Outputs]],
    references: References | None,
    references_per_output: TextsPerOutput | None = None,
    normalize: bool | None = None,
    encoding: str = "utf-8",
    ids: bool | None = None,
) -> list[Corpus]:
    """Return a corpus for each named system. Only a path object, never a string, is a file."""
    sources = [source for _, source in systems]
    if any(isinstance(source, str) for source in [references, *sources]):
        raise SeqloomError(
            "A string is ambiguous. Pass a list of texts, such as ['a cat'], or a file as "
            "Path('outputs.txt')."
        )
    reference_paths = _get_reference_paths(references)
    output_paths = [source for source in sources if isinstance(source, PathLike)]
    are_all_files = bool(reference_paths) and len(output_paths) == len(systems)
    if ids and not are_all_files:
        raise SeqloomError("ids=True pairs the lines of files: pass every text as a Path.")
    files = _read_files(reference_paths + output_paths, encoding, ids if are_all_files else False)
    reference_files, output_files = files[: len(reference_paths)], files[len(reference_paths) :]
    _check_blank_padding(reference_files)
    if reference_files and references_per_output is None:
        references = None
        references_per_output = list(zip(*(lines for _, lines in reference_files), strict=True))
    file_lines = (lines for _, lines in output_files)
    outputs = [next(file_lines) if isinstance(source, PathLike) else source for source in sources]
    # If any paths remain in `references`, both arguments were passed, which `from_texts` refuses.
    first = Corpus.from_texts(outputs[0], cast("Texts | None", references), references_per_output)
    corpora = [first, *map(first.replace_outputs, outputs[1:])]
    if normalize is None:
        named_texts: NamedLines = [
            (name, corpus.outputs.tolist())
            for (name, _), corpus in zip(systems, corpora, strict=True)
        ]
        named_texts += reference_files or [("references", first.references.tolist())]
        normalize = _should_normalize(named_texts, has_files=bool(files))
    if not normalize:
        return corpora
    first = replace(first, references=_normalize_texts(first.references), is_normalized=True)
    return [first.replace_outputs(_normalize_texts(corpus.outputs)) for corpus in corpora]


def _get_reference_paths(references: References | None) -> list[PathLike[str]]:
    if isinstance(references, PathLike):
        return [references]
    if isinstance(references, Sequence) and all(isinstance(item, PathLike) for item in references):
        return [path for path in references if isinstance(path, PathLike)]
    return []


def _read_files(paths: list[PathLike[str]], encoding: str, use_ids: bool | None) -> NamedLines:
    """Return the name and the lines of each file, with corresponding lines at equal indices."""
    if [*map(os.fspath, paths)].count(STANDARD_INPUT) > 1:
        raise SeqloomError("Standard input can be used for only one file.")
    files = join_by_id(
        [(get_source_name(path), _read_file(path, encoding)) for path in paths], use_ids
    )
    for path, (name, lines) in zip(paths, files, strict=True):
        _check_table_format(path, name, lines)
    _validate_line_counts(files)
    return files


def _read_file(path: PathLike[str], encoding: str) -> list[str]:
    lines = list(map(str.rstrip, read_lines(os.fspath(path), encoding)))
    if not lines:
        raise SeqloomError(f"There is no text in {get_source_name(path)}.")
    return lines


def _check_table_format(path: PathLike[str], name: str, lines: Sequence[str]) -> None:
    is_tab_separated = any(lines) and all("\t" in line for line in lines if line)
    if is_tab_separated or get_format_suffix(path) in _TABLE_SUFFIXES:
        warn(
            f"{name} looks like a table, but each whole line is scored. Save the column to score "
            "as a text file."
        )


def _validate_line_counts(files: NamedLines) -> None:
    for file in files[1:]:
        (short_name, short_lines), (long_name, long_lines) = sorted(
            [files[0], file], key=lambda named_lines: len(named_lines[1])
        )
        if len(short_lines) != len(long_lines):
            message = (
                f"{long_name} has {format_count(len(long_lines), 'line')} but {short_name} has "
                f"{len(short_lines):,}; the line counts must be equal."
            )
            if not any(long_lines[len(short_lines) :]):
                message += f" The extra lines of {long_name} are blank."
            raise SeqloomError(message)


def _check_blank_padding(reference_files: NamedLines) -> None:
    """Warn about lines that are blank in some, but not all, of `reference_files`."""
    for name, lines in reference_files:
        if "" not in lines:
            continue
        line_numbers = [
            index + 1
            for index, line in enumerate(lines)
            if not line and any(other_lines[index] for _, other_lines in reference_files)
        ]
        if line_numbers:
            warn(
                f"{name} is blank at {format_line_numbers(line_numbers)}, where another reference "
                "is not. A blank line counts as an empty reference, as in sacreBLEU, not as a "
                "missing one."
            )


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace(_BYTE_ORDER_MARK, ""))


def _normalize_texts(texts: Iterable[str]) -> TextArray:
    return np.fromiter(map(_normalize_text, texts), object)


def _should_normalize(sources: NamedLines, *, has_files: bool) -> bool:
    """Return whether one source is entirely NFC and another entirely NFD, both with accents.

    That difference comes from how the files were saved. Any less regular difference is part of
    the text, and published scores include it, so it only causes a warning.
    """
    texts = ["\n".join(lines) for _, lines in sources]
    nfc_flags = [unicodedata.is_normalized("NFC", text) for text in texts]
    if has_files and not all(nfc_flags):
        # A text in both forms has no accents, and a text in neither mixes the two.
        name_by_forms = {
            (is_nfc, unicodedata.is_normalized("NFD", text)): name
            for is_nfc, text, (name, _) in zip(nfc_flags, texts, sources, strict=True)
        }
        if (True, False) in name_by_forms and (False, True) in name_by_forms:
            warn(
                f"Accents are decomposed in {name_by_forms[False, True]} and composed in "
                f"{name_by_forms[True, False]}, so all were composed (NFC). --no-normalize scores "
                "the texts unchanged, as sacreBLEU does."
            )
            return True
    for is_nfc, text, (name, lines) in zip(nfc_flags, texts, sources, strict=True):
        if not is_nfc or _BYTE_ORDER_MARK in text:
            _warn_unnormalized_line(name, lines)
    return False


def _warn_unnormalized_line(name: str, lines: Sequence[str]) -> None:
    index = next(index for index, line in enumerate(lines) if _normalize_text(line) != line)
    if _BYTE_ORDER_MARK in lines[index]:
        cause = "a byte-order mark"
    else:
        cause = "decomposed accents or other non-NFC characters"
    warn(
        f"Line {index + 1:,} of {name} has {cause}, so words that look identical may not match. "
        "The texts were scored unchanged, as sacreBLEU does; --normalize removes the difference."
    )
