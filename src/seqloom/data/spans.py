"""Convert between token spans and tags such as B-PER, I-PER and O."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

OUTSIDE = "O"

_SPAN_TAG = re.compile("O|[BIMESLU]([-_].+)?")


class TokenSpan(NamedTuple):
    kind: str
    start: int
    end: int


def is_span_tag(tag: str) -> bool:
    return _SPAN_TAG.fullmatch(tag) is not None


def are_span_tags(tags: Iterable[str]) -> bool:
    """Return whether `tags` mark spans. Single-letter tags, such as U and L, require a B tag."""
    distinct_tags = set(tags) - {OUTSIDE}
    is_marked = not distinct_tags or "B" in distinct_tags or max(map(len, distinct_tags)) > 1
    return is_marked and all(map(is_span_tag, distinct_tags))


def find_spans(tags: Sequence[str]) -> list[TokenSpan]:
    """Decode BIO, IOB1, BIOES, BMES or BILOU tags. As in conlleval, a stray I starts a span."""
    spans: list[TokenSpan] = []
    is_open = False
    for index, tag in enumerate(tags):
        if tag == OUTSIDE:
            is_open = False
            continue
        prefix, kind = tag[0], tag[2:]
        if is_open and prefix in "IMEL" and spans[-1].kind == kind:
            spans[-1] = spans[-1]._replace(end=index + 1)
        else:
            spans.append(TokenSpan(kind, index, index + 1))
        is_open = prefix in "BIM"
    return spans


def format_span_tag(prefix: str, kind: str) -> str:
    return f"{prefix}-{kind}" if kind else prefix


def convert_to_bio(tags: Sequence[str]) -> list[str]:
    bio_tags = [OUTSIDE] * len(tags)
    for kind, start, end in find_spans(tags):
        bio_tags[start:end] = [format_span_tag("B", kind)] + [format_span_tag("I", kind)] * (
            end - start - 1
        )
    return bio_tags
