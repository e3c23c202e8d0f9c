"""Compile an ARPA language model into tries, and score texts with it."""

import math
import sys

import numpy as np

from seqloom.ctc.arpa import NgramSection, read_arpa
from seqloom.ctc.cache import Arrays, load_or_build
from seqloom.ctc.kernels import score_word
from seqloom.ctc.labels import has_both_cases, normalize_for_matching
from seqloom.ctc.records import NODE, NONE, ROOT, Array
from seqloom.ctc.trie import (
    build_character_trie,
    count_nodes,
    create_trie,
    encode_code_points,
    find_children,
    link_suffixes,
)
from seqloom.data.text import normalize_text
from seqloom.errors import SeqloomError, format_count, warn
from seqloom.files import StrPath
from seqloom.limits import MAX_ARPA_NGRAMS

FORMAT = 1  # increment it if the arrays, their keys or their hash change; caches are then rebuilt

# The keys of the arrays in a cache file. The lexicon's key depends on whether it is cased.
_HEADER_KEY, _NGRAMS_KEY, _LEXICON_KEYS = "facts", "ngrams", {True: "cased", False: "folded"}
_HEADER = np.dtype(
    [
        *((name, "i8") for name in ("order", "start_context", "end_id", "unknown_id")),
        ("rare_log_prob", "f8"),
    ]
)
# The log10 probability that each special word gets in a model that lacks it.
_SPECIAL_WORDS = {"<s>": -99.0, "</s>": 0.0, "<unk>": -100.0}
_LN_10 = math.log(10)


class LanguageModel:
    """Hold a back-off n-gram model of words, from an ARPA file that is compiled on first use."""

    def __init__(self, path: StrPath) -> None:
        arrays = load_or_build(path, f"{FORMAT} {sys.byteorder}", _compile_arpa)
        header = arrays.pop(_HEADER_KEY).view(_HEADER)[0]
        self.order, self.start_context = int(header["order"]), int(header["start_context"])
        self.end_id, self.unknown_id = int(header["end_id"]), int(header["unknown_id"])
        self.rare_log_prob = float(header["rare_log_prob"])  # the 10th percentile of the unigrams
        self._tries = {key: array.view(NODE) for key, array in arrays.items()}
        self.ngrams = self._tries[_NGRAMS_KEY]
        self.is_cased = _LEXICON_KEYS[True] in self._tries

    def get_lexicon(self, is_cased: bool) -> Array:
        return self._tries[_LEXICON_KEYS[is_cased]]

    def word_log_probs(self, text: str) -> list[float]:
        """Return the natural log-probability of each word of `text`, and then of `</s>`."""
        words = normalize_for_matching(normalize_text(text), self.is_cased).split(" ")
        context, log_probs = self.start_context, []
        for word_id in [*map(self._find_word_id, filter(None, words)), self.end_id]:
            log_prob, context = score_word(self.ngrams, context, word_id)
            log_probs.append(log_prob)
        return log_probs

    def log_prob(self, text: str) -> float:
        """Return the natural log-probability of `text` as a whole sentence."""
        return math.fsum(self.word_log_probs(text))

    def _find_word_id(self, word: str) -> int:
        lexicon, node = self.get_lexicon(self.is_cased), np.array([ROOT])
        for symbol in encode_code_points(word)[:, None]:
            if (node := find_children(lexicon, node, symbol))[0] == NONE:
                return self.unknown_id
        word_id = int(lexicon["target"][node[0]])
        return self.unknown_id if word_id == NONE else word_id


def _compile_arpa(path: StrPath) -> Arrays:
    words, sections = read_arpa(path)
    if (ngram_count := sum(len(section.word_ids) for section in sections)) > MAX_ARPA_NGRAMS:
        raise SeqloomError(f"{path} exceeds the limit of {MAX_ARPA_NGRAMS:,} n-grams. Prune it.")
    ngrams = create_trie(ngram_count + len(_SPECIAL_WORDS))
    _insert_ngrams(ngrams, words, sections, path)
    if duplicate_count := ngram_count - count_nodes(ngrams):
        warn(
            f"{path} repeats {format_count(duplicate_count, 'n-gram')}; the first of each is used."
        )
    special_ids = _insert_special_words(ngrams, words)
    word_ids = np.flatnonzero([word.lower() not in _SPECIAL_WORDS for word in words])

    log_probs = ngrams["score"][find_children(ngrams, np.full(len(word_ids), ROOT), word_ids)]
    finite_log_probs = log_probs[log_probs > -50 * _LN_10]
    rare_log_prob = np.quantile(finite_log_probs, 0.1) if len(finite_log_probs) else 0.0
    _, start_context = score_word(ngrams, ROOT, special_ids["<s>"])
    header = len(sections), start_context, special_ids["</s>"], special_ids["<unk>"], rare_log_prob
    arrays = {_HEADER_KEY: np.array([header], _HEADER), _NGRAMS_KEY: ngrams}

    # Of words with the same normalized spelling, the most probable is assigned last with priority.
    ascending = log_probs.argsort(kind="stable")
    spellings = [words[word_id] for word_id in word_ids[ascending]]
    for is_cased in {False, has_both_cases("".join(spellings))}:
        texts = [normalize_for_matching(spelling, is_cased) for spelling in spellings]
        lexicon, end_nodes, _ = build_character_trie(texts, log_probs[ascending])
        lexicon["target"][end_nodes] = word_ids[ascending]
        arrays[_LEXICON_KEYS[is_cased]] = lexicon
    return {key: array.view(np.uint8) for key, array in arrays.items()}


def _insert_ngrams(
    ngrams: Array, words: list[str], sections: list[NgramSection], path: StrPath
) -> None:
    for order, section in enumerate(sections, 1):
        nodes = np.full(len(section.word_ids), ROOT, np.int32)
        for position in range(order):
            if NONE in nodes:
                ngram = [words[word_id] for word_id in section.word_ids[nodes.argmin()]]
                raise SeqloomError(
                    f"{path} has the {order}-gram {' '.join(ngram)!r}, but not its context "
                    f"{' '.join(ngram[:position])!r}."
                )
            is_last = position == order - 1
            nodes = find_children(ngrams, nodes, section.word_ids[:, position], create=is_last)
        # Assigned in reverse, so that the first of duplicate n-grams takes precedence.
        ngrams["score"][nodes[::-1]] = section.log_probs[::-1] * _LN_10
        ngrams["pending_score"][nodes[::-1]] = section.backoffs[::-1] * _LN_10
        link_suffixes(ngrams, nodes)
        ngrams["target"][nodes] = nodes if order < len(sections) else ngrams["suffix_link"][nodes]


def _insert_special_words(ngrams: Array, words: list[str]) -> dict[str, int]:
    """Add a unigram for each special word that `words` lacks, and return all special ids."""
    ids = {word.lower(): i for i, word in enumerate(words) if word.lower() in _SPECIAL_WORDS}
    for word_id, (word, log_prob) in enumerate(_SPECIAL_WORDS.items(), len(words)):
        if word not in ids:
            ids[word] = word_id
            node = find_children(ngrams, np.array([ROOT]), np.array([word_id]), create=True)
            ngrams["score"][node], ngrams["target"][node] = log_prob * _LN_10, ROOT
    return ids
