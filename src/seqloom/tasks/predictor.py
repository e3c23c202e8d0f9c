"""The base classes of trained models: the interface for commands, the server and users."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

from seqloom.config import SearchConfig
from seqloom.data.inputs import list_inputs, open_input, read_input_table, read_paths
from seqloom.data.manifests import Modality, replace_errors
from seqloom.data.options import TableKeywords, TableOptions
from seqloom.data.pairs import Pairs
from seqloom.data.schemas import TRANSLATION, Schema
from seqloom.data.sources import Data, DataFrame
from seqloom.data.text import FIELD_SEPARATOR, normalize_text
from seqloom.errors import (
    SeqloomError,
    UnsupportedOptionError,
    check_range,
    format_count,
    format_line_numbers,
    warn,
)
from seqloom.evaluation.results import Evaluation, EvaluationContext
from seqloom.inference.generator import Generator, Prediction
from seqloom.limits import MAX_BEAM, MAX_EXACT_NODES, MAX_LINE_CHARACTERS, MAX_SAMPLES
from seqloom.metrics import Bleu, ChrF, ExactMatch, Metric
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.spec import ModelSpec

if TYPE_CHECKING:
    import torch

    from seqloom.evaluation.diagnosis import Diagnosis

logger = logging.getLogger(__name__)

type Input = str | Sequence[str]
"""A text. For a model trained on joined columns, their texts, or one text with tabs between."""

type Inputs = Iterable[Input] | Iterable[Mapping[str, Any]] | DataFrame
"""A list of inputs, or a table in memory."""


@dataclass(frozen=True)
class PredictorContext:
    """The origin of a predictor, and its device and thread count.

    Attributes:
        task: The task's name.
        name: The model's name in messages and reports.
        directory: The model directory. None for an ensemble or a Hugging Face model.
        read_examples: The task's `read_examples`.
    """

    task: str
    name: str
    directory: ModelDirectory | None
    read_examples: Callable[[Data, TableOptions, str | None, ModelSpec[Any] | None], Any]
    device: torch.device
    threads: int


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """The options of `seqloom predict`. A predictor accepts its `supported_options`."""

    beam: int | None = None
    alpha: float | None = None
    nbest: int = 1
    attention: bool = False
    temperature: float | None = None
    samples: int | None = None
    seed: int | None = None
    subtitles: str | None = None
    json: bool = field(default=False, metadata={"is_universal": True})
    # Raise for the first file that cannot be read, instead of skipping it with a warning.
    strict: bool = field(default=False, metadata={"is_universal": True})

    def __post_init__(self) -> None:
        if self.is_sampling and (self.nbest > 1 or self.attention or self.beam):
            raise SeqloomError(
                "Sampling draws outputs at random; drop --nbest, --beam and --attention."
            )
        check_range("nbest", self.nbest, 1, MAX_BEAM)
        check_range("samples", 1 if self.samples is None else self.samples, 1, MAX_SAMPLES)

    @property
    def is_sampling(self) -> bool:
        return self.temperature is not None or self.samples is not None


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    """The options of `seqloom evaluate`. A predictor accepts its `supported_options`."""

    by: str | None = None
    beam: int | None = None
    alpha: float | None = None
    negatives: Data | None = None
    noise: Data | None = None
    snr: Sequence[float] | None = None
    # Keep what a report draws, such as attention weights, if the model has any.
    keep_details: bool = field(default=False, metadata={"is_universal": True})


@dataclass(frozen=True)
class PredictionResult:
    """A model's result for one input, as `predict` prints it and the server returns it.

    Attributes:
        input: The text or the path.
        line: The plain output. None for a file that was skipped.
        fields: The JSON keys besides `input`. They may be omitted unless JSON was requested.
    """

    input: str
    line: str | None
    fields: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {"input": self.input.removesuffix("\r"), **self.fields}

    def format_line(self, options: PredictOptions) -> str | None:
        if options.json or options.attention:
            return json.dumps(self.to_dict(), ensure_ascii=False)
        return self.line


class Predictor[SpecType: ModelSpec[Any], EvaluationType](ABC):
    """A trained model.

    Attributes:
        schema: The rules that select the input column of a table.
        modality: The file type of the inputs. None for text.
        option_names: The options that models of this class can support.
    """

    schema: ClassVar[Schema] = TRANSLATION
    modality: ClassVar[Modality | None] = None
    option_names: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, spec: SpecType, context: PredictorContext) -> None:
        self.spec, self.context = spec, context

    @property
    def task(self) -> str:
        return self.context.task

    @property
    def supported_options(self) -> frozenset[str]:
        """The `option_names` that have an effect on this particular model."""
        return self.option_names

    @property
    def input_columns(self) -> str | None:
        """The training columns, if an input table may have the layout of the training data."""
        return self.spec.columns

    @abstractmethod
    def predict_batch(self, inputs: list[str], options: PredictOptions) -> list[PredictionResult]:
        """Return a result for each text or path in `inputs`, in input order."""

    @abstractmethod
    def evaluate_examples(self, examples: Any, options: EvaluateOptions) -> EvaluationType:
        """Score the model on the result of `read_examples`."""

    def read_examples(self, data: Data, table: TableOptions, group: str | None = None) -> Any:
        """Read the evaluation `data` in the format of this model's training data."""
        table = table.with_training_names(self.spec.column_names)
        return self.context.read_examples(data, table, group, self.spec)

    def open_resources(self) -> None:  # noqa: B027
        """Open the lazily loaded resources, so that a failure is raised by `load`."""

    def with_options(self, **options: Any) -> Self:
        """Return a copy that uses options, such as a threshold, that apply to every call."""
        raise UnsupportedOptionError(list(options), f"{self.task} models")

    def validate_options(self, options: PredictOptions | EvaluateOptions) -> None:
        """Raise if `options` sets an option that this model does not support."""
        self.validate_option_names(
            option.name
            for option in fields(options)
            if not option.metadata and getattr(options, option.name) is not option.default
        )

    def validate_option_names(self, names: Iterable[str]) -> None:
        if unsupported_names := [name for name in names if name not in self.option_names]:
            raise UnsupportedOptionError(unsupported_names, f"{self.task} models")

    def predict_files(
        self, paths: Sequence[str], table: TableOptions, options: PredictOptions
    ) -> Iterator[str]:
        """Yield the lines that `seqloom predict` prints for the inputs in `paths`."""
        if self.modality:
            inputs = read_paths(paths, self.modality, table, self.input_columns)
        else:
            files = [open_input(path, table) for path in paths]
            tables = [
                read_input_table(
                    file, table, self.schema, self.input_columns, self.spec.column_names
                )
                for file in files
            ]
            inputs = [text for input_table in tables for text in input_table.columns[0]]
        return self.predict_lines(inputs, options)

    def predict_lines(self, inputs: list[str], options: PredictOptions) -> Iterator[str]:
        """Yield the lines that `seqloom predict` prints for `inputs`."""
        for result in self.predict_batch(inputs, options):
            if (line := result.format_line(options)) is not None:
                yield line

    def _skip_errors[Result](
        self,
        names: Sequence[str],
        results: Sequence[Result | SeqloomError],
        *,
        strict: bool = False,
    ) -> list[Result | None]:
        """Replace each file error in `results` with None and warn, or raise it if `strict`."""
        assert self.modality is not None
        for result in results:
            if strict and isinstance(result, SeqloomError):
                raise result
        return replace_errors(names, results, self.modality)


class PairPredictor[SpecType: ModelSpec[Any]](Predictor[SpecType, Evaluation]):
    """A model whose examples are pairs of an input and a reference."""

    option_names = frozenset({"by"})
    max_input_length: ClassVar[int] = MAX_LINE_CHARACTERS

    @property
    def field_count(self) -> int:
        """The number of columns that are joined into one input."""
        return 1 + (self.spec.columns or "").count("+")

    def evaluate(
        self, data: Data, *, by: str | None = None, **table: Unpack[TableKeywords]
    ) -> Evaluation:
        """Score the outputs for the inputs of `data` against their references.

        `by` names a column whose groups are also scored separately.
        """
        pairs = self.read_examples(data, TableOptions.from_keywords(table), by)
        return self.evaluate_examples(pairs, EvaluateOptions(by=by))

    def read_examples(self, data: Data, table: TableOptions, group: str | None = None) -> Pairs:
        pairs: Pairs = super().read_examples(data, table, group)
        logger.info(pairs.format_summary())
        for number, source in zip(pairs.lines, pairs.sources, strict=True):
            if len(source) > self.max_input_length:
                location = f"{pairs.origin}, {pairs.row_unit} {number},"
                validate_length(source, location, self.max_input_length)
        return pairs

    def _list_inputs(self, inputs: Any) -> list[Any]:
        if isinstance(inputs, str):
            raise SeqloomError("Give a list of inputs, not one string.")
        return list_inputs(inputs, self.schema, self.input_columns, self.spec.column_names)

    def _normalize_inputs(self, inputs: Inputs) -> list[str]:
        items = self._list_inputs(inputs)
        return normalize_inputs(items, self.field_count, self.spec.columns, self.max_input_length)

    def _create_evaluation_context(
        self, pairs: Pairs, units: str, metric: Metric | None
    ) -> EvaluationContext:
        directory = self.context.directory
        history = directory.read_history() if directory else []
        return EvaluationContext(
            self.context.name, pairs.origin, units, metric, history, self.modality
        )


def normalize_inputs(
    inputs: Iterable[Input], field_count: int, columns: str | None, max_length: int
) -> list[str]:
    """Return normalised texts of `field_count` fields, with "" for each blank input."""
    texts, numbers_with_tabs = [], []
    for number, item in enumerate(inputs, 1):
        parts = item.rstrip("\r\n").split(FIELD_SEPARATOR) if isinstance(item, str) else item
        is_sequence = isinstance(parts, Iterable) and not isinstance(parts, Mapping)
        if not is_sequence or not all(isinstance(part, str) for part in parts):
            raise SeqloomError(f"Input {number} is {item!r}, which is not text.")
        parts = [normalize_text(part) for part in parts]
        validate_length(FIELD_SEPARATOR.join(parts), f"Input {number}", max_length)
        if field_count == 1 and isinstance(item, str):
            if sum(map(bool, parts)) > 1:
                numbers_with_tabs.append(number)
            parts = [" ".join(filter(None, parts))]
        if any(parts) and len(parts) != field_count:
            hint = f" It was trained with --columns {columns}." if columns else ""
            raise SeqloomError(
                f"Input {number} has {format_count(len(parts), 'tab-separated field')}, and this "
                f"model reads {field_count}.{hint}"
            )
        texts.append(FIELD_SEPARATOR.join(parts) if any(parts) else "")
    if numbers_with_tabs:
        lines = format_line_numbers(numbers_with_tabs)
        warn(f"Tabs were read as spaces in {lines}. For a table, use --columns 1.")
    return texts


def validate_length(text: str, name: str, max_length: int = MAX_LINE_CHARACTERS) -> None:
    if len(text) > max_length:
        raise SeqloomError(
            f"{name} has {len(text):,} characters, and the limit is {max_length:,}. "
            "Split it into sentences."
        )


class SearchPredictor[SpecType: ModelSpec[Any]](PairPredictor[SpecType]):
    """Searches for its outputs. `beam` and `alpha` default to the model's stored settings."""

    option_names = PairPredictor.option_names | {"beam", "alpha"}

    @property
    @abstractmethod
    def generator(self) -> Generator: ...

    @property
    def has_attention(self) -> bool:
        return bool(self.spec.config.attention != "none")

    @property
    def supported_options(self) -> frozenset[str]:
        return self.option_names if self.has_attention else self.option_names - {"attention"}

    def evaluate(
        self,
        data: Data,
        *,
        by: str | None = None,
        beam: int | None = None,
        alpha: float | None = None,
        attention: bool = False,
        **table: Unpack[TableKeywords],
    ) -> Evaluation:
        """Score the outputs for the inputs of `data` against all of their references.

        Args:
            by: A column whose groups are also scored separately.
            attention: Keep the attention weights or spectrograms for the report's plots.
        """
        pairs = self.read_examples(data, TableOptions.from_keywords(table), by)
        options = EvaluateOptions(by=by, beam=beam, alpha=alpha, keep_details=attention)
        return self.evaluate_examples(pairs, options)

    def diagnose(
        self,
        data: Data,
        *,
        beam: int | None = None,
        alpha: float | None = None,
        sweep: bool = True,
        exact: bool = False,
        nodes: int | None = None,
        sample: int | None = None,
        attention: bool = False,
        **table: Unpack[TableKeywords],
    ) -> Diagnosis:
        """Attribute each wrong output for `data` to the search or to the model.

        Args:
            sweep: Try other beam widths and alphas, and recommend a setting.
            exact: Also run exact search.
            nodes: The maximum number of prefixes that exact search extends for one input.
            sample: The input count of the sweep and exact search. By default, set by model size.
            attention: Keep the attention weights for the report's plots.
        """
        from seqloom.evaluation.diagnosis import DEFAULT_EXACT_NODES, diagnose_errors

        if nodes is not None and not exact:
            raise SeqloomError("--nodes is the budget of exact search; add --exact.")
        nodes = DEFAULT_EXACT_NODES if nodes is None else nodes
        check_range("nodes", nodes, 1, MAX_EXACT_NODES)
        check_range("sample", 1 if sample is None else sample, 1, 10**9)
        pairs = self.read_examples(data, TableOptions.from_keywords(table))
        predictor, pairs = self._prepare_diagnosis(pairs)
        options = EvaluateOptions(beam=beam, alpha=alpha, keep_details=attention)
        return diagnose_errors(
            predictor.generator,
            predictor.evaluate_examples(pairs, options),
            self.resolve_search_config(beam, alpha),
            sweep=sweep,
            nodes=nodes if exact else None,
            sample=sample,
        )

    def save_search(self, *, beam: int, alpha: float) -> None:
        """Make `beam` and `alpha` the defaults of this object and of its model directory."""
        directory, changes = self.require_directory(), {"beam": beam, "alpha": alpha}
        config = self.spec.config.update(changes)
        with directory.acquire_lock():
            # Another process may have changed the other settings since they were loaded.
            stored_config = type(config).from_dict(directory.read_config()["settings"] | changes)
            directory.write_settings(stored_config.to_dict(), stored_config.to_toml())
        self.spec = replace(self.spec, config=config)

    def require_directory(self) -> ModelDirectory:
        """Return the directory in which `save_search` stores its settings."""
        if self.context.directory is None:
            raise SeqloomError(
                "An ensemble or a hub model has no directory of its own to store a setting in. "
                "Give --beam and --alpha when you use it."
            )
        return self.context.directory

    def resolve_search_config(self, beam: int | None, alpha: float | None) -> SearchConfig:
        """Return the stored search settings, with the arguments that are not None applied."""
        overrides = {"beam": beam, "alpha": alpha}
        changes = {name: value for name, value in overrides.items() if value is not None}
        search: SearchConfig = self.spec.config.update(changes).search
        return search

    def _prepare_diagnosis(self, pairs: Pairs) -> tuple[SearchPredictor[SpecType], Pairs]:
        """Return the predictor and the pairs that a diagnosis uses."""
        return self, pairs

    def _search_nbest(
        self,
        generator: Generator,
        inputs: Sequence[Any],
        *,
        beam: int | None,
        alpha: float | None,
        nbest: int = 1,
        attention: bool = False,
    ) -> list[list[Prediction]]:
        check_range("nbest", nbest, 1, MAX_BEAM)
        search = self.resolve_search_config(beam, alpha)
        search = replace(search, beam=max(search.beam, nbest))
        if attention and not self.has_attention:
            raise SeqloomError("This model was trained without attention, so it has none to show.")
        nbest_lists = generator.search(inputs, search, nbest=nbest, with_attention=attention)
        if cut_off_count := sum(outputs[0].cut_off for outputs in nbest_lists):
            outputs = format_count(cut_off_count, "output")
            warn(f"The model did not end {outputs}; the length cap cut it off.")
        return nbest_lists


def choose_metric(outputs: Sequence[str], units: str) -> Metric:
    """Return exact match if `outputs` are words or codes, and BLEU or chrF for sentences."""
    word_count = fmean(text.count(" ") + 1 for text in outputs)
    if units == "subwords":
        return Bleu() if word_count >= 4 else ChrF()
    if units == "symbols":
        return ChrF() if word_count > 30 else ExactMatch()
    return ChrF() if word_count >= 4 or fmean(map(len, outputs)) > 30 else ExactMatch()
