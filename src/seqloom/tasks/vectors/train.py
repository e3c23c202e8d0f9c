"""Run vector training: validate the options, prepare the corpus, train and save."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from seqloom.cores import resolve_threads
from seqloom.errors import SeqloomError, UnsupportedOptionError, warn
from seqloom.files import StrPath, add_path_to_disk_errors, check_not_input
from seqloom.progress import ProgressBar, show_messages
from seqloom.vectors import Vectors, resolve_output_format
from seqloom.vectors.training.config import VectorConfig, VectorKeywords, resolve_config
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.corpus_source import CorpusInput, CorpusSource
from seqloom.vectors.training.parameters import Parameters, TrainingResult
from seqloom.vectors.training.preparation import prepare_corpus
from seqloom.vectors.training.session import DivergenceError, TrainingSession

TrainFunction = Callable[[Corpus, VectorConfig, Parameters, TrainingSession], TrainingResult]

_MAX_WEIGHT = 1_000  # a larger magnitude indicates divergence
_MAX_RETRIES = 5
# Continued training inherits these. The other settings are resolved for the new corpus.
_TOKENIZATION_SETTINGS = ("lowercase", "punctuation", "phrases", "phrase_threshold")
_METHOD_SETTINGS = ("method", "loss", "window", "negative", "smoothing", "x_max", "hidden")
_LOGGED_SETTINGS = ("method", "dim", "window", "sample", "min_count", "epochs", "punctuation")


def train_vectors(
    corpus: CorpusInput,
    out: StrPath | None = None,
    *,
    init: Vectors | StrPath | None = None,
    overwrite: bool = False,
    encoding: str = "utf-8",
    device: str = "cpu",
    threads: int | None = None,
    quiet: bool = False,
    **options: Unpack[VectorKeywords],
) -> Vectors:
    """Train word vectors. Their `metadata` holds the "settings" and each epoch's "losses".

    Args:
        corpus: A text file, a directory, a list of such paths, or an iterable of sentences. Each
            sentence is a string or a list of words, and the iterable is consumed once.
        out: The output file. Its suffix selects the format.
        init: The vectors to continue from, or their path. They are not modified.
        overwrite: Replace `out` if it exists.
        encoding: The encoding of the text files.
        device: The torch device, for the full softmax and the neural language model.
        threads: The thread count; by default, one per core. One thread is deterministic.
        quiet: Print no summary and no progress.
        options: Settings, such as method="glove", dim=300 or lowercase=True. None selects the
            default. docs/vector-training.md lists them.
    """
    overrides: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    source, threads = CorpusSource(corpus, encoding), resolve_threads(threads)
    resolve_config(overrides)  # validates the values before any file is read
    format = None
    if out is not None:
        check_not_input(out, *source.files, init)
        format = resolve_output_format(out, overwrite=overwrite)
    initial = init if init is None or isinstance(init, Vectors) else Vectors.load(init)
    settings = (_inherit_settings(initial, overrides) if initial else {}) | overrides
    config = resolve_config(settings)
    config.reject_ignored_options(overrides)
    train_function = _load_train_function(config, device)
    initial_parameters = _get_initial_parameters(initial, config) if initial else {}

    with show_messages(quiet=quiet), ProgressBar() as progress_bar:
        session = TrainingSession(threads, progress_bar)
        with add_path_to_disk_errors(tempfile.gettempdir()):  # large arrays spill there
            prepared, config, phrases = prepare_corpus(source, settings, initial, session)
            phrase = next((word for word in prepared.words if " " in word), None)
            if phrase and format not in (None, "native"):
                raise SeqloomError(
                    f"{out} cannot store words with spaces, such as {phrase!r}. Use .slv."
                )
            session.log_message(_format_settings(config))
            max_retries = 0 if "learning_rate" in overrides else _MAX_RETRIES
            (parameters, losses), config = _train_with_retries(
                train_function, prepared, config, initial_parameters, session, max_retries
            )
        extras = dict(parameters)
        matrix = extras.pop("words")
        metadata = {"settings": config.get_used_settings(), "losses": losses, "phrases": phrases}
        vectors = Vectors(prepared.words, matrix, prepared.counts, extras, metadata)
        if out is not None:
            vectors.save(out)
            session.log_message(f"saved {out}, in the {format} format")
    return vectors


def _train_with_retries(
    train_function: TrainFunction,
    corpus: Corpus,
    config: VectorConfig,
    initial_parameters: Parameters,
    session: TrainingSession,
    retries: int,
) -> tuple[TrainingResult, VectorConfig]:
    """Halve the learning rate after each divergence, which repeated words in a window can cause."""
    while True:
        try:
            result = train_function(corpus, config, initial_parameters, session)
            matrix = result.parameters["words"]
            if not -_MAX_WEIGHT < np.min(matrix) <= np.max(matrix) < _MAX_WEIGHT:
                raise DivergenceError
            return result, config
        except DivergenceError:
            if not retries:
                raise
        config, retries = replace(config, learning_rate=config.learning_rate / 2), retries - 1
        session.log_message(f"diverged; restarting with learning-rate {config.learning_rate:.3g}")


def _load_train_function(config: VectorConfig, device: str) -> TrainFunction:
    """Import only the module of the selected method, because torch and SciPy load slowly."""
    if config.has_full_softmax:
        from seqloom.backends.torch import resolve_device
        from seqloom.tasks.vectors.softmax import train_softmax

        return partial(train_softmax, device=resolve_device(device))
    if device != "cpu":
        subject = f"{config.format_method()}, which runs only on the CPU"
        raise UnsupportedOptionError(["device"], subject)
    if config.method == "glove":
        from seqloom.vectors.training.glove import train_glove

        return train_glove
    if config.method == "ppmi":
        from seqloom.vectors.training.ppmi import train_ppmi

        return train_ppmi
    from seqloom.vectors.training.word2vec import train_word2vec

    return train_word2vec


def _inherit_settings(initial: Vectors, overrides: dict[str, Any]) -> dict[str, Any]:
    if overrides.get("dim", initial.dim) != initial.dim:
        raise SeqloomError(
            f"The vectors of --init have {initial.dim} dimensions, not {overrides['dim']}."
        )
    stored = initial.metadata.get("settings", {})
    names = list(_TOKENIZATION_SETTINGS)
    if overrides.get("method") in (None, stored.get("method")):
        names += _METHOD_SETTINGS
    return {name: stored[name] for name in names if name in stored} | {"dim": initial.dim}


def _get_initial_parameters(initial: Vectors, config: VectorConfig) -> Parameters:
    if config.method == "ppmi":
        raise SeqloomError("ppmi cannot continue from --init. Train it on all of the text at once.")
    stored = initial.metadata.get("settings", {})
    is_same_model = stored.get("method") == config.method and (
        not config.uses_setting("loss") or stored.get("loss") == config.loss
    )
    if initial.extras and is_same_model:
        return {**initial.extras, "words": initial.matrix}
    warn(
        f"--init has no training state for {config.format_method()}, so only its word vectors are "
        "restored. Only .slv files store that state."
    )
    return {"words": initial.matrix}


def _format_settings(config: VectorConfig) -> str:
    """Format the `_LOGGED_SETTINGS`, and any other setting that differs from its default."""
    return ", ".join(
        f"{name.replace('_', '-')} {value:{'.3g' if type(value) is float else ''}}"
        for name, value in config.get_used_settings().items()
        if name in _LOGGED_SETTINGS or value != getattr(VectorConfig, name)
    )
