"""Read SubRip (.srt) and WebVTT (.vtt) subtitles.

pysubs2 is not used: it appends WebVTT's cue identifiers and comments to the previous cue's text.
"""

import html
import math
import re
from itertools import pairwise

from seqloom.audio.segments import parse_seconds
from seqloom.data.corpora.tiers import Annotations, Interval, Tier
from seqloom.data.text import get_format_suffix, read_lines
from seqloom.errors import SeqloomError

_TIMING = re.compile(r"(\d+:[\d:.,]+)\s*-+>\s*(\S*)")
_SRT_MARKUP = re.compile(r"</?(?:[ibus]|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}", re.IGNORECASE)
_VTT_MARKUP = re.compile(r"<rt>[^<]*|<[^<>]*>")  # <rt> holds a pronunciation guide
_VTT_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]+)>")


def read_subtitles(path: str, encoding: str) -> Annotations:
    lines = [line.removeprefix("\ufeff").rstrip("\r") for line in read_lines(path, encoding)]
    is_vtt = get_format_suffix(path) == ".vtt"
    timings = [(i, match) for i, line in enumerate(lines) if (match := _TIMING.match(line.strip()))]
    limits = [*(index for index, _ in timings[1:]), len(lines)]
    intervals = []
    for (index, timing), limit in zip(timings, limits, strict=False):
        start, end = map(parse_seconds, timing.groups())
        if math.isnan(end - start):
            raise SeqloomError(f"{path}, line {index + 1}, does not give a start and an end time.")
        body = lines[index + 1 : limit]
        if is_vtt and "" in body:
            body = body[: body.index("")]  # then come comments and the next cue's identifier
        elif limit < len(lines) and body and body[-1].strip().isdecimal():
            body.pop()  # the next cue's number
        if any(_TIMING.search(line) for line in body):
            raise SeqloomError(f"{path} has a malformed timing line after line {index + 1}.")
        markup = "\n".join(body)
        text = html.unescape(_VTT_MARKUP.sub("", markup)) if is_vtt else _SRT_MARKUP.sub("", markup)
        if text := text.strip():
            voice = _VTT_VOICE.search(markup)
            intervals.append(Interval(start, end, text, voice[1].strip() if voice else ""))
    rolled_count = sum(
        "\n" in current.text
        and current.text.partition("\n")[0] == previous.text.rpartition("\n")[2]
        for previous, current in pairwise(intervals)
    )
    if rolled_count > max(1, len(intervals) / 4):
        raise SeqloomError(
            f"{path} has rolling captions: each cue repeats a line that was spoken before it."
        )
    return Annotations([Tier("", intervals)])
