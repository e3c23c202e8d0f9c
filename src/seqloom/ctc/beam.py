"""Manage the state of one prefix beam search, for whole inputs and for streams."""

import math
from functools import partial

import numpy as np

from seqloom.ctc import kernels
from seqloom.ctc.labels import Labels
from seqloom.ctc.records import FRAME, NONE, PREFIX, STATE, STEP, Array, SearchTables, Workspace
from seqloom.ctc.scores import ScoreMatrix, ScoreSource, exponentiate_block
from seqloom.ctc.transcript import Transcript, Word, collect_words

_INITIAL_STEP_CAPACITY = 4_096


class PrefixSearch:
    """Hold a beam, and the committed steps that all of its prefixes share."""

    def __init__(
        self, labels: Labels, tables: SearchTables, initial_prefix: Array, nbest: int
    ) -> None:
        self.labels = labels
        self._tables, self._initial_prefix, self._nbest = tables, initial_prefix, nbest
        beam_width, max_labels = tables.settings[["beam_width", "max_labels"]].item()
        max_candidates = beam_width * (min(len(labels), max_labels) + 1)
        self._workspace = Workspace(
            state=np.zeros(1, STATE),
            beam=np.empty(beam_width, PREFIX),
            steps=np.empty(_INITIAL_STEP_CAPACITY, STEP),
            active_labels=np.empty(len(labels), np.int32),
            candidates=np.empty(max_candidates, PREFIX),
            slots=np.empty(2 * max_candidates, np.int32),
            values=np.empty(max(max_candidates, len(labels))),
            keys=np.empty(beam_width, np.uint64),
        )
        self.reset_state()

    def reset_state(self) -> None:
        self.committed_steps: list[Array] = []
        kernels.reset_beam(self._workspace.state, self._workspace.beam, self._initial_prefix)

    def consume_frames(self, scores: ScoreSource) -> None:
        tables = self._tables
        for block in ScoreMatrix(scores, len(self.labels)).iterate_blocks():
            frames = np.empty(len(block), FRAME)
            exponentiate_block(block)
            kernels.summarize_frames(block, frames, tables.settings, tables.silent_labels)
            while True:
                count = kernels.advance_beam(block, frames, self._nbest, self._workspace, tables)
                if count == len(block):
                    break
                block, frames = block[count:], frames[count:]
                self.compact_steps()

    def compact_steps(self) -> None:
        """Free the steps that no prefix uses, and commit those that all prefixes use."""
        workspace = self._workspace
        prefix_count, step_count, *_ = workspace.state[0].item()
        parents, steps = workspace.beam["parent"][:prefix_count], workspace.steps[:step_count]
        use_counts = np.bincount(parents[parents != NONE], minlength=step_count)
        kernels.propagate_counts(steps, use_counts)
        if len(shared_steps := steps.take(np.flatnonzero(use_counts == prefix_count))):
            self.committed_steps.append(shared_steps)
        retained_indices = np.flatnonzero((use_counts > 0) & (use_counts < prefix_count))
        new_indices = np.full(step_count + 1, NONE, np.int32)  # the last entry maps NONE to NONE
        new_indices[retained_indices] = np.arange(len(retained_indices))
        retained = steps.take(retained_indices)
        retained["parent"], parents[:] = new_indices[retained["parent"]], new_indices[parents]
        if (min_capacity := 2 * (len(retained) + len(workspace.beam))) > len(workspace.steps):
            self._workspace = workspace._replace(steps=np.empty(2 * min_capacity, STEP))
        self._workspace.steps[: len(retained)] = retained
        workspace.state["step_count"] = len(retained)

    def collect_transcripts(self) -> list[Transcript]:
        """Return the best texts for the frames so far. The search can continue afterwards."""
        prefix_count, step_count, _, scale, log_scale = self._workspace.state[0].item()
        if step_count + prefix_count > len(self._workspace.steps):
            self.compact_steps()
        workspace, transcripts = self._workspace, []
        text_count = kernels.finalize_prefixes(workspace, self._tables)
        history = np.empty(step_count + 1, int)
        for _ in range(min(text_count, self._nbest)):
            start, prob, log_bonus = kernels.pop_best_candidate(
                workspace.candidates, text_count, workspace.steps, history
            )
            if not prob:  # underflow
                break
            steps = workspace.steps.take(history[start:])
            if self.committed_steps:
                steps = np.concatenate([*self.committed_steps, steps])
            score = math.log(prob) + math.log(scale) + log_scale
            text = self.labels.decode_text(steps["label"])
            find_words = partial(collect_words, steps, self.labels)
            transcripts.append(Transcript(text, score - log_bonus, score, find_words))
        return transcripts


class Stream:
    """Decode frames incrementally, storing only the words that can still change.

    The words equal those of `Decoder.decode` on the whole matrix, however it is split into
    chunks. Frames are counted from the start of the stream.
    """

    def __init__(self, search: PrefixSearch) -> None:
        self._search = search

    def feed(self, scores: ScoreSource) -> list[Word]:
        """Consume the frames in `scores`, and return the words that no later frame can change."""
        search = self._search
        search.consume_frames(scores)
        search.compact_steps()
        if not search.committed_steps:
            return []
        steps = np.concatenate(search.committed_steps)
        boundary = _find_last_word_boundary(steps["label"].tolist(), search.labels)
        search.committed_steps = [steps[boundary:].copy()]
        return collect_words(steps[:boundary], search.labels)

    def rest(self) -> list[Word]:
        """Return the best words that `feed` has not yet returned. The stream stays open."""
        return self._search.collect_transcripts()[0].words


def _find_last_word_boundary(label_ids: list[int], labels: Labels) -> int:
    """Return the length of the longest prefix of `label_ids` that decodes to complete words."""
    for index in reversed(range(len(label_ids))):
        spelling = labels.spellings[label_ids[index]]
        if spelling.endswith(" ") or not labels.has_spaces:
            return index + 1
        if spelling.startswith(" "):
            return index
    return 0
