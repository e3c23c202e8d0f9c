"""Read tagged sentences as pairs of space-separated tokens and tags (see docs/tagging.md)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs, collect_pairs
from seqloom.data.readers import has_structured_suffix, open_data
from seqloom.data.readers.base import Row, TableReader
from seqloom.data.schemas import TAGGING
from seqloom.data.sources import Data, get_single_path
from seqloom.data.spans import are_span_tags, convert_to_bio, is_span_tag
from seqloom.data.tagged.conll import ConllReader, group_token_rows
from seqloom.data.tagged.offsets import find_span_column, read_offset_spans
from seqloom.data.text import InputFile
from seqloom.data.words import convert_to_token
from seqloom.errors import SeqloomError, format_count

_SAMPLE_ROWS = 200


def read_tagged(data: Data, options: TableOptions, group: str | None = None) -> Pairs:
    """Read token rows, sentence rows or character offsets. Span tags are converted to BIO."""
    reader = _BufferedReader(_open_tagged(data, options))
    if (span_column := find_span_column(reader.rows)) is not None:
        pairs = read_offset_spans(reader, span_column, options, group)
    elif reader.is_positional or reader.column_names or _has_sentence_rows(reader.rows):
        pairs = _read_sentence_rows(reader, options, group)
    else:
        pairs = group_token_rows(reader, options, group)
    tag_lists = [tags.split(" ") for tags in pairs.targets]
    if are_span_tags(tag for tags in tag_lists for tag in tags):
        pairs = replace(pairs, targets=[" ".join(convert_to_bio(tags)) for tags in tag_lists])
    else:
        _validate_span_tags(pairs, tag_lists)
    return replace(pairs, noun="sentence")


class _BufferedReader(TableReader):
    """Holds another reader's rows, so that their layout can be examined before they are read."""

    def __init__(self, reader: TableReader) -> None:
        super().__init__(reader.origin)
        self.rows = list(reader.read_rows())
        self.column_names, self.row_unit = reader.column_names, reader.row_unit
        self.is_positional, self.extra_cell_advice = reader.is_positional, reader.extra_cell_advice

    def read_rows(self) -> Iterator[Row]:
        return iter(self.rows)


def _open_tagged(data: Data, options: TableOptions) -> TableReader:
    path = get_single_path(data)
    if path and not has_structured_suffix(path) and options.delimiter in (None, " "):
        return ConllReader(InputFile(path, options.encoding), options)
    return open_data(data, options)


def _has_sentence_rows(rows: Sequence[Row]) -> bool:
    """Return whether over half of the sampled `rows` have at least two cells with inner spaces."""
    sample = [cells for _, cells in rows[:_SAMPLE_ROWS] if any(cells)]
    spaced_counts = (sum(" " in str(cell).strip() for cell in cells) for cells in sample)
    return sum(count >= 2 for count in spaced_counts) > len(sample) / 2


def _read_sentence_rows(reader: TableReader, options: TableOptions, group: str | None) -> Pairs:
    pairs = collect_pairs(reader, options, TAGGING, group)
    for line, tokens, tags in zip(pairs.lines, pairs.sources, pairs.targets, strict=True):
        token_count, tag_count = tokens.count(" ") + 1, tags.count(" ") + 1
        if token_count != tag_count:
            raise SeqloomError(
                f"{reader.origin}, {reader.row_unit} {line}, has "
                f"{format_count(token_count, 'token')} but {format_count(tag_count, 'tag')}."
            )
    sources = [" ".join(map(convert_to_token, tokens.split(" "))) for tokens in pairs.sources]
    return replace(pairs, sources=sources)


def _validate_span_tags(pairs: Pairs, tag_lists: list[list[str]]) -> None:
    """Raise if a typo, such as 0 for O, would turn span tags into unrelated labels."""
    counts = Counter(tag for tags in tag_lists for tag in tags)
    non_span_tags = {tag for tag in counts if not is_span_tag(tag)}
    span_tags = {tag for tag in counts.keys() - non_span_tags if len(tag) > 1}
    are_spans_common = sum(map(counts.__getitem__, span_tags)) > counts.total() / 20
    if span_tags and (len(span_tags) >= len(non_span_tags) or are_spans_common):
        line, tag = next(
            (line, tag)
            for line, tags in zip(pairs.lines, tag_lists, strict=True)
            for tag in tags
            if tag in non_span_tags
        )
        raise SeqloomError(
            f"{pairs.origin}: the sentence at {pairs.row_unit} {line} has the tag {tag!r}, among "
            f"tags such as {min(span_tags)}. Each must be the letter O, or B- or I- and a type."
        )
