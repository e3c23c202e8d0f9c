"""Define the record arrays that the search kernels read and write."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any

ROOT, NONE = 0, -1

# A trie is a hash table of nodes, keyed by parent and symbol. A node's id is its slot.
# Cached language models store these bytes, so a new layout needs a new `language_model.FORMAT`.
NODE = np.dtype(
    [
        ("parent", "i4"),  # NONE in an empty slot
        ("symbol", "i4"),  # a word id or a code point
        ("suffix_link", "i4"),  # the longest proper suffix that is also a node
        ("target", "i4"),  # n-grams: the next context. Lexicon: the word that ends here
        ("score", "f4"),  # n-grams: log P. Hotwords: the total length of those that end here
        ("pending_score", "f4"),  # n-grams: the back-off weight. Others: the look-ahead score
    ]
)
_STEP_FIELDS = [
    ("parent", "i4"),  # the index of the previous step
    ("label", "i4"),
    ("start", "i8"),  # the first frame
    ("end", "i8"),  # one past the last frame
    ("peak_prob", "f4"),  # the label's maximum probability in those frames
]
STEP = np.dtype(_STEP_FIELDS, align=True)  # one label in the history of a prefix
PREFIX = np.dtype(
    [
        *_STEP_FIELDS,  # the last step, which later frames may extend
        ("word_length", "i4"),  # the characters since the last space
        ("text_hash", "u8"),
        ("suffix_hash", "u8"),  # of the last eight characters
        ("blank_prob", "f8"),  # the probability of the alignments that end in a blank
        ("label_prob", "f8"),  # the probability of the other alignments
        ("log_bonus", "f8"),  # the log of the factors from the language model and hotwords
        ("ngram_node", "i4"),
        ("lexicon_node", "i4"),  # NONE inside an out-of-vocabulary word
        ("hotword_node", "i4"),
    ],
    align=True,
)
FRAME = np.dtype(
    [
        ("scale", "f8"),  # the factor that normalizes the frame's row
        ("blank_prob", "f4"),
        ("threshold", "f4"),  # the minimum value of a label that is expanded
        ("label_count", "i4"),  # the non-blank labels that reach `threshold`
        ("last_label", "i4"),  # the last of those labels
    ]
)
# The probability of a prefix is its stored value times `scale` times exp(`log_scale`).
STATE = np.dtype(
    [
        *((name, "i8") for name in ("prefix_count", "step_count", "frame")),
        *((name, "f8") for name in ("scale", "log_scale")),
    ]
)
SETTINGS = np.dtype(
    [
        *((name, "i8") for name in ("beam_width", "max_labels", "blank", "has_spaces")),
        *((name, "i8") for name in ("unknown_id", "end_id")),
        *((name, "f8") for name in ("label_threshold", "beam_threshold")),
        *((name, "f8") for name in ("unknown_offset", "unknown_log_prob")),
        *((name, "f8") for name in ("lm_weight", "word_bonus", "spelling_cost", "hotword_weight")),
    ]
)


class SearchTables(NamedTuple):
    """Hold the read-only arrays that all inputs share. An unused trie is empty."""

    settings: Array  # [1] of SETTINGS
    silent_labels: Array  # the labels other than the blank that emit no text
    offsets: Array  # [labels + 1]: the range of each label in `characters`
    characters: Array  # [characters, 2]: code points as emitted, and as the tries store them
    ngrams: Array
    lexicon: Array
    hotwords: Array


class Workspace(NamedTuple):
    """Hold the mutable arrays of one search."""

    state: Array  # [1] of STATE
    beam: Array  # [beam width] of PREFIX
    steps: Array  # the histories of the prefixes; each step comes after its parent
    active_labels: Array  # the labels that the current frame may emit
    candidates: Array  # the candidate prefixes of the current frame
    slots: Array  # a hash table of indices in `candidates`
    values: Array  # scratch space for selection
    keys: Array  # [beam width] scratch space for recombination
