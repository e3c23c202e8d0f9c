"""Store a corpus as word ids, which spill to disk, with its vocabulary and counts."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from seqloom.vectors.matrices import CountArray, IdArray
from seqloom.vectors.training.corpus_source import CorpusSource
from seqloom.vectors.training.session import TrainingSession
from seqloom.vectors.training.spillable_array import SpillableArray
from seqloom.vectors.training.token_table import LINE_BREAK, TokenTable

_MAX_MEMORY_BYTES = 16 << 20
_BLOCK_TOKENS = 1 << 20
_DROPPED = -2


@dataclass(frozen=True)
class Corpus:
    words: list[str]
    counts: CountArray  # in continued training, these include the previous corpus
    ids: SpillableArray  # indices into `words`, and LINE_BREAK

    @classmethod
    def read_source(cls, source: CorpusSource, session: TrainingSession) -> Self:
        """Read every whitespace-separated token of `source`, without normalisation."""
        table, ids = TokenTable(), SpillableArray(np.int32, _MAX_MEMORY_BYTES)
        with ThreadPoolExecutor(1) as scanner:  # scans a block while the next is decompressed
            pending = scanner.submit(ids.append_items, np.empty(0, np.int32))
            for block in source.read_blocks():
                pending.result()
                pending = scanner.submit(
                    lambda text: ids.append_items(table.encode_block(text)), block
                )
                if session.threads == 1:
                    pending.result()
                session.report_progress(f"reading: {len(ids):,} tokens")
            pending.result()
        return cls._count_words(table.get_tokens(), ids)

    @classmethod
    def from_blocks(cls, words: list[str], blocks: Iterable[IdArray]) -> Self:
        return cls._count_words(words, _store_blocks(blocks))

    @classmethod
    def _count_words(cls, words: list[str], ids: SpillableArray) -> Self:
        corpus = cls(words, np.zeros(len(words), np.int64), ids)
        for block in corpus.read_blocks():
            corpus.counts[:] += np.bincount(block - LINE_BREAK, minlength=len(words) + 1)[1:]
        return corpus

    def read_blocks(self) -> Iterator[IdArray]:
        block_size = max(_BLOCK_TOKENS, len(self.words))  # amortises per-block vocabulary work
        return (
            self.ids.read_items(start, start + block_size)
            for start in range(0, len(self.ids), block_size)
        )

    def replace_words(self, replacements: list[list[str]]) -> Self:
        """Return a corpus in which word i is replaced by the words `replacements[i]`."""
        flat_words = list(chain.from_iterable(replacements))
        sizes = np.array([*map(len, replacements), 1])
        if flat_words == self.words and sizes.min() == 1:
            return self
        row_by_word: dict[str, int] = {}
        new_ids = np.array(
            [*(row_by_word.setdefault(word, len(row_by_word)) for word in flat_words), LINE_BREAK],
            np.int32,
        )
        ends = np.cumsum(sizes)

        def expand_block(block: IdArray) -> IdArray:
            lengths = sizes[block]
            positions = np.repeat(ends[block] - np.cumsum(lengths), lengths)
            return np.asarray(new_ids[positions + np.arange(len(positions))])

        return self.from_blocks(list(row_by_word), map(expand_block, self.read_blocks()))

    def restrict_vocabulary(
        self, min_count: int, max_words: int | None, initial_words: Sequence[str] = ()
    ) -> Self:
        """Keep `initial_words`, then the most frequent words within `min_count` and `max_words`.

        All other words are removed from the text.
        """
        row_by_word = {word: row for row, word in enumerate(initial_words)}
        frequent_rows = np.flatnonzero(self.counts >= min_count)
        order = np.argsort(-self.counts[frequent_rows], kind="stable")
        for old_row in frequent_rows[order].tolist():
            if max_words is not None and len(row_by_word) >= max_words:
                break
            row_by_word.setdefault(self.words[old_row], len(row_by_word))
        new_ids = np.array(
            [*(row_by_word.get(word, _DROPPED) for word in self.words), LINE_BREAK], np.int32
        )
        counts, is_selected = np.zeros(len(row_by_word), np.int64), new_ids[:-1] >= 0
        counts[new_ids[:-1][is_selected]] = self.counts[is_selected]
        blocks = _compact_blocks(map(new_ids.take, self.read_blocks()))
        return replace(self, words=list(row_by_word), counts=counts, ids=_store_blocks(blocks))

    def has_word_pairs(self) -> bool:
        """Return whether any line contains at least two words."""
        return any(
            ((block[1:] != LINE_BREAK) & (block[:-1] != LINE_BREAK)).any()
            for block in self.read_blocks()
        )


def _compact_blocks(blocks: Iterable[IdArray]) -> Iterator[IdArray]:
    """Remove dropped words and empty lines, so that CRLF and blank lines do not affect training."""
    was_break = True
    for block in blocks:
        ids = block[block != _DROPPED]
        breaks = np.append(was_break, ids == LINE_BREAK)
        yield ids[~(breaks[1:] & breaks[:-1])]
        was_break = breaks[-1]


def _store_blocks(blocks: Iterable[IdArray]) -> SpillableArray:
    ids = SpillableArray(np.int32, _MAX_MEMORY_BYTES)
    for block in blocks:
        ids.append_items(block)
    return ids
