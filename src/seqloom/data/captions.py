"""Read captions from a table, COCO or Karpathy JSON, or a directory of images and .txt files."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from seqloom.audio.segments import Segment
from seqloom.data.corpora.examples import Corpus, Example, create_pairs
from seqloom.data.corpora.sidecars import read_caption_files
from seqloom.data.manifests import IMAGES, list_files, locate_manifest_files, resolve_pair_paths
from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs, read_pairs
from seqloom.data.schemas import CAPTIONS
from seqloom.data.sources import Data, get_first_path, get_single_path
from seqloom.data.text import decode_text, get_format_suffix, read_bytes
from seqloom.errors import SeqloomError

# Karpathy's file holds all splits. Each purpose reads the first of its splits that the file has.
TRAINING_SPLITS, VALIDATION_SPLITS, TEST_SPLITS = ("train",), ("val",), ("test", "val")


def read_captions(
    data: Data,
    options: TableOptions,
    group: str | None = None,
    trained_on: str | None = None,
    *,
    splits: Sequence[str] = TRAINING_SPLITS,
) -> Pairs:
    if (path := get_single_path(data)) and (corpus := _read_corpus(path, options.encoding, splits)):
        pairs = create_pairs(corpus, path, group)
    else:
        pairs = read_pairs(data, options, group, trained_on, schema=CAPTIONS)
        pairs = resolve_pair_paths(pairs, get_first_path(data), IMAGES)
    return replace(pairs, noun="caption")


def _read_corpus(path: str, encoding: str, splits: Sequence[str]) -> Corpus | None:
    """Return the corpus at `path`, or None if `path` is a plain table."""
    if os.path.isdir(path):
        return read_caption_files(list_files(path), path, encoding)
    if get_format_suffix(path) != ".json":
        return None
    text = decode_text(read_bytes(path), path, encoding)
    try:
        document = json.loads(text)
    except ValueError:
        return None  # it may be JSON Lines
    except RecursionError as error:
        raise SeqloomError(f"{path} is nested too deeply to be a captions file.") from error
    if not isinstance(document, dict) or not document.keys() & {"annotations", "images"}:
        return None
    try:
        if "annotations" in document:
            layout, rows = "COCO's format", _read_coco_rows(document)
        else:
            layout, rows = _read_karpathy_rows(document["images"], splits)
        if not all(isinstance(cell, str) for row in rows for cell in row):
            raise TypeError("a file name or a caption is not a string")
    except (KeyError, TypeError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise SeqloomError(f"{path} is not COCO's or Karpathy's format: {reason}.") from error
    directory, paths = locate_manifest_files([name for name, _ in rows], path, IMAGES)
    examples = [Example(Segment(p), text) for p, (_, text) in zip(paths, rows, strict=True)]
    return Corpus(layout, directory, examples)


def _read_coco_rows(document: Any) -> list[tuple[str, str]]:
    names = {image["id"]: image["file_name"] for image in document["images"]}
    return [(names[entry["image_id"]], entry["caption"]) for entry in document["annotations"]]


def _read_karpathy_rows(images: Any, splits: Sequence[str]) -> tuple[str, list[tuple[str, str]]]:
    """Return a description and the rows of `images`. By convention, restval maps to train."""
    names = (image.get("split", "train").strip().lower() for image in images)
    image_splits = ["train" if name == "restval" else name for name in names]
    if unknown_splits := set(image_splits) - {"train", "val", "test"}:
        raise TypeError(f"the split {min(unknown_splits)!r} is not train, restval, val or test")
    split = next((name for name in splits if name in image_splits), None)
    if split is None and len(set(image_splits)) > 1:
        raise KeyError(f"a {splits[0]} split")
    rows = [
        (
            os.path.join(image.get("filepath", ""), image["filename"]),
            sentence["raw"] if "raw" in sentence else " ".join(sentence["tokens"]),
        )
        for image, image_split in zip(images, image_splits, strict=True)
        if split in (None, image_split)
        for sentence in image["sentences"]
    ]
    return f"Karpathy's format, {split} split" if split else "Karpathy's format", rows
