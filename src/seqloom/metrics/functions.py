"""Provide `seqloom.bleu` and the other functions that score lists or files in one call."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict, Unpack

from seqloom.errors import SeqloomError
from seqloom.metrics.base import Metric, Texts, TextsPerOutput
from seqloom.metrics.bleu import Bleu
from seqloom.metrics.chrf import ChrF
from seqloom.metrics.cider import CiderD
from seqloom.metrics.matching import Cer, ExactMatch, RougeL, Wer
from seqloom.metrics.reading import Outputs, References, get_source_name, read_corpora
from seqloom.metrics.resampling import Resampling
from seqloom.metrics.systems import NamedMetricOptions, SystemScore, create_metrics, score_systems


class ScoringOptions(TypedDict, total=False):
    """Declare the options of every scoring function.

    Attributes:
        lowercase: Ignore case.
        normalize: Whether to apply NFC. By default, only if the files mix NFC and NFD.
        encoding: The encoding of the files; by default UTF-8.
        ids: Whether to pair the lines of files by utterance id. By default, ids are detected.
        threads: The maximum number of threads.
    """

    lowercase: bool
    normalize: bool | None
    encoding: str
    ids: bool | None
    threads: int | None


class WordMetricOptions(ScoringOptions, total=False):
    """Add the tokenizer of a word-level metric: 13a, intl, zh, char or none."""

    tokenize: str | None


class BleuOptions(WordMetricOptions, total=False):
    """Add the keywords of `seqloom.metrics.Bleu`."""

    order: int
    smooth: str
    smooth_value: float | None
    effective_order: bool


class ChrFOptions(ScoringOptions, total=False):
    """Add the keywords of `seqloom.metrics.ChrF`."""

    order: int
    word_order: int
    beta: float


def bleu(
    outputs: Outputs,
    references: References | None = None,
    *,
    references_per_output: TextsPerOutput | None = None,
    **options: Unpack[BleuOptions],
) -> SystemScore:
    """Compute corpus BLEU, which equals sacreBLEU's.

    Args:
        outputs: A list of texts, or the `Path` of a file with one text per line.
        references: A list with one text per output, a `Path`, or a list of `Path`s.
        references_per_output: A list of texts for each output, in place of `references`.
    """
    return _score_system(Bleu, outputs, references, references_per_output, **options)


def sentence_bleu(
    output: str, references: str | Texts, **options: Unpack[BleuOptions]
) -> SystemScore:
    """Compute the BLEU of `output`, over the n-gram orders that do not exceed its length."""
    options.setdefault("effective_order", True)
    reference_list = [references] if isinstance(references, str) else references
    return bleu([output], references_per_output=[reference_list], **options)


def chrf(
    outputs: Outputs,
    references: References | None = None,
    *,
    references_per_output: TextsPerOutput | None = None,
    **options: Unpack[ChrFOptions],
) -> SystemScore:
    """Compute sacreBLEU's chrF, or chrF++ with `word_order=2`. Pass the texts as for `bleu`."""
    return _score_system(ChrF, outputs, references, references_per_output, **options)


def wer(
    outputs: Outputs,
    references: References | None = None,
    *,
    references_per_output: TextsPerOutput | None = None,
    **options: Unpack[WordMetricOptions],
) -> SystemScore:
    """Compute the word error rate in percent. Pass the texts as for `bleu`, outputs first."""
    return _score_system(Wer, outputs, references, references_per_output, **options)


def cer(
    outputs: Outputs,
    references: References | None = None,
    *,
    references_per_output: TextsPerOutput | None = None,
    **options: Unpack[ScoringOptions],
) -> SystemScore:
    """Compute the character error rate in percent. Pass the texts as for `bleu`, outputs first."""
    return _score_system(Cer, outputs, references, references_per_output, **options)


def exact_match(
    outputs: Outputs,
    references: References | None = None,
    *,
    references_per_output: TextsPerOutput | None = None,
    **options: Unpack[ScoringOptions],
) -> SystemScore:
    """Compute the percentage of outputs that equal a reference. Pass the texts as for `bleu`."""
    return _score_system(ExactMatch, outputs, references, references_per_output, **options)


def rouge_l(
    outputs: Outputs,
    references: References | None = None,
    *,
    references_per_output: TextsPerOutput | None = None,
    **options: Unpack[WordMetricOptions],
) -> SystemScore:
    """Compute ROUGE-L, which is 100 times pycocoevalcap's. Pass the texts as for `bleu`."""
    return _score_system(RougeL, outputs, references, references_per_output, **options)


def cider_d(
    outputs: Outputs,
    references: References | None = None,
    *,
    references_per_output: TextsPerOutput | None = None,
    **options: Unpack[WordMetricOptions],
) -> SystemScore:
    """Compute CIDEr-D, which is 100 times pycocoevalcap's. Pass the texts as for `bleu`."""
    return _score_system(CiderD, outputs, references, references_per_output, **options)


def compare(
    systems: Mapping[str, Outputs] | Sequence[PathLike[str]],
    references: References | None = None,
    *,
    references_per_output: TextsPerOutput | None = None,
    metrics: str | Metric | Sequence[str | Metric] = "bleu",
    test: str = Resampling.test,
    resamples: int = Resampling.resamples,
    seed: int = Resampling.seed,
    normalize: bool | None = None,
    encoding: str = "utf-8",
    ids: bool | None = None,
    threads: int | None = None,
    **metric_options: Unpack[NamedMetricOptions],
) -> list[SystemScore]:
    """Score each system, with 95% intervals and paired tests against the first system.

    Args:
        systems: A mapping from system name to outputs, or a list of `Path`s.
        metrics: Names as on the command line, or objects from `seqloom.metrics`.
        test: "bootstrap" or "randomization".
        metric_options: Options for the metrics that are selected by name.
    """
    if isinstance(systems, Mapping):
        named_outputs = list(systems.items())
    elif isinstance(systems, Sequence) and all(isinstance(path, PathLike) for path in systems):
        named_outputs = [(get_source_name(path), path) for path in systems]
    else:
        named_outputs = []
    if not named_outputs:
        raise SeqloomError("systems must be a mapping {'name': outputs, ...} or a list of Paths.")
    specifications = [metrics] if isinstance(metrics, str | Metric) else list(metrics)
    metric_objects = create_metrics(specifications, **metric_options)
    resampling = Resampling(test, resamples, seed)
    corpora = read_corpora(
        named_outputs, references, references_per_output, normalize, encoding, ids
    )
    system_names = [name for name, _ in named_outputs]
    return score_systems(system_names, corpora, metric_objects, resampling, threads)


def _score_system(
    create_metric: Callable[..., Metric],
    outputs: Outputs,
    references: References | None,
    references_per_output: TextsPerOutput | None,
    *,
    normalize: bool | None = None,
    encoding: str = "utf-8",
    ids: bool | None = None,
    threads: int | None = None,
    **metric_options: Any,
) -> SystemScore:
    metric, system_name = create_metric(**metric_options), get_source_name(outputs)
    corpora = read_corpora(
        [(system_name, outputs)], references, references_per_output, normalize, encoding, ids
    )
    return score_systems([system_name], corpora, [metric], threads=threads)[0]
