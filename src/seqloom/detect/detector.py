"""Run the streaming wake word detector on ONNX Runtime."""

import copy
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from seqloom.audio.recording import (
    Audio,
    Recording,
    Samples,
    StreamDownmixer,
    check_rate,
    scale_samples,
)
from seqloom.data.mel import BANDS, MelStream
from seqloom.detect.events import (
    RATE,
    REFRACTORY_STEPS,
    STEP_FRAMES,
    STEPS_PER_SECOND,
    Logits,
    compute_probability,
    find_event_steps,
)
from seqloom.errors import SeqloomError, check_extra
from seqloom.files import StrPath, get_committed_path
from seqloom.model_directory import CONFIG, DETECTOR_GRAPH, DamagedModelError, ModelDirectory

GRAPH_KIND, GRAPH_FORMAT = "trigger", 1  # in the graph's metadata

_MAX_BLOCK_SAMPLES = 6_400  # larger temporary arrays cause page faults in each block
_FLUSH_SECONDS = 0.4  # of silence, as a word is reported only after its end


class Detection(NamedTuple):
    """Holds the time and the probability of one detection."""

    time: float  # in seconds since the start, or the last reset
    probability: float

    def to_dict(self) -> dict[str, float]:
        return {"time": self.time, "probability": self.probability}


class Detector:
    """Accepts audio in chunks of any size, and reports each utterance of the wake word once.

    Args:
        model: A trigger model's directory, or its ONNX file.
        rate: The sample rate of the audio passed to `feed`, in Hz.
        threshold: A probability that overrides the threshold chosen in training.
    """

    def __init__(self, model: StrPath, *, rate: int = RATE, threshold: float | None = None) -> None:
        check_extra("audio", "Listening", "onnxruntime", "soxr")
        check_rate(rate, "the stream")
        self._session = _create_session(Path(model))
        self.rate: int = rate
        self.logit_threshold = float(self._session.get_modelmeta().custom_metadata_map["threshold"])
        if threshold is not None:
            if not 0 < threshold < 1:
                raise SeqloomError(f"The threshold is between 0 and 1, not {threshold}.")
            self.logit_threshold = math.log(threshold / (1 - threshold))
        self.reset()

    @property
    def threshold(self) -> float:
        return compute_probability(self.logit_threshold)

    def reset(self) -> None:
        """Clear the stream state, and restart the time at 0."""
        import soxr

        self._resampler = None if self.rate == RATE else soxr.ResampleStream(self.rate, RATE, 1)
        self._downmixer, self._mel = StreamDownmixer(), MelStream(RATE, STEP_FRAMES)
        self._state = np.zeros(self._session.get_inputs()[1].shape, np.float32)
        self._step_count, self._last_active_step = 0, -REFRACTORY_STEPS - 1

    def create_stream(self) -> Self:
        """Return a reset 16 kHz detector that shares this network and threshold."""
        detector = copy.copy(self)
        detector.rate = RATE
        detector.reset()
        return detector

    def feed(self, samples: ArrayLike) -> list[Detection]:
        """Return the detections that `samples` complete.

        `samples` are floats or integers, [frames] or [frames, channels], at the detector's `rate`.
        """
        first_step, logits = self._step_count, self.compute_logits(samples)
        if not len(logits) or logits.max() < self.logit_threshold:
            return []
        steps = find_event_steps(logits, self.logit_threshold, self._last_active_step - first_step)
        self._last_active_step = first_step + int(
            np.flatnonzero(logits >= self.logit_threshold)[-1]
        )
        return [
            Detection(
                (first_step + step + 1) / STEPS_PER_SECOND, compute_probability(float(logits[step]))
            )
            for step in steps
        ]

    def listen(self, chunks: Iterable[ArrayLike]) -> Iterator[Detection]:
        """Yield the detections in `chunks`, then feed silence to flush a word at the very end."""
        for chunk in chunks:
            yield from self.feed(chunk)
        yield from self.feed(np.zeros(round(_FLUSH_SECONDS * self.rate), np.float32))

    def detect(self, audio: Audio | Recording) -> Iterator[Detection]:
        """Yield the detections in a whole recording, without changing this detector's stream."""
        recording = audio if isinstance(audio, Recording) else Recording.from_audio(audio)
        return self.create_stream().listen(recording.iterate_blocks(RATE))

    def compute_logits(self, samples: ArrayLike) -> Logits:
        """Advance the stream as `feed` does, and return the logit of each completed 40 ms step."""
        floats = scale_samples(samples)
        if not math.isfinite(floats.sum()):
            raise SeqloomError("Some samples are not finite numbers.")
        if len(floats) <= _MAX_BLOCK_SAMPLES:
            return self._process_block(floats)
        blocks = np.split(floats, range(_MAX_BLOCK_SAMPLES, len(floats), _MAX_BLOCK_SAMPLES))
        return np.concatenate(list(map(self._process_block, blocks)))

    def _process_block(self, samples: Samples) -> Logits:
        samples = self._downmixer.downmix_chunk(samples)
        frames = self._mel.feed(
            self._resampler.resample_chunk(samples) if self._resampler else samples
        )
        if not len(frames):
            return np.empty(0, np.float32)
        scores, self._state = self._session.run(None, {"frames": frames, "state": self._state})
        logits: Logits = scores
        self._step_count += len(logits)
        return logits


def _create_session(model: Path) -> Any:
    import onnxruntime

    graph = get_committed_path(model, DETECTOR_GRAPH) if model.is_dir() else model
    if not graph.is_file():
        reason = f"it has no {DETECTOR_GRAPH}" if model.is_dir() else "there is no such directory"
        raise SeqloomError(f"{model} is not a trigger model: {reason}.")
    files = ModelDirectory(model)  # the graph also works alone, without a checksum
    content = files.read_file(DETECTOR_GRAPH) if files.has_file(CONFIG) else graph.read_bytes()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise SeqloomError(f"{graph} is damaged, or is not an ONNX file.") from error
    metadata = session.get_modelmeta().custom_metadata_map
    if metadata.get("task") != GRAPH_KIND:
        raise SeqloomError(f"{model} is not one of seqloom's trigger models.")
    if int(metadata["seqloom_format"]) > GRAPH_FORMAT:
        raise SeqloomError(f"{model} has a newer format than this seqloom reads. Upgrade seqloom.")
    inputs = {
        "frames": np.zeros((STEP_FRAMES, BANDS), np.float32),
        "state": np.zeros(session.get_inputs()[1].shape, np.float32),
    }
    outputs = [*session.run(None, inputs), float(metadata["threshold"])]
    if not all(np.isfinite(output).all() for output in outputs):
        raise DamagedModelError(graph, "its weights hold NaN or infinity")
    return session
