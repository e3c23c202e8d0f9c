"""Tokenize a corpus, select its vocabulary, and resolve the config for its size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from seqloom.errors import SeqloomError, format_count, warn
from seqloom.vectors.table import VectorTable
from seqloom.vectors.training.config import VectorConfig, resolve_config
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.corpus_source import CorpusSource
from seqloom.vectors.training.session import TrainingSession
from seqloom.vectors.training.tokenization import (
    has_attached_punctuation,
    has_unsegmented_clauses,
    split_tokens,
)

PhrasePasses = list[list[list[str]]]  # for each pass, the word pairs that it joined

_ASSUMED_TOKEN_COUNT = 10**9  # of the corpus behind initial vectors that have no counts
_SAMPLE_WORD_COUNT = 5_000
_SEGMENTATION_HINT = "Text in a language that is written without spaces must be segmented first."


class PreparedCorpus(NamedTuple):
    corpus: Corpus
    config: VectorConfig
    phrases: PhrasePasses


def prepare_corpus(
    source: CorpusSource,
    overrides: Mapping[str, Any],
    initial_vectors: VectorTable | None,
    session: TrainingSession,
) -> PreparedCorpus:
    corpus = Corpus.read_source(source, session)
    if "punctuation" not in overrides and not source.is_tokenized:
        is_prose = has_attached_punctuation(corpus.words, corpus.counts.tolist())
        overrides = {**overrides, "punctuation": "split" if is_prose else "keep"}
    config = resolve_config(overrides)
    corpus = corpus.replace_words(split_tokens(corpus.words, config.lowercase, config.punctuation))
    if not corpus.words:
        raise SeqloomError("The corpus has no words.")
    if not corpus.has_word_pairs():
        raise SeqloomError(
            "No line of the corpus has two words. Put a sentence or paragraph on each line. "
            f"{_SEGMENTATION_HINT}"
        )
    token_count = int(corpus.counts.sum())
    config = resolve_config(overrides, token_count)
    full_corpus, phrases = _apply_phrase_passes(corpus, config, initial_vectors, session)
    initial_words = initial_vectors.words if initial_vectors else []
    corpus = full_corpus.restrict_vocabulary(config.min_count, config.max_words, initial_words)
    _validate_vocabulary(corpus, full_corpus, config, "max_words" in overrides)
    summary = f"{format_count(token_count, 'token')}; {len(corpus.words):,} words kept"
    if initial_words:
        summary += f", {len(corpus.words) - len(initial_words):,} of them new"
    coverage = corpus.counts.sum() / full_corpus.counts.sum()
    session.log_message(f"{summary}, which cover {coverage:.1%} of the text")
    previous_token_count = 0
    if initial_vectors and initial_vectors.counts is None:
        previous_token_count = _ASSUMED_TOKEN_COUNT
    elif initial_vectors and initial_vectors.counts is not None:
        previous_token_count = int(initial_vectors.counts.sum())
        corpus.counts[: len(initial_words)] += initial_vectors.counts
    corpus = replace(corpus, counts=np.maximum(1, corpus.counts))
    config = resolve_config(overrides, token_count, len(corpus.words), previous_token_count)
    return PreparedCorpus(corpus, config, phrases)


def _apply_phrase_passes(
    corpus: Corpus,
    config: VectorConfig,
    initial_vectors: VectorTable | None,
    session: TrainingSession,
) -> tuple[Corpus, PhrasePasses]:
    initial_passes = initial_vectors.metadata.get("phrases", []) if initial_vectors else []
    passes: PhrasePasses = []
    for pass_index in range(config.phrases):
        from seqloom.vectors.training.phrases import find_phrases, join_phrases  # SciPy is slow

        phrases = find_phrases(corpus, config, session)
        if pass_index < len(initial_passes):
            phrases += initial_passes[pass_index]
        passes.append(list(map(list, dict.fromkeys(map(tuple, phrases)))))
        corpus = join_phrases(corpus, passes[-1])
        session.log_message(f"{format_count(len(passes[-1]), 'phrase')} joined")
    return corpus, passes


def _validate_vocabulary(
    corpus: Corpus, full_corpus: Corpus, config: VectorConfig, has_explicit_max_words: bool
) -> None:
    if len(full_corpus.words) < 2:
        raise SeqloomError("The corpus has only one distinct word.")
    if len(corpus.words) < 2 or not corpus.has_word_pairs():
        raise SeqloomError(
            f"Too few words occur at least {format_count(config.min_count, 'time')}. "
            f"Lower --min-count, or use a larger corpus. {_SEGMENTATION_HINT}"
        )
    frequent_count = np.count_nonzero(full_corpus.counts >= config.min_count)
    dropped_count = frequent_count - np.count_nonzero(corpus.counts >= config.min_count)
    sample = slice(_SAMPLE_WORD_COUNT)
    if dropped_count and not has_explicit_max_words:
        warn(
            f"A full softmax is slow, so the vocabulary is limited to {len(corpus.words):,} words "
            f"and omits {dropped_count:,}. Set --max-words to change the limit."
        )
    elif has_unsegmented_clauses(full_corpus.words[sample], full_corpus.counts[sample].tolist()):
        warn(f"Many of the words are whole clauses. {_SEGMENTATION_HINT}")
    elif not dropped_count and 2 * corpus.counts.sum() < full_corpus.counts.sum():
        warn(f"Most of the tokens are words below --min-count. {_SEGMENTATION_HINT}")
