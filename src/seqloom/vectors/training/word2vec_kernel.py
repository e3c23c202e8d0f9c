"""Apply gradient steps to the logistic losses of skip-gram and CBOW.

All words of a window share their targets (Ji et al. 2016), so one step is three small matrix
products. Targets are grouped in sixes, which with their gradients fill the 16 SIMD registers.
"""

import math
from typing import Any

import numpy as np

from seqloom.compiled import compile_kernel
from seqloom.vectors.matrices import FloatArray, IdArray
from seqloom.vectors.training.sampling import Targets, Windows
from seqloom.vectors.training.simd import (
    SIMD_WIDTH,
    add_vector,
    broadcast_scalar,
    copy_sign,
    extract_element,
    load_vector,
    prefetch_item,
    select_minimum,
    store_vector,
    sum_vectors,
)

_MAX_WORDS_PER_UPDATE = 12  # the summed gradient of many more would overshoot on a target row
_FLOATS_PER_CACHE_LINE = 16
_PREFETCH_DISTANCE = 6


@compile_kernel()
def train_windows(
    inputs: FloatArray,
    outputs: FloatArray,
    windows: Windows,
    targets: Targets,
    learning_rate: float,
    is_cbow: bool,
) -> float:
    """Apply one step per window. Return the sum of the losses, each computed before its step."""
    centres, contexts, bounds = windows
    rows, signs, groups = targets
    width, loss = inputs.shape[1], 0.0
    errors = np.empty((_MAX_WORDS_PER_UPDATE, SIMD_WIDTH), np.float32)
    mean, mean_update = np.empty((1, width), np.float32), np.empty((1, width), np.float32)
    # CBOW is skip-gram with the mean as its only word; each word then gets the mean's update.
    sources, updates = (mean, mean_update) if is_cbow else (inputs, inputs)
    words = np.zeros(1, np.int32) if is_cbow else contexts
    for window in range(len(centres)):
        first, last = bounds[window], bounds[window + 1]
        prefetch_row = centres[min(window + _PREFETCH_DISTANCE, len(centres) - 1)]
        for column in range(0, width, _FLOATS_PER_CACHE_LINE):
            prefetch_item(inputs, prefetch_row, column)
        if is_cbow:
            mean_weight = broadcast_scalar(1 / (last - first))
            for column in range(0, width, SIMD_WIDTH):
                total = broadcast_scalar(0)
                for position in range(first, last):
                    total += load_vector(inputs, contexts[np.uint64(position)], column)
                store_vector(mean, 0, column, total * mean_weight)
                store_vector(mean_update, 0, column, broadcast_scalar(0))
        begin, end = (0, 1) if is_cbow else (first, last)
        for start in range(begin, end, _MAX_WORDS_PER_UPDATE):
            stop = min(start + _MAX_WORDS_PER_UPDATE, end)
            for group in range(groups[window], groups[window + 1]):
                _compute_scores(sources, words, start, stop, outputs, rows, group, errors)
                loss += _compute_errors(
                    errors, stop - start, load_vector(signs, group, 0), learning_rate
                )
                _apply_gradients(sources, updates, words, start, stop, outputs, rows, group, errors)
        if is_cbow:
            for position in range(first, last):
                word = contexts[np.uint64(position)]
                for column in range(0, width, SIMD_WIDTH):
                    add_vector(inputs, word, column, load_vector(mean_update, 0, column))
    return loss


@compile_kernel(no_cpython_wrapper=True, forceinline=True)
def _get_group_rows(rows: IdArray, group: int) -> tuple[Any, ...]:
    row_index = np.uint64(group)
    return (
        rows[row_index, 0],
        rows[row_index, 1],
        rows[row_index, 2],
        rows[row_index, 3],
        rows[row_index, 4],
        rows[row_index, 5],
    )


@compile_kernel(no_cpython_wrapper=True, forceinline=True)
def _compute_scores(
    sources: FloatArray,
    words: IdArray,
    start: int,
    stop: int,
    outputs: FloatArray,
    rows: IdArray,
    group: int,
    scores: FloatArray,
) -> None:
    """Fill `scores` [words, lanes] with the dot product of each word and each target."""
    t0, t1, t2, t3, t4, t5 = _get_group_rows(rows, group)
    width = outputs.shape[1]
    for position in range(start, stop):
        word = words[np.uint64(position)]
        s0 = s1 = s2 = s3 = s4 = s5 = broadcast_scalar(0)
        for column in range(0, width, SIMD_WIDTH):
            source = load_vector(sources, word, column)
            s0 += source * load_vector(outputs, t0, column)
            s1 += source * load_vector(outputs, t1, column)
            s2 += source * load_vector(outputs, t2, column)
            s3 += source * load_vector(outputs, t3, column)
            s4 += source * load_vector(outputs, t4, column)
            s5 += source * load_vector(outputs, t5, column)
        store_vector(scores, position - start, 0, sum_vectors((s0, s1, s2, s3, s4, s5)))


@compile_kernel(no_cpython_wrapper=True, forceinline=True)
def _compute_errors(scores: FloatArray, word_count: int, signs: Any, learning_rate: float) -> float:
    """Replace each score by learning_rate * (label - sigmoid(score)). Return the summed loss."""
    zeros, half, ones = broadcast_scalar(0), broadcast_scalar(0.5), broadcast_scalar(1)
    negative_margins, product = zeros, ones
    for row in range(word_count):
        margin = load_vector(scores, row, 0) * signs
        # exp(|margin|) is the 32nd power of a short series. Past 20 the sigmoid is 0 or 1.
        x = select_minimum(copy_sign(margin, ones), broadcast_scalar(20)) * broadcast_scalar(1 / 32)
        series = broadcast_scalar(1 / 6) + x * (
            broadcast_scalar(1 / 24) + x * broadcast_scalar(1 / 120)
        )
        power = ones + x * (ones + x * (half + x * series))
        for _ in range(5):
            power *= power
        min_probability = ones / (ones + power)  # sigmoid(-|margin|)
        store_vector(
            scores,
            row,
            0,
            (half - copy_sign(half - min_probability, margin))
            * signs
            * broadcast_scalar(learning_rate),
        )
        # -log sigmoid(m) = -min(m, 0) - log(1 - min_probability); the product needs one log.
        negative_margins += select_minimum(margin, zeros)
        product *= ones - min_probability * signs * signs
    likelihood = np.float32(1)
    for index in range(SIMD_WIDTH):
        likelihood *= extract_element(product, index)
    return -float(extract_element(sum_vectors((negative_margins,)), 0) + math.log(likelihood))


@compile_kernel(no_cpython_wrapper=True, forceinline=True)
def _apply_gradients(
    sources: FloatArray,
    updates: FloatArray,
    words: IdArray,
    start: int,
    stop: int,
    outputs: FloatArray,
    rows: IdArray,
    group: int,
    errors: FloatArray,
) -> None:
    """Add `errors` @ targets to the words' `updates`, and `errors`.T @ `sources` to the targets."""
    t0, t1, t2, t3, t4, t5 = _get_group_rows(rows, group)
    n0, n1, n2, n3, n4, n5 = _get_group_rows(rows, min(group + 1, len(rows) - 1))
    for column in range(0, outputs.shape[1], SIMD_WIDTH):
        # The next group's rows are scattered in memory, so prefetch them during this update.
        if column % _FLOATS_PER_CACHE_LINE == 0:
            prefetch_item(outputs, n0, column)
            prefetch_item(outputs, n1, column)
            prefetch_item(outputs, n2, column)
            prefetch_item(outputs, n3, column)
            prefetch_item(outputs, n4, column)
            prefetch_item(outputs, n5, column)
        o0 = load_vector(outputs, t0, column)
        o1 = load_vector(outputs, t1, column)
        o2 = load_vector(outputs, t2, column)
        o3 = load_vector(outputs, t3, column)
        o4 = load_vector(outputs, t4, column)
        o5 = load_vector(outputs, t5, column)
        g0 = g1 = g2 = g3 = g4 = g5 = broadcast_scalar(0)
        for position in range(start, stop):
            word, row_index = words[np.uint64(position)], np.uint64(position - start)
            source, updated = load_vector(sources, word, column), load_vector(updates, word, column)
            error = broadcast_scalar(errors[row_index, 0])
            g0, updated = g0 + error * source, updated + error * o0
            error = broadcast_scalar(errors[row_index, 1])
            g1, updated = g1 + error * source, updated + error * o1
            error = broadcast_scalar(errors[row_index, 2])
            g2, updated = g2 + error * source, updated + error * o2
            error = broadcast_scalar(errors[row_index, 3])
            g3, updated = g3 + error * source, updated + error * o3
            error = broadcast_scalar(errors[row_index, 4])
            g4, updated = g4 + error * source, updated + error * o4
            error = broadcast_scalar(errors[row_index, 5])
            g5, updated = g5 + error * source, updated + error * o5
            store_vector(updates, word, column, updated)
        add_vector(outputs, t0, column, g0)
        add_vector(outputs, t1, column, g1)
        add_vector(outputs, t2, column, g2)
        add_vector(outputs, t3, column, g3)
        add_vector(outputs, t4, column, g4)
        add_vector(outputs, t5, column, g5)
