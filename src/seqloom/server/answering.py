"""Runs a batch of clients' inputs through a model. Their text is never used as a path."""

import json
import os
import tempfile
from typing import Any

from seqloom.audio.recording import Recording
from seqloom.data.manifests import RECORDINGS
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_REQUEST_AUDIO_SECONDS
from seqloom.tasks.predictor import PredictOptions, Predictor


def predict_texts(
    model: Predictor[Any, Any], texts: list[str], options: PredictOptions
) -> list[str]:
    """Return a JSON object for each text, as `predict --json` prints it."""
    return list(model.predict_lines(texts, options))


def predict_uploads(
    model: Predictor[Any, Any], contents: list[bytes], options: PredictOptions
) -> list[str]:
    """Return a JSON object, without an `input` key, for each file in `contents`."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [os.path.join(directory, f"input {index + 1}") for index in range(len(contents))]
        try:
            for path, content in zip(paths, contents, strict=True):
                with open(path, "wb") as file:
                    file.write(content)
            if model.modality is RECORDINGS:
                _validate_duration(paths)
            results = model.predict_batch(paths, options)
        except SeqloomError as error:
            raise SeqloomError(str(error).replace(directory + os.sep, "")) from error
    return [json.dumps(result.fields) for result in results]


def _validate_duration(paths: list[str]) -> None:
    """Raise if the total duration of `paths` exceeds `MAX_REQUEST_AUDIO_SECONDS`.

    Decoding stops at that limit, because a small file can contain days of silence.
    """
    remaining_seconds = float(MAX_REQUEST_AUDIO_SECONDS)
    for path in paths:
        remaining_seconds -= Recording.from_audio(path).measure_seconds(remaining_seconds)
        if remaining_seconds < 0:
            raise SeqloomError(f"A request may hold {MAX_REQUEST_AUDIO_SECONDS} s of sound.")
