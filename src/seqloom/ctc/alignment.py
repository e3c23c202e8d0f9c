"""Compute the probability of a given text, and its most probable alignment.

Label sequences that differ in subwords or redundant spaces can decode to the same text. They form
a lattice, whose edges are labels and whose nodes are positions in the text. The CTC states are
the edges, and a blank at each node.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqloom.compiled import compile_kernel
from seqloom.ctc.labels import Labels, normalize_for_matching
from seqloom.ctc.records import NONE, STEP, Array
from seqloom.ctc.scores import ScoreMatrix
from seqloom.errors import SeqloomError

# Above this many frames times states, only a band of states around the most probable is computed.
_MAX_EXACT_CELLS = 20_000_000
_MIN_BAND_WIDTH = 2_048

Edge = tuple[int, int, int]  # start position, end position, label


class AlignmentError(SeqloomError):
    """Report that a text cannot be aligned with otherwise valid scores."""


class Lattice(NamedTuple):
    """Hold the states in text order. The first is a blank, at which every alignment starts."""

    labels: Array
    offsets: Array  # [states + 1]: the range of each state in `sources`
    sources: Array  # the predecessors of each state, starting with the state itself
    first_final: int  # an alignment ends in this state or a later one


class LatticeBuilder:
    """Build the lattice of the label sequences that decode to a text."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self._labels_by_spelling = defaultdict(list)
        for label, spelling in enumerate(labels.spellings):
            if spelling:
                key = normalize_for_matching(spelling, labels.is_cased)
                self._labels_by_spelling[key].append(label)
        self._max_spelling_length = max(map(len, self._labels_by_spelling), default=0)

    def can_spell(self, text: str) -> bool:
        target, end = self._normalize_target(text)
        return any(stop >= end for _, stop, _ in self._iterate_edges(target))

    def build_lattice(self, text: str | Sequence[int]) -> Lattice:
        """Return the lattice of `text`, a string or exactly one sequence of label ids."""
        if isinstance(text, str):
            target, end = self._normalize_target(text)
            edges = list(self._iterate_edges(target))
            if (reached := max((stop for _, stop, _ in edges), default=0)) < end:
                word = target[target.rfind(" ", 0, reached) + 1 :].split(" ")[0]
                raise AlignmentError(
                    f"The labels cannot spell {target[reached]!r} in {word[:50]!r}."
                )
        else:
            emitting_labels = {
                label for labels in self._labels_by_spelling.values() for label in labels
            }
            edges, end = [(i, i + 1, int(label)) for i, label in enumerate(text)], len(text)
            if invalid_labels := {label for _, _, label in edges} - emitting_labels:
                raise SeqloomError(
                    f"{min(invalid_labels)} is not the id of a label that emits text."
                )
        return _connect_states(edges, end, self.labels.blank)

    def _normalize_target(self, text: str) -> tuple[str, int]:
        """Return normalized `text` plus the word separator, and its length before appending it."""
        target = normalize_for_matching(self.labels.normalize_text(text), self.labels.is_cased)
        return target + self.labels.word_separator if target else "", len(target)

    def _iterate_edges(self, target: str) -> Iterator[Edge]:
        reached = {0}
        for start in filter(reached.__contains__, range(len(target) + 1)):
            optional_spaces = ("", " ") if start == 0 or target[start - 1] == " " else ("",)
            for stop in range(start, min(start + self._max_spelling_length, len(target)) + 1):
                for space in optional_spaces:
                    for label in self._labels_by_spelling.get(space + target[start:stop], ()):
                        reached.add(stop)
                        yield start, stop, label


def _connect_states(edges: list[Edge], end: int, blank: int) -> Lattice:
    positions = {0} | {stop for _, stop, _ in edges}
    states = [(position, position, blank) for position in positions] + edges
    states.sort(key=lambda state: (state[1], state[2] != blank))
    incoming = defaultdict(list)
    for state_index, (_, stop, label) in enumerate(states):
        incoming[stop].append((state_index, label))
    # A label can follow a different label directly, but the same label only after a blank.
    sources = [
        [state_index, *(other for other, other_label in incoming[start] if other_label != label)]
        for state_index, (start, _, label) in enumerate(states)
    ]
    return Lattice(
        np.array([label for _, _, label in states]),
        np.cumsum([0, *map(len, sources)]),
        np.array([source for group in sources for source in group]),
        sum(stop < end for _, stop, _ in states),
    )


def sum_alignments(scores: ScoreMatrix, lattice: Lattice, labels: Labels) -> float:
    """Return the log of the total probability of all alignments in `lattice`."""
    forward = _ForwardPass(scores, lattice, labels, is_viterbi=False)
    return float(np.logaddexp.reduce(forward.final_log_probs))


def find_best_steps(scores: ScoreMatrix, lattice: Lattice, labels: Labels) -> Array:
    """Return the `records.STEP` records of the best alignment. An alignment must exist."""
    viterbi = _ForwardPass(scores, lattice, labels, is_viterbi=True)
    final_state = lattice.first_final + int(viterbi.final_log_probs.argmax())
    path = _backtrack_path(final_state, lattice, viterbi.band_starts, viterbi.backpointers)
    path_labels, log_probs, first_frame = lattice.labels[path], np.empty(len(scores)), 0
    for block in _iterate_log_probs(scores, labels):
        frames = slice(first_frame, first_frame := first_frame + len(block))
        log_probs[frames] = block[np.arange(len(block)), path_labels[frames]]
    starts = np.flatnonzero(np.diff(path, prepend=NONE))
    steps = np.zeros(len(starts), STEP)
    steps["label"], steps["start"] = path_labels[starts], starts
    steps["end"][:-1], steps["end"][-1:] = starts[1:], len(scores)
    steps["peak_prob"] = np.exp(np.maximum.reduceat(log_probs, starts))
    return steps


def _iterate_log_probs(scores: ScoreMatrix, labels: Labels) -> Iterator[Array]:
    blanks = [labels.blank, *labels.silent_labels]
    for block in scores.iterate_blocks():
        log_probs = block - np.log(np.exp(block).sum(1, np.float64, keepdims=True))
        log_probs[:, labels.blank] = np.logaddexp.reduce(log_probs[:, blanks], axis=1)
        yield log_probs


class _ForwardPass:
    """Run the forward algorithm or, with `is_viterbi`, the Viterbi algorithm."""

    def __init__(
        self, scores: ScoreMatrix, lattice: Lattice, labels: Labels, *, is_viterbi: bool
    ) -> None:
        frame_count, state_count = len(scores), len(lattice.labels)
        band_width = min(state_count, max(_MIN_BAND_WIDTH, _MAX_EXACT_CELLS // max(frame_count, 1)))
        pointer_type = np.min_scalar_type(np.diff(lattice.offsets).max())
        self.backpointers = np.empty((frame_count, band_width if is_viterbi else 0), pointer_type)
        self.band_starts = np.zeros(frame_count + 1, np.int64)  # the first state of each band
        values, first_frame = np.full((2, state_count), -np.inf), 0
        values[0, 0] = 0
        for block in _iterate_log_probs(scores, labels):
            _advance_states(
                block, first_frame, lattice, band_width, values, self.band_starts, self.backpointers
            )
            first_frame += len(block)
        self.final_log_probs = values[frame_count % 2, lattice.first_final :]
        if band_width < state_count and self.final_log_probs.max() == -math.inf:
            raise AlignmentError(
                "The frames end before the text does. Shorten the text to match the input."
            )


@compile_kernel()
def _backtrack_path(state: int, lattice: Lattice, band_starts: Array, backpointers: Array) -> Array:
    path = np.empty(len(backpointers), np.int64)
    for frame in range(len(backpointers) - 1, -1, -1):
        path[frame] = state
        backpointer = backpointers[frame, state - band_starts[frame]]
        state = lattice.sources[lattice.offsets[state] + backpointer]
    return path


@compile_kernel()
def _advance_states(
    log_probs: Array,
    first_frame: int,
    lattice: Lattice,
    band_width: int,
    values: Array,
    band_starts: Array,
    backpointers: Array,
) -> None:
    """Advance `values` [2, states] by `log_probs` [frames, labels], alternating its rows."""
    labels, offsets, sources, _ = lattice
    unsigned = np.uint64  # Numba omits the check for a negative index
    for frame in range(first_frame, first_frame + len(log_probs)):
        previous, current, band_start = values[frame % 2], values[1 - frame % 2], band_starts[frame]
        current[band_starts[max(frame - 2, 0)] : band_start] = -math.inf  # now outside the band
        frame_log_probs = log_probs[frame - first_frame]
        for state in range(band_start, band_start + band_width):
            start, end = offsets[unsigned(state)], offsets[unsigned(state + 1)]
            maximum, best_index = -math.inf, start
            for i in range(start, end):
                value = previous[unsigned(sources[unsigned(i)])]
                if value > maximum:
                    maximum, best_index = value, i
            if backpointers.shape[1]:
                backpointers[frame, state - band_start] = best_index - start
            else:
                remainder = 0.0
                for i in range(start, end):
                    value = previous[unsigned(sources[unsigned(i)])]
                    if i != best_index and value > maximum - 37:  # else below float64 precision
                        remainder += math.exp(value - maximum)
                maximum += math.log(1 + remainder) if remainder else 0.0
            current[unsigned(state)] = maximum + frame_log_probs[unsigned(labels[unsigned(state)])]
        if band_width < len(labels):
            best_state = band_start + current[band_start : band_start + band_width].argmax()
            band_starts[frame + 1] = min(
                max(band_start, best_state - band_width // 2), len(labels) - band_width
            )
