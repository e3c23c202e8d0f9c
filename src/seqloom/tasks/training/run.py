"""Runs a training job of any task, and keeps its checkpoints in the model directory."""

import contextlib
import json
import logging
import os
from dataclasses import replace
from functools import partial
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from seqloom.backends.torch import WorkerPool
from seqloom.errors import SeqloomError, format_count
from seqloom.files import Content
from seqloom.model_directory import (
    FORMAT_VERSION,
    RESUME_STATE,
    SETTINGS,
    TRAINING_RECORD,
    WEIGHTS,
    ModelDirectory,
    encode_json,
)
from seqloom.progress import format_duration, show_messages
from seqloom.tasks.registry import TASKS
from seqloom.tasks.spec import LoadedModel
from seqloom.tasks.task import Task
from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob
from seqloom.training.distributed import DistributedContext, join_process_group
from seqloom.training.schedule import TrainerState, describe_weak_model
from seqloom.training.trainer import Checkpoint, Trainer

logger = logging.getLogger(__name__)

_MIN_TOKENS_PER_WORKER = 100


def run_training(
    task: Task[Any],
    job: TrainingJob,
    out: ModelDirectory,
    *,
    init: ModelDirectory | None,
    resume: bool,
    overwrite: bool,
) -> LoadedModel[Any]:
    """Train into `out`, and return the best model on every rank."""
    with contextlib.ExitStack() as stack:
        distributed = None
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            distributed = stack.enter_context(join_process_group(job.device))
            job = replace(job, process_count=distributed.world_size)
            if not distributed.is_main_rank:
                stack.enter_context(show_messages(quiet=True))

        def start_run() -> tuple[TaskTrainingModule, Checkpoint] | None:
            _validate_destination(out, may_exist=resume or overwrite)
            stack.enter_context(out.acquire_lock())
            # Another run may have ended just before the lock was acquired.
            _validate_destination(out, may_exist=resume or overwrite)
            return _prepare_run(task, job, out, init=init, resume=resume)

        # Only the main rank's machine needs to have the data and the directory.
        if run := distributed.run_on_main_rank(start_run) if distributed else start_run():
            module, checkpoint = run
            _train_module(
                module, checkpoint, _CheckpointWriter(out, task, module), job, distributed
            )
        load_model = partial(task.load_model, out)
        return distributed.run_on_main_rank(load_model) if distributed else load_model()


def _validate_destination(out: ModelDirectory, *, may_exist: bool) -> None:
    if out.contains_model():
        if not may_exist:
            raise SeqloomError(
                f"{out.path} already holds a model. Choose another --out, or add --resume to "
                "continue its training or --overwrite to replace it."
            )
    elif not out.is_vacant():
        raise SeqloomError(f"{out.path} exists and is not a seqloom model. Choose another --out.")


def _prepare_run(
    task: Task[Any],
    job: TrainingJob,
    out: ModelDirectory,
    *,
    init: ModelDirectory | None,
    resume: bool,
) -> tuple[TaskTrainingModule, Checkpoint] | None:
    """Return the module and the checkpoint to start from, or None if the run has finished."""
    checkpoint = Checkpoint(TrainerState(), {})
    if resume and out.contains_model():
        checkpoint, fingerprint = _read_checkpoint(out)
        job = replace(_restore_job(task, job, out), fingerprint=fingerprint)
    else:
        if resume:
            logger.info(f"{out.path} has no checkpoint, so training starts at step 0.")
        if init:
            job = replace(job, initial_model=task.load_model(init))
    module = task.create_training_module(job)
    if checkpoint.state.finished:
        logger.info(f"{out.path} has finished training; there is nothing to resume.")
        return None
    if checkpoint.optimizer_state:
        logger.info(f"Resuming after {format_duration(checkpoint.state.seconds)}.")
    return module, checkpoint


def _restore_job(task: Task[Any], job: TrainingJob, out: ModelDirectory) -> TrainingJob:
    """Return `job` with the model and the settings in `out`, which its overrides must match."""
    model = task.load_model(out)
    settings = model.spec.config.to_dict()
    for name, value in job.overrides.items():
        if settings.get(name) != value:
            raise SeqloomError(
                f"{out.path} was started with {name} = {settings.get(name)}, and --resume cannot "
                f"change it to {value}. To train it further, use --init with a new --out."
            )
    return replace(job, overrides=settings, initial_model=model)


def _train_module(
    module: TaskTrainingModule,
    checkpoint: Checkpoint,
    writer: _CheckpointWriter,
    job: TrainingJob,
    distributed: DistributedContext | None,
) -> None:
    config, out = module.spec.config, writer.directory
    if distributed:
        max_workers, workers = 1, f"{distributed.world_size} processes"
    else:
        step_tokens = config.batch_tokens * config.network.networks
        max_workers = max(1, step_tokens // _MIN_TOKENS_PER_WORKER)
        workers = format_count(job.threads, "thread")
    gpus = [job.device] if job.device.type == "cuda" else []
    with WorkerPool(job.threads, job.device, max_workers) as pool, torch.random.fork_rng(gpus):
        torch.manual_seed(config.seed)
        module.build_networks(job.device)
        trainer = Trainer(
            module,
            config,
            checkpoint,
            save=writer.write_checkpoint,
            pool=pool,
            device=job.device,
            started=job.started,
            distributed=distributed,
        )
        weight_count = sum(parameter.numel() for parameter in trainer.optimizer.parameters)
        logger.info(f"Training {weight_count:,} weights on {job.device} with {workers}.")
        try:
            trainer.run_steps()
        except KeyboardInterrupt:
            if out.contains_model():
                logger.info(f"Stopped. {out.path} is usable, and --resume goes on from here.")
            raise
    if best := checkpoint.state.best:
        score = f"validation {best.metric} {best.validation_score:.1f}"
        logger.info(f"Saved the best model to {out.path} ({score}).")
        is_comparable = trainer.is_main_rank and best.metric == module.metric_name
        if is_comparable and (message := describe_weak_model(best, trainer.baseline)):
            # Not a SeqloomWarning: as an error, that would fail a run that has succeeded.
            logger.warning(message)


def _read_checkpoint(directory: ModelDirectory) -> tuple[Checkpoint, str]:
    """Return the stored checkpoint, and the fingerprint of its data."""
    with directory.open_file(TRAINING_RECORD) as content:
        record = json.loads(content)
        state = TrainerState.from_dict(record["position"])
        arrays = {} if state.finished else directory.read_arrays(RESUME_STATE)
        optimizer_state = {key: torch.from_numpy(array) for key, array in arrays.items()}
        return Checkpoint(state, optimizer_state), record["data"]


class _CheckpointWriter:
    """Commits a run's checkpoints and best weights to its model directory."""

    def __init__(
        self, directory: ModelDirectory, task: Task[Any], module: TaskTrainingModule
    ) -> None:
        self.directory, self._task, self._module = directory, task, module
        self._is_spec_saved = False

    def write_checkpoint(
        self, checkpoint: Checkpoint, best_weights: dict[str, Tensor] | None
    ) -> None:
        """Commit `checkpoint`. The first `best_weights` also replace any previous model."""
        spec = self._module.spec
        record = {"data": self._module.fingerprint, "position": checkpoint.state.to_dict()}
        files: dict[str, Content] = {TRAINING_RECORD: encode_json(record)}
        obsolete_names = {RESUME_STATE}
        # The spec never changes, and word vectors can make it large, so it is saved once.
        if best_weights is not None and not self._is_spec_saved:
            files |= {SETTINGS: spec.config.to_toml().encode(), **spec.serialize_files()}
            obsolete_names.update(self.directory.list_task_files(TASKS))
            metadata = {
                "seqloom_format": FORMAT_VERSION,
                "task": self._task.name,
                "settings": spec.config.to_dict(),
                **spec.get_metadata(),
            }
            self._is_spec_saved = True
        else:
            metadata = self.directory.read_config()
            metadata.get("checksums", {}).pop(RESUME_STATE, None)
        if checkpoint.optimizer_state:
            files[RESUME_STATE] = safetensors.torch.save(checkpoint.optimizer_state)
        if best_weights is not None:
            files |= self._module.serialize_derived_files()
            files[WEIGHTS] = safetensors.torch.save(best_weights)
        self.directory.write_files(files, metadata)
        for name in obsolete_names - files.keys():
            (self.directory.path / name).unlink(missing_ok=True)
