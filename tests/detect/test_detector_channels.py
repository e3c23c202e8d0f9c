"""Check the streaming detector on stereo input."""

from pathlib import Path

import numpy as np
import pytest

from seqloom import Detector
from seqloom.data.tunes import TUNE, performance

pytest.importorskip("onnxruntime")

GRAPH = min((Path(__file__).parents[1] / "fixtures").rglob("detector.onnx"))


def test_opposite_phase_stereo_gives_the_detections_of_mono():
    samples, _ = performance([TUNE, (3, 1), TUNE], np.random.default_rng(0))
    expected = [item.time for item in Detector(GRAPH, threshold=0.2).listen([samples])]
    chunks = np.array_split(np.stack([samples, -samples], 1), 77)
    actual = [item.time for item in Detector(GRAPH, threshold=0.2).listen(chunks)]
    assert actual == expected != []
