"""A trained translation model, or an ensemble of them."""

from collections.abc import Iterable, Sequence
from itertools import batched, takewhile
from typing import Any, NamedTuple, Self, overload

import numpy as np
import torch

from seqloom.backends.torch import TorchBackend, validate_ensemble
from seqloom.config import SearchConfig
from seqloom.data.batching import IndexArray, PackedSequences
from seqloom.data.pairs import Pairs
from seqloom.data.text import FIELD_SEPARATOR, normalize_text
from seqloom.errors import SeqloomError
from seqloom.evaluation.results import Evaluation, create_evaluation, score_cases
from seqloom.inference.generator import GenerationBackend, Generator, Prediction, PreparedInputs
from seqloom.metrics import Bleu, ChrF, ErrorRate, ExactMatch
from seqloom.nn.decoder import EnsembleDecoder
from seqloom.tasks.predictor import (
    EvaluateOptions,
    Inputs,
    PredictionResult,
    PredictOptions,
    PredictorContext,
    SearchPredictor,
    choose_metric,
    validate_length,
)
from seqloom.tasks.spec import LoadedModel, ModelSpec
from seqloom.tasks.translate.spec import TranslationConfig, TranslationSpec


class EnsembleMember(NamedTuple):
    """Holds one network of an ensemble, with the spec of its model."""

    spec: TranslationSpec
    network: Any  # a Seq2Seq


class TranslationBackend(TorchBackend):
    """Runs one or more encoder-decoder networks for `Generator`."""

    def __init__(self, members: Sequence[EnsembleMember], device: torch.device) -> None:
        validate_ensemble(
            [
                {
                    "number of input columns": len(spec.source.units),
                    "output vocabulary": (spec.target.units, spec.target.symbols),
                }
                for spec, _ in members
            ]
        )
        networks = [member.network for member in members]
        decoders = [network.decoder for network in networks]
        decoder = EnsembleDecoder(decoders) if len(members) > 1 else decoders[0]
        super().__init__(networks, decoder, device)
        self.members, self.spec = members, members[0].spec
        self.target = self.spec.target

    def prepare_inputs(self, inputs: Sequence[str], config: SearchConfig) -> PreparedInputs:
        """Tokenise `inputs` for each member, and report the first member's tokens."""
        tokens = {
            tokenizer: [tokenizer.split(text) if text else [] for text in inputs]
            for tokenizer in {member.spec.source for member in self.members}
        }
        ids = {
            tokenizer: PackedSequences.from_lists(map(tokenizer.encode, token_lists))
            for tokenizer, token_lists in tokens.items()
        }

        def encode_batch(indices: IndexArray) -> Any:
            outputs = [
                network.encode(
                    torch.as_tensor(ids[spec.source].pad_rows(indices), device=self.device)
                )
                for spec, network in self.members
            ]
            return outputs if len(outputs) > 1 else outputs[0]

        source = self.spec.source
        lengths = ids[source].lengths  # including END
        return PreparedInputs(
            tokens[source],
            np.where(lengths > 1, lengths, 0),
            config.compute_max_lengths(lengths - 1),
            set().union(*tokens[source]) - source.ids.keys(),
            encode_batch,
        )

    def find_copyable_indices(self, source_tokens: list[str]) -> list[int]:
        if not any(spec.config.network.copy for spec, _ in self.members):
            return []
        first_field = takewhile(lambda token: token != FIELD_SEPARATOR, source_tokens)
        return [i for i, token in enumerate(first_field) if token not in self.spec.source.ids]


class Translator(SearchPredictor[ModelSpec[TranslationConfig]]):
    """Maps text to text. `seqloom.train` and `seqloom.load` return it."""

    option_names = SearchPredictor.option_names | {
        "nbest",
        "attention",
        "temperature",
        "samples",
        "seed",
    }

    def __init__(
        self,
        spec: ModelSpec[TranslationConfig],
        context: PredictorContext,
        backend: GenerationBackend,
    ) -> None:
        super().__init__(spec, context)
        self._generator = Generator(backend, context.threads)

    @classmethod
    def from_models(
        cls, models: Sequence[LoadedModel[TranslationSpec]], context: PredictorContext
    ) -> Self:
        members = [
            EnsembleMember(model.spec, network) for model in models for network in model.networks
        ]
        return cls(models[0].spec, context, TranslationBackend(members, context.device))

    @property
    def generator(self) -> Generator:
        return self._generator

    @property
    def field_count(self) -> int:
        return 1 + self.spec.config.source_units.count("+")

    @property
    def parameter_count(self) -> int:
        return self.generator.backend.parameter_count

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, inputs: str, *, beam: int | None = None, alpha: float | None = None
    ) -> str: ...

    @overload
    def predict(
        self, inputs: Inputs, *, beam: int | None = None, alpha: float | None = None
    ) -> list[str]: ...

    def predict(
        self, inputs: str | Inputs, *, beam: int | None = None, alpha: float | None = None
    ) -> str | list[str]:
        """Return the best output for `inputs`, which is a text or a list of texts."""
        if isinstance(inputs, str):
            return self.predict([inputs], beam=beam, alpha=alpha)[0]
        return [outputs[0].text for outputs in self.search(inputs, beam=beam, alpha=alpha)]

    def search(
        self,
        inputs: Inputs,
        *,
        beam: int | None = None,
        alpha: float | None = None,
        nbest: int = 1,
        attention: bool = False,
    ) -> list[list[Prediction]]:
        """Return up to `nbest` distinct outputs for each input, best first.

        The beam is widened to `nbest` if it is narrower.
        """
        texts = self._normalize_inputs(inputs)
        return self._search_nbest(
            self.generator, texts, beam=beam, alpha=alpha, nbest=nbest, attention=attention
        )

    def sample(
        self,
        inputs: Inputs,
        *,
        temperature: float = 1.0,
        seed: int | None = None,
        alpha: float | None = None,
    ) -> list[Prediction]:
        """Return a random output for each input, with its scores at temperature 1."""
        texts = self._normalize_inputs(inputs)
        return self.generator.sample_outputs(
            texts, self.resolve_search_config(1, alpha), temperature, seed
        )

    def score(
        self,
        inputs: Inputs,
        outputs: Iterable[str | Prediction],
        *,
        alpha: float | None = None,
    ) -> list[Prediction]:
        """Score `outputs` by the search objective; -inf if the model cannot generate an output.

        A subword model can tokenise one text in several ways. A string is scored in its default
        tokenisation, and a `Prediction` in that of its `tokens`.
        """
        texts = self._normalize_inputs(inputs)
        targets = [
            self._tokenize_output(output, number) for number, output in enumerate(outputs, 1)
        ]
        if isinstance(outputs, str) or len(targets) != len(texts):
            raise SeqloomError(
                f"Give a list with one output for each of the {len(texts):,} inputs."
            )
        return self.generator.score_outputs(texts, targets, self.resolve_search_config(1, alpha))

    def predict_batch(self, inputs: list[str], options: PredictOptions) -> list[PredictionResult]:
        nbest_lists: Iterable[Sequence[Prediction]]
        if options.is_sampling:
            sample_count = options.samples or 1
            samples = self.sample(
                [text for text in inputs for _ in range(sample_count)],
                temperature=1.0 if options.temperature is None else options.temperature,
                seed=options.seed,
                alpha=options.alpha,
            )
            nbest_lists = batched(samples, sample_count, strict=True)
        else:
            nbest_lists = self.search(
                inputs,
                beam=options.beam,
                alpha=options.alpha,
                nbest=options.nbest,
                attention=options.attention,
            )
        return [
            PredictionResult(
                text,
                "\t".join(output.text for output in outputs),
                {
                    "output": outputs[0].text,
                    "source_tokens": outputs[0].source_tokens,
                    "nbest": [output.to_dict() for output in outputs],
                },
            )
            for text, outputs in zip(inputs, nbest_lists, strict=True)
        ]

    def evaluate_examples(self, examples: Pairs, options: EvaluateOptions) -> Evaluation:
        texts = list(dict.fromkeys(examples.sources))
        attention = options.keep_details and self.has_attention
        nbest_lists = self.search(
            texts, beam=options.beam, alpha=options.alpha, attention=attention
        )
        (units,) = self.generator.backend.target.units
        summary_metric = choose_metric(examples.targets, units)
        if units == "subwords":
            is_unspaced = sum(" " in text for text in examples.targets) < len(examples) / 2
            units = "characters" if is_unspaced else "words"
        metrics = [Bleu(), ChrF(), ExactMatch(), ErrorRate(characters=units == "characters")]
        return create_evaluation(
            examples,
            {text: best for text, (best,) in zip(texts, nbest_lists, strict=True)},
            lambda cases: [score_cases(metric, cases) for metric in metrics],
            self._create_evaluation_context(examples, units, summary_metric),
        )

    def _tokenize_output(self, output: str | Prediction, number: int) -> Prediction:
        if isinstance(output, Prediction):
            return output
        if not isinstance(output, str):
            raise SeqloomError(f"Output {number} is {output!r}; give one text for each input.")
        validate_length(text := normalize_text(output), f"Output {number}")
        return Prediction(text, tokens=self.generator.backend.target.split(text))
