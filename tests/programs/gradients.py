"""Checks under torchrun that the gradients of two ranks, and of two threads, equal autograd's."""

import sys
from itertools import product

import numpy as np
import torch

from seqloom.backends.torch import WorkerPool
from seqloom.tasks.registry import TASKS
from seqloom.tasks.training.job import TrainingJob
from seqloom.training.distributed import join_process_group
from seqloom.training.trainer import GradientComputer

cpu = torch.device("cpu")
overrides = {"epochs": 1, "width": 16, "dropout": 0.0, "networks": int(sys.argv[2])}
with join_process_group(cpu) as context, WorkerPool(2, cpu) as pool:
    task = TASKS["translate"]
    job = TrainingJob(
        config_type=task.config_type,
        read_examples=task.read_examples,
        data=sys.argv[1],
        overrides=overrides,
        auxiliary_inputs={},
        device=cpu,
        threads=1,
        started=0.0,
    )
    module = context.run_on_main_rank(lambda: task.create_training_module(job))
    module.build_networks(cpu)
    parameters = list(module.networks.parameters())
    computers = [
        GradientComputer(module, parameters, pool, cpu, context),
        GradientComputer(module, parameters, pool, cpu),
    ]
    for indices in (np.arange(21), np.arange(1)):  # the shards are unequal, or one is empty
        batch = module.collate_batch(indices, cpu)
        expected_loss = sum(module.compute_loss(network, batch) for network in module.networks)
        expected = torch.autograd.grad(expected_loss, parameters)
        for computer, accumulation_steps in product(computers, (1, 3)):
            module.accumulation_steps = accumulation_steps
            loss, shards = computer.compute_gradients(indices, "seed")
            torch.testing.assert_close(torch.tensor(loss), expected_loss.detach())
            actual = tuple(
                sum(term for term in terms if term is not None)
                for terms in zip(*shards, strict=True)
            )
            torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    print(f"rank {context.rank} of {context.world_size} agrees")
