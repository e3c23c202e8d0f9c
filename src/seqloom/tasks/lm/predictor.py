"""A trained language model, or an ensemble of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import overload

from seqloom.data.pairs import Pairs
from seqloom.data.schemas import PLAIN_TEXT
from seqloom.evaluation.results import Case, Evaluation, create_evaluation, create_row_cases
from seqloom.inference.generator import Generator, Prediction, warn_unknown_tokens
from seqloom.metrics import Score
from seqloom.tasks.lm.backend import LanguageModelBackend
from seqloom.tasks.lm.spec import LanguageModelSpec
from seqloom.tasks.predictor import (
    EvaluateOptions,
    Inputs,
    PairPredictor,
    PredictionResult,
    PredictOptions,
    PredictorContext,
)
from seqloom.tasks.spec import LoadedModel

_MAX_EXPONENT = 700  # above it, a float overflows


class LanguageModel(PairPredictor[LanguageModelSpec]):
    """Scores and samples lines of text. `seqloom.train` and `seqloom.load` return it."""

    schema = PLAIN_TEXT
    option_names = PairPredictor.option_names | {"temperature", "samples", "seed", "prefix"}

    def __init__(
        self, models: Sequence[LoadedModel[LanguageModelSpec]], context: PredictorContext
    ) -> None:
        super().__init__(models[0].spec, context)
        self._backend = LanguageModelBackend(models, context.device)

    @property
    def field_count(self) -> int:
        return 1  # joined columns are read as one text

    @overload
    def predict(self, inputs: str) -> float: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, inputs: Inputs) -> list[float]: ...

    def predict(self, inputs: str | Inputs) -> float | list[float]:
        """Return the natural log-probability of `inputs`, which is a line or a list of lines."""
        if isinstance(inputs, str):
            return self.score([inputs])[0].log_prob
        return [prediction.log_prob for prediction in self.score(inputs)]

    def score(self, inputs: Inputs) -> list[Prediction]:
        """Return each line with its tokens' log-probabilities, whose mean is its `score`."""
        predictions = self._backend.score_texts(
            self._normalize_inputs(inputs), self.context.threads
        )
        tokens = {token for prediction in predictions for token in prediction.tokens}
        warn_unknown_tokens(tokens - self.spec.target.ids.keys())
        return predictions

    def sample(
        self, prefixes: Iterable[str] = ("",), *, temperature: float = 1.0, seed: int | None = None
    ) -> list[Prediction]:
        """Sample a line that starts with each of `prefixes`, and score only its continuation."""
        raw_prefixes = self._list_inputs(prefixes)
        texts = self._normalize_inputs(raw_prefixes)
        if self.spec.target.units == ("characters",):  # "the " has ended its word; "the" has not
            texts = [
                f"{text} " if text and raw_prefix.endswith(" ") else text
                for text, raw_prefix in zip(texts, raw_prefixes, strict=True)
            ]
        search = replace(self.spec.config.search, beam=1, alpha=1)
        return Generator(self._backend, self.context.threads).sample_outputs(
            texts, search, temperature, seed
        )

    def predict_batch(self, inputs: list[str], options: PredictOptions) -> list[PredictionResult]:
        """When sampling, return `options.samples` results for each input or for no prefix."""
        if not options.is_sampling:
            return list(map(_format_score, inputs, self.score(inputs), strict=True))
        prefixes = [text for text in inputs or [""] for _ in range(options.samples or 1)]
        temperature = 1.0 if options.temperature is None else options.temperature
        samples = self.sample(prefixes, temperature=temperature, seed=options.seed)
        return list(map(_format_sample, prefixes, samples, strict=True))

    def evaluate_examples(self, examples: Pairs, options: EvaluateOptions) -> Evaluation:
        texts = list(dict.fromkeys(examples.sources))
        outputs = dict(zip(texts, self.score(texts), strict=True))
        context = self._create_evaluation_context(examples, "symbols", None)
        return create_evaluation(examples, outputs, self._score_cases, context, create_row_cases)

    def _score_cases(self, cases: list[Case]) -> list[Score]:
        """Compute perplexities. Each line end adds 1 to the token, word and character counts."""
        nats = -sum(case.output.log_prob for case in cases)
        token_count = sum(len(case.output.token_log_probs) for case in cases)
        word_count = sum(case.input.count(" ") + 2 for case in cases)
        character_count = sum(len(case.input) + 1 for case in cases)
        (units,) = self.spec.target.units
        word_perplexity = math.exp(min(nats / word_count, _MAX_EXPONENT))
        return [
            Score(
                "perplexity",
                math.exp(nats / token_count),
                f"unit:{units}",
                f"of {token_count:,} {units}",
            ),
            Score("word_perplexity", word_perplexity, "unit:space-separated"),
            Score("bits_per_character", nats / math.log(2) / character_count, "unit:character"),
        ]


def _format_score(text: str, prediction: Prediction) -> PredictionResult:
    fields = {
        "log_prob": prediction.log_prob,
        "tokens": prediction.tokens,
        "token_log_probs": prediction.token_log_probs,
    }
    return PredictionResult(text, f"{prediction.log_prob:.4f}" if prediction.text else "", fields)


def _format_sample(prefix: str, sample: Prediction) -> PredictionResult:
    fields = sample.to_dict()
    return PredictionResult(prefix, sample.text, {"output": fields.pop("text"), **fields})
