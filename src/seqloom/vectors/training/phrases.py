"""Detect collocations by normalised PMI (Bouma 2009), and join them as in new_york."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from seqloom.vectors.matrices import IdArray, IndexArray
from seqloom.vectors.training.config import VectorConfig
from seqloom.vectors.training.cooccurrence import CooccurrenceMatrix
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.session import TrainingSession
from seqloom.vectors.training.tokenization import is_word

Phrase = Sequence[str]  # two words

_MIN_PHRASE_COUNT = 5  # rarer pairs reach a high PMI by coincidence


def find_phrases(corpus: Corpus, config: VectorConfig, session: TrainingSession) -> list[Phrase]:
    config, token_count = replace(config, sample=0.0), corpus.counts.sum()
    counts = CooccurrenceMatrix(corpus, np.zeros(0), np.ones(1), config, session)

    def search_shard(shard_index: int) -> list[Phrase]:
        shard = counts.read_shard(shard_index).tocoo()
        is_frequent = shard.data >= max(_MIN_PHRASE_COUNT, config.min_count)
        first_ids = shard.row[is_frequent] * counts.shard_count + shard_index
        second_ids = shard.col[is_frequent]
        joint_probability = shard.data[is_frequent] / token_count
        independent_probability = (
            corpus.counts[first_ids] / token_count * corpus.counts[second_ids] / token_count
        )
        is_phrase = (
            np.log(joint_probability / independent_probability) / -np.log(joint_probability)
            > config.phrase_threshold
        )
        pairs = zip(first_ids[is_phrase].tolist(), second_ids[is_phrase].tolist(), strict=True)
        return [[corpus.words[first], corpus.words[second]] for first, second in pairs]

    phrases = chain.from_iterable(
        session.map_items("finding phrases", search_shard, range(counts.shard_count))
    )
    return [phrase for phrase in phrases if all(map(is_word, phrase))]


def join_phrases(corpus: Corpus, phrases: Sequence[Phrase]) -> Corpus:
    """Replace each of `phrases` by one token. Of two overlapping matches, join the leftmost."""
    row_by_word = {word: row for row, word in enumerate(corpus.words)}
    valid_phrases = [
        (first, second)
        for first, second in phrases
        if first in row_by_word and second in row_by_word
    ]
    if not valid_phrases:
        return corpus
    keys = _pack_pairs(
        *np.array([(row_by_word[first], row_by_word[second]) for first, second in valid_phrases]).T
    )
    phrase_ids = np.array(
        [row_by_word.setdefault("_".join(phrase), len(row_by_word)) for phrase in valid_phrases]
    )
    order = np.argsort(keys)
    keys, phrase_ids = keys[order], phrase_ids[order]

    def join_blocks() -> Iterator[IdArray]:
        pending_ids = np.empty(0, np.int32)  # may start a phrase that ends in the next block
        for block in corpus.read_blocks():
            ids = np.concatenate([pending_ids, block])
            pairs = _pack_pairs(ids[:-1], ids[1:])
            key_indices = np.minimum(np.searchsorted(keys, pairs), len(keys) - 1)
            starts = np.flatnonzero(keys[key_indices] == pairs)
            is_run_start = np.diff(starts, prepend=-2) > 1
            starts = starts[(starts - starts[is_run_start][np.cumsum(is_run_start) - 1]) % 2 == 0]
            ids[starts] = phrase_ids[key_indices[starts]]
            pending_ids = ids[:0] if len(ids) - 2 in starts[-1:] else ids[-1:]
            yield np.delete(ids, starts + 1)[: len(ids) - len(starts) - len(pending_ids)]
        yield pending_ids

    return Corpus.from_blocks(list(row_by_word), join_blocks())


def _pack_pairs(first_ids: IdArray, second_ids: IdArray) -> IndexArray:
    return (first_ids.astype(np.int64) << 32) + second_ids
