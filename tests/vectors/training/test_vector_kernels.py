"""Compare the training kernels and counts with naive reference implementations."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid

from seqloom import train_vectors
from seqloom.progress import ProgressBar
from seqloom.tasks.vectors.softmax import SoftmaxNetwork, extract_ngrams
from seqloom.vectors.training import corpus as corpus_module
from seqloom.vectors.training import glove, phrases, word2vec_kernel
from seqloom.vectors.training.config import VectorConfig
from seqloom.vectors.training.cooccurrence import CooccurrenceMatrix
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.corpus_source import CorpusSource
from seqloom.vectors.training.huffman import HuffmanTree, is_valid_tree
from seqloom.vectors.training.sampling import NegativeSampler, Segment, Subsampler, Targets, Windows
from seqloom.vectors.training.session import TrainingSession
from seqloom.vectors.training.simd import allocate_padded_matrix

WORD_COUNT = 40


def create_ids(values):
    return np.array(values, np.int32)


def create_session():
    return TrainingSession(2, ProgressBar())


def read_corpus(lines):
    return Corpus.read_source(CorpusSource(lines, "utf-8"), create_session())


def generate_lines(count, words, seed=0):
    rng, vocabulary = random.Random(seed), [f"w{number}" for number in range(words)]
    weights = [1 / rank for rank in range(1, words + 1)]
    return [rng.choices(vocabulary, weights, k=rng.randint(1, 14)) for _ in range(count)]


def generate_matrix(rows, dim, seed, scale=1.0):
    matrix = allocate_padded_matrix(rows, dim)
    matrix[:, :dim] = np.random.default_rng(seed).normal(0, scale / dim**0.25, (rows, dim))
    return matrix


def create_leaf_tensors(*arrays):
    return [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]


def create_window(contexts):
    return Windows(create_ids([0]), create_ids(contexts), np.array([0, len(contexts)]))


def count_pairs_naively(lines, words, weights):
    counts = np.zeros((len(words), len(words)))
    for line in lines:
        rows = [words.index(word) for word in line]
        for distance, weight in enumerate(weights, 1):
            for left, right in zip(rows, rows[distance:], strict=False):
                counts[left, right] += weight
                counts[right, left] += weight
    return counts


@pytest.mark.parametrize("cbow", [False, True])
@pytest.mark.parametrize(
    ("targets", "contexts", "dim"), [(1, 1, 3), (5, 10, 100), (13, 30, 17), ("tree", 4, 50)]
)
def test_word2vec_step_matches_autograd(cbow, targets, contexts, dim):
    counts = 2 ** (np.arange(WORD_COUNT) // 3)
    target_source = (
        HuffmanTree(counts)
        if targets == "tree"
        else NegativeSampler(np.arange(1, WORD_COUNT + 1), 0.75, targets)
    )
    window = create_window(np.random.default_rng(0).integers(WORD_COUNT, size=contexts))
    batch_targets = target_source.create_targets(window.centres, 5)
    inputs, outputs = generate_matrix(WORD_COUNT, dim, 1), generate_matrix(WORD_COUNT, dim, 2)
    e, t = create_leaf_tensors(inputs, outputs)
    sources = e[window.contexts].mean(0, keepdim=True) if cbow else e[window.contexts]
    signs = torch.tensor(batch_targets.signs[:, :6].ravel())
    loss = -(logsigmoid(sources @ t[batch_targets.rows.ravel()].T * signs) * signs.abs()).sum()
    loss.backward()

    learning_rate = 2e-4
    actual_loss = word2vec_kernel.train_windows(
        inputs, outputs, window, batch_targets, learning_rate, cbow
    )
    assert actual_loss == pytest.approx(loss.item(), rel=2e-3)
    # As in word2vec, each of CBOW's words takes the whole step of their mean.
    for after, before, factor in ((inputs, e, contexts if cbow else 1), (outputs, t, 1)):
        expected = -factor * before.grad.numpy()
        steps = (after - before.detach().numpy()) / learning_rate
        np.testing.assert_allclose(steps, expected, atol=0.01 * abs(expected).max())
    assert not inputs[:, dim:].any()


@pytest.mark.parametrize("score", [-300, -19, -3, -0.01, 0, 0.5, 8, 300])
def test_loss_and_sigmoid_are_accurate_for_extreme_scores(score):
    inputs, outputs = allocate_padded_matrix(1, 1), allocate_padded_matrix(1, 1)
    inputs[0, 0], outputs[0, 0] = 1, score
    signs = np.eye(1, 8, dtype=np.float32)
    targets = Targets(np.zeros((1, 6), np.int32), signs, np.array([0, 1]))
    loss = word2vec_kernel.train_windows(inputs, outputs, create_window([0]), targets, 1.0, False)
    assert loss == pytest.approx(np.logaddexp(0, -score), abs=1e-5)
    assert outputs[0, 0] - score == pytest.approx(1 / (1 + np.exp(score)), abs=1e-5)


def test_glove_step_matches_adagrad_with_autograd():
    vectors, squares = generate_matrix(6, 11, 0), allocate_padded_matrix(6, 11) + 1
    biases = np.stack([np.linspace(-1, 1, 6), np.ones(6)], 1).astype(np.float32)
    pairs = create_ids([[0, 3], [1, 3], [0, 4], [2, 5], [0, 3]])
    counts = np.array([3, 250, 0.5, 40, 3], np.float32)
    weights = np.minimum(1, counts / 100) ** 0.75
    v, b = create_leaf_tensors(vectors, biases[:, 0])
    sums, total = [torch.ones_like(v), torch.ones_like(b)], 0
    for (i, j), count, weight in zip(pairs, counts, weights, strict=True):
        loss = weight * (v[i] @ v[j] + b[i] + b[j] - np.log(count)) ** 2
        gradients = torch.autograd.grad(loss / 2, [v, b])
        for values, gradient, squared in zip([v, b], gradients, sums, strict=True):
            values.data -= 0.1 * gradient / squared.add_(gradient**2).sqrt()
        total += loss.item()
    loss = glove.train_pairs(vectors, squares, biases, pairs, np.log(counts), weights, 0.1)
    assert loss == pytest.approx(total, rel=1e-5)
    np.testing.assert_allclose(vectors, v.detach(), atol=1e-5)
    np.testing.assert_allclose(biases[:, 0], b.detach(), atol=1e-5)


def test_negatives_follow_the_smoothed_counts():
    targets = NegativeSampler(np.array([1000, 100, 10]), 0.75, 7).create_targets(
        create_ids([2] * 20_000), 1
    )
    rows, signs = targets.rows.reshape(-1, 12), targets.signs[:, :6].reshape(-1, 12)
    fractions = np.bincount(rows[:, 1:8].ravel()) / rows[:, 1:8].size
    assert fractions == pytest.approx([0.827, 0.147, 0.026], abs=0.004)
    assert (signs[:, 0] == 1).all()
    assert (signs[:, 1:] == np.where(rows[:, 1:] == 2, 0, -1)).all()
    assert not signs[:, 8:].any()


def test_tree_has_huffman_code_lengths():
    assert HuffmanTree(np.array([45, 13, 12, 16, 9, 5])).depths.tolist() == [1, 3, 3, 3, 4, 4]


@pytest.mark.parametrize("initial_count", [0, 2, 25, WORD_COUNT])
def test_tree_probabilities_sum_to_one_after_extension(initial_count):
    counts = 2 ** (np.arange(WORD_COUNT) // 3)
    initial_links = HuffmanTree(counts[:initial_count]).links if initial_count else None
    tree = HuffmanTree(counts, initial_links)
    assert is_valid_tree(tree.links)
    rows, signs, groups = tree.create_targets(create_ids(range(WORD_COUNT)), 0)
    scores = np.random.default_rng(0).normal(size=WORD_COUNT)[rows] * signs[:, :6]
    branch_probabilities = np.where(signs[:, :6], 1 / (1 + np.exp(-scores)), 1)
    assert sum(branch_probabilities[a:b].prod() for a, b in pairwise(groups)) == pytest.approx(1)
    if initial_count:
        assert (tree.links[:initial_count, 0] == initial_links[:, 0]).all()
    tree.links[3, 1] = 0
    assert not is_valid_tree(tree.links)


def test_windows_stay_within_lines_and_have_uniform_radius():
    corpus = read_corpus(
        [[str(7 * line + position) for position in range(7)] for line in range(3_000)]
    )
    subsampler, all_centres, distances = Subsampler(corpus, 0, 3), [], Counter()
    for start in range(0, len(corpus.ids), 997):
        centres, contexts, bounds = subsampler.sample_windows(start, 997, 3, 10 * start)
        repeated_centres = np.repeat(centres, np.diff(bounds))
        assert (repeated_centres // 7 == contexts // 7).all()
        distances.update((contexts - repeated_centres)[repeated_centres % 7 == 3].tolist())
        all_centres += centres.tolist()
    assert all_centres == list(range(21_000))
    expected = {sign * distance: 4 - distance for sign in (-1, 1) for distance in (1, 2, 3)}
    assert {key: count / 1_000 for key, count in distances.items()} == pytest.approx(expected, 0.1)


def test_subsampling_matches_word2vec_formula():
    corpus = read_corpus(["a " * 89 + "b " * 10 + "c"] * 1_000)
    retained_ids = Subsampler(corpus, 0.01, 1).read_segment(0, len(corpus.ids), 1).ids
    expected = [1_000, 89_000 * (89**-0.5 + 1 / 89), 10_000 * (10**-0.5 + 1 / 10), 1_000]
    assert np.bincount(retained_ids + 1) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("memory", [1, 1_024])
def test_pairs_are_counted_exactly_in_memory_and_on_disk(memory):
    lines, weights = generate_lines(9_000, 300), 1 / np.arange(1, 4)
    corpus = read_corpus(lines)
    counts = CooccurrenceMatrix(
        corpus, weights, weights, VectorConfig(memory=memory), create_session()
    )
    matrix = np.zeros((300, 300))
    for number in range(counts.shard_count):
        matrix[number :: counts.shard_count] = counts.read_shard(number).toarray()
    np.testing.assert_allclose(matrix, count_pairs_naively(lines, corpus.words, weights), rtol=1e-6)
    assert counts._store._values._file._rolled == (memory == 1)


@pytest.mark.parametrize(("dim", "shift", "tolerance"), [(70, 1, 1e-4), (45, 2, 1e-4), (5, 1, 0.1)])
def test_ppmi_matches_dense_svd(dim, shift, tolerance):
    lines = generate_lines(600, 60)
    options = {"dim": dim, "shift": shift, "window": 2, "sample": 0, "min_count": 1}
    vectors = train_vectors(lines, method="ppmi", quiet=True, **options)
    counts = count_pairs_naively(lines, vectors.words, [1, 0.5])
    contexts = counts.sum(0) ** 0.75
    ratios = counts / counts.sum(1, keepdims=True) / (contexts / contexts.sum())
    left, values, _ = np.linalg.svd(np.log(np.maximum(1, ratios / shift)))
    expected = (left * values)[:, :dim] @ left[:, :dim].T
    error = np.linalg.norm(vectors.matrix @ vectors.matrix.T - expected)
    assert error < tolerance * np.linalg.norm(expected)


def test_phrases_are_joined_from_the_left_across_blocks(monkeypatch):
    monkeypatch.setattr(corpus_module, "_BLOCK_TOKENS", 7)
    lines, phrase_list = generate_lines(200, 3), [["w0", "w0"], ["w0", "w1"], ["w1", "w2"]]
    expected = []
    for line in map(list, lines):
        while line:
            size = 2 if line[:2] in phrase_list else 1
            expected.append("_".join(line[:size]))
            del line[:size]
        expected.append("\n")
    joined = phrases.join_phrases(read_corpus(lines), phrase_list)
    assert [
        [*joined.words, "\n"][row] for row in np.concatenate([*joined.read_blocks()])
    ] == expected


def test_ngram_history_stops_at_line_start():
    ngrams = extract_ngrams(Segment(create_ids([1, 2, 3, -1, 4, 5, 6]), 1, 6), 2)
    assert ngrams.tolist() == [[-1, 1, 2], [1, 2, 3], [-1, -1, 4], [-1, 4, 5]]


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
def test_full_softmax_loss_matches_definition(method):
    e, t = generate_matrix(4, 8, 0), generate_matrix(4, 8, 1)
    config = VectorConfig(method=method, loss="softmax", dim=8)
    network = SoftmaxNetwork(read_corpus(["a b c d"]), config, {"words": e, "context": t})
    windows = Windows(create_ids([1, 3]), create_ids([0, 2, 2]), np.array([0, 2, 3]))
    cases = [(e[1], 0), (e[1], 2), (e[3], 2)]
    cases = cases if method == "skipgram" else [((e[0] + e[2]) / 2, 1), (e[2], 3)]
    expected = sum(np.log(np.exp(t @ source).sum()) - t[word] @ source for source, word in cases)
    loss, size = getattr(network, f"compute_{method}_loss")(windows)
    assert (loss.item(), size) == (pytest.approx(expected, rel=1e-5), len(cases))
