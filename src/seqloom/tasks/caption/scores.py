"""Caption metrics: on lower-cased words with no punctuation, as in the COCO evaluation."""

from collections.abc import Sequence

import regex

from seqloom.data.words import UNSPACED_SCRIPTS
from seqloom.evaluation.results import Case, score_cases
from seqloom.metrics import Bleu, CiderD, Metric, RougeL, Score

# A letter of a script that has no spaces, a word or number with its inner marks, or 's.
_WORD = regex.compile(
    rf"[{UNSPACED_SCRIPTS}]\p{{M}}*|[^\W{UNSPACED_SCRIPTS}]+(?:-\w+|(?<=\d)[.,:]\d+)*|(?<=\w)'s\b"
)


def normalize_caption(caption: str) -> str:
    return " ".join(_WORD.findall(caption.lower()))


def _add_normalization(metric: Metric, name: str | None = None) -> Metric:
    metric.preprocess, metric.name = normalize_caption, name or metric.name
    metric.signature += "|punctuation:none"
    return metric


def create_summary_metric() -> Metric:
    return _add_normalization(CiderD(lowercase=True))


def score_captions(cases: Sequence[Case]) -> list[Score]:
    bleus = [
        _add_normalization(Bleu(n, tokenize="none", lowercase=True, smooth="none"), f"bleu-{n}")
        for n in range(1, 5)
    ]
    metrics = [*bleus, _add_normalization(RougeL(lowercase=True)), create_summary_metric()]
    distinct_percent = (
        100 * len({normalize_caption(case.output.text) for case in cases}) / len(cases)
    )
    scores = [score_cases(metric, cases) for metric in metrics]
    return [*scores, Score("distinct", distinct_percent, "case:lower|punctuation:none")]
