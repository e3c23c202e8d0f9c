"""Prepare two aligned files in a separate process, and print the time and memory usage."""

import json
import resource
import sys
import time

import torch

from seqloom.tasks.registry import TASKS
from seqloom.tasks.training.job import TrainingJob


def measure_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


initial_megabytes, started = measure_peak_megabytes(), time.monotonic()
task = TASKS["translate"]
job = TrainingJob(
    config_type=task.config_type,
    read_examples=task.read_examples,
    data=sys.argv[1:],
    overrides={},
    auxiliary_inputs={},
    device=torch.device("cpu"),
    threads=2,
    started=started,
)
module = task.create_training_module(job)
sides = module.sources, module.targets
byte_count = sum(side.ids.nbytes + side.starts.nbytes + side.lengths.nbytes for side in sides)
token_count = sum(side.ids.size for side in sides)
print(
    json.dumps(
        [
            time.monotonic() - started,
            measure_peak_megabytes() - initial_megabytes,
            byte_count / token_count,
        ]
    )
)
