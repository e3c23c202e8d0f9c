"""Creates the training module of a tagger, and scores its validations."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from seqloom.data.spans import OUTSIDE, are_span_tags
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_DOCUMENT_CHARACTERS
from seqloom.tasks.labelling.backend import Probabilities
from seqloom.tasks.labelling.training import (
    LabellingJob,
    LabellingTrainingModule,
    TunedScore,
    create_labelling_module,
)
from seqloom.tasks.tag.decoding import choose_tag_metric, decode_tags

# Unseen names resemble ordinary words, so the most probable tags have low recall. The logit of O
# is lowered by whichever of these gives the best validation F1.
_OUTSIDE_PENALTIES = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)
_MIN_SPANS_TO_TUNE = 50


def create_training_module(job: LabellingJob) -> LabellingTrainingModule:
    split = job.read_split(MAX_DOCUMENT_CHARACTERS, str.split)
    counts, validation_counts = map(_count_tags, [split.training.targets, split.validation.targets])
    lacks_span_tags = are_span_tags(counts) and not are_span_tags(validation_counts)
    if lacks_span_tags or counts.keys().isdisjoint(validation_counts):
        raise SeqloomError("The training and validation data have different kinds of tags.")
    metric_name = choose_tag_metric(list(counts)).name
    return create_labelling_module(job, split, counts, metric_name, _tune_outside_penalty)


def _count_tags(references: Sequence[str]) -> Counter[str]:
    return Counter(" ".join(references).split(" "))


def _tune_outside_penalty(
    labels: list[str], probabilities: list[Probabilities], references: Sequence[str]
) -> TunedScore:
    """Return the best score over `_OUTSIDE_PENALTIES`.

    If `references` has fewer than `_MIN_SPANS_TO_TUNE` spans, the penalty is 0.
    """
    metric, names = choose_tag_metric(labels), np.array(labels, object)

    def score_penalty(penalty: float) -> TunedScore:
        offsets = np.where(names == OUTSIDE, -penalty, 0).astype(np.float32)
        predictions = [
            " ".join(names[tags]) for tags in decode_tags(labels, probabilities, offsets)
        ]
        return TunedScore(metric.score(predictions, references).score, offsets)

    span_count = sum(tag[0] == "B" for tags in references for tag in tags.split(" "))
    if not are_span_tags(labels) or span_count < _MIN_SPANS_TO_TUNE:
        return score_penalty(0.0)
    return max(map(score_penalty, _OUTSIDE_PENALTIES), key=lambda result: result.score)
