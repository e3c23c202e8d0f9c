"""Defines the job that a task receives, and the base class of the module that it returns."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from seqloom.backends.torch import measure_flops
from seqloom.config import TaskConfig
from seqloom.data.options import TableOptions
from seqloom.data.pairs import LabelExtractor, Pairs, split_validation
from seqloom.data.sources import Data
from seqloom.errors import SeqloomError, format_count
from seqloom.files import Content, StrPath
from seqloom.limits import MAX_LINE_CHARACTERS
from seqloom.tasks.spec import LoadedModel, ModelSpec
from seqloom.training.module import ParameterGroup, TrainingModule
from seqloom.training.schedule import compute_training_seconds

if TYPE_CHECKING:
    from seqloom.vectors import Vectors

logger = logging.getLogger(__name__)

# The settings that a model's weights and tokenizers depend on.
_STRUCTURAL_SETTINGS = frozenset(
    """
    source_units target_units subwords architecture attention width embedding_width encoder_layers
    decoder_layers networks heads common_tokens reverse_source copy spelling_width tune_vectors
    backbone attention_penalty head
    """.split()
)

type PairReader = Callable[[Data, TableOptions, str | None], Pairs]


class Split(NamedTuple):
    """Holds the training and validation examples, and their combined hash."""

    training: Pairs
    validation: Pairs
    fingerprint: str


class Budget(NamedTuple):
    """Holds the time and the compute that a task chooses its default settings for."""

    seconds: float | None
    flops: float  # per second, in large matrix products, over all processes
    process_count: int
    uses_gpu: bool


@dataclass(frozen=True, kw_only=True)
class TrainingJob[ConfigType: TaskConfig = Any, SpecType: ModelSpec[Any] = Any]:
    """Holds the arguments of one call of `train`.

    Attributes:
        config_type: The task's settings.
        read_examples: The task's `read_examples`.
        overrides: The user's settings. The task chooses defaults for the remaining settings.
        auxiliary_inputs: The inputs besides the data, such as word vectors, by keyword.
        started: The `time.monotonic` at which the time budget began.
        initial_model: The model to continue from, for --init and --resume.
        fingerprint: When resuming, the hash of the data that the run began with.
    """

    config_type: type[ConfigType]
    read_examples: Callable[[Data, TableOptions, str | None, ModelSpec[Any] | None], Any]
    data: Data
    valid: Data | None = None
    table: TableOptions = field(default_factory=TableOptions)
    group: str | None = None
    overrides: Mapping[str, Any]
    auxiliary_inputs: Mapping[str, Any]
    device: torch.device
    threads: int
    started: float
    initial_model: LoadedModel[SpecType] | None = None
    process_count: int = 1
    fingerprint: str | None = None

    @property
    def is_resumed(self) -> bool:
        return self.fingerprint is not None

    @property
    def initial_spec(self) -> SpecType | None:
        return self.initial_model.spec if self.initial_model else None

    @property
    def initial_weights(self) -> dict[str, Tensor] | None:
        return dict(self.initial_model.networks.state_dict()) if self.initial_model else None

    @property
    def vectors(self) -> Vectors | StrPath | None:
        return self.auxiliary_inputs.get("vectors")

    def load_vectors(self) -> Vectors | None:
        if self.vectors is None:
            return None
        from seqloom.vectors import Vectors

        return self.vectors if isinstance(self.vectors, Vectors) else Vectors.load(self.vectors)

    def collect_fixed_settings(self) -> dict[str, Any]:
        """Return the overrides, and the settings that the initial model's structure depends on."""
        if self.initial_spec is None:
            return dict(self.overrides)
        if self.vectors is not None and not self.is_resumed:
            raise SeqloomError("The --init model has its word vectors already; drop --vectors.")
        settings = self.initial_spec.config.to_dict()
        inherited = {name: settings[name] for name in settings if name in _STRUCTURAL_SETTINGS}
        for name, value in inherited.items():
            if self.overrides.get(name, value) != value:
                raise SeqloomError(f"The --init model has {name} = {value}, which cannot change.")
        return inherited | dict(self.overrides)

    def create_config(self, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> ConfigType:
        """Return a config from `fixed`, completed by the `defaults` that `config_type` defines."""
        names = self.config_type.get_names()
        supported_defaults = {name: value for name, value in defaults.items() if name in names}
        return self.config_type.from_dict(supported_defaults | dict(fixed))

    def check_deadline(self) -> float | None:
        """Return the remaining training seconds, or raise if preparation exhausted the budget.

        Return None if `overrides` has no "minutes", or for a resumed run, whose settings are fixed.
        """
        minutes = self.overrides.get("minutes")
        if not minutes or self.is_resumed:
            return None
        return compute_training_seconds(minutes, self.started)

    def measure_budget(self) -> Budget:
        flops = self.process_count * measure_flops(self.threads, self.device)
        return Budget(self.check_deadline(), flops, self.process_count, self.device.type != "cpu")

    def check_fingerprint(self, fingerprint: str) -> None:
        if self.fingerprint not in (None, fingerprint):
            raise SeqloomError(
                "The data differ from those that this run began with, so it cannot be resumed. "
                "To continue from the model on new data, use --init with a new --out."
            )

    def read_split(
        self,
        max_characters: int = MAX_LINE_CHARACTERS,
        get_labels: LabelExtractor | None = None,
        get_key: Callable[[str], str] | None = None,
        read_validation: PairReader | None = None,
    ) -> Split:
        """Read and split the data. `split_validation` receives `get_labels` and `get_key`."""
        if self.valid is None:
            pairs = self._read_pairs(self.data, self.table, self.group, max_characters)
            training, validation = split_validation(pairs, get_labels, get_key)
            if get_key and self.fingerprint not in (None, _hash_split(training, validation)):
                # A format-1 checkpoint was split on the exact text, and resumes with that split.
                training, validation = split_validation(pairs, get_labels)
            logger.info(
                f"Set {format_count(len(validation), validation.noun)} aside for validation."
            )
        elif self.group:
            raise SeqloomError("--group defines the validation split; omit it or --valid.")
        else:
            training = self._read_pairs(self.data, self.table, None, max_characters)
            table = self.table.with_training_names(training.column_names)
            validation = self._read_pairs(self.valid, table, None, max_characters, read_validation)
            if overlap := len(set(validation.sources).intersection(training.sources)):
                logger.info(
                    f"The training data also hold {format_count(overlap, 'validation input')}."
                )
        fingerprint = _hash_split(training, validation)
        self.check_fingerprint(fingerprint)
        self.check_deadline()
        return Split(training, validation, fingerprint)

    def _read_pairs(
        self,
        data: Data,
        table: TableOptions,
        group: str | None,
        max_characters: int,
        reader: PairReader | None = None,
    ) -> Pairs:
        if reader:
            pairs = reader(data, table, group)
        else:
            pairs = self.read_examples(data, table, group, None)
        lengths = map(max, map(len, pairs.sources), map(len, pairs.targets), strict=True)
        is_too_long = [length > max_characters for length in lengths]
        pairs = pairs.skip_rows(is_too_long, f"longer than {max_characters:,} characters")
        logger.info(pairs.format_summary())
        return pairs


@dataclass(kw_only=True, eq=False)
class TaskTrainingModule[
    SpecType: ModelSpec[Any] = Any,
    NetworkType: nn.Module = Any,
    BatchType = Any,
](TrainingModule[NetworkType, BatchType]):
    """Holds a task's prepared data, and the spec from which its networks are built and saved.

    Under torchrun it is pickled for the other ranks, before `build_networks` is called on each.

    Attributes:
        fingerprint: The hash of the data, which a resumed run must match.
        initial_weights: The weights to continue from, for --init and --resume.
    """

    spec: SpecType
    fingerprint: str
    metric_name: str
    initial_weights: dict[str, Tensor] | None = None
    accumulation_steps: int = 1
    networks: nn.ModuleList = field(init=False, repr=False)

    @property
    def members(self) -> list[NetworkType]:
        """Return `networks` as a typed list."""
        return cast(list[NetworkType], list(self.networks))

    def build_networks(self, device: torch.device) -> None:
        """Create `networks` on `device`, with their initial weights."""
        self.networks = self.spec.build_networks()
        self.initialize_weights()
        if self.initial_weights:
            for key, tensor in self.networks.state_dict().items():
                # The rows of new symbols and labels keep their random values.
                initial_tensor = self.initial_weights[key]
                tensor[tuple(map(slice, initial_tensor.shape))] = initial_tensor
        self.networks.to(device)

    def initialize_weights(self) -> None:
        """Set the weights that depend on the training data, such as the output biases."""

    def get_parameter_groups(self) -> list[ParameterGroup]:
        return [ParameterGroup(list(self.networks.parameters()))]

    def serialize_derived_files(self) -> dict[str, Content]:
        """Return the files that are computed from the weights and saved with them, by name."""
        return {}


def subsample_validation(examples: Pairs, *, max_characters: int, max_rows: int) -> Pairs:
    """Return every n-th distinct source of `examples` with all of its references.

    The stride leaves approximately at most `max_rows` rows and `max_characters` target characters.
    """
    stride = max(1 + sum(map(len, examples.targets)) // max_characters, len(examples) // max_rows)
    sources = set(list(dict.fromkeys(examples.sources))[::stride])
    return examples.select_rows(
        [index for index, text in enumerate(examples.sources) if text in sources]
    )


def describe_networks(config: TaskConfig, *details: str) -> str:
    network = config.network
    architecture = network.architecture
    if network.networks > 1:
        architecture = f"{network.networks} x {architecture}"
    return f"Model:  {', '.join([architecture, f'width {network.width}', *details])}"


def describe_plan(config: TaskConfig, unit: str = "tokens") -> str:
    if config.minutes:
        duration = f"for at most {config.minutes:g} min"
    elif config.epochs:
        duration = f"for {format_count(config.epochs, 'epoch')}"
    else:
        duration = "until validation stops improving"
    return (
        f"Plan:   {config.batch_tokens:,} {unit} a batch, learning rate {config.learning_rate:g}, "
        f"dropout {config.dropout:g}, {duration}"
    )


def _hash_split(training: Pairs, validation: Pairs) -> str:
    return training.compute_fingerprint() + validation.compute_fingerprint()
