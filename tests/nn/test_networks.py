"""Every architecture with random weights, against autograd, torch's layers and enumeration."""

from itertools import product

import numpy as np
import pytest
import torch
from torch import nn

from seqloom.backends.torch import TorchDecoder
from seqloom.config import NetworkConfig
from seqloom.data.tokenizer import END, PAD, START, UNKNOWN
from seqloom.inference.search import run_beam_search, score_outputs
from seqloom.nn.decoder import EnsembleDecoder, shift_right
from seqloom.nn.int8 import quantize_network
from seqloom.nn.layers import Dropout, _compute_additive_scores, run_cell, seed_dropout
from seqloom.nn.seq2seq import Seq2Seq

ARCHITECTURES = [
    *(
        {"architecture": cell, "attention": attention}
        for cell in ("gru", "lstm")
        for attention in ("additive", "multiplicative", "none")
    ),
    {"architecture": "transformer"},
    {"architecture": "transformer", "copy": True},
    {"copy": True, "reverse_source": True, "common_tokens": 5},
    {"common_tokens": 4},
    {"attention": "additive", "embedding_width": 6},
]
SOURCES = torch.tensor(
    [[4, 5, 6, 4, 6, END], [5, END, PAD, PAD, PAD, PAD], [6, 6, 4, END, PAD, PAD]]
)
TARGETS = torch.tensor([[5, 4, END, PAD], [4, 4, 5, END], [END, PAD, PAD, PAD]])
OUTPUT_IDS = [END, 4, 5]
CPU = torch.device("cpu")


def search_outputs(decoder, *arguments, **options):
    return run_beam_search(TorchDecoder(decoder, CPU), *arguments, **options)


def score_targets(decoder, encoder_output, targets, alpha):
    return score_outputs(TorchDecoder(decoder, CPU), encoder_output, np.array(targets), alpha)


def build_network(settings, seed=0):
    torch.manual_seed(seed)
    config = NetworkConfig(width=8, heads=2, encoder_layers=2, decoder_layers=2, **settings)
    return Seq2Seq(config, torch.tensor([PAD, PAD, UNKNOWN, END, 5, 4, PAD]), 6).eval()


@pytest.fixture(params=ARCHITECTURES, ids=lambda settings: "-".join(map(str, settings.values())))
def network(request):
    return build_network(request.param)


@torch.no_grad()
def test_steps_equal_teacher_forcing_and_sum_to_one(network):
    encoder_output, tokens = network.encode(SOURCES), shift_right(TARGETS)
    forced, state = (
        network.decoder.compute_log_probs(encoder_output, tokens),
        network.decoder.initialize_state(encoder_output),
    )
    for position in range(tokens.shape[1]):
        log_probs, attention, state = network.decoder.compute_step(
            tokens[:, position, None], state, with_attention=True
        )
        torch.testing.assert_close(log_probs[:, 0], forced[:, position], atol=1e-5, rtol=0)
        if network.config.attention != "none":
            torch.testing.assert_close((attention[:, 0] * (SOURCES != PAD)).sum(1), torch.ones(3))
    torch.testing.assert_close(forced[:, :, OUTPUT_IDS].exp().sum(2), torch.ones(3, 4))
    assert forced[:, :, [PAD, START, UNKNOWN]].isneginf().all()


@torch.no_grad()
def test_batched_search_equals_single(network):
    max_lengths, options = [7, 3, 5], {"beam": 3, "alpha": 0.7, "nbest": 3}
    batched = search_outputs(network.decoder, network.encode(SOURCES), max_lengths, **options)
    for source, max_length, in_batch in zip(SOURCES, max_lengths, batched, strict=True):
        (single,) = search_outputs(
            network.decoder, network.encode(source[source != PAD][None]), [max_length], **options
        )
        assert [hypothesis.tokens for hypothesis in single] == [
            hypothesis.tokens for hypothesis in in_batch
        ]
        assert [hypothesis.score for hypothesis in single] == pytest.approx(
            [hypothesis.score for hypothesis in in_batch], abs=1e-5
        )


@torch.no_grad()
def test_search_equals_forced_scoring_of_every_output(network):
    outputs = [
        [*body, END] + [PAD] * (3 - n) for n in range(4) for body in product([4, 5], repeat=n)
    ]
    scored = score_targets(network.decoder, network.encode(SOURCES[[0] * 15]), outputs, 0.7)
    scored.sort(key=lambda hypothesis: -hypothesis.score)
    (hypotheses,) = search_outputs(
        network.decoder, network.encode(SOURCES[:1]), [4], beam=30, alpha=0.7, nbest=30
    )
    assert [hypothesis.tokens for hypothesis in hypotheses] == [
        hypothesis.tokens for hypothesis in scored
    ]
    assert [hypothesis.score for hypothesis in hypotheses] == pytest.approx(
        [hypothesis.score for hypothesis in scored], abs=1e-5
    )


@torch.no_grad()
@pytest.mark.parametrize("beam", [1, 3])
def test_pruning_rare_tokens_changes_no_result(beam):
    torch.manual_seed(0)
    network = Seq2Seq(
        NetworkConfig(width=8, common_tokens=12), torch.zeros(7, dtype=torch.long), 16
    )
    network.decoder.output.rare.weight *= 8
    network.decoder.output.common.bias[UNKNOWN] += 0.5
    encoder_output, options = (
        network.eval().encode(SOURCES),
        {"beam": beam, "alpha": 1.5, "nbest": beam},
    )
    pruned = search_outputs(network.decoder, encoder_output, [9] * 3, **options)
    unpruned = search_outputs(
        EnsembleDecoder([network.decoder]), [encoder_output], [9] * 3, **options
    )
    tokens = [
        [hypothesis.tokens for hypotheses in results for hypothesis in hypotheses]
        for results in (pruned, unpruned)
    ]
    assert tokens[0] == tokens[1]
    assert {token >= 12 for output in tokens[0] for token in output if token != END} == {
        True,
        False,
    }


def compute_loss(network, smoothing=0.2):
    return network.decoder.compute_loss(
        network.encode(SOURCES), shift_right(TARGETS), TARGETS, smoothing
    )


def test_the_loss_and_its_gradient_equal_torchs_cross_entropy(network):
    is_target = TARGETS != PAD
    smoothing = 0.0 if network.config.common_tokens else 0.2  # torch has no two-level smoothing
    log_probs = network.decoder.compute_log_probs(network.encode(SOURCES), shift_right(TARGETS))[
        is_target
    ][:, OUTPUT_IDS]
    labels = torch.tensor([OUTPUT_IDS.index(token) for token in TARGETS[is_target].tolist()])
    expected = nn.functional.cross_entropy(
        log_probs, labels, reduction="sum", label_smoothing=smoothing
    )
    loss, parameters = compute_loss(network, smoothing), list(network.parameters())
    torch.testing.assert_close(loss, expected)
    gradients = (torch.autograd.grad(3 * value, parameters) for value in (loss, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_no_two_gradients_share_memory(network):
    """Check what the optimizer relies on when it accumulates and scales them in place."""
    gradients = torch.autograd.grad(compute_loss(network), list(network.parameters()))
    assert len({gradient.data_ptr() for gradient in gradients}) == len(gradients)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_deferred_weight_gradients_equal_autograds(cell, monkeypatch):
    def create_autograd_linear(weight, offsets):
        remaining = iter(offsets)
        return lambda inputs: next(remaining) + inputs @ weight.T

    network = build_network({"architecture": cell, "attention": "additive"})
    deferred = torch.autograd.grad(compute_loss(network), list(network.parameters()))
    monkeypatch.setattr("seqloom.nn.seq2seq.SteppedLinear", create_autograd_linear)
    plain = torch.autograd.grad(compute_loss(network), list(network.parameters()))
    torch.testing.assert_close(deferred, plain, atol=1e-5, rtol=1e-4)


def test_mixed_precision_gives_nearly_the_same_loss(network):
    """Exercise the casts of a GPU run with the CPU's bfloat16."""
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        torch.autocast("cpu", torch.bfloat16),
    ):
        loss = compute_loss(network)
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    assert loss.item() == pytest.approx(compute_loss(network).item(), rel=0.05)
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="x86 only"
)
@torch.no_grad()
def test_int8_gives_nearly_the_same_probabilities(network, monkeypatch):
    def compute_first_step():
        state = network.decoder.initialize_state(network.encode(SOURCES))
        return network.decoder.compute_step(torch.full((3, 1), START), state).log_probs.exp()

    exact = compute_first_step()
    monkeypatch.setattr("seqloom.nn.int8._MIN_ELEMENTS", 0)
    quantize_network(network, CPU)
    assert 0 < (compute_first_step() - exact).abs().max() < 0.03
    assert network.decoder.compute_log_probs(
        network.encode(SOURCES), shift_right(TARGETS)
    ).shape == (3, 4, 6)


@torch.no_grad()
def test_an_ensemble_averages_probabilities():
    networks = [build_network(ARCHITECTURES[0]), build_network(ARCHITECTURES[6])]
    ensemble = EnsembleDecoder([network.decoder for network in networks])
    encoder_outputs = [network.encode(SOURCES[:1]) for network in networks]
    ((best,),) = search_outputs(ensemble, encoder_outputs, [6], beam=3, alpha=2)
    target = [best.tokens]
    member_log_probs = [
        score_targets(n.decoder, m, target, 2)[0].token_log_probs
        for n, m in zip(networks, encoder_outputs, strict=True)
    ]
    assert best.token_log_probs == pytest.approx(
        torch.tensor(member_log_probs).exp().mean(0).log().tolist(), abs=1e-5
    )
    assert score_targets(ensemble, encoder_outputs, target, 2)[0].score == pytest.approx(
        best.score, abs=1e-5
    )


@torch.no_grad()
def test_reverse_source_equals_encoding_the_reversed_tokens():
    forwards, backwards = build_network({}), build_network({"reverse_source": True})
    expected = forwards.encode(SOURCES[:1].flip(1))
    torch.testing.assert_close(backwards.encode(SOURCES[:1]).states, expected.states.flip(1))


@pytest.mark.parametrize(("cell_type", "step_count"), [(nn.GRU, 4), (nn.LSTM, 1)])
def test_a_stepped_cell_and_its_gradient_equal_torchs(cell_type, step_count):
    cell, inputs = cell_type(3, 5, batch_first=True), torch.randn(2, step_count, 3)
    initial_state = torch.randn(2 if cell_type is nn.LSTM else 1, 2, 5)
    actual = run_cell(cell, inputs, tuple(initial_state))[0]
    expected = cell(inputs, initial_state.split(1) if cell_type is nn.LSTM else initial_state)[0]
    torch.testing.assert_close(actual, expected)
    gradients = (
        torch.autograd.grad(outputs.square().sum(), list(cell.parameters()))
        for outputs in (actual, expected)
    )
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("query_count", [1, 3])
def test_additive_attention_has_the_numerical_gradient(query_count):
    shapes = (2, query_count, 4), (2, 5, 4), (4,)
    arguments = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(_compute_additive_scores, arguments)


def test_dropout_is_unbiased_and_is_deterministic_per_seed():
    def draw_mask(seed):
        seed_dropout(seed, CPU)
        return Dropout(0.25)(torch.ones(3, 500_000))

    assert (draw_mask("a") == 0).float().mean() == pytest.approx(0.25, abs=0.005)
    assert draw_mask("a").mean() == pytest.approx(1, abs=0.005)
    assert torch.equal(draw_mask("a"), draw_mask("a"))
    assert not torch.equal(draw_mask("a"), draw_mask("b"))


def test_renamed_attributes_are_saved_and_loaded_under_their_stored_keys(network):
    weights = {key: torch.rand_like(tensor) for key, tensor in network.state_dict().items()}
    key_components = {component for key in weights for component in key.split(".")}
    assert key_components & {"rightward", "own"}
    assert not key_components & {"forward_rnn", "self_attention"}
    network.load_state_dict(weights)
    torch.testing.assert_close(list(network.parameters()), list(weights.values()))
