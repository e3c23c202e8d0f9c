"""Detect a wake word in a stream and evaluate the detector, without importing torch."""

from seqloom.detect.detector import Detection, Detector

__all__ = ["Detection", "Detector"]
