"""The torch backend's candidate selection, and the process state that it must not change."""

import subprocess
import sys
from itertools import product

import numpy as np
import pytest
import torch

from seqloom import SeqloomError
from seqloom.backends.torch import TorchDecoder, WorkerPool, validate_ensemble
from seqloom.config import NetworkConfig
from seqloom.data.tokenizer import END, START, UNKNOWN
from seqloom.inference.search import Sampling, Selection, run_beam_search, run_exact_search
from seqloom.nn.seq2seq import Seq2Seq

CPU = torch.device("cpu")
SOURCES = torch.tensor([[4, 5, 6, END], [6, 6, 4, END]])
COMMON_SIZE, VOCABULARY_SIZE = 10, 14


@pytest.fixture(autouse=True)
def _disable_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(params=range(3))
def network(request):
    """Return a random network whose rare tokens are improbable, so that top-k prunes them."""
    torch.manual_seed(request.param)
    config = NetworkConfig(width=8, common_tokens=COMMON_SIZE)
    network = Seq2Seq(config, torch.zeros(7, dtype=torch.long), VOCABULARY_SIZE).eval()
    network.decoder.output.common.bias.data[UNKNOWN] -= 3
    return network


class MaskedDecoder(TorchDecoder):
    """Allows only `token_ids` at every step."""

    def __init__(self, decoder, token_ids):
        super().__init__(decoder, CPU)
        self.mask = np.isin(np.arange(VOCABULARY_SIZE), token_ids)

    def decode_step(self, tokens, state, selection, allowed_tokens=None):
        return super().decode_step(tokens, state, selection, self.mask)


def rank_all_outputs(network, token_ids, max_length, alpha):
    """Return each output for the first source with its teacher-forced score, best first."""
    decoder, encoder_output, scores = (
        TorchDecoder(network.decoder, CPU),
        network.encode(SOURCES[:1]),
        {},
    )
    for length in range(max_length):
        for body in product(token_ids, repeat=length):
            log_probs = decoder.score_targets(encoder_output, np.array([[*body, END]]))
            scores[*body, END] = log_probs.sum().item() / (length + 1) ** alpha
    return sorted(scores.items(), key=lambda item: -item[1])


@pytest.mark.parametrize("top_k", [1, 3])
def test_a_masked_step_returns_the_best_allowed_candidates(network, top_k):
    decoder, rng = TorchDecoder(network.decoder, CPU), np.random.default_rng(top_k)
    state = decoder.initialize_state(network.encode(SOURCES))
    selection = Selection(np.zeros((2, 1), np.float32), 1)
    _, state = decoder.decode_step(np.full((2, 1), START), state, selection)
    state = decoder.reorder_state(state, np.array([[0, 0], [1, 1]]))
    tokens, totals = np.array([[4, 11], [5, 6]]), -rng.random((2, 2), np.float32)
    allowed = rng.random((2, 2, VOCABULARY_SIZE)) < 0.6
    allowed[1, :, :COMMON_SIZE] = False  # leaves only tokens that an unmasked step prunes

    candidates, _ = decoder.decode_step(tokens, state, Selection(totals, top_k), allowed)

    for row in range(2):
        encoder_output, expected = network.encode(SOURCES[row, None]), []
        for prefix, token in np.argwhere(allowed[row]).tolist():
            log_probs = decoder.score_targets(
                encoder_output, np.array([[tokens[row, prefix], token]])
            )
            expected.append((totals[row, prefix] + log_probs[0, 1], 2 * row + prefix, token))
        scores, prefix_indices, next_tokens = zip(
            *sorted(expected, reverse=True)[:top_k], strict=True
        )
        assert tuple(candidates.prefix_indices[row]) == prefix_indices
        assert tuple(candidates.tokens[row]) == next_tokens
        actual_scores = totals.take(prefix_indices) + candidates.log_probs[row]
        assert actual_scores == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize("threshold", [-3.0, 0.0])
def test_a_threshold_keeps_every_candidate_above_it(network, threshold):
    decoder = TorchDecoder(network.decoder, CPU)
    state = decoder.initialize_state(network.encode(SOURCES))
    tokens, totals = np.full((2, 1), START), np.zeros((2, 1), np.float32)
    actual, expected = (
        decoder.decode_step(tokens, state, Selection(totals, VOCABULARY_SIZE, min_log_prob))[0]
        for min_log_prob in (threshold, None)
    )
    np.testing.assert_array_equal(
        actual.tokens[actual.log_probs > threshold], expected.tokens[expected.log_probs > threshold]
    )


def test_masked_beam_search_equals_enumeration_of_the_allowed_outputs(network):
    decoder = MaskedDecoder(network.decoder, [END, 5, 12])
    (hypotheses,) = run_beam_search(
        decoder, network.encode(SOURCES[:1]), [3], beam=12, alpha=0.7, nbest=12
    )
    outputs, scores = zip(*rank_all_outputs(network, [5, 12], 3, 0.7), strict=True)
    assert tuple(tuple(hypothesis.tokens) for hypothesis in hypotheses) == outputs
    assert [hypothesis.score for hypothesis in hypotheses] == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize("alpha", [0, 2])
def test_exact_search_on_a_network_equals_enumeration(network, alpha):
    decoder = TorchDecoder(network.decoder, CPU)
    state = decoder.initialize_state(network.encode(SOURCES))
    best, is_complete = run_exact_search(decoder, state, 0, 3, alpha=alpha, max_nodes=200)
    tokens, score = rank_all_outputs(network, range(END + 1, VOCABULARY_SIZE), 3, alpha)[0]
    assert (tuple(best.tokens), is_complete) == (tokens, True)
    assert best.score == pytest.approx(score, abs=1e-5)


def test_masked_sampling_follows_the_tempered_probabilities_of_allowed_tokens(network):
    decoder, sample_count = MaskedDecoder(network.decoder, [5, 6]), 2_000
    sampling = Sampling(0.5, np.random.default_rng(0).spawn(sample_count))
    selection = Selection(np.zeros((sample_count, 1), np.float32), 1, sampling=sampling)
    state = decoder.initialize_state(network.encode(SOURCES[[0] * sample_count]))
    candidates, _ = decoder.decode_step(np.full((sample_count, 1), START), state, selection)
    log_probs = decoder.score_targets(network.encode(SOURCES[[0, 0]]), np.array([[5], [6]]))
    weights = np.exp(log_probs[:, 0] / 0.5)
    assert set(candidates.tokens.ravel()) == {5, 6}
    assert np.mean(candidates.tokens == 5) == pytest.approx(weights[0] / weights.sum(), abs=0.04)


def test_an_ensemble_error_names_the_property_that_differs():
    member = {"backbone": "pixels", "vocabulary": ["a"]}
    validate_ensemble([member, dict(member)])
    with pytest.raises(SeqloomError, match="must share their vocabulary"):
        validate_ensemble([member, member, member | {"vocabulary": ["b"]}])


@pytest.mark.parametrize("flush_denormals", [False, True])
@pytest.mark.parametrize("max_workers", [1, 3])
def test_worker_pool_restores_the_thread_count_and_the_denormal_flag(max_workers, flush_denormals):
    def get_torch_state():
        return torch.get_num_threads(), (torch.tensor(1e-37) / 100).item() == 0

    torch.set_flush_denormal(flush_denormals)
    try:
        expected = get_torch_state()
        with pytest.raises(ZeroDivisionError), WorkerPool(3, CPU, max_workers) as pool:
            pool.map(lambda divisor: 1 / divisor, [1, 0])
        assert get_torch_state() == expected
    finally:
        torch.set_flush_denormal(False)


def test_intra_op_threads_do_not_flush_denormals_after_a_worker_pool():
    """Use a new process, in which the pool's job would be the first to start OpenMP's threads."""
    code = """
import torch
from seqloom.backends.torch import WorkerPool
torch.set_num_threads(2)
with WorkerPool(2, torch.device("cpu"), 1) as pool:
    pool.map(torch.ones, [1_000_000])
print(((torch.full([1_000_000], 1e-37) / 100).numpy() == 0).sum())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0"
