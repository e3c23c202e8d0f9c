"""Implement `seqloom export`."""

import logging

import seqloom
from seqloom.cli.options import Flag

logger = logging.getLogger(__name__)


def export(model: str, /, *, out: str, overwrite: Flag = False) -> None:
    """Write a text, speech or trigger model's network as an ONNX file.

    Args:
        model: A model directory.
        out: A name that ends in .onnx.
        overwrite: Replace that file.
    """
    seqloom.export(model, out, overwrite=overwrite)
    logger.info(f"Wrote {out}.")
