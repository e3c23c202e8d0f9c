"""Read entity spans by character offset, as doccano, Prodigy, Label Studio and spaCy export."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from seqloom.data.columns import rank_name
from seqloom.data.layout import format_sample_cell
from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs
from seqloom.data.readers.base import Cell, Row, TableReader
from seqloom.data.schemas import PLAIN_TEXT
from seqloom.data.spans import OUTSIDE, format_span_tag
from seqloom.data.tables import Header
from seqloom.data.text import normalize_text
from seqloom.data.words import UNSPACED_SCRIPTS, convert_to_token, find_word_bounds
from seqloom.errors import SeqloomError, format_count

# A letter of a script that is written without spaces is a token of its own.
_TOKEN = re.compile(rf"[{UNSPACED_SCRIPTS}]|[^\s\ufeff{UNSPACED_SCRIPTS}]+")
_MIN_SPANS_FOR_ALIGNMENT_CHECK = 8
_PRODIGY_DISCARDED_ANSWERS = ("reject", "ignore")


class _Span(NamedTuple):
    start: int
    end: int
    label: str
    text: str | None  # the expected text at the offsets

    def matches_text(self, text: str) -> bool:
        return self.text is None or text[self.start : self.end].strip() == self.text.strip()


def find_span_column(rows: Sequence[Row]) -> int | None:
    """Return the index of the first column of `rows` that contains lists of spans, or None."""
    for row in rows:
        for index, cell in enumerate(row.cells):
            if isinstance(cell, list) and cell and _is_annotation(cell[0]):
                return index
    return None


def read_offset_spans(
    reader: TableReader, span_index: int, options: TableOptions, group: str | None
) -> Pairs:
    """Convert each text and its spans to tokens and BIO tags."""
    rows = [row for row in reader.read_rows() if any(row.cells)]
    header = Header(reader.column_names, max(len(row.cells) for row in rows), reader.origin)
    if options.columns:
        text_key, _, span_key = options.columns.partition(",")
        text_index = header.locate_column(text_key.strip())
        span_index = header.locate_column(span_key.strip()) if span_key else span_index
    else:
        text_index = _find_text_column(header)
    group_index = header.locate_column(group) if group else None
    answer_index = header.names.index("answer") if "answer" in header.names else None

    sources, targets, is_unusable, has_overlap, split_count = [], [], [], [], 0
    cuts_word: list[bool] = []
    for row in rows:
        text, annotations = _get_cell(row, text_index), _get_cell(row, span_index) or []
        try:
            if not isinstance(text, str) or not isinstance(annotations, list):
                raise ValueError("expected a text and a list of spans")
            spans = _locate_spans(_parse_spans(annotations), text)
        except (ValueError, LookupError, TypeError) as error:
            location = f"{reader.origin}, {reader.row_unit} {row.number}"
            raise SeqloomError(f"{location}, has an invalid span: {error}.") from error
        cuts_word += [_splits_word(span, text) for span in spans]
        tokens, tags, row_split_count = _tag_tokens(text, spans)
        sources.append(" ".join(tokens))
        targets.append(" ".join(tags))
        split_count += row_split_count
        has_overlap.append(any(first.end > second.start for first, second in pairwise(spans)))
        is_unusable.append(
            not tokens
            or _get_cell(row, answer_index) in _PRODIGY_DISCARDED_ANSWERS
            or (
                header.get_name(span_index) == "annotations"
                and _is_unannotated(annotations, header)
            )
        )
    if len(cuts_word) >= _MIN_SPANS_FOR_ALIGNMENT_CHECK and fmean(cuts_word) > 0.5:
        raise SeqloomError(
            f"Most spans in {reader.origin} start or end inside a word. Offsets count characters "
            "from 0, the end is exclusive, and the text must not have been edited since."
        )
    description = "spans by character offset"
    if split_count:
        description += f"; {format_count(split_count, 'word')} split where a span starts or ends"
    groups = [format_sample_cell(_get_cell(row, group_index)) for row in rows] if group else None
    pairs = Pairs(
        reader.origin, description, [row.number for row in rows], sources, targets, groups
    )
    pairs = replace(pairs, noun="sentence", row_unit=reader.row_unit)
    pairs = pairs.skip_rows(is_unusable, "blank, rejected or not annotated")
    has_overlap = [
        overlaps
        for overlaps, is_skipped in zip(has_overlap, is_unusable, strict=True)
        if not is_skipped
    ]
    return pairs.skip_rows(has_overlap, "with overlapping spans, which tags cannot represent")


def _is_annotation(item: Any) -> bool:
    match item:
        case [start, end, str(label)]:
            return str(start).isdecimal() and str(end).isdecimal() and not label.isdecimal()
        case {"result": list()} | {"entities": list()}:
            return True
        case {"start": _} | {"start_offset": _}:
            return "label" in item or "labels" in item
    return False


def _is_unannotated(annotations: list[Any], header: Header) -> bool:
    """Return whether a Label Studio task has no completed `annotations`, so may lack entities."""
    is_label_studio = any(name.startswith("data.") for name in header.names)
    return is_label_studio and all(item.get("was_cancelled") for item in annotations)


def _find_text_column(header: Header) -> int:
    if not header.names:
        return 0
    ranks = {
        index: rank
        for index, name in enumerate(header.names)
        if (rank := 0 if name == "data" else rank_name(name, PLAIN_TEXT.input)) is not None
    }
    if not ranks:
        raise SeqloomError(
            f"Cannot determine which key of {header.origin} holds the text. Name it and then the "
            "spans, as in --columns text,label."
        )
    return min(ranks, key=ranks.__getitem__)


def _get_cell(row: Row, index: int | None) -> Cell:
    return row.cells[index] if index is not None and index < len(row.cells) else ""


def _parse_spans(items: list[Any]) -> list[_Span]:
    spans = []
    for item in items:
        match item:
            case {"was_cancelled": True}:
                continue
            case {"result": results}:  # Label Studio; a second annotator's work is not merged
                values = (result.get("value", {}) for result in results)
                return _parse_spans([value for value in values if "labels" in value])
            case {"entities": entities}:  # spaCy
                return _parse_spans(entities)
            case Mapping():
                start, end = (item.get(key, item.get(f"{key}_offset")) for key in ("start", "end"))
                for label in item.get("labels") or [item["label"]]:
                    spans.append(_Span(int(start), int(end), str(label), item.get("text")))
            case _:
                start, end, label = item
                spans.append(_Span(int(start), int(end), str(label), None))
    return spans


def _locate_spans(spans: list[_Span], text: str) -> list[_Span]:
    """Return the distinct spans in order, with offsets in code points."""
    if not all(span.matches_text(text) for span in spans):
        # A tool that runs in a browser counts UTF-16 units, of which an emoji has two.
        units = text.encode("utf-16-le")

        def convert_offset(offset: int) -> int:
            return len(units[: 2 * offset].decode("utf-16-le", "ignore"))

        spans = [
            s._replace(start=convert_offset(s.start), end=convert_offset(s.end)) for s in spans
        ]
    return sorted({_trim_span(span, text) for span in spans})


def _trim_span(span: _Span, text: str) -> _Span:
    """Validate `span` against `text`, and return it without surrounding whitespace."""
    start, end = span.start, span.end
    if not span.matches_text(text):
        raise ValueError(f"offsets {start} to {end} do not select {span.text!r}")
    selected = text[start:end]
    if not 0 <= start < end <= len(text) or not _TOKEN.search(selected) or not span.label.strip():
        raise ValueError(
            f"offsets {start} to {end} select no labelled word of {len(text)} characters"
        )
    start += len(selected) - len(selected.lstrip())
    return _Span(
        start, start + len(selected.strip()), convert_to_token(normalize_text(span.label)), None
    )


def _splits_word(span: _Span, text: str) -> bool:
    """Return whether a boundary of `span` lies between two letters of a cased script."""
    neighbours = (text[offset - 1 : offset + 1] for offset in (span.start, span.end) if offset)
    return any(len(pair) == 2 and pair.isalpha() and pair[1].islower() for pair in neighbours)


def _tag_tokens(text: str, spans: list[_Span]) -> tuple[list[str], list[str], int]:
    """Return tokens, tags, and the number of words in `text` split at a boundary of `spans`.

    Punctuation stays attached to its word, as in the raw text at prediction time.
    """
    cuts = sorted({offset for span in spans for offset in (span.start, span.end)})
    bounds, split_count = [], 0
    for match in _TOKEN.finditer(text):
        start, end = match.span()
        inner_cuts = cuts[bisect_right(cuts, start) : bisect_left(cuts, end)]
        core_start, core_end = (start + offset for offset in find_word_bounds(match[0]))
        touching = (
            [span for span in spans if span.start < end and start < span.end] if inner_cuts else []
        )
        if all(span.start <= core_start and core_end <= span.end for span in touching):
            bounds.append((start, end))
        else:
            bounds += pairwise([start, *inner_cuts, end])
            split_count += 1
    tags = [OUTSIDE] * len(bounds)
    starts, ends = [start for start, _ in bounds], [end for _, end in bounds]
    for span in spans:
        first, after = bisect_right(ends, span.start), bisect_left(starts, span.end)
        for index in range(first, after):
            tags[index] = format_span_tag("B" if index == first else "I", span.label)
    return [normalize_text(text[start:end]) for start, end in bounds], tags, split_count
