"""A speech model's result for one recording, and its subtitles."""

import html
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from seqloom.errors import check_choice
from seqloom.inference.generator import Prediction

_MAX_LINE_CHARACTERS, _MAX_CUE_SECONDS, _MAX_PAUSE_SECONDS = 42, 6.0, 0.8
_END_PADDING_SECONDS = 0.4  # a word's last label comes before its end


@dataclass(frozen=True)
class TimedWord:
    text: str
    start: float  # in seconds
    end: float
    confidence: float

    def to_dict(self) -> dict[str, str | float]:
        return {
            "text": self.text,
            "start": self.start,
            "end": self.end,
            "confidence": self.confidence,
        }


@dataclass(frozen=True)
class Transcription(Prediction):
    seconds: float = 0.0
    words: list[TimedWord] = field(default_factory=list)  # empty unless requested
    spectrogram: np.ndarray | None = field(default=None, compare=False, repr=False)  # for a report

    @classmethod
    def from_prediction(
        cls, prediction: Prediction, seconds: float, words: list[TimedWord]
    ) -> Self:
        return cls(
            prediction.text,
            prediction.score,
            prediction.log_prob,
            prediction.tokens,
            prediction.token_log_probs,
            prediction.cut_off,
            seconds=seconds,
            words=words,
        )

    def subtitles(self, format: str = "srt") -> str:
        """Format the words as SubRip subtitles or, if `format` is "vtt", as WebVTT."""
        check_choice("format", format, ("srt", "vtt"))
        is_vtt, cues = format == "vtt", list(self._split_cues())
        separator = " " if " " in self.text else ""
        blocks = ["WEBVTT\n"] if is_vtt else []
        limits = [*(cue[0].start for cue in cues[1:]), self.seconds]
        for number, (cue, limit) in enumerate(zip(cues, limits, strict=False), 1):
            times = cue[0].start, max(cue[-1].end, min(cue[-1].end + _END_PADDING_SECONDS, limit))
            text = textwrap.fill(separator.join(word.text for word in cue), _MAX_LINE_CHARACTERS)
            span = " --> ".join(_format_timestamp(time, "." if is_vtt else ",") for time in times)
            blocks.append(f"{number}\n{span}\n{html.escape(text, False) if is_vtt else text}\n")
        return "\n".join(blocks)

    def _split_cues(self) -> Iterator[list[TimedWord]]:
        cue: list[TimedWord] = []
        for word in self.words:
            if cue and (
                word.start - cue[-1].end > _MAX_PAUSE_SECONDS
                or word.end - cue[0].start > _MAX_CUE_SECONDS
                or sum(len(cue_word.text) + 1 for cue_word in (*cue, word))
                > 1.8 * _MAX_LINE_CHARACTERS
            ):
                yield cue
                cue = []
            cue.append(word)
        if cue:
            yield cue


def _format_timestamp(seconds: float, decimal_mark: str) -> str:
    total_seconds, milliseconds = divmod(round(1_000 * seconds), 1_000)
    hours, minutes = divmod(total_seconds // 60, 60)
    return f"{hours:02}:{minutes:02}:{total_seconds % 60:02}{decimal_mark}{milliseconds:03}"
