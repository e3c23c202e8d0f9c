"""Checks the optimizer against torch.optim.AdamW, and the keys of its stored state."""

import pytest
import torch

from seqloom.backends.torch import WorkerPool
from seqloom.training.module import ParameterGroup
from seqloom.training.optimizer import Optimizer


@pytest.fixture
def pool():
    with WorkerPool(2, torch.device("cpu")) as pool:
        yield pool


def test_updates_equal_torch_adamw_with_clipping(pool):
    torch.manual_seed(0)
    actual, expected = torch.nn.Linear(4, 3), torch.nn.Linear(4, 3)
    expected.load_state_dict(actual.state_dict())
    reference = torch.optim.AdamW(expected.parameters(), 0.01, (0.9, 0.997), weight_decay=0.1)
    optimizer = Optimizer(actual, 0.1, pool)
    for scale in (0.1, 30, 1):
        shards = [[scale * torch.randn_like(p) for p in actual.parameters()] for _ in range(2)]
        for parameter, first, second in zip(expected.parameters(), *shards, strict=True):
            parameter.grad = (first + second) / 7
        torch.nn.utils.clip_grad_norm_(expected.parameters(), 1.0)
        reference.step()
        assert optimizer.step(shards, 7, 0.01)
    non_finite_gradients = [torch.full_like(p, torch.nan) for p in actual.parameters()]
    assert not optimizer.step([non_finite_gradients], 7, 0.01)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def test_more_workers_than_parameters_are_allowed(pool):
    module = torch.nn.Linear(1, 1, bias=False)
    initial_weight = module.weight.item()
    assert Optimizer(module, 0.0, pool).step([[torch.ones(1, 1)]], 1, 0.25)
    assert module.weight.item() == pytest.approx(initial_weight - 0.25, abs=1e-6)


def test_state_is_stored_under_state_dict_keys(pool):
    def rename_key(module, state, *_):
        state["stored_name"] = state.pop("weight")

    module = torch.nn.Linear(1, 1, bias=False)
    module.register_state_dict_post_hook(rename_key)
    expected = [f"{prefix}/stored_name" for prefix in ("weight", "mean", "square", "steps")]
    assert list(Optimizer(module, 0.0, pool).state_dict()) == expected


def test_invalid_parameter_groups_raise(pool):
    module = torch.nn.Linear(1, 1)
    group, foreign_group = (ParameterGroup([m.weight]) for m in (module, torch.nn.Linear(1, 1)))
    for groups, message in [
        ([group, group], "only one group"),
        ([foreign_group], "belong to the module"),
        ([], "no trainable parameter"),
    ]:
        with pytest.raises(ValueError, match=message):
            Optimizer(module, 0.0, pool, groups)
