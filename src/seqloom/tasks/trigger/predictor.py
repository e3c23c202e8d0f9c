"""A trained wake word model, for recordings. `seqloom.Detector` runs it on a live stream."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self, Unpack, overload

import numpy as np

from seqloom.audio.loading import map_recordings
from seqloom.audio.recording import Audio, Samples, is_single_recording
from seqloom.data.inputs import list_recordings
from seqloom.data.manifests import RECORDINGS
from seqloom.data.options import TableKeywords, TableOptions
from seqloom.data.sources import Data, DataFrame
from seqloom.detect import Detection, Detector
from seqloom.detect.evaluation import DEFAULT_SNRS, TriggerEvaluation, evaluate_detector
from seqloom.detect.events import RATE
from seqloom.detect.streams import Utterance
from seqloom.errors import SeqloomError, check_range
from seqloom.tasks.predictor import (
    EvaluateOptions,
    PredictionResult,
    PredictOptions,
    Predictor,
    PredictorContext,
)
from seqloom.tasks.trigger.inputs import map_utterance_clips, open_background_recordings
from seqloom.tasks.trigger.spec import TriggerSpec


class TriggerModel(Predictor[TriggerSpec, TriggerEvaluation]):
    """Detects a wake word in recordings. `seqloom.train` and `seqloom.load` return it."""

    modality = RECORDINGS
    option_names = frozenset({"threshold", "negatives", "noise", "snr"})

    def __init__(
        self, spec: TriggerSpec, context: PredictorContext, threshold: float | None = None
    ) -> None:
        super().__init__(spec, context)
        self._threshold = threshold

    @cached_property
    def detector(self) -> Detector:
        """Return the detector, opened lazily because under torchrun only rank 0 has its files."""
        return Detector(self.context.name, threshold=self._threshold)

    def open_resources(self) -> None:
        self.detector.reset()

    def with_options(self, **options: Any) -> Self:
        """Return a copy with another `threshold`."""
        return type(self)(self.spec, self.context, **options)

    @overload
    def predict(self, inputs: Audio) -> list[float]: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, inputs: Iterable[Audio] | DataFrame) -> list[list[float] | None]: ...

    def predict(self, inputs: Any) -> list[float] | list[list[float] | None] | None:
        """Return the detection times for `inputs`, which is a recording or a list of recordings.

        In a list, a file that cannot be read gives a warning and None.
        """
        is_single = is_single_recording(inputs)
        time_lists = [
            None if detections is None else [detection.time for detection in detections]
            for detections in self.detect([inputs] if is_single else inputs)
        ]
        return time_lists[0] if is_single else time_lists

    def detect(self, inputs: Iterable[Audio] | DataFrame) -> list[list[Detection] | None]:
        """Return each recording's detections, or None if it cannot be read."""
        return self._detect_inputs(inputs, strict=False)

    def evaluate(
        self,
        data: Data,
        *,
        negatives: Data | None = None,
        noise: Data | None = None,
        snr: float | Sequence[float] = DEFAULT_SNRS,
        **table: Unpack[TableKeywords],
    ) -> TriggerEvaluation:
        """Count misses in the positives `data`, and false alarms in `negatives` and `noise`.

        Each of these arguments is a file, a directory, a table of paths or a list of such sources.
        """
        paths = self.read_examples(data, TableOptions.from_keywords(table))
        options = EvaluateOptions(negatives=negatives, noise=noise, snr=np.ravel(snr).tolist())
        return self.evaluate_examples(paths, options)

    def predict_batch(self, inputs: list[str], options: PredictOptions) -> list[PredictionResult]:
        results = []
        for path, detections in zip(
            inputs, self._detect_inputs(inputs, strict=options.strict), strict=True
        ):
            if detections is None:
                results.append(PredictionResult(path, None, {"output": None, "detections": []}))
                continue
            times = " ".join(f"{detection.time:.2f}" for detection in detections)
            fields = {
                "output": times,
                "detections": [detection.to_dict() for detection in detections],
            }
            results.append(PredictionResult(path, f"{path}\t{times}", fields))
        return results

    def evaluate_examples(self, examples: list[str], options: EvaluateOptions) -> TriggerEvaluation:
        snrs, threads = (
            list(DEFAULT_SNRS if options.snr is None else options.snr),
            self.context.threads,
        )
        for snr in snrs:
            check_range("A signal-to-noise ratio", snr, -30, 100)
        if not examples:
            raise SeqloomError("There are no recordings of the word to evaluate on.")
        negatives = list(open_background_recordings(options.negatives, examples, threads))
        noise = list(open_background_recordings(options.noise, examples, threads))
        utterances = map_utterance_clips(_locate_utterance, examples, threads)
        conditions = evaluate_detector(self.detector, utterances, negatives, noise, snrs, threads)
        return TriggerEvaluation(self.context.name, self.detector.threshold, conditions)

    def _detect_inputs(self, inputs: Any, *, strict: bool) -> list[list[Detection] | None]:
        recordings, detector = list_recordings(inputs, None), self.detector
        results = map_recordings(
            lambda recording: list(detector.detect(recording)),
            recordings,
            RATE,
            self.context.threads,
        )
        return self._skip_errors(
            [recording.name for recording in recordings], results, strict=strict
        )


def _locate_utterance(samples: Samples, path: str) -> Utterance:
    """Use the whole clip if the word cannot be located, because skipping it would hide a miss."""
    try:
        return Utterance.from_samples(samples, path)
    except SeqloomError:
        return Utterance(samples, 0, len(samples))
