"""Search on a NumPy-only decoder, against known answers and enumeration."""

import math
import subprocess
import sys
from collections import Counter
from itertools import product

import numpy as np
import pytest

from seqloom.data.tokenizer import END, PAD, START
from seqloom.inference.search import (
    Candidates,
    Sampling,
    run_beam_search,
    run_exact_search,
    score_outputs,
)

A, B, C = 4, 5, 6
VOCABULARY_SIZE = 7


class TableDecoder:
    """Decodes a list of functions, each of which maps a prefix to next-token probabilities."""

    def initialize_state(self, encoder_output):
        return [(model, ()) for model in encoder_output]

    def decode_step(self, tokens, state, selection, allowed_tokens=None):
        state = [
            (model, prefix if token == START else (*prefix, token))
            for (model, prefix), token in zip(state, tokens.ravel().tolist(), strict=True)
        ]
        rows = [compute_next_log_probs(model, prefix) for model, prefix in state]
        log_probs = np.reshape(rows, (*tokens.shape, -1))
        scores = (log_probs + selection.prefix_log_probs[:, :, None]).reshape(len(tokens), -1)
        if sampling := selection.sampling:
            scores = log_probs[:, 0] / sampling.temperature + sampling.draw_noise(VOCABULARY_SIZE)
        best = np.argsort(-scores, axis=1, kind="stable")[:, : selection.top_k]
        indices = best + scores.shape[1] * np.arange(len(tokens))[:, None]
        prefix_indices, next_tokens = np.divmod(indices, VOCABULARY_SIZE)
        candidates = Candidates(
            prefix_indices, next_tokens, log_probs.take(indices), log_probs[:, :, END], None
        )
        return candidates, state

    def reorder_state(self, state, prefix_indices):
        return [state[index] for index in prefix_indices.ravel()]

    def score_targets(self, encoder_output, targets):
        return np.array(
            [
                [
                    compute_next_log_probs(model, tuple(row[:i]))[token]
                    for i, token in enumerate(row)
                ]
                for model, row in zip(encoder_output, targets.tolist(), strict=True)
            ]
        )


def compute_next_log_probs(model, prefix):
    probabilities = model(prefix)
    with np.errstate(divide="ignore"):
        return np.log(np.float32([probabilities.get(token, 0) for token in range(VOCABULARY_SIZE)]))


def get_textbook_probabilities(prefix):
    table = {
        (): {A: 0.6, B: 0.4},
        (A,): {A: 0.4, B: 0.3, END: 0.3},
        (B,): {END: 0.9, A: 0.05, B: 0.05},
    }
    return table.get(prefix, {END: 1.0})


def create_random_model(seed):
    def get_probabilities(prefix):
        probabilities = np.random.default_rng([seed, *prefix, 9]).dirichlet([0.7] * 4)
        return dict(zip([END, A, B, C], probabilities.tolist(), strict=True))

    return get_probabilities


def search_one_input(model, max_length=10, **options):
    return run_beam_search(TableDecoder(), [model], [max_length], **options)[0]


def compute_log_prob(model, tokens):
    return sum(math.log(model(tokens[:index])[token]) for index, token in enumerate(tokens))


def run_reference_beam_search(model, max_length, beam, alpha):
    """Run beam search by its definition, with no early stopping."""
    live, finished = [()], []
    for _ in range(max_length):
        extended = [(*prefix, token) for prefix in live for token in model(prefix)]
        best = sorted(extended, key=lambda tokens: -compute_log_prob(model, tokens))[:beam]
        finished += [tokens for tokens in best if tokens[-1] == END]
        live = [tokens for tokens in best if tokens[-1] != END]
    return sorted(
        finished or live, key=lambda tokens: -compute_log_prob(model, tokens) / len(tokens) ** alpha
    )


@pytest.mark.parametrize(
    ("beam", "alpha", "tokens", "score"),
    [(1, 0, [A, A], math.log(0.24)), (2, 0, [B], math.log(0.36)), (2, 1, [A, A], -0.4757)],
)
def test_beam_search_gives_known_answers(beam, alpha, tokens, score):
    (best,) = search_one_input(get_textbook_probabilities, beam=beam, alpha=alpha)
    assert best.tokens == [*tokens, END]
    assert best.score == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize(("seed", "alpha"), list(product(range(6), [0, 0.7, 1.5])))
def test_a_wide_beam_equals_enumeration(seed, alpha):
    model = create_random_model(seed)
    outputs = [(*body, END) for length in range(4) for body in product([A, B, C], repeat=length)]
    scores = {tokens: compute_log_prob(model, tokens) / len(tokens) ** alpha for tokens in outputs}
    expected = sorted(outputs, key=scores.get, reverse=True)
    for nbest in (1, 5):
        hypotheses = search_one_input(model, max_length=4, beam=120, alpha=alpha, nbest=nbest)
        assert [tuple(hypothesis.tokens) for hypothesis in hypotheses] == expected[:nbest]
        assert [hypothesis.score for hypothesis in hypotheses] == pytest.approx(
            [scores[t] for t in expected[:nbest]], abs=1e-5
        )


@pytest.mark.parametrize(
    ("beam", "nbest", "alpha"), [(1, 1, 0.7), (2, 1, 1), (3, 3, 0), (4, 2, 0.7)]
)
def test_a_batch_of_narrow_beams_equals_the_definition_for_each(beam, nbest, alpha):
    models, max_lengths = (
        [create_random_model(seed) for seed in range(16)],
        [1 + seed % 7 for seed in range(16)],
    )
    batch = run_beam_search(
        TableDecoder(), models, max_lengths, beam=beam, alpha=alpha, nbest=nbest
    )
    for model, max_length, hypotheses in zip(models, max_lengths, batch, strict=True):
        assert [tuple(hypothesis.tokens) for hypothesis in hypotheses] == run_reference_beam_search(
            model, max_length, beam, alpha
        )[:nbest]


def test_nbest_above_the_output_count_returns_only_possible_outputs():
    hypotheses = search_one_input(get_textbook_probabilities, beam=50, alpha=0, nbest=50)
    assert len({tuple(hypothesis.tokens) for hypothesis in hypotheses}) == len(hypotheses) == 6
    assert sum(math.exp(hypothesis.score) for hypothesis in hypotheses) == pytest.approx(1)


def test_an_output_without_end_is_cut_off_at_max_length():
    (best,) = search_one_input(lambda prefix: {A: 0.7, B: 0.3}, max_length=5, beam=3, alpha=0.7)
    assert (best.tokens, best.cut_off) == ([A] * 5, True)


@pytest.mark.parametrize("nbest", [1, 2])
def test_a_long_output_can_outscore_a_finished_short_one(nbest):
    def get_probabilities(prefix):
        return {END: 0.8, A: 0.2} if not prefix else {A: 1.0} if len(prefix) < 9 else {END: 1.0}

    assert search_one_input(get_probabilities, beam=2, alpha=1, nbest=nbest)[0].tokens == [
        A
    ] * 9 + [END]


def test_outputs_with_equal_keys_are_deduplicated():
    hypotheses = search_one_input(get_textbook_probabilities, beam=9, alpha=0, nbest=9, get_key=len)
    assert [hypothesis.tokens for hypothesis in hypotheses] == [[B, END], [A, A, END]]


@pytest.mark.parametrize(("temperature", "first_is_a"), [(1, 0.6), (0.5, 0.36 / 0.52)])
def test_samples_follow_the_tempered_distribution(temperature, first_is_a):
    sample_count = 3_000
    sampling = Sampling(temperature, [np.random.default_rng(seed) for seed in range(sample_count)])
    hypotheses = run_beam_search(
        TableDecoder(),
        [get_textbook_probabilities] * sample_count,
        [5] * sample_count,
        beam=1,
        alpha=0,
        sampling=sampling,
    )
    first_token_counts = Counter(hypothesis.tokens[0] for (hypothesis,) in hypotheses)
    assert first_token_counts.keys() == {A, B}
    assert first_token_counts[A] / sample_count == pytest.approx(first_is_a, abs=0.03)


def search_second_input_exactly(model, max_length, **options):
    decoder = TableDecoder()
    return run_exact_search(
        decoder,
        decoder.initialize_state([get_textbook_probabilities, model]),
        1,
        max_length,
        **options,
    )


@pytest.mark.parametrize(("seed", "alpha"), list(product(range(8), [0, 0.7, 1.5])))
def test_exact_search_equals_enumeration(seed, alpha, monkeypatch):
    monkeypatch.setattr("seqloom.inference.search._MAX_BLOCK_SIZE", 1)  # forces backtracking
    model = create_random_model(seed)
    outputs = [(*body, END) for length in range(5) for body in product([A, B, C], repeat=length)]
    scores = {tokens: compute_log_prob(model, tokens) / len(tokens) ** alpha for tokens in outputs}
    best = max(outputs, key=scores.get)
    hypothesis, is_complete = search_second_input_exactly(model, 5, alpha=alpha, max_nodes=121)
    assert (tuple(hypothesis.tokens), is_complete) == (best, True)
    assert hypothesis.score == pytest.approx(scores[best], abs=1e-5)
    assert search_second_input_exactly(
        model, 5, alpha=alpha, max_nodes=121, score_threshold=hypothesis.score + 1e-4
    ) == (
        None,
        True,
    )
    for max_nodes in (1, 3, 10, 30):  # an incomplete search may miss the best, but must report it
        hypothesis, is_complete = search_second_input_exactly(
            model, 5, alpha=alpha, max_nodes=max_nodes
        )
        assert tuple(hypothesis.tokens) == best or not is_complete


def test_exact_search_expands_at_most_max_nodes():
    visited = set()

    def get_endless_probabilities(prefix):
        visited.add(prefix)
        return {A: 0.5, B: 0.5}

    assert search_second_input_exactly(get_endless_probabilities, 20, alpha=0, max_nodes=50) == (
        None,
        False,
    )
    assert len(visited) == 50


def test_scoring_ignores_padding_and_normalizes_by_length():
    targets = np.array([[B, END, PAD], [A, A, END]])
    hypotheses = score_outputs(TableDecoder(), [get_textbook_probabilities] * 2, targets, alpha=1)
    assert [hypothesis.tokens for hypothesis in hypotheses] == [[B, END], [A, A, END]]
    assert [hypothesis.score for hypothesis in hypotheses] == pytest.approx(
        [math.log(0.36) / 2, math.log(0.24) / 3]
    )


def test_inference_does_not_import_torch():
    code = "import sys, seqloom.inference.generator; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
