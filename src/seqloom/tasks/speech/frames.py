"""Transcribes recordings with the CTC decoder, and aligns a text's words to them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from seqloom import ctc
from seqloom.audio.recording import Recording
from seqloom.backends.torch import map_batches
from seqloom.ctc.alignment import AlignmentError
from seqloom.data.text import normalize_text
from seqloom.tasks.speech.transcription import TimedWord, Transcription
from seqloom.tasks.speech.windows import AcousticModel, stream_ctc_frames


class FrameDecoder:
    def __init__(self, model: AcousticModel, threads: int, is_spaced: bool, **options: Any) -> None:
        """Create a `ctc.Decoder` with `options` for the labels of `model`."""
        self._model, self._threads, self._separator = model, threads, " " if is_spaced else ""
        self._decoder = ctc.Decoder(model.labels, blank=model.blank, **options)

    def transcribe_recordings(
        self, recordings: Sequence[Recording], beam: int | None
    ) -> list[Transcription]:
        decoder = self._decoder if beam is None else self._decoder.using(beam=beam)

        def decode_recording(index: int) -> Transcription:
            stream, recording = decoder.stream(), recordings[index]
            words = [
                w
                for frames in stream_ctc_frames(self._model, recording)
                for w in stream.feed(frames)
            ]
            timed_words = self._add_timestamps([*words, *stream.rest()], recording)
            text = normalize_text(self._separator.join(word.text for word in timed_words))
            return Transcription(text, seconds=recording.seconds, words=timed_words)

        return self._map_recordings(decode_recording, recordings, Transcription(""))

    def align_words(
        self, recordings: Sequence[Recording], texts: Sequence[str]
    ) -> list[list[TimedWord]]:
        """Return the timed words of each of `texts`; no words if its labels need more frames."""

        def align_recording(index: int) -> list[TimedWord]:
            frames = np.concatenate(list(stream_ctc_frames(self._model, recordings[index])))
            try:
                words = self._decoder.align(frames, texts[index]).words if texts[index] else []
            except AlignmentError:
                return []
            return self._add_timestamps(words, recordings[index])

        return self._map_recordings(align_recording, recordings, [])

    def _add_timestamps(self, words: Iterable[ctc.Word], recording: Recording) -> list[TimedWord]:
        def convert_to_seconds(frame: int) -> float:
            return round(
                min(frame * self._model.samples_per_frame / self._model.rate, recording.seconds), 3
            )

        return [
            TimedWord(w.text, convert_to_seconds(w.start), convert_to_seconds(w.end), w.confidence)
            for w in words
        ]

    def _map_recordings[Result](
        self, function: Callable[[int], Result], recordings: Sequence[Recording], default: Result
    ) -> list[Result]:
        lengths = np.array([round(r.seconds * self._model.rate) for r in recordings], np.int64)
        device = self._model.device
        return map_batches(
            lambda indices: list(map(function, indices)),
            lengths,
            lengths,
            1,
            default,
            device,
            self._threads,
        )
