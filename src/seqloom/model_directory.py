"""A model directory: versioned files with checksums, committed atomically.

docs/models.md describes the format.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import safetensors.numpy

from seqloom.errors import SeqloomError
from seqloom.files import Content, StrPath, commit_files, is_committed, read_committed

FORMAT_VERSION = 2

CONFIG, SETTINGS, TRAINING_RECORD = "config.json", "settings.toml", "training.json"
WEIGHTS, RESUME_STATE = "weights.safetensors", "resume.safetensors"
WORDS, LABELS, VECTORS = "words.json", "labels.json", "words.slv"
DETECTOR_GRAPH = "detector.onnx"
COMMON_FILES = (CONFIG, WEIGHTS, SETTINGS, TRAINING_RECORD, RESUME_STATE)

_LOCK = ".seqloom-lock"
# The first two are optional and editable. The third is memory-mapped and has its own checksums.
_FILES_WITHOUT_CHECKSUM = (SETTINGS, TRAINING_RECORD, VECTORS)
_EDITABLE_SETTINGS = ("beam", "alpha", "ctc_weight", "length_ratio", "length_slack")
_PARSE_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError)
_MAX_REASON_LENGTH = 200


class DamagedModelError(SeqloomError):
    def __init__(self, path: Path, reason: str) -> None:
        reason = " ".join(reason.split())[:_MAX_REASON_LENGTH].rstrip(".")
        super().__init__(f"{path} is damaged: {reason}. Copy or train the model again.")
        self._arguments = path, reason

    def __reduce__(
        self,
    ) -> tuple[Any, ...]:
        """Support pickling: under torchrun, rank 0 sends its errors to the other processes."""
        return type(self), self._arguments


@dataclass(frozen=True)
class ValidationRecord:
    """One validation of a training run."""

    step: int
    epoch: float
    seconds: float
    training_loss: float
    validation_loss: float
    validation_score: float
    by_loss: bool = False  # whether the loss, and not the score, ranks the checkpoints
    metric: str = "score"

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(
            values["step"],
            values["epoch"],
            values["seconds"],
            values["training_loss"],
            values["validation_loss"],
            values["validation_score"],
            values.get("by_loss", cls.by_loss),
            values.get("metric", cls.metric),
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "epoch": self.epoch,
            "seconds": self.seconds,
            "training_loss": self.training_loss,
            "validation_loss": self.validation_loss,
            "validation_score": self.validation_score,
            "by_loss": self.by_loss,
            "metric": self.metric,
        }


class HasFileNames(Protocol):
    """The part of a task that a model directory depends on."""

    file_names: ClassVar[tuple[str, ...]]


class ModelDirectory:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)

    def has_file(self, name: str) -> bool:
        return is_committed(self.path, name)

    def list_task_files(self, tasks: Mapping[str, HasFileNames]) -> set[str]:
        """Return the files that belong to the stored model's task, even if a checksum fails."""
        try:
            metadata = self.parse_config()
            names = set(tasks[metadata["task"]].file_names)
        except DamagedModelError, KeyError, TypeError:
            return set()
        return names if metadata.get("has_vectors") else names - {VECTORS}

    def contains_model(self) -> bool:
        """Return whether config.json has the `seqloom_format` key, which other toolkits omit."""
        try:
            return "seqloom_format" in self.parse_config()
        except DamagedModelError:
            return False

    def is_vacant(self) -> bool:
        """Return whether the directory is missing, or contains only seqloom's temporary files."""
        if not self.path.is_dir():
            return not self.path.exists()
        return all(entry.name.startswith(".seqloom-") for entry in self.path.iterdir())

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other writers. A directory created here is removed again if it stays empty."""
        import filelock  # slow to import, and prediction does not need it

        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(timeout=0)
        except filelock.Timeout as error:
            raise SeqloomError(f"Another run is training into {self.path}.") from error
        try:
            with lock:
                yield
        finally:
            if is_new and self.is_vacant() and not self.contains_model():
                shutil.rmtree(self.path)

    @contextmanager
    def report_damage(self, name: str) -> Iterator[None]:
        """Convert parsing or validation errors in the block to `DamagedModelError` for `name`."""
        try:
            yield
        except DamagedModelError:
            raise
        except _PARSE_ERRORS as error:
            raise DamagedModelError(self.path / name, _describe_error(error)) from error

    def read_config(self, task: str | None = None) -> dict[str, Any]:
        """Return config.json after checking its format version, its checksum and its `task`."""
        if not self.has_file(CONFIG):
            reason = f"it has no {CONFIG}" if self.path.is_dir() else "there is no such directory"
            raise SeqloomError(f"{self.path} is not a seqloom model: {reason}.")
        config = self.parse_config()
        if "seqloom_format" not in config:
            raise SeqloomError(f"{self.path} is not a seqloom model.")
        if isinstance(version := config["seqloom_format"], int) and version > FORMAT_VERSION:
            raise SeqloomError(
                f"{self.path} has model format {version}, and this seqloom reads up to "
                f"{FORMAT_VERSION}. Upgrade seqloom."
            )
        with self.report_damage(CONFIG):
            if version != 1 and config["checksums"][CONFIG] != _hash_config(config):
                raise ValueError(
                    "it does not match its checksum. Only these settings may be edited: "
                    + ", ".join(_EDITABLE_SETTINGS)
                )
            if not (
                isinstance(config["task"], str) and isinstance(config.get("columns"), str | None)
            ):
                raise TypeError("task and columns must be strings")
        if task not in (None, config["task"]):
            raise SeqloomError(f"{self.path} holds a {config['task']} model, not {task}.")
        return config

    @contextmanager
    def open_file(self, name: str) -> Iterator[bytes]:
        """Yield the verified content of `name`, and apply `report_damage` to the block."""
        expected = self._read_checksum(name)
        with self.report_damage(name):
            content = read_committed(self.path, name)
            while expected is not None and _hash_bytes(content) != expected:
                # A running training job may have saved between the two reads.
                previous, expected = expected, self._read_checksum(name)
                if expected == previous:
                    raise ValueError(f"it does not match its checksum in {CONFIG}")
                content = read_committed(self.path, name)
            yield content

    def read_file(self, name: str) -> bytes:
        with self.open_file(name) as content:
            return content

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        """Return the finite arrays of the safetensors file `name`."""
        with self.open_file(name) as content:
            try:
                arrays = safetensors.numpy.load(content)
            except safetensors.SafetensorError as error:
                raise ValueError(error) from error
            for key in sorted(arrays):
                if not np.isfinite(arrays[key]).all():
                    raise ValueError(f"the tensor {key} holds NaN or infinity")
            return arrays

    def read_weights(self) -> dict[str, np.ndarray]:
        return self.read_arrays(WEIGHTS)

    def read_history(self) -> list[ValidationRecord]:
        """Return the training curve. It is empty if the optional training.json is missing."""
        if not self.has_file(TRAINING_RECORD):
            return []
        with self.open_file(TRAINING_RECORD) as content:
            return list(map(ValidationRecord.from_dict, json.loads(content)["position"]["history"]))

    def write_settings(self, settings: dict[str, Any], toml_text: str) -> None:
        """Replace the stored settings. The format version stays the same."""
        self.write_files(
            {SETTINGS: toml_text.encode()}, self.read_config() | {"settings": settings}
        )

    def write_files(self, files: Mapping[str, Content], config: dict[str, Any]) -> None:
        """Commit `files` and `config` atomically. A format-1 `config` gets no checksums."""
        if config["seqloom_format"] != 1:
            checksums = {
                name: _hash_bytes(content)
                for name, content in files.items()
                if isinstance(content, bytes) and name not in _FILES_WITHOUT_CHECKSUM
            }
            checksums[CONFIG] = _hash_config(config)
            config = config | {"checksums": config.get("checksums", {}) | checksums}
        try:
            commit_files(self.path, {**files, CONFIG: encode_json(config)})
        except OSError as error:
            raise SeqloomError(
                f"Cannot save to {self.path}: {error.strerror}. What was saved before is unharmed."
            ) from error

    def parse_config(self) -> dict[str, Any]:
        """Return config.json without verifying it."""
        with self.report_damage(CONFIG):
            config = json.loads(read_committed(self.path, CONFIG))
        return config if isinstance(config, dict) else {}

    def _read_checksum(self, name: str) -> str | None:
        config = self.read_config()
        if config["seqloom_format"] == 1 or name in _FILES_WITHOUT_CHECKSUM:
            return None
        return str(config["checksums"].get(name))  # a missing entry matches no content


def encode_json(value: object) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hash_config(config: Mapping[str, Any]) -> str:
    """Hash the parsed values of `config`, so that Git's line-ending conversion has no effect."""
    values = {key: config[key] for key in config.keys() - {"seqloom_format", "checksums"}}
    values["settings"] = {
        name: value for name, value in config["settings"].items() if name not in _EDITABLE_SETTINGS
    }
    return _hash_bytes(json.dumps(values, sort_keys=True).encode())


def _describe_error(error: Exception) -> str:
    match error:
        case FileNotFoundError():
            return "it is missing"
        case RecursionError():
            return "it is nested too deeply"
        case KeyError():
            return f"it has no key {error}"
    return str(error)
