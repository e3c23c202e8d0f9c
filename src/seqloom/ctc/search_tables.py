"""Convert labels, options, a language model and hotwords into arrays for the search kernels."""

import math
import os
from collections.abc import Iterable

import numpy as np

from seqloom.ctc.alignment import LatticeBuilder
from seqloom.ctc.kernels import score_word
from seqloom.ctc.labels import Labels, normalize_for_matching
from seqloom.ctc.language_model import LanguageModel
from seqloom.ctc.options import WEIGHT_RANGES, SearchOptions
from seqloom.ctc.records import NONE, PREFIX, ROOT, SETTINGS, Array, SearchTables
from seqloom.ctc.trie import (
    EMPTY_TRIE,
    build_character_trie,
    encode_code_points,
    find_children,
    link_suffixes,
)
from seqloom.data.text import read_lines
from seqloom.errors import format_count, format_list, warn
from seqloom.files import StrPath

_MIN_EXPANDED_LABELS = 32  # a frame expands at most `max(beam, this)` labels
# The default (label_margin, beam_margin). A language model can overrule the network, so it needs
# more candidates, as do n-best lists.
_NARROW_MARGINS, _WIDE_MARGINS = (5.0, 8.0), (10.0, 12.0)
_MIN_THRESHOLD = float(np.finfo(np.float32).tiny)


def build_search_tables(
    lattice_builder: LatticeBuilder, lm: LanguageModel | None, hotwords: StrPath | Iterable[str]
) -> tuple[SearchTables, Array]:
    """Return the tables, without the values of `apply_options`, and the initial prefix."""
    labels = lattice_builder.labels
    is_cased = labels.is_cased and (lm is None or lm.is_cased)
    characters = "".join(labels.spellings) + " "  # the extra space ends the last word of a text
    symbols = "".join(normalize_for_matching(character, is_cased) for character in characters)
    tables = SearchTables(
        settings=np.zeros(1, SETTINGS),
        silent_labels=labels.silent_labels,
        offsets=np.cumsum([0, *map(len, labels.spellings)]),
        characters=np.stack([encode_code_points(characters), encode_code_points(symbols)], axis=1),
        ngrams=lm.ngrams if lm else EMPTY_TRIE,
        lexicon=lm.get_lexicon(is_cased) if lm else EMPTY_TRIE,
        hotwords=_build_hotword_trie(_read_hotwords(hotwords, lattice_builder), labels, is_cased),
    )
    settings, prefix = tables.settings, np.zeros(1, PREFIX)
    settings["blank"], settings["has_spaces"] = labels.blank, labels.has_spaces
    prefix["parent"], prefix["label"], prefix["blank_prob"] = NONE, labels.blank, 1
    if lm:
        # A model's own P(<unk>) ranges from 0, which would forbid new words, to so high that a
        # misspelling would outscore a rare word. It is replaced by the probability of a rare word.
        unknown_log_prob, _ = score_word(lm.ngrams, ROOT, lm.unknown_id)
        settings["unknown_log_prob"] = lm.rare_log_prob
        settings["unknown_offset"] = lm.rare_log_prob - unknown_log_prob
        settings["unknown_id"], settings["end_id"] = lm.unknown_id, lm.end_id
        prefix["ngram_node"] = lm.start_context
    if len(tables.hotwords) and labels.has_spaces:
        space = encode_code_points(" ")
        prefix["hotword_node"] = find_children(tables.hotwords, np.array([ROOT]), space)
    return tables, prefix


def apply_options(tables: SearchTables, options: SearchOptions, nbest: int) -> SearchTables:
    """Return a copy of `tables` whose settings hold `options`."""
    settings, beam_width = tables.settings.copy(), max(options.beam, nbest)
    has_lm = len(tables.ngrams) > 0
    for name in WEIGHT_RANGES:
        settings[name] = getattr(options, name)
    settings["beam_width"] = beam_width
    settings["max_labels"] = max(beam_width, _MIN_EXPANDED_LABELS)
    label_margin, beam_margin = _WIDE_MARGINS if has_lm or nbest > 1 else _NARROW_MARGINS
    if options.label_margin is not None:
        label_margin = options.label_margin
    if beam_width == 1 and not has_lm and not len(tables.hotwords):  # best-path decoding
        label_margin = 0
    settings["label_threshold"] = max(math.exp(-label_margin), _MIN_THRESHOLD)
    settings["beam_threshold"] = math.exp(-(options.beam_margin or beam_margin))
    return tables._replace(settings=settings)


def _read_hotwords(source: StrPath | Iterable[str], lattice_builder: LatticeBuilder) -> list[str]:
    lines = read_lines(source, None) if isinstance(source, str | os.PathLike) else source
    phrases = dict.fromkeys(filter(None, map(lattice_builder.labels.normalize_text, lines)))
    if skipped := [phrase for phrase in phrases if not lattice_builder.can_spell(phrase)]:
        count = format_count(len(skipped), "hotword")
        warn(f"Skipped {count} that the labels cannot spell: {format_list(skipped)}.")
    return sorted(phrases.keys() - set(skipped))


def _build_hotword_trie(phrases: list[str], labels: Labels, is_cased: bool) -> Array:
    """Build an Aho-Corasick automaton in which a partial match has a pending reward per letter."""
    if not phrases:
        return EMPTY_TRIE
    separator = labels.word_separator
    patterns = [
        f"{separator}{normalize_for_matching(phrase, is_cased)}{separator}" for phrase in phrases
    ]
    trie, end_nodes, levels = build_character_trie(patterns, np.zeros(len(patterns), np.float32))
    trie["score"][end_nodes] = [len(pattern) - 2 * len(separator) for pattern in patterns]
    for depth, nodes in enumerate(map(np.unique, levels), 1):
        link_suffixes(trie, nodes)
        suffixes, is_complete = trie[trie["suffix_link"][nodes]], trie["score"][nodes] > 0
        trie["pending_score"][nodes] = np.where(
            is_complete, suffixes["pending_score"], depth - len(separator)
        )
        trie["score"][nodes] += suffixes["score"]
    return trie
