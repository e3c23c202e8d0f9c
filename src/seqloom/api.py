"""Train, load and export models, for both the Python API and the command line."""

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast, overload

import numpy as np

from seqloom.config import read_settings
from seqloom.cores import resolve_threads
from seqloom.data.options import TableKeywords, TableOptions
from seqloom.data.sources import Data
from seqloom.errors import SeqloomError, UnsupportedOptionError, check_choice, check_extra
from seqloom.files import StrPath, check_not_input, check_writable, write_atomically
from seqloom.keywords import LoadKeywords, SettingKeywords, TrainKeywords
from seqloom.model_directory import COMMON_FILES, ModelDirectory
from seqloom.progress import show_messages
from seqloom.tasks.registry import TASKS
from seqloom.tasks.task import Task

if TYPE_CHECKING:
    from seqloom.tasks.caption.predictor import Captioner
    from seqloom.tasks.classify.predictor import Classifier
    from seqloom.tasks.lm.predictor import LanguageModel
    from seqloom.tasks.speech.predictor import Recognizer
    from seqloom.tasks.tag.predictor import Tagger
    from seqloom.tasks.translate.predictor import Translator
    from seqloom.tasks.trigger.predictor import TriggerModel

type Model = (
    Translator | Classifier | Tagger | LanguageModel | Recognizer | TriggerModel | Captioner
)

HUB_PREFIX = "hf:"

_AUXILIARY_INPUTS = ("vectors", "negatives", "noise", "phrase", "voices", "language")
_BUDGET_NAMES = {"minutes", "epochs"}


@overload
def train(
    task: Literal["translate"], data: Data = (), *, out: StrPath, **options: Unpack[TrainKeywords]
) -> Translator: ...
@overload
def train(
    task: Literal["classify"], data: Data = (), *, out: StrPath, **options: Unpack[TrainKeywords]
) -> Classifier: ...
@overload
def train(
    task: Literal["tag"], data: Data = (), *, out: StrPath, **options: Unpack[TrainKeywords]
) -> Tagger: ...
@overload
def train(
    task: Literal["lm"], data: Data = (), *, out: StrPath, **options: Unpack[TrainKeywords]
) -> LanguageModel: ...
@overload
def train(
    task: Literal["speech"], data: Data = (), *, out: StrPath, **options: Unpack[TrainKeywords]
) -> Recognizer: ...
@overload
def train(
    task: Literal["trigger"], data: Data = (), *, out: StrPath, **options: Unpack[TrainKeywords]
) -> TriggerModel: ...
@overload
def train(
    task: Literal["caption"], data: Data = (), *, out: StrPath, **options: Unpack[TrainKeywords]
) -> Captioner: ...
@overload
def train(
    task: str, data: Data = (), *, out: StrPath, **options: Unpack[TrainKeywords]
) -> Model: ...
def train(task: str, data: Data = (), *, out: StrPath, **options: Unpack[TrainKeywords]) -> Model:
    """Train a model, save it in the directory `out`, and return it.

    Args:
        task: "translate", "classify", "tag", "lm", "speech", "trigger" or "caption".
        data: A table's path, the paths of two line-aligned files, rows, or a table in memory. For
            a wake word, recordings of it: files, directories or tables of paths.
        out: The model directory. It must be new or empty, unless `resume` or `overwrite` is set.
        options: See `seqloom.keywords.TrainKeywords`. None selects an option's default.
    """
    started = options.get("started") or time.monotonic()
    from seqloom.backends.torch import resolve_device
    from seqloom.tasks.predictor import PredictorContext
    from seqloom.tasks.training.job import TrainingJob
    from seqloom.tasks.training.run import run_training

    selected_task, directory = _get_task(task), ModelDirectory(out)
    values: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unknown_names := sorted(options.keys() - TrainKeywords.__optional_keys__):
        raise SeqloomError(
            f"There is no setting {unknown_names[0]!r}. "
            f"There are {', '.join(selected_task.config_type.get_names())}."
        )
    if values.get("resume") and values.get("overwrite"):
        raise SeqloomError("Give --resume or --overwrite, not both.")
    if selected_task.requires_data and isinstance(data, list | tuple) and not data:
        raise SeqloomError(
            f"Give the data to train on, as in: seqloom train {task} FILE --out {out}"
        )
    _protect_inputs(selected_task, directory, data, values)
    table = {name: values[name] for name in TableKeywords.__optional_keys__ & values.keys()}
    job = TrainingJob(
        config_type=selected_task.config_type,
        read_examples=selected_task.read_examples,
        data=data,
        valid=values.get("valid"),
        table=TableOptions.from_keywords(table),
        group=values.get("group"),
        auxiliary_inputs=_select_auxiliary_inputs(selected_task, values),
        overrides=_collect_overrides(selected_task, values),
        device=resolve_device(values.get("device", "cpu")),
        threads=resolve_threads(values.get("threads")),
        started=started,
    )
    with show_messages(quiet=values.get("quiet", False)):
        model = run_training(
            selected_task,
            job,
            directory,
            init=ModelDirectory(values["init"]) if values.get("init") else None,
            resume=values.get("resume", False),
            overwrite=values.get("overwrite", False),
        )
    context = PredictorContext(
        selected_task.name,
        os.fspath(out),
        directory,
        selected_task.read_examples,
        job.device,
        job.threads,
    )
    return cast("Model", selected_task.load_predictor([model], context))


@overload
def load(
    path: StrPath, *others: StrPath, task: Literal["translate"], **options: Unpack[LoadKeywords]
) -> Translator: ...
@overload
def load(
    path: StrPath, *others: StrPath, task: Literal["classify"], **options: Unpack[LoadKeywords]
) -> Classifier: ...
@overload
def load(
    path: StrPath, *others: StrPath, task: Literal["tag"], **options: Unpack[LoadKeywords]
) -> Tagger: ...
@overload
def load(
    path: StrPath, *others: StrPath, task: Literal["lm"], **options: Unpack[LoadKeywords]
) -> LanguageModel: ...
@overload
def load(
    path: StrPath, *others: StrPath, task: Literal["speech"], **options: Unpack[LoadKeywords]
) -> Recognizer: ...
@overload
def load(
    path: StrPath, *others: StrPath, task: Literal["trigger"], **options: Unpack[LoadKeywords]
) -> TriggerModel: ...
@overload
def load(
    path: StrPath, *others: StrPath, task: Literal["caption"], **options: Unpack[LoadKeywords]
) -> Captioner: ...
@overload
def load(
    path: StrPath, *others: StrPath, task: str | None = None, **options: Unpack[LoadKeywords]
) -> Model: ...
def load(
    path: StrPath,
    *others: StrPath,
    task: str | None = None,
    device: str = "cpu",
    threads: int | None = None,
    int8: bool = False,
    prefix: str | None = None,
) -> Model:
    """Open a model. Several directories make an ensemble, which averages their probabilities.

    Args:
        path: A model directory, or "hf:" and the name or directory of a Hugging Face model.
        task: The expected task. It is checked, and gives a type checker the model's class.
        int8: Predict faster on an x86 CPU, with scores that differ in about the second decimal.
        prefix: For a Hugging Face model, the instruction to put before each input.
    """
    from seqloom.backends.torch import resolve_device

    names = [os.fspath(name) for name in (path, *others)]
    options: dict[str, Any] = {
        "device": resolve_device(device),
        "threads": resolve_threads(threads),
    }
    if not any(name.startswith(HUB_PREFIX) for name in names):
        if prefix is not None:
            raise SeqloomError(
                "--prefix is for Hugging Face models; this one needs no instruction."
            )
        model = _load_directories(names, int8=int8, **options)
    elif others:
        raise SeqloomError("A Hugging Face model cannot join an ensemble.")
    else:
        check_extra("hub", "A Hugging Face model", "transformers")
        from seqloom.tasks.hub import load_hub_predictor

        model = load_hub_predictor(names[0], prefix=prefix, int8=int8, **options)
    if task not in (None, model.task):
        raise SeqloomError(f"{names[0]} holds a {model.task} model, not {task}.")
    return model


def export(path: StrPath, out: StrPath, *, overwrite: bool = False) -> None:
    """Write the networks of the model in the directory `path` as one ONNX file."""
    if not os.fspath(out).lower().endswith(".onnx"):
        raise SeqloomError(f"The name of an ONNX file must end in .onnx: {out}")
    directory = ModelDirectory(path)
    check_not_input(
        out, *(directory.path / name for name in (*COMMON_FILES, *directory.list_task_files(TASKS)))
    )
    check_writable(out)
    if os.path.exists(out) and not overwrite:
        raise SeqloomError(f"{out} exists. Choose another --out, or add --overwrite.")
    content = _find_stored_task(directory).export_onnx(directory)
    with write_atomically(out) as file:
        file.write(content)


def onnx_inputs(path: StrPath, *inputs: Sequence[Any]) -> dict[str, np.ndarray]:
    """Return the arrays that a model's exported graph takes, for a list of texts or recordings.

    For translate, give a second list: the outputs to score, or their prefixes.
    """
    directory = ModelDirectory(path)
    task = _find_stored_task(directory)
    return task.create_onnx_inputs(task.read_spec(directory), *inputs)


def _load_directories(names: list[str], *, device: Any, threads: int, int8: bool) -> Model:
    from seqloom.tasks.predictor import PredictorContext

    directories = list(map(ModelDirectory, names))
    task = _find_stored_task(*directories)
    if len(directories) > 1 and not task.supports_ensembles:
        raise SeqloomError(f"{task.name.capitalize()} models cannot join an ensemble.")
    if int8 and not task.supports_int8:
        raise UnsupportedOptionError(["int8"], f"{task.name} models")
    models = list(map(task.load_model, directories))
    if int8:
        from seqloom.nn.int8 import quantize_network

        for model in models:
            quantize_network(model.networks, device)
    directory = directories[0] if len(directories) == 1 else None
    context = PredictorContext(
        task.name, " + ".join(names), directory, task.read_examples, device, threads
    )
    predictor = task.load_predictor(models, context)
    predictor.open_resources()
    return cast("Model", predictor)


def _protect_inputs(
    task: Task[Any], directory: ModelDirectory, data: Data, values: dict[str, Any]
) -> None:
    """Raise if writing to `directory` would overwrite `data` or an input path in `values`."""
    input_paths = [values.get("vectors"), values.get("config")]
    for source in (data, values.get("valid")):  # an iterator of rows is not consumed
        input_paths += source if isinstance(source, list | tuple) and len(source) <= 2 else [source]
    check_not_input(
        directory.path, *input_paths, None if values.get("resume") else values.get("init")
    )
    for name in set(task.file_names) - directory.list_task_files(TASKS):
        check_not_input(directory.path / name, *input_paths)


def _select_auxiliary_inputs(task: Task[Any], values: dict[str, Any]) -> dict[str, Any]:
    inputs = {name: values[name] for name in _AUXILIARY_INPUTS if name in values}
    if unsupported_names := [name for name in inputs if name not in task.auxiliary_inputs]:
        raise UnsupportedOptionError(unsupported_names, f"{task.name} models")
    return inputs


def _collect_overrides(task: Task[Any], values: dict[str, Any]) -> dict[str, Any]:
    """Return the validated settings of the `config` file, overridden by those in `values`."""
    setting_names = SettingKeywords.__optional_keys__
    overrides = read_settings(values["config"]) if values.get("config") else {}
    if _BUDGET_NAMES & values.keys():
        overrides = {name: value for name, value in overrides.items() if name not in _BUDGET_NAMES}
    overrides |= {name: value for name, value in values.items() if name in setting_names}
    if overrides.keys() >= _BUDGET_NAMES:
        raise SeqloomError("Give --minutes or --epochs, not both.")
    if unsupported_names := sorted(
        overrides.keys() & setting_names - set(task.config_type.get_names())
    ):
        raise UnsupportedOptionError(unsupported_names, f"{task.name} models")
    config = task.config_type.from_dict(overrides)
    if not (values.get("resume") or values.get("init")):  # otherwise the stored settings decide
        config.reject_ignored_settings()
    return overrides


def _get_task(name: str) -> Task[Any]:
    check_choice("The task", name, TASKS)
    return TASKS[name]


def _find_stored_task(*directories: ModelDirectory) -> Task[Any]:
    """Return the task shared by the models in `directories`."""
    name, *other_names = sorted({directory.read_config()["task"] for directory in directories})
    if other_names:
        raise SeqloomError(f"An ensemble has one task, not {' and '.join([name, *other_names])}.")
    if name not in TASKS:
        raise SeqloomError(
            f"{directories[0].path} is for the task {name!r}, which is new. Upgrade seqloom."
        )
    return TASKS[name]
