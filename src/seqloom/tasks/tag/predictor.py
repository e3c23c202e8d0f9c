"""A trained tagger, or an ensemble of them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np

from seqloom.data.batching import IndexArray
from seqloom.data.inputs import open_input, read_input_table
from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs
from seqloom.data.schemas import TAGGING
from seqloom.data.spans import are_span_tags, find_spans
from seqloom.data.tagged.documents import TokenDocument, is_token_document
from seqloom.data.words import contains_clause, convert_to_token, find_word_bounds
from seqloom.errors import SeqloomError, format_line_numbers, format_list, warn
from seqloom.evaluation.results import (
    Case,
    Evaluation,
    create_evaluation,
    create_row_cases,
    score_cases,
)
from seqloom.metrics import Score
from seqloom.metrics.labels import (
    LabelScore,
    TagAccuracy,
    compute_macro_f1,
    score_labels,
    score_span_types,
)
from seqloom.tasks.labelling.backend import Probabilities
from seqloom.tasks.labelling.predictor import LabellingPredictor
from seqloom.tasks.predictor import EvaluateOptions, Inputs, PredictionResult, PredictOptions
from seqloom.tasks.tag.decoding import choose_tag_metric, decode_tags

_TOKEN = re.compile(r"\ufeff*+(\S*[^\s\ufeff])")  # normalisation drops byte-order marks


@dataclass(frozen=True)
class Span:
    """Holds a labelled part of an input. `text` is `input[start:end]`, before normalisation."""

    label: str
    text: str
    start: int
    end: int
    probability: float  # of the least certain of its tags

    def to_dict(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "text": self.text,
            "start": self.start,
            "end": self.end,
            "probability": self.probability,
        }


@dataclass(frozen=True)
class Tagging:
    tokens: list[str]
    tags: list[str]
    spans: list[Span]  # one for each token, if the tags are not BIO

    @property
    def text(self) -> str:
        return " ".join(self.tags)

    def to_dict(self) -> dict[str, Any]:
        spans = [span.to_dict() for span in self.spans]
        return {"output": self.text, "tokens": self.tokens, "tags": self.tags, "spans": spans}


class Tagger(LabellingPredictor):
    """Labels each space-separated token. `seqloom.train` and `seqloom.load` return it."""

    schema = TAGGING

    @property
    def has_span_tags(self) -> bool:
        return are_span_tags(self.labels)

    @property
    def input_columns(self) -> None:
        return None  # they describe rows of tokens, and inputs are rows of sentences

    @overload
    def predict(self, inputs: str) -> list[str]: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, inputs: Inputs) -> list[list[str]]: ...

    def predict(self, inputs: str | Inputs) -> list[str] | list[list[str]]:
        """Return the tags of `inputs`, which is a sentence or a list of sentences.

        A sentence may be a list of tokens.
        """
        if isinstance(inputs, str):
            return self.predict([inputs])[0]
        labels = np.array(self.labels, object)
        return [labels[ids].tolist() for ids in self._decode_tags(self._join_tokens(inputs))[1]]

    def tag(self, inputs: Inputs) -> list[Tagging]:
        """Return each sentence's tokens, tags and spans."""
        lines, has_span_tags, results = self._join_tokens(inputs), self.has_span_tags, []
        for line, probabilities, ids in zip(lines, *self._decode_tags(lines), strict=True):
            tokens, tags = list(_TOKEN.finditer(line)), [self.labels[index] for index in ids]
            tag_probabilities = probabilities[np.arange(len(tags)), ids].tolist()
            spans = list(_locate_spans(line, tokens, tags, tag_probabilities, has_span_tags))
            results.append(Tagging([token[1] for token in tokens], tags, spans))
        return results

    def predict_batch(self, inputs: list[str], options: PredictOptions) -> list[PredictionResult]:
        if not options.json:  # which needs no spans
            lines = map(" ".join, self.predict(inputs))
            return list(map(PredictionResult, inputs, lines, strict=True))
        return [
            PredictionResult(text, tagging.text, tagging.to_dict())
            for text, tagging in zip(inputs, self.tag(inputs), strict=True)
        ]

    def predict_files(
        self, paths: Sequence[str], table: TableOptions, options: PredictOptions
    ) -> Iterator[str]:
        """Yield the output lines. A file with one token per line is returned with its tags."""
        for reader in [open_input(path, table) for path in paths]:
            if not is_token_document(reader, self.labels):
                sentences = read_input_table(reader, table, self.schema, None).columns[0]
                yield from self.predict_lines(sentences, options)
            elif options.json:
                yield from self.predict_lines(TokenDocument(reader).sentences, options)
            else:
                document = TokenDocument(reader)
                tag_lists = self.predict(document.sentences)
                yield from document.format_lines(tag_lists, self.labels, self.spec.columns)

    def evaluate_examples(self, examples: Pairs, options: EvaluateOptions) -> Evaluation:
        reference_tags = set(" ".join(examples.targets).split(" "))
        lacks_spans = self.has_span_tags and not are_span_tags(reference_tags)
        if lacks_spans or reference_tags.isdisjoint(self.labels):
            raise SeqloomError(
                f"The model's tags are {format_list(self.labels)}, and {examples.origin} has "
                f"{format_list(sorted(reference_tags))}. Check its columns."
            )
        outputs = dict(zip(examples.sources, self.tag(examples.sources), strict=True))
        context = self._create_evaluation_context(examples, "tags", choose_tag_metric(self.labels))
        result = create_evaluation(examples, outputs, self._score_cases, context, create_row_cases)
        confusion = Counter(
            pair
            for case in result.cases
            for pair in zip(case.references[0].split(" "), case.output.tags, strict=True)
        )
        return replace(result, labels=self._score_each_label(result.cases), confusion=confusion)

    def _join_tokens(self, inputs: Inputs) -> list[str]:
        lines = []
        for number, item in enumerate(self._list_inputs(inputs), 1):
            if not isinstance(item, str):
                tokens = list(item) if isinstance(item, Iterable) else [item]
                if not all(isinstance(token, str) and token.split() for token in tokens):
                    raise SeqloomError(
                        f"Input {number} is {item!r}, which is not text or its tokens."
                    )
                item = " ".join(map(convert_to_token, tokens))
            lines.append(item)
        return lines

    def _decode_tags(self, lines: list[str]) -> tuple[list[Probabilities], list[IndexArray]]:
        texts = self._normalize_inputs(lines)
        if numbers := [number for number, text in enumerate(texts, 1) if contains_clause(text)]:
            warn(
                "Each token gets one tag, so put spaces between them in "
                f"{format_line_numbers(numbers)}."
            )
        probabilities = self.ensemble.compute_probabilities(texts)
        return probabilities, decode_tags(self.labels, probabilities, self.ensemble.offsets)

    def _score_each_label(self, cases: list[Case]) -> list[LabelScore]:
        outputs = [case.output.text for case in cases]
        references = [case.references[0] for case in cases]
        if self.has_span_tags:
            return score_span_types(outputs, references)
        return score_labels(" ".join(outputs).split(" "), " ".join(references).split(" "))

    def _score_cases(self, cases: list[Case]) -> list[Score]:
        accuracy = score_cases(TagAccuracy(), cases)
        if not self.has_span_tags:
            return [accuracy, compute_macro_f1(self._score_each_label(cases))]
        f1 = score_cases(choose_tag_metric(self.labels), cases)
        details = [Score(name, value, f1.signature) for name, value in f1.details.items()]
        return [f1, *details, accuracy]


def _locate_spans(
    line: str,
    tokens: list[re.Match[str]],
    tags: list[str],
    probabilities: list[float],
    has_span_tags: bool,
) -> Iterator[Span]:
    """Yield the spans of `line`, without the punctuation that is attached to their ends."""
    token_spans = (
        find_spans(tags) if has_span_tags else [(tag, i, i + 1) for i, tag in enumerate(tags)]
    )
    for label, start_index, end_index in token_spans:
        first_token, last_token = tokens[start_index], tokens[end_index - 1]
        start = first_token.start(1) + find_word_bounds(first_token[1])[0]
        end = last_token.start(1) + find_word_bounds(last_token[1])[1]
        yield Span(label, line[start:end], start, end, min(probabilities[start_index:end_index]))
