"""Represent time ranges of a recording, named as in W3C Media Fragments: talk.wav#t=1.5,3."""

import math
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

_SEGMENT_NAME = re.compile(r"(.+)#t=(\d+(?:\.\d+)?)(?:,(\d+(?:\.\d+)?))?", re.DOTALL)
_TIMESTAMP = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+(?:e[-+]?\d+)?|\d+\.)", re.IGNORECASE)


class Segment(NamedTuple):
    path: str
    start: float = 0.0  # in seconds
    end: float = math.inf

    @classmethod
    def parse_name(cls, name: str) -> Self:
        """Parse `name` as a segment. If `name` is an existing path, select the whole file."""
        match = _SEGMENT_NAME.fullmatch(name)
        if not match or os.path.exists(name):
            return cls(name)
        return cls(match[1], float(match[2]), float(match[3] or math.inf))

    @property
    def is_whole_file(self) -> bool:
        return self.start == 0 and self.end == math.inf

    @property
    def is_valid(self) -> bool:
        """Return False for a negative, reversed, empty or NaN range."""
        return 0 <= self.start < self.end

    @property
    def name(self) -> str:
        if self.is_whole_file:
            return self.path
        if not self.is_valid:
            return f"{self.path}#t=0,0"  # reading it raises
        times = [self.start] if self.end == math.inf else [self.start, self.end]
        return f"{self.path}#t=" + ",".join(f"{abs(t):.6f}".rstrip("0").rstrip(".") for t in times)


def create_segments(paths: Sequence[str], columns: Mapping[str, Sequence[str]]) -> list[Segment]:
    """Return a segment for each of `paths`, from any start, end, offset and duration `columns`.

    A duration without a start is ignored. Incomplete times give an invalid segment.
    """
    segments = []
    for index, path in enumerate(paths):
        cells = {name: column[index].strip() for name, column in columns.items()}
        start_cell = cells.get("start") or cells.get("offset")
        start = parse_seconds(start_cell or "")
        if cells.get("end"):
            has_start_column = "start" in cells or "offset" in cells
            segment = Segment(path, start if has_start_column else 0, parse_seconds(cells["end"]))
        elif not start_cell:
            segment = Segment(path)
        elif "duration" in cells or "end" in cells:
            segment = Segment(path, start, start + parse_seconds(cells.get("duration", "")))
        else:
            segment = Segment(path, start)
        segments.append(segment)
    return segments


def parse_seconds(text: str) -> float:
    """Parse `text` such as 62.5, 62,5, 1:02.5 or 00:01:02,500. Return NaN if it is invalid."""
    if not (match := _TIMESTAMP.fullmatch(unicodedata.normalize("NFKC", text).strip())):
        return math.nan
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3_600 * hours + 60 * minutes + seconds
