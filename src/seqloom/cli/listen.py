"""Implement `seqloom listen`."""

import json
import logging
import sys
from io import BufferedIOBase
from typing import Annotated, cast

from cyclopts import Parameter

from seqloom.cli.options import Flag
from seqloom.detect import Detector, live
from seqloom.detect.events import RATE
from seqloom.errors import SeqloomError

logger = logging.getLogger(__name__)


def listen(
    model: str,
    audio: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    mic: Flag = False,
    rate: int | None = None,
    threshold: float | None = None,
) -> None:
    """Print a line of JSON as soon as the trigger word is detected.

    Args:
        model: A trigger model's directory, or its ONNX file.
        audio: A recording, or - for raw 16-bit mono samples on standard input.
        mic: Listen to the default microphone, until Ctrl-C.
        rate: The sample rate of the raw samples or the microphone; by default 16000.
        threshold: A probability that overrides the threshold from training.
    """
    if mic and audio:
        raise SeqloomError("Give a recording or --mic, not both.")
    detector = Detector(model, rate=RATE if rate is None else rate, threshold=threshold)
    if mic:
        logger.info("Listening. End with Ctrl-C.")
        detections = detector.listen(live.read_microphone(detector.rate))
    elif audio not in (None, "-"):
        if rate:
            raise SeqloomError("A recording states its own rate; drop --rate.")
        detections = detector.detect(audio)
    elif sys.stdin.isatty():
        raise SeqloomError("Give a recording, raw samples on standard input, or --mic.")
    else:
        detections = detector.listen(live.read_raw_samples(cast(BufferedIOBase, sys.stdin.buffer)))
    for detection in detections:
        print(json.dumps(detection.to_dict()), flush=True)
