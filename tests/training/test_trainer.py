"""Checks parameter groups, frozen and unused parameters, and accumulation on a toy module."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from seqloom import SeqloomError

toy = SimpleNamespace(**runpy.run_path(Path(__file__).parent.parent / "programs/toy_training.py"))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("accumulation_steps", [1, 3])
@pytest.mark.parametrize("network_count", [1, 3])
def test_weights_equal_those_of_torch_adamw(network_count, accumulation_steps, threads):
    module = toy.ToyModule(network_count, accumulation_steps)
    toy.train_module(module, threads)
    torch.testing.assert_close(module.networks.state_dict(), toy.train_reference(network_count))


def test_frozen_ungrouped_and_unused_parameters_do_not_change():
    module, initial_weights = toy.ToyModule(1, 1), toy.ToyModule(1, 1).networks.state_dict()
    toy.train_module(module, 2)
    unchanged_layers = {
        key.split(".")[1]
        for key, tensor in module.networks.state_dict().items()
        if torch.equal(tensor, initial_weights[key])
    }
    assert unchanged_layers == {"frozen", "ungrouped", "unused"}


@pytest.mark.parametrize(("accumulation_steps", "max_size"), [(1, 7), (3, 3), (100, 1)])
def test_accumulation_bounds_the_collated_batch_size(accumulation_steps, max_size):
    module = toy.ToyModule(1, accumulation_steps)
    toy.train_module(module, 1)
    assert max(module.collated_sizes) == max_size
    assert sum(module.collated_sizes) == toy.CONFIG.epochs * sum(map(len, toy.BATCHES))


def test_checkpoint_omits_frozen_parameters_and_resumes_to_the_same_weights():
    module, resumed_module = toy.ToyModule(2, 2), toy.ToyModule(2, 2)
    checkpoint = toy.train_module(module, 1)[3]
    assert not checkpoint.state.finished
    assert [key for key in checkpoint.optimizer_state if "frozen" in key] == []
    toy.train_module(resumed_module, 1, checkpoint=checkpoint)
    actual, expected = resumed_module.networks.state_dict(), module.networks.state_dict()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_repeated_non_finite_gradients_raise(monkeypatch):
    monkeypatch.setattr("seqloom.training.trainer._MAX_FAILED_STEPS", 3)
    module = toy.ToyModule(1, 1)
    module.targets.fill_(torch.nan)
    with pytest.raises(SeqloomError, match="diverged"):
        toy.train_module(module, 1)
