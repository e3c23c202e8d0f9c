"""Define time-aligned annotations, and choose the tiers that contain the transcription."""

import math
from itertools import pairwise
from typing import NamedTuple

from seqloom.data.columns import split_name
from seqloom.errors import SeqloomError, format_list

_TRANSCRIPTION_WORDS = frozenset(
    "transcription transcript trs tx txt text utterance utterances utt sentence sentences phrase "
    "phrases ort orth orthography orthographic speech ipu".split()
)
_WORD_WORDS = frozenset("word words wd".split())
_OTHER_WORDS = frozenset(
    "translation translations ft fte ftn lit gloss glosses gls ge gn ref id segnum note notes nt "
    "comment comments pos ps mb morph morpheme morphemes phone phones phoneme phonemes syllable "
    "syllables tone tones gesture gestures noise event events speaker".split()
)
_MAX_OVERLAP_FRACTION = 0.25  # speakers take turns; a translation covers the same time again


class Interval(NamedTuple):
    start: float  # in seconds; NaN if the annotation is not aligned
    end: float
    text: str
    speaker: str = ""


class Tier(NamedTuple):
    name: str
    intervals: list[Interval]
    participant: str = ""
    type_name: str = ""  # ELAN's linguistic type


class MediaLink(NamedTuple):
    path: str
    offset: float = 0.0  # the time in the recording, in seconds, at which the annotations start


class Annotations(NamedTuple):
    tiers: list[Tier]
    links: tuple[MediaLink, ...] = ()


def find_tiers(tiers: list[Tier], columns: str) -> list[Tier]:
    """Return the tiers named in `columns`, as in A+B. The name tx also selects tx@SPEAKER."""
    names = {columns, *map(str.strip, columns.split("+"))}
    exact_matches = [tier for tier in tiers if tier.name in names]
    return exact_matches or [tier for tier in tiers if tier.name.partition("@")[0] in names]


def select_tiers(tiers: list[Tier], path: str) -> list[Tier]:
    """Return the transcription tier in `tiers`, or a tier per speaker. Raise if ambiguous."""
    if not (tiers := [tier for tier in tiers if tier.intervals]):
        return []
    ranks = list(map(_rank_tier, tiers))
    best_rank = max(ranks)
    candidates = [tier for tier, rank in zip(tiers, ranks, strict=True) if rank == best_rank]
    participants = {tier.participant for tier in candidates if tier.participant}
    has_known_role = best_rank != 2 or len(participants) == len(candidates)
    if best_rank and (len(candidates) == 1 or (has_known_role and _are_alternating(candidates))):
        return candidates
    raise SeqloomError(
        f"It is not clear which tier of {path} is the transcription: "
        f"{format_list([repr(tier.name) for tier in tiers])}. Name it, as in --columns "
        f"{candidates[0].name!r}, or join one for each speaker with +."
    )


def _rank_tier(tier: Tier) -> int:
    """Rank `tier`: 3 for a transcription, 2 for an unknown role, 1 for words, and otherwise 0."""
    for name in (tier.name.partition("@")[0], tier.type_name):
        words = set(split_name(name))
        if words != {"speaker"}:  # as in "speaker1 - words"
            words.discard("speaker")
        for rank, role_words in [(0, _OTHER_WORDS), (1, _WORD_WORDS), (3, _TRANSCRIPTION_WORDS)]:
            if words & role_words:
                return rank
    return 2


def _are_alternating(tiers: list[Tier]) -> bool:
    times = sorted(
        (interval.start, interval.end)
        for tier in tiers
        for interval in tier.intervals
        if math.isfinite(interval.end - interval.start)
    )
    overlap = sum(max(0, min(first[1], second[1]) - second[0]) for first, second in pairwise(times))
    min_duration = min(sum(i.end - i.start for i in t.intervals if i.end > i.start) for t in tiers)
    return overlap <= _MAX_OVERLAP_FRACTION * min_duration
