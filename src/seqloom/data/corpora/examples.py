"""Define the examples that a corpus reader yields, and convert them to `Pairs`."""

from collections.abc import Sequence
from typing import NamedTuple

from seqloom.audio.segments import Segment
from seqloom.data.pairs import Pairs
from seqloom.data.text import normalize_text
from seqloom.errors import SeqloomError, format_count, format_list, warn


class Example(NamedTuple):
    segment: Segment  # for an image, the whole file
    text: str
    speaker: str = ""


class Corpus(NamedTuple):
    layout: str  # for messages
    directory: str  # where the examples' paths start
    examples: list[Example]


def create_pairs(corpus: Corpus, origin: str, group: str | None) -> Pairs:
    """Normalise the texts, and skip and report unusable examples. `group` is speaker or file."""
    examples = [example._replace(text=normalize_text(example.text)) for example in corpus.examples]
    warn_skipped([e.segment.name for e in examples if not e.text], "example", "with no text")
    invalid_paths = [e.segment.path for e in examples if e.text and not e.segment.is_valid]
    warn_skipped(invalid_paths, "segment", "without a start and a later end")
    if not (examples := [e for e in examples if e.text and e.segment.is_valid]):
        raise SeqloomError(f"There are no usable examples in {origin} ({corpus.layout}).")
    groups = {"file": [example.segment.path for example in examples]}
    if all(example.speaker for example in examples):
        groups["speaker"] = [example.speaker for example in examples]
    if group and group not in groups:
        raise SeqloomError(f"{origin} can be grouped by {' or '.join(groups)}, not by {group}.")
    if group == "file":  # the split must not depend on the working directory
        groups[group] = [
            path.removeprefix(corpus.directory).lstrip("/\\") for path in groups[group]
        ]
    return Pairs(
        origin,
        corpus.layout,
        list(range(1, len(examples) + 1)),
        [example.segment.name for example in examples],
        [example.text for example in examples],
        groups[group] if group else None,
        directory=corpus.directory,
        row_unit="example",
    )


def warn_skipped(names: Sequence[object], noun: str, reason: str) -> None:
    if names:
        warn(
            f"Skipped {format_count(len(names), noun)} {reason}: "
            f"{format_list([*dict.fromkeys(names)])}."
        )
