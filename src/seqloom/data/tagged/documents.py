"""Read a file with one token on each line for prediction, and write it back with new tags."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from seqloom.data.readers import has_structured_suffix
from seqloom.data.spans import are_span_tags
from seqloom.data.tagged.conll import (
    CONLLU_TAG_INDEX,
    CONLLU_WIDTH,
    DOCUMENT_START,
    NON_WORD_ID,
    are_token_ids,
    split_cells,
)
from seqloom.data.text import InputFile, normalize_text
from seqloom.data.words import convert_to_token

_SUFFIXES = (".conllu", ".conllx", ".conll", ".bio", ".iob", ".iob2")
_SAMPLE_LINES = 1_000
_MIN_MATCHING_FRACTION = 0.9


def is_token_document(file: InputFile, tags: Collection[str]) -> bool:
    """Return whether the suffix, CoNLL-U's layout or a column of `tags` indicates token rows."""
    if file.suffix in _SUFFIXES or has_structured_suffix(file.path):
        return file.suffix in _SUFFIXES
    rows = _sample_rows(file.head.split("\n"))
    if _is_conllu(rows):
        return True
    single_tokens = [cells for cells in rows if " " not in cells[0].strip()]
    tag_counts = Counter(
        index
        for cells in single_tokens
        for index, cell in enumerate(cells)
        if index and cell.strip() in tags
    )
    return len(rows) > 1 and max(tag_counts.values(), default=0) >= _MIN_MATCHING_FRACTION * len(
        rows
    )


class TokenDocument:
    """Holds the lines of a CoNLL or CoNLL-U file, and its `sentences` as space-separated tokens."""

    def __init__(self, file: InputFile) -> None:
        self._lines = [line.removesuffix("\r") for line in file.iterate_lines()]
        rows = _sample_rows(self._lines)
        self._is_conllu = _is_conllu(rows)
        has_ids = all(len(cells) > 1 for cells in rows) and are_token_ids([c[0] for c in rows])
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 1
        self._line_indices: list[int] = []  # of all tokens, in order
        sentences: list[list[str]] = [[]]
        for index, line in enumerate(self._lines):
            cells = list(map(normalize_text, split_cells(line)))
            if not any(cells) or cells[0] == DOCUMENT_START:
                sentences.append([])
                continue
            is_comment = line.startswith("#") and (has_ids or len(cells) != width)
            if is_comment or (has_ids and NON_WORD_ID.fullmatch(cells[0])):
                continue
            if token := convert_to_token("".join(cells[1:2]) if has_ids else cells[0]):
                sentences[-1].append(token)
                self._line_indices.append(index)
        self.sentences = [" ".join(tokens) for tokens in sentences if tokens]

    def format_lines(
        self,
        tag_lists: Sequence[Sequence[str]],
        tag_set: Collection[str],
        training_columns: str | None,
    ) -> Iterator[str]:
        """Yield the file's lines with one list of tags for each of `sentences`.

        CoNLL-U gets a tag in the column that the model was trained on, by default UPOS, or a span
        tag as NER= in MISC. Any other layout gets a new last column.
        """
        all_tags = (tag for tags in tag_lists for tag in tags)
        tag_by_line = dict(zip(self._line_indices, all_tags, strict=True))
        has_span_tags = are_span_tags(tag_set)
        token_key, _, tag_key = (training_columns or "").partition(",")
        is_conllu_column = (
            token_key == "2" and tag_key.isdecimal() and 2 < int(tag_key) <= CONLLU_WIDTH
        )
        tag_index = int(tag_key) - 1 if is_conllu_column else CONLLU_TAG_INDEX
        for index, line in enumerate(self._lines):
            cells = line.split("\t")
            if (tag := tag_by_line.get(index)) is None:
                yield line
            elif not self._is_conllu or len(cells) != CONLLU_WIDTH:
                separator = " " if " " in line.strip() and len(cells) == 1 else "\t"
                yield f"{line.rstrip()}{separator}{tag}"
            elif has_span_tags:
                others = [
                    item for item in cells[-1].split("|") if item != "_" and item[:4] != "NER="
                ]
                yield "\t".join([*cells[:-1], "|".join([*others, f"NER={tag}"])])
            else:
                yield "\t".join([*cells[:tag_index], tag, *cells[tag_index + 1 :]])


def _sample_rows(lines: Sequence[str]) -> list[list[str]]:
    rows = (split_cells(line) for line in lines[:_SAMPLE_LINES] if line.strip())
    return [cells for cells in rows if not cells[0].startswith(("#", DOCUMENT_START))]


def _is_conllu(rows: Sequence[Sequence[str]]) -> bool:
    full_rows = [
        cells for cells in rows if len(cells) == CONLLU_WIDTH and are_token_ids([cells[0]])
    ]
    return len(full_rows) > len(rows) / 2 and any("_" in cells for cells in full_rows)
