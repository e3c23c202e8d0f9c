"""A trained caption model, or an ensemble of them."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import batched
from typing import Any, overload

from seqloom.backends.torch import validate_ensemble
from seqloom.data.manifests import IMAGES, drop_errors, filter_usable_pairs
from seqloom.data.pairs import Pairs
from seqloom.data.schemas import CAPTIONS
from seqloom.data.sources import DataFrame
from seqloom.errors import SeqloomError
from seqloom.evaluation.results import Evaluation, create_evaluation
from seqloom.files import StrPath
from seqloom.inference.generator import Generator, Prediction
from seqloom.tasks.caption.backend import CaptionBackend
from seqloom.tasks.caption.features import FeatureCache
from seqloom.tasks.caption.scores import create_summary_metric, score_captions
from seqloom.tasks.caption.spec import CaptionSpec
from seqloom.tasks.predictor import (
    EvaluateOptions,
    PredictionResult,
    PredictOptions,
    PredictorContext,
    SearchPredictor,
)
from seqloom.tasks.spec import LoadedModel

_IMAGES_PER_BATCH = 500  # whose features are held in a temporary file


class Captioner(SearchPredictor[CaptionSpec]):
    """Generates image captions. `seqloom.train` and `seqloom.load` return it."""

    schema, modality = CAPTIONS, IMAGES
    option_names = SearchPredictor.option_names | {"nbest", "attention"}

    def __init__(
        self, models: Sequence[LoadedModel[CaptionSpec]], context: PredictorContext
    ) -> None:
        specs = [model.spec for model in models]
        validate_ensemble(
            [
                {"backbone": spec.backbone, "vocabulary": (spec.target.units, spec.target.symbols)}
                for spec in specs
            ]
        )
        super().__init__(specs[0], context)
        self._networks = [network for model in models for network in model.networks]

    @property
    def generator(self) -> Generator:
        return self._create_generator(self._cached_features)

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, inputs: StrPath, *, beam: int | None = None, alpha: float | None = None
    ) -> str: ...

    @overload
    def predict(
        self,
        inputs: Iterable[StrPath] | DataFrame,
        *,
        beam: int | None = None,
        alpha: float | None = None,
    ) -> list[str | None]: ...

    def predict(
        self,
        inputs: StrPath | Iterable[StrPath] | DataFrame,
        *,
        beam: int | None = None,
        alpha: float | None = None,
    ) -> str | list[str | None] | None:
        """Return the caption of `inputs`, which is an image or a list of images.

        In a list, the result for an unreadable image is None.
        """
        if isinstance(inputs, str | os.PathLike):
            return self.predict([inputs], beam=beam, alpha=alpha)[0]
        nbest_lists = self.search(inputs, beam=beam, alpha=alpha)
        return [outputs[0].text if outputs else None for outputs in nbest_lists]

    def search(
        self,
        inputs: Iterable[StrPath] | DataFrame,
        *,
        beam: int | None = None,
        alpha: float | None = None,
        nbest: int = 1,
        attention: bool = False,
    ) -> list[list[Prediction]]:
        """Return up to `nbest` captions per image, best first. An unreadable image has none."""
        items: list[Any] = (
            [None] if isinstance(inputs, str | os.PathLike) else self._list_inputs(inputs)
        )
        if not all(isinstance(item, str | os.PathLike) for item in items):
            raise SeqloomError("Give a list of the paths of images.")
        options = PredictOptions(beam=beam, alpha=alpha, nbest=nbest, attention=attention)
        return self._search_images([os.fspath(item) for item in items], options)

    def predict_batch(self, inputs: list[str], options: PredictOptions) -> list[PredictionResult]:
        return [
            PredictionResult(
                path,
                "\t".join([path, *(output.text for output in outputs)]) if outputs else None,
                {
                    "output": outputs[0].text if outputs else None,
                    "nbest": [output.to_dict() for output in outputs],
                },
            )
            for path, outputs in zip(inputs, self._search_images(inputs, options), strict=True)
        ]

    def evaluate_examples(self, examples: Pairs, options: EvaluateOptions) -> Evaluation:
        results = self._cached_features.compute_missing(
            examples.sources, self.context.device, self.context.threads
        )
        examples = filter_usable_pairs(examples, usable := drop_errors(results, IMAGES))
        attention = options.keep_details and self.has_attention
        nbest_lists = self._search_nbest(
            self.generator,
            list(usable),
            beam=options.beam,
            alpha=options.alpha,
            attention=attention,
        )
        return create_evaluation(
            examples,
            {path: best for path, (best,) in zip(usable, nbest_lists, strict=True)},
            score_captions,
            self._create_evaluation_context(examples, "words", create_summary_metric()),
        )

    @cached_property
    def _cached_features(self) -> FeatureCache:
        return FeatureCache(self.spec.backbone, persistent=True)

    def _create_generator(self, features: FeatureCache) -> Generator:
        backend = CaptionBackend(self.spec, self._networks, features, self.context.device)
        return Generator(backend, self.context.threads)

    def _search_images(self, paths: list[str], options: PredictOptions) -> list[list[Prediction]]:
        def search_batch(features: FeatureCache) -> list[list[Prediction]]:
            return self._search_nbest(
                self._create_generator(features),
                list(features.keys),
                beam=options.beam,
                alpha=options.alpha,
                nbest=options.nbest,
                attention=options.attention,
            )

        results: dict[str, Any] = {}
        for batch in batched(dict.fromkeys(paths), _IMAGES_PER_BATCH, strict=False):
            features = FeatureCache(self.spec.backbone, persistent=False)
            search_batch(features)  # rejects bad options before the features are computed
            results |= features.compute_missing(batch, self.context.device, self.context.threads)
            results.update(zip(features.keys, search_batch(features), strict=True))
        nbest_lists = self._skip_errors(
            paths, [results[path] for path in paths], strict=options.strict
        )
        return [outputs or [] for outputs in nbest_lists]
