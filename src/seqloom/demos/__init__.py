"""Run small experiments on generated data. Each demo module defines `run_demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import seqloom


@dataclass(frozen=True)
class DemoContext:
    """This class holds a demo's output directory, time budget and hardware options."""

    output_directory: Path  # the output directory, which may not exist yet
    start_time: float  # by `time.monotonic`
    minutes: float | None  # the --minutes budget, for a demo that accepts one
    device: str
    threads: int | None

    def train_model(self, task: str, data: Any, name: str, **options: Any) -> Any:
        """Train a model without progress messages, and save it in the subdirectory `name`."""
        hardware: dict[str, Any] = {"device": self.device, "threads": self.threads}
        return seqloom.train(
            task, data, out=self.output_directory / name, quiet=True, **hardware | options
        )
