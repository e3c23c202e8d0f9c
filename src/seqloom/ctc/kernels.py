"""Implement prefix beam search and the trie look-ups that it needs, as Numba kernels.

The search stores probabilities, rescaled in each frame, so that summing alignments needs no
logarithms. The factors of the language model and the hotwords depend only on the text, so they
are applied as each label is emitted. Booleans are added in the inner loops to avoid branches.
"""

import math
from typing import Any

import numpy as np

from seqloom.compiled import compile_kernel
from seqloom.ctc.records import NONE, ROOT, Array, Record, SearchTables, Workspace

_SPACE = 32
_RECOMBINATION_INTERVAL = 16  # frames
_MAX_LOG_FACTOR = 300.0  # prevents overflow and underflow in products
_MIN_HOTWORD_MARGIN = 4.0  # the beam margin that remains if a partial hotword match fails
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_WORD_BITS, _BYTE_BITS = np.uint64(32), np.uint64(8)

# These kernels allocate nothing, and reference counting would take most of their time.
_unmanaged_kernel = compile_kernel(_nrt=False)
_inline_kernel = compile_kernel(
    _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


@_inline_kernel
def _combine_hash(seed: Any, value: Any) -> Any:
    product = (np.uint64(seed) + np.uint64(value)) * _HASH_MULTIPLIER
    return product ^ (product >> _HALF_WORD_BITS)


@_inline_kernel
def _hash_to_slot(key: Any, table_size: int) -> Any:
    high_bits = (key * _HASH_MULTIPLIER) >> _HALF_WORD_BITS
    return np.int64((high_bits * np.uint64(table_size)) >> _HALF_WORD_BITS)


@_inline_kernel
def _probe_slot(trie: Array, parent: Any, symbol: Any) -> Any:
    """Return the slot of the node (`parent`, `symbol`), or the empty slot for inserting it."""
    slot = _hash_to_slot(_combine_hash(np.uint64(parent) << _HALF_WORD_BITS, symbol), len(trie))
    while trie[slot]["parent"] != NONE and (
        trie[slot]["parent"] != parent or trie[slot]["symbol"] != symbol
    ):
        slot = slot + 1 if slot + 1 < len(trie) else 0
    return slot


@_inline_kernel
def _find_child(trie: Array, parent: Any, symbol: Any) -> Any:
    slot = _probe_slot(trie, np.int64(parent), np.int64(symbol))
    return NONE if trie[slot]["parent"] == NONE else slot


@_unmanaged_kernel
def advance_nodes(trie: Array, nodes: Array, symbols: Array, create: bool) -> None:
    """Replace each of `nodes` by its child. A missing child is NONE, unless `create` is set."""
    for i in range(len(nodes)):
        slot = _probe_slot(trie, np.int64(nodes[i]), np.int64(symbols[i]))
        if trie[slot]["parent"] == NONE:
            if create:
                trie[slot]["parent"], trie[slot]["symbol"] = nodes[i], symbols[i]
            else:
                slot = NONE
        nodes[i] = slot


@_unmanaged_kernel
def score_word(ngrams: Array, context: Any, word_id: Any) -> tuple[float, int]:
    """Return the log-probability of `word_id` after `context`, and the next context."""
    backoff, node = 0.0, _find_child(ngrams, context, word_id)
    while node == NONE:  # terminates, because every word has a unigram
        backoff += ngrams[context]["pending_score"]
        context = ngrams[context]["suffix_link"]
        node = _find_child(ngrams, context, word_id)
    return backoff + ngrams[node]["score"], ngrams[node]["target"]


@_inline_kernel
def _get_lookahead(prefix: Record, tables: SearchTables) -> Any:
    """Return the log-probability that has been applied for the unfinished word of `prefix`."""
    if prefix["lexicon_node"] != NONE:
        return tables.lexicon[prefix["lexicon_node"]]["pending_score"]
    settings = tables.settings[0]
    return settings["unknown_log_prob"] - settings["spelling_cost"] * prefix["word_length"]


@_inline_kernel
def _end_word(prefix: Record, tables: SearchTables) -> Any:
    """Finish the current word of `prefix`, and return the change in its log-score."""
    settings, delta = tables.settings[0], 0.0
    if len(tables.ngrams) and prefix["word_length"]:
        node = prefix["lexicon_node"]
        word_id = NONE if node == NONE else tables.lexicon[node]["target"]
        if word_id == NONE:
            word_id = settings["unknown_id"]
            delta = settings["unknown_offset"] - settings["spelling_cost"] * prefix["word_length"]
        context = np.int64(prefix["ngram_node"])
        log_prob, prefix["ngram_node"] = score_word(tables.ngrams, context, word_id)
        delta += log_prob - _get_lookahead(prefix, tables)
        delta = settings["lm_weight"] * delta + settings["word_bonus"]
    prefix["word_length"], prefix["lexicon_node"] = 0, ROOT
    return delta


@_inline_kernel
def _match_hotwords(prefix: Record, symbol: Any, tables: SearchTables) -> Any:
    """Advance the hotword automaton by `symbol`, and return the change in the log-score."""
    hotwords, node = tables.hotwords, prefix["hotword_node"]
    previous_pending = hotwords[node]["pending_score"]
    child = _find_child(hotwords, node, symbol)
    while child == NONE and node != ROOT:
        node = hotwords[node]["suffix_link"]
        child = _find_child(hotwords, node, symbol)
    prefix["hotword_node"] = max(child, ROOT)
    match, weight = hotwords[prefix["hotword_node"]], tables.settings[0]["hotword_weight"]
    return weight * (match["score"] + match["pending_score"] - previous_pending)


@_inline_kernel
def _append_characters(prefix: Record, start: int, end: int, tables: SearchTables) -> float:
    """Append `tables.characters[start:end]`, and return the change in the log-score."""
    delta = 0.0
    for i in range(start, end):
        character, symbol = tables.characters[i, 0], tables.characters[i, 1]
        if character == _SPACE and not prefix["word_length"]:
            continue
        prefix["text_hash"] = _combine_hash(prefix["text_hash"], character)
        shifted_hash = prefix["suffix_hash"] << _BYTE_BITS
        prefix["suffix_hash"] = shifted_hash + np.uint64(character) * _HASH_MULTIPLIER
        if len(tables.hotwords):
            delta += _match_hotwords(prefix, symbol, tables)
        if character == _SPACE:
            delta += _end_word(prefix, tables)
        elif len(tables.ngrams):
            lookahead = _get_lookahead(prefix, tables)
            prefix["word_length"] += 1
            if prefix["lexicon_node"] != NONE:
                prefix["lexicon_node"] = _find_child(tables.lexicon, prefix["lexicon_node"], symbol)
            delta += tables.settings[0]["lm_weight"] * (_get_lookahead(prefix, tables) - lookahead)
        else:
            prefix["word_length"] += 1
    if not tables.settings[0]["has_spaces"]:  # each label is a word
        delta += _end_word(prefix, tables)
    return delta


@_inline_kernel
def _sum_probs(prefix: Record) -> Any:
    return prefix["blank_prob"] + prefix["label_prob"]


@_inline_kernel
def _set_label_prob(prefix: Record, prob: float, log_factor: float) -> None:
    """Set `label_prob` of `prefix` to `prob * exp(log_factor)`, and `blank_prob` to 0."""
    if log_factor:
        log_factor = min(max(log_factor, -_MAX_LOG_FACTOR), _MAX_LOG_FACTOR)
        prefix["log_bonus"] += log_factor
        prob *= math.exp(log_factor)
    prefix["blank_prob"], prefix["label_prob"] = 0.0, prob


@_inline_kernel
def _copy_step(target: Record, source: Record) -> None:
    target["parent"], target["label"] = source["parent"], source["label"]
    target["peak_prob"] = source["peak_prob"]
    target["start"], target["end"] = source["start"], source["end"]


@_inline_kernel
def _copy_prefix(target: Record, source: Record) -> None:
    """Copy field by field, because Numba assigns a whole record one byte at a time."""
    _copy_step(target, source)
    target["word_length"] = source["word_length"]
    target["text_hash"], target["suffix_hash"] = source["text_hash"], source["suffix_hash"]
    target["blank_prob"], target["label_prob"] = source["blank_prob"], source["label_prob"]
    target["log_bonus"], target["ngram_node"] = source["log_bonus"], source["ngram_node"]
    target["lexicon_node"], target["hotword_node"] = source["lexicon_node"], source["hotword_node"]


@_inline_kernel
def _clear_slots(slots: Array, max_candidates: int) -> int:
    """Clear a hash table for `max_candidates` at the start of `slots`, and return its size."""
    for slot in range(2 * max_candidates):
        slots[slot] = NONE
    return 2 * max_candidates


@_inline_kernel
def _merge_candidate(candidates: Array, count: int, slots: Array, table_size: int) -> int:
    """Keep `candidates[count]` or add it to an equal candidate, and return the new count."""
    new = candidates[count]
    slot = _hash_to_slot(new["text_hash"] + np.uint64(new["label"]), table_size)
    while slots[slot] != NONE:
        old = candidates[slots[slot]]
        if old["text_hash"] == new["text_hash"] and old["label"] == new["label"]:
            is_more_probable = _sum_probs(new) > _sum_probs(old)
            old["blank_prob"] = new["blank_prob"] = old["blank_prob"] + new["blank_prob"]
            old["label_prob"] = new["label_prob"] = old["label_prob"] + new["label_prob"]
            if is_more_probable:  # the more probable candidate supplies the timings
                _copy_prefix(old, new)
            return count
        slot = slot + 1 if slot + 1 < table_size else 0
    slots[slot] = count
    return count + 1


@_unmanaged_kernel
def _select_kth_largest(values: Array, count: int, k: int) -> tuple[Any, int]:
    """Return the `k`th largest of `values[:count]`, and how many of the top `k` equal it.

    This is quickselect, so it reorders `values`.
    """
    low, high = 0, count - 1
    while low < high:
        pivot, i, j = values[k - 1], low, high
        while i <= j:
            while values[i] > pivot:
                i += 1
            while values[j] < pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = (i if j < k - 1 else low), (j if k - 1 < i else high)
    tie_count = 0
    for i in range(k):
        if values[i] == values[k - 1]:
            tie_count += 1
    return values[k - 1], tie_count


@compile_kernel(_nrt=False, fastmath={"reassoc"})
def summarize_frames(probs: Array, frames: Array, settings: Array, silent_labels: Array) -> None:
    """Move the blank's probability out of `probs`, and summarize each row in `frames`.

    As a separate branch-free pass, this is faster than it would be inside the search.
    """
    blank, label_threshold = settings[0]["blank"], settings[0]["label_threshold"]
    for row in range(len(probs)):
        blank_prob, probs[row, blank] = probs[row, blank], 0
        for i in range(len(silent_labels)):
            blank_prob += probs[row, silent_labels[i]]
            probs[row, silent_labels[i]] = 0
        frames[row]["blank_prob"] = blank_prob
        frames[row]["threshold"] = label_threshold * max(blank_prob, 1)
    for row in range(len(probs)):
        frame = frames[row]
        threshold, total = frame["threshold"], frame["blank_prob"]
        label_count, last_label = np.int32(0), np.int32(0)
        for label in range(probs.shape[1]):
            is_active = probs[row, label] >= threshold
            total += probs[row, label]
            label_count = np.int32(label_count + is_active)
            last_label = max(last_label, np.int32(label * is_active))
        frame["scale"] = 1 / total
        frame["label_count"], frame["last_label"] = label_count, last_label


@_inline_kernel
def _select_labels(
    probs: Array, row: int, threshold: Any, max_labels: int, workspace: Workspace
) -> int:
    """Store the top `max_labels` labels that reach `threshold`, and return their count."""
    labels, count = workspace.active_labels, 0
    for label in range(probs.shape[1]):
        labels[count] = label
        count += probs[row, label] >= threshold
    if count <= max_labels:
        return count
    for i in range(count):
        workspace.values[i] = probs[row, labels[i]]
    threshold, tie_count = _select_kth_largest(workspace.values, count, max_labels)
    selected_count = 0
    for i in range(count):
        prob = probs[row, labels[i]]
        if prob > threshold or (prob == threshold and tie_count > 0):
            if prob == threshold:
                tie_count -= 1
            labels[selected_count] = labels[i]
            selected_count += 1
    return selected_count


@_unmanaged_kernel
def _compute_hotword_threshold(
    candidates: Array, max_prob: float, hotwords: Array, weight: float
) -> float:
    """Return a beam threshold that discounts the best candidate's pending hotword reward."""
    best = 0
    while _sum_probs(candidates[best]) < max_prob:
        best += 1
    reward = weight * hotwords[candidates[best]["hotword_node"]]["pending_score"]
    return math.exp(-reward - _MIN_HOTWORD_MARGIN) if reward > _MIN_HOTWORD_MARGIN else 1.0


@_inline_kernel
def _prune_candidates(
    candidates: Array, count: int, workspace: Workspace, tables: SearchTables
) -> float:
    """Move the best `candidates` to the beam, divided by `max_prob`, and return `max_prob`.

    `max_prob` is the maximum probability in `candidates[:count]`.
    """
    settings, beam, max_prob = tables.settings[0], workspace.beam, 0.0
    for i in range(count):
        max_prob = max(max_prob, _sum_probs(candidates[i]))
    threshold = settings["beam_threshold"]
    if len(tables.hotwords):
        weight = settings["hotword_weight"]
        threshold = min(
            threshold, _compute_hotword_threshold(candidates, max_prob, tables.hotwords, weight)
        )
    threshold, eligible_count = max(max_prob * threshold, 5e-324), 0
    for i in range(count):
        workspace.values[eligible_count] = _sum_probs(candidates[i])
        eligible_count += _sum_probs(candidates[i]) >= threshold
    tie_count = beam_width = settings["beam_width"]
    if eligible_count > beam_width:
        threshold, tie_count = _select_kth_largest(workspace.values, eligible_count, beam_width)
    prefix_count, scale = 0, 1 / max_prob
    for i in range(count):
        prob = _sum_probs(candidates[i])
        if prob > threshold or (prob == threshold and tie_count > 0):
            if prob == threshold:
                tie_count -= 1
            _copy_prefix(beam[prefix_count], candidates[i])
            beam[prefix_count]["blank_prob"] *= scale
            beam[prefix_count]["label_prob"] *= scale
            prefix_count += 1
    workspace.state[0]["prefix_count"] = prefix_count
    return max_prob


@_inline_kernel
def _recombine_prefixes(workspace: Workspace, nbest: int) -> None:
    """Keep the `nbest` best of the prefixes that share their recent text and their trie nodes.

    The dropped prefixes cannot outscore the retained prefixes, and would fill the beam of a long
    input with combinations of earlier alternatives.
    """
    state, candidates = workspace.state[0], workspace.candidates
    keys, probs = workspace.keys, workspace.values
    count, table_size = 0, _clear_slots(workspace.slots, state["prefix_count"])
    for i in range(state["prefix_count"]):  # `_emit_single_label` may have left duplicates
        _copy_prefix(candidates[count], workspace.beam[i])
        count = _merge_candidate(candidates, count, workspace.slots, table_size)
    for i in range(count):
        prefix = candidates[i]
        key = _combine_hash(prefix["suffix_hash"], prefix["label"])
        key = _combine_hash(_combine_hash(key, prefix["ngram_node"]), prefix["lexicon_node"])
        keys[i], probs[i] = _combine_hash(key, prefix["hotword_node"]), _sum_probs(prefix)
    prefix_count = 0
    for i in range(count):
        rank = 0
        for j in range(count):
            is_better = (probs[j] > probs[i]) | ((probs[j] == probs[i]) & (j < i))
            rank += is_better & (keys[j] == keys[i])
        if rank < nbest:
            _copy_prefix(workspace.beam[prefix_count], candidates[i])
            prefix_count += 1
    state["prefix_count"] = prefix_count


@_inline_kernel
def _update_scale(state: Record, factor: float) -> None:
    state["scale"] *= factor
    if not 1e-9 < state["scale"] < 1e9:
        state["log_scale"] += math.log(state["scale"])
        state["scale"] = 1.0


@_inline_kernel
def _repeat_label(prefix: Record, frame: int, prob: float) -> None:
    prefix["end"], prefix["peak_prob"] = frame + 1, max(prefix["peak_prob"], prob)


@_inline_kernel
def _append_label(
    prefix: Record, label: Any, frame: int, prob: float, tables: SearchTables
) -> float:
    """Emit `label` after the `parent` step of `prefix`, and return the change in the log-score."""
    prefix["label"], prefix["peak_prob"] = label, prob
    prefix["start"], prefix["end"] = frame, frame + 1
    return _append_characters(prefix, tables.offsets[label], tables.offsets[label + 1], tables)


@_inline_kernel
def _emit_single_label(
    label: Any, frame: int, prob: float, workspace: Workspace, tables: SearchTables
) -> bool:
    """Update the beam in place for a frame that allows only `label`, as most frames do.

    Return False, with the beam unchanged, if prefixes could split or merge.
    """
    state, beam = workspace.state[0], workspace.beam
    repeat_count, blank_count, is_rescored = 0, 0, False
    for i in range(state["prefix_count"]):
        repeat_count += beam[i]["label"] == label
        blank_count += beam[i]["blank_prob"] > 0
    if repeat_count and (blank_count or repeat_count < state["prefix_count"]):
        return False
    for i in range(state["prefix_count"]):
        if repeat_count:
            _repeat_label(beam[i], frame, prob)
            continue
        _copy_step(workspace.steps[state["step_count"]], beam[i])
        beam[i]["parent"] = state["step_count"]
        state["step_count"] += 1
        delta = _append_label(beam[i], label, frame, prob, tables)
        _set_label_prob(beam[i], _sum_probs(beam[i]), delta)
        is_rescored |= delta != 0
    max_prob = 1.0
    if is_rescored:
        max_prob = _prune_candidates(beam, state["prefix_count"], workspace, tables)
    _update_scale(state, max_prob * prob)
    return True


@_unmanaged_kernel
def reset_beam(states: Array, beam: Array, initial_prefix: Array) -> None:
    _copy_prefix(beam[0], initial_prefix[0])
    state = states[0]
    state["prefix_count"], state["step_count"], state["frame"] = 1, 0, 0
    state["scale"], state["log_scale"] = 1.0, 0.0


@_unmanaged_kernel
def advance_beam(
    probs: Array, frames: Array, nbest: int, workspace: Workspace, tables: SearchTables
) -> int:
    """Consume `frames`, stopping early if `workspace.steps` is full. Return the number consumed.

    `probs` is [frames, labels], with a maximum of 1 in each row, after `summarize_frames`.
    """
    settings, state = tables.settings[0], workspace.state[0]
    beam, candidates, slots = workspace.beam, workspace.candidates, workspace.slots
    for row in range(len(probs)):
        if state["step_count"] + state["prefix_count"] > len(workspace.steps):
            return row
        frame = state["frame"]
        state["frame"] += 1
        is_interval_end = frame % _RECOMBINATION_INTERVAL == _RECOMBINATION_INTERVAL - 1
        if is_interval_end and state["prefix_count"] > nbest:
            _recombine_prefixes(workspace, nbest)

        summary = frames[row]
        scale, threshold = summary["scale"], summary["threshold"]
        blank = summary["blank_prob"] if summary["blank_prob"] >= threshold else np.float32(0)
        if not summary["label_count"]:
            for i in range(state["prefix_count"]):
                beam[i]["blank_prob"], beam[i]["label_prob"] = _sum_probs(beam[i]), 0.0
            _update_scale(state, blank * scale)
            continue
        if (
            summary["label_count"] == 1
            and not blank
            and _emit_single_label(summary["last_label"], frame, scale, workspace, tables)
        ):
            continue

        label_count = _select_labels(probs, row, threshold, settings["max_labels"], workspace)
        count, table_size = 0, _clear_slots(slots, state["prefix_count"] * (label_count + 1))
        for i in range(state["prefix_count"]):
            prefix, is_step_stored = beam[i], False
            prefix_prob, repeat_prob = _sum_probs(prefix), probs[row, prefix["label"]]
            blank_prob = prefix_prob * blank
            label_prob = prefix["label_prob"] * repeat_prob if repeat_prob >= threshold else 0.0
            if blank_prob + label_prob > 0:
                candidate = candidates[count]
                _copy_prefix(candidate, prefix)
                candidate["blank_prob"], candidate["label_prob"] = blank_prob, label_prob
                if label_prob > blank_prob:
                    _repeat_label(candidate, frame, repeat_prob * scale)
                count = _merge_candidate(candidates, count, slots, table_size)
            for k in range(label_count):
                label = workspace.active_labels[k]
                prob = probs[row, label]
                source_prob = prefix["blank_prob"] if label == prefix["label"] else prefix_prob
                extended_prob = source_prob * prob
                if extended_prob <= 0 or (prob < 1 and extended_prob < settings["beam_threshold"]):
                    continue
                if not is_step_stored:
                    _copy_step(workspace.steps[state["step_count"]], prefix)
                    state["step_count"] += 1
                    is_step_stored = True
                candidate = candidates[count]
                _copy_prefix(candidate, prefix)
                candidate["parent"] = state["step_count"] - 1
                delta = _append_label(candidate, label, frame, prob * scale, tables)
                _set_label_prob(candidate, extended_prob, delta)
                count = _merge_candidate(candidates, count, slots, table_size)
        _update_scale(state, _prune_candidates(candidates, count, workspace, tables) * scale)
    return len(probs)


@_unmanaged_kernel
def finalize_prefixes(workspace: Workspace, tables: SearchTables) -> int:
    """Score each prefix as a complete text, and return the number of distinct texts.

    The beam is unchanged. The texts go to `workspace.candidates`, each with its last step at
    `workspace.steps[parent]`.
    """
    settings, state, candidates = tables.settings[0], workspace.state[0], workspace.candidates
    count, table_size = 0, _clear_slots(workspace.slots, state["prefix_count"])
    for i in range(state["prefix_count"]):
        candidate = candidates[count]
        _copy_prefix(candidate, workspace.beam[i])
        _copy_step(workspace.steps[state["step_count"] + i], candidate)
        candidate["parent"], candidate["label"] = state["step_count"] + i, NONE
        # The characters after those of the last label are one space.
        delta = _append_characters(candidate, tables.offsets[-1], len(tables.characters), tables)
        if len(tables.hotwords):
            pending_score = tables.hotwords[candidate["hotword_node"]]["pending_score"]
            delta -= settings["hotword_weight"] * pending_score
        if len(tables.ngrams):
            context = np.int64(candidate["ngram_node"])
            log_prob, _ = score_word(tables.ngrams, context, settings["end_id"])
            delta += settings["lm_weight"] * log_prob
        _set_label_prob(candidate, _sum_probs(candidate), delta)
        count = _merge_candidate(candidates, count, workspace.slots, table_size)
    return count


@_unmanaged_kernel
def pop_best_candidate(
    candidates: Array, count: int, steps: Array, history: Array
) -> tuple[int, float, float]:
    """Remove the best finalized candidate, and write its step indices to the end of `history`.

    Return the start of those indices, the candidate's scaled probability and its `log_bonus`.
    """
    best = 0
    for i in range(count):
        if candidates[i]["label_prob"] > candidates[best]["label_prob"]:
            best = i
    prob, candidates[best]["label_prob"] = candidates[best]["label_prob"], 0.0
    start, step = len(history), candidates[best]["parent"]
    while step != NONE:
        start -= 1
        history[start], step = step, steps[step]["parent"]
    return start, prob, candidates[best]["log_bonus"]


@_unmanaged_kernel
def propagate_counts(steps: Array, counts: Array) -> None:
    """Add each step's entry in `counts` to the entries of all its ancestors in `steps`."""
    for i in range(len(counts) - 1, -1, -1):
        if steps[i]["parent"] != NONE:
            counts[steps[i]["parent"]] += counts[i]
