"""Warn about texts whose score follows the standard definition but is misleading."""

import re
from collections.abc import Sequence

import numpy as np

from seqloom.data.words import UNSPACED_SCRIPTS
from seqloom.errors import format_count, format_line_numbers, warn
from seqloom.metrics.base import Corpus, Metric, TextArray

_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED_SCRIPTS}]")
# Whitespace that these tokenizers, like the peers that they follow, do not treat as one separator.
_IRREGULAR_WHITESPACE = {
    "jiwer": re.compile(r"\S[^\S ]\S"),
    "coco": re.compile(r"[^\S ]|^ |  | $"),
}
_SUBWORD_MARK = re.compile(r"\w@@ |▁\w|\w ##\w")  # of BPE, SentencePiece and WordPiece
_DETACHED_PUNCTUATION = re.compile(r"\S [.,](?: |$)")
_ATTACHED_PUNCTUATION = re.compile(r"\w[.,](?: |$)")
_SAMPLE_LINES, _SAMPLE_LINE_CHARACTERS, _SAMPLE_CHARACTERS = 200, 2_000, 50_000
_MIN_SUBWORD_LINE_FRACTION = 0.1


def check_texts(
    metrics: Sequence[Metric], system_names: Sequence[str], corpora: Sequence[Corpus]
) -> None:
    """Run all checks on `corpora`, which has one corpus per system, with the same references."""
    _check_blank_references(corpora[0])
    _check_tokenization(metrics, system_names, corpora)
    for metric in metrics:
        _check_word_boundaries(metric, system_names, corpora)


def _check_blank_references(corpus: Corpus) -> None:
    has_text = np.fromiter(map(bool, map(str.strip, corpus.references.tolist())), bool)
    is_blank = ~np.logical_or.reduceat(has_text, corpus.reference_offsets)
    if line_numbers := (1 + np.flatnonzero(is_blank)).tolist():
        warn(
            f"The references are blank for {len(line_numbers):,} of "
            f"{format_count(len(corpus), 'output')} ({format_line_numbers(line_numbers)}). Any "
            "word in those outputs counts as an error."
        )


def _check_tokenization(
    metrics: Sequence[Metric], system_names: Sequence[str], corpora: Sequence[Corpus]
) -> None:
    reference_evidence = _detect_tokenization(corpora[0].references)
    expects_plain_text = any(metric.tokenizer in ("13a", "intl") for metric in metrics)
    for name, corpus in zip(system_names, corpora, strict=True):
        evidence = _detect_tokenization(corpus.outputs)
        if evidence and evidence != reference_evidence:
            warn(
                f"The text of {name} looks tokenised ({evidence}), unlike the references, which "
                "can lower its score. Detokenise it first."
            )
        elif evidence and expects_plain_text:
            warn(
                f"The text of {name} and the references look tokenised ({evidence}), so the score "
                "is not comparable with those of plain text. Detokenise both, or pass --tokenize "
                "none."
            )


def _detect_tokenization(texts: TextArray) -> str | None:
    """Return the evidence that `texts` are tokenized, or None."""
    sample = [text[:_SAMPLE_LINE_CHARACTERS] for text in _sample_lines(texts)]
    subword_count, detached_count, attached_count = (
        sum(1 for text in sample if pattern.search(text))
        for pattern in (_SUBWORD_MARK, _DETACHED_PUNCTUATION, _ATTACHED_PUNCTUATION)
    )
    if subword_count > _MIN_SUBWORD_LINE_FRACTION * len(sample):
        return "it has subword marks"
    if detached_count > max(2 * attached_count, len(sample) / 4):
        return "it has spaces before full stops or commas"
    return None


def _check_word_boundaries(
    metric: Metric, system_names: Sequence[str], corpora: Sequence[Corpus]
) -> None:
    """Warn if unspaced text or irregular whitespace makes `metric` split words incorrectly."""
    if metric.tokenizer in (None, "zh", "char"):
        return
    references = corpora[0].references
    sample = " ".join(_sample_lines(references))[:_SAMPLE_CHARACTERS]
    if len(_UNSPACED_CHARACTER.findall(sample)) > max(5 * sample.count(" "), len(sample) / 2):
        warn(
            f"The references have few spaces, so {metric.name} treats whole phrases as words. "
            "Pass --tokenize zh for Chinese, or --tokenize char."
        )
    elif pattern := _IRREGULAR_WHITESPACE.get(metric.tokenizer or ""):
        outputs = zip(system_names, (corpus.outputs for corpus in corpora), strict=True)
        for name, texts in [*outputs, ("the references", references)]:
            # U+0020 is the only printable whitespace, and this test is faster than the pattern.
            candidates = (text for text in texts if not text.isprintable() or "  " in f" {text} ")
            if line_count := sum(1 for text in candidates if text and pattern.search(text)):
                warn(
                    "Tabs, no-break or extra spaces change the words of "
                    f"{format_count(line_count, 'line')} of {name} for {metric.name}, as is "
                    "standard. --tokenize none treats any whitespace as one space."
                )


def _sample_lines(texts: TextArray) -> TextArray:
    return texts[:: len(texts) // _SAMPLE_LINES + 1]
