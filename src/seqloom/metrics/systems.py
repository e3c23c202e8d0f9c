"""Score several systems with several metrics against the same references."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

from seqloom.errors import SeqloomError, UnsupportedOptionError, check_choice
from seqloom.metrics.base import Corpus, FloatArray, Metric, Score
from seqloom.metrics.bleu import Bleu
from seqloom.metrics.checks import check_texts
from seqloom.metrics.chrf import ChrF
from seqloom.metrics.cider import CiderD
from seqloom.metrics.matching import Cer, ExactMatch, RougeL, Wer
from seqloom.metrics.resampling import Resampling
from seqloom.metrics.tokenizers import TOKENIZERS

# The constructor of each metric, and the options that it supports besides `lowercase`.
_METRICS: dict[str, tuple[Callable[..., Metric], tuple[str, ...]]] = {
    "bleu": (Bleu, ("tokenize", "order", "smooth", "smooth_value")),
    "chrf": (ChrF, ()),
    "chrf++": (partial(ChrF, word_order=2), ()),
    "wer": (Wer, ("tokenize",)),
    "cer": (Cer, ()),
    "exact": (ExactMatch, ()),
    "rouge-l": (RougeL, ("tokenize",)),
    "cider-d": (CiderD, ("tokenize",)),
}
_ALIASES = {"rouge": "rouge-l", "rougel": "rouge-l", "cider": "cider-d", "ciderd": "cider-d"}


class NamedMetricOptions(TypedDict, total=False):
    """Declare the options of the metrics that are selected by name. None means the default."""

    lowercase: bool
    tokenize: str | None
    order: int | None
    smooth: str | None
    smooth_value: float | None


@dataclass(frozen=True, kw_only=True)
class SystemScore(Score):
    """Hold the score of one system under one metric.

    Attributes:
        interval: The central 95% of the scores on resampled test sets.
        p_value: The two-sided p-value of the difference from the first system.
        sentences: The sentence-level score of each output.
    """

    system: str
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    sentences: FloatArray = field(compare=False, repr=False)


def create_metrics(
    specifications: Sequence[str | Metric], **options: Unpack[NamedMetricOptions]
) -> list[Metric]:
    """Create each named metric with the `options` that it supports, and keep `Metric` objects.

    Raises:
        UnsupportedOptionError: If no named metric supports one of `options`.
    """
    if not specifications:
        raise SeqloomError("metrics must name at least one metric.")
    overrides: dict[str, Any] = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    metrics, descriptions, unused_names = [], [], set(overrides)
    for specification in specifications:
        if isinstance(specification, Metric):
            metrics.append(specification)
            descriptions.append(f"a {type(specification).__name__} object")
            continue
        metric_name = _resolve_metric_name(specification)
        constructor, option_names = _METRICS[metric_name]
        used_names = overrides.keys() & {"lowercase", *option_names}
        metrics.append(constructor(**{name: overrides[name] for name in used_names}))
        descriptions.append(metric_name)
        unused_names -= used_names
    # Scripts pass their language's tokenizer with every metric, as sacreBLEU allows. That is
    # harmless where no metric has a tokenizer to replace.
    if overrides.get("tokenize") in TOKENIZERS and not any(metric.tokenizer for metric in metrics):
        unused_names.discard("tokenize")
    if unused_names:
        raise UnsupportedOptionError(sorted(unused_names), " or ".join(descriptions))
    return metrics


def score_systems(
    system_names: Sequence[str],
    corpora: Sequence[Corpus],
    metrics: Sequence[Metric],
    resampling: Resampling | None = None,
    threads: int | None = None,
) -> list[SystemScore]:
    """Return a score for each system and metric, ordered by system and then by metric."""
    check_texts(metrics, system_names, corpora)
    counts = [  # for each metric, [systems, sentences, columns]
        np.stack([metric.count_corpus(corpus, threads) for corpus in corpora]) for metric in metrics
    ]
    intervals, p_values = resampling.compare_systems(metrics, counts) if resampling else ([], [])
    results = []
    for system_index, (system_name, corpus) in enumerate(zip(system_names, corpora, strict=True)):
        for metric_index, metric in enumerate(metrics):
            rows = counts[metric_index][system_index]
            score = metric.summarize_counts(rows, corpus)
            signature, interval, p_value = score.signature, None, None
            if resampling:
                signature += f"|{resampling.signature}"
                interval = tuple(intervals[metric_index][system_index].tolist())
                if system_index:
                    p_value = float(p_values[metric_index][system_index])
            results.append(
                SystemScore(
                    score.metric,
                    score.score,
                    signature,
                    score.note,
                    score.details,
                    system=system_name,
                    interval=interval,
                    p_value=p_value,
                    sentences=metric.score_sentences(rows),
                )
            )
    return results


def _resolve_metric_name(name: str) -> str:
    name = str(name).strip().lower().replace("_", "-")
    name = _ALIASES.get(name, name)
    check_choice("metric", name, _METRICS)
    return name
