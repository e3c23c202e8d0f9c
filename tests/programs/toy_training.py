"""Compares the trainer with autograd and torch.optim.AdamW on a toy module.

The tests import it. As a program, it runs the comparison under torchrun.
"""

import copy
import time

import numpy as np
import torch
from torch import nn

from seqloom.backends.torch import WorkerPool
from seqloom.config import TaskConfig
from seqloom.training.distributed import join_process_group
from seqloom.training.module import ParameterGroup, ValidationResult
from seqloom.training.schedule import Baseline, TrainerState
from seqloom.training.trainer import Checkpoint, Trainer

CPU = torch.device("cpu")
CONFIG = TaskConfig(epochs=3, learning_rate=0.05, weight_decay=0.3)
# Only example 1 uses the `rare` layer, and example 0 uses no trainable parameter.
BATCHES = [[1, 2, 3, 4, 5, 6, 7], [8, 9, 10, 11], [2], [0, 1]]


class ToyNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(3, 3).requires_grad_(False)
        self.backbone, self.ungrouped = nn.Linear(3, 4), nn.Linear(4, 4)
        self.head, self.rare, self.unused = nn.Linear(4, 1), nn.Linear(4, 1), nn.Linear(4, 1)
        # Autograd returns one tensor as the gradient of both.
        self.first_gain = nn.Parameter(torch.rand(4))
        self.second_gain = nn.Parameter(torch.rand(4))

    def forward(self, index, features):
        features = self.frozen(features)
        if index == 0:
            return features.sum()
        states = self.ungrouped(self.backbone(features).tanh())
        states = states * (self.first_gain + self.second_gain)
        return (self.rare if index == 1 else self.head)(states).sum()


class ToyModule:
    metric_name = "score"

    def __init__(self, network_count, accumulation_steps):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.networks = nn.ModuleList(ToyNetwork() for _ in range(network_count))
            self.features, self.targets = torch.randn(12, 3), torch.randn(12)
        self.accumulation_steps, self.collated_sizes = accumulation_steps, []

    def get_parameter_groups(self):
        def select_parameters(*keywords):
            parameters = self.networks.named_parameters()
            return [value for name, value in parameters if any(k in name for k in keywords)]

        return [
            ParameterGroup(select_parameters("frozen", "backbone"), 0.1, 0.0),
            ParameterGroup(select_parameters("head", "rare", "unused")),
            ParameterGroup(select_parameters("gain"), 2.0, 0.05),
        ]

    def sample_batches(self, rng):
        return list(map(np.array, BATCHES))

    def count_loss_terms(self, indices):
        return len(indices)

    def collate_batch(self, indices, device):
        self.collated_sizes.append(len(indices))
        return [(index, self.features[index], self.targets[index]) for index in indices]

    def compute_loss(self, network, batch):
        return sum((network(index, features) - target) ** 2 for index, features, target in batch)

    def run_validation(self, device, threads):
        return ValidationResult(0.0, 1.0)

    def score_baseline(self):
        return Baseline("nothing", 0.0, 1)


def train_module(module, threads, distributed=None, checkpoint=None):
    """Run the trainer, and return a copy of each checkpoint that it saves."""
    checkpoints = []
    with WorkerPool(threads, CPU) as pool:
        Trainer(
            module,
            CONFIG,
            checkpoint or Checkpoint(TrainerState(), {}),
            save=lambda checkpoint, _: checkpoints.append(copy.deepcopy(checkpoint)),
            pool=pool,
            device=CPU,
            started=time.monotonic(),
            distributed=distributed,
        ).run_steps()
    return checkpoints


def train_reference(network_count):
    """Return the weights that torch's own optimizer reaches on whole batches."""
    module = ToyModule(network_count, 1)
    groups = module.get_parameter_groups()
    optimizer = torch.optim.AdamW(
        [
            {"params": group.parameters, "weight_decay": weight_decay}
            for group, weight_decay in zip(groups, [0.0, CONFIG.weight_decay, 0.05], strict=True)
        ],
        betas=(0.9, 0.997),
    )
    batches = BATCHES * CONFIG.epochs
    for step, indices in enumerate(batches):
        fraction = step / len(batches)
        scale = min(max((step + 1) / 100, fraction / 0.03), 1, (1 - fraction) / 0.7)
        for group, factor in zip(optimizer.param_groups, [0.1, 1, 2], strict=True):
            group["lr"] = factor * scale * CONFIG.learning_rate
        optimizer.zero_grad()
        batch = module.collate_batch(indices, CPU)
        loss = sum(module.compute_loss(network, batch) for network in module.networks)
        (loss / (network_count * len(indices))).backward()
        nn.utils.clip_grad_norm_([p for group in groups for p in group.parameters], 1.0)
        optimizer.step()
    return module.networks.state_dict()


if __name__ == "__main__":
    with join_process_group(CPU) as context:
        for network_count, accumulation_steps in [(1, 1), (1, 3), (2, 2), (3, 2)]:
            module = ToyModule(network_count, accumulation_steps)
            train_module(module, 1, context)
            torch.testing.assert_close(module.networks.state_dict(), train_reference(network_count))
        print(f"rank {context.rank} of {context.world_size} agrees")
