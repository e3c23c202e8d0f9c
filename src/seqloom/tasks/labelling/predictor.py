"""The base class of classifiers and taggers."""

from collections.abc import Sequence

from seqloom.limits import MAX_DOCUMENT_CHARACTERS
from seqloom.tasks.labelling.backend import LabellingEnsemble
from seqloom.tasks.labelling.spec import LabellingSpec
from seqloom.tasks.predictor import PairPredictor, PredictorContext
from seqloom.tasks.spec import LoadedModel


class LabellingPredictor(PairPredictor[LabellingSpec]):
    max_input_length = MAX_DOCUMENT_CHARACTERS

    def __init__(
        self, models: Sequence[LoadedModel[LabellingSpec]], context: PredictorContext
    ) -> None:
        super().__init__(models[0].spec, context)
        self.ensemble = LabellingEnsemble(models, context.device, context.threads)
        self.labels = self.spec.labels
