"""Build a report's gallery of images, captions and per-word attention weights."""

import io
from itertools import pairwise
from typing import Any

import numpy as np

from seqloom.data.images import read_image
from seqloom.evaluation.results import Case, Evaluation
from seqloom.inference.generator import Prediction
from seqloom.report.page import encode_data_url, encode_pixels

_MAX_IMAGES, _THUMBNAIL_PIXELS = 300, 256


def build_gallery(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Return the template data for every n-th image, up to `_MAX_IMAGES` of them."""
    if not (evaluation.context.has_image_inputs and evaluation.cases):
        return []
    stride = 1 + (len(evaluation.cases) - 1) // _MAX_IMAGES
    return list(map(_build_card, evaluation.cases[::stride]))


def _pool_attention_by_word(output: Prediction) -> list[tuple[str, np.ndarray]]:
    """Return each word with the mean of its tokens' attention weights [cells]."""
    if output.attention is None:
        return []
    has_subwords = " " in output.text and any(" " in token for token in output.tokens)
    starts = [
        index
        for index, token in enumerate(output.tokens)
        if index == 0 or not has_subwords or token.startswith(" ")
    ]
    return [
        ("".join(output.tokens[start:end]).strip(), output.attention[start:end].mean(0))
        for start, end in pairwise([*starts, len(output.tokens)])
    ]


def _build_card(case: Case[Prediction]) -> dict[str, Any]:
    from PIL import Image

    buffer = io.BytesIO()
    thumbnail = Image.fromarray(read_image(case.input, _THUMBNAIL_PIXELS, square=False))
    thumbnail.save(buffer, "JPEG", quality=70)
    return {
        "path": case.input,
        "image_url": encode_data_url(buffer.getvalue(), "image/jpeg"),
        "caption": case.output.text,
        "words": [
            (word, encode_pixels(np.rint(255 * weights / weights.max())))
            for word, weights in _pool_attention_by_word(case.output)
        ],
        "references": case.references,
    }
