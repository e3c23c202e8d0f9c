"""A speech model, trained by seqloom or from Hugging Face."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from seqloom.audio.loading import load_batches, map_recordings
from seqloom.audio.recording import Audio, Recording, is_single_recording, open_recordings
from seqloom.data.inputs import list_recordings
from seqloom.data.manifests import RECORDINGS, drop_errors, filter_usable_pairs
from seqloom.data.mel import FLOOR, Spectrogram, compute_recording_spectrogram
from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs
from seqloom.data.sources import Data, DataFrame
from seqloom.errors import SeqloomError, format_count, format_list, warn
from seqloom.evaluation.results import Evaluation, create_evaluation, score_cases
from seqloom.inference.generator import Generator
from seqloom.metrics import Cer, ExactMatch, Wer
from seqloom.tasks.predictor import (
    EvaluateOptions,
    PredictionResult,
    PredictOptions,
    PredictorContext,
    SearchPredictor,
)
from seqloom.tasks.spec import LoadedModel, ModelSpec
from seqloom.tasks.speech.backend import SpeechBackend
from seqloom.tasks.speech.scores import select_summary_metric
from seqloom.tasks.speech.spec import SpeechConfig, SpeechSpec
from seqloom.tasks.speech.transcription import Transcription
from seqloom.tasks.speech.windows import AcousticModel

if TYPE_CHECKING:
    from seqloom.tasks.speech.frames import FrameDecoder

_MAX_SPECTROGRAM_SECONDS = 40  # of a recording that a report draws


class Recognizer(SearchPredictor[ModelSpec[SpeechConfig]]):
    """Transcribes recordings. `seqloom.train` and `seqloom.load` return it.

    A model trained by seqloom decodes a short recording by beam search over tokens. A long
    recording, a Hugging Face model, a language model and hotwords use the CTC decoder.
    """

    modality = RECORDINGS
    option_names = SearchPredictor.option_names | {"subtitles", "ctc_weight", "lm", "hotwords"}

    def __init__(
        self,
        spec: ModelSpec[SpeechConfig],
        context: PredictorContext,
        backend: AcousticModel,
        decoder_options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(spec, context)
        self._backend, self._decoder_options = backend, decoder_options or {}
        self._metric = select_summary_metric(backend.labels)

    @classmethod
    def from_model(cls, model: LoadedModel[SpeechSpec], context: PredictorContext) -> Self:
        backend = SpeechBackend(
            model.spec, model.networks[0], context.device, model.spec.config.ctc_weight
        )
        return cls(model.spec, context, backend)

    def with_options(self, *, ctc_weight: float | None = None, **decoder_options: Any) -> Self:
        """Return a copy with another `ctc_weight`, or with keywords of `seqloom.ctc.Decoder`."""
        backend, spec = self._backend, self.spec
        if ctc_weight is not None:
            if decoder_options or not isinstance(backend, SpeechBackend):
                raise SeqloomError("--ctc-weight does not go with --lm, --hotwords or a hub model.")
            spec = replace(spec, config=spec.config.update({"ctc_weight": ctc_weight}))
            backend = SpeechBackend(backend.spec, backend.network, backend.device, ctc_weight)
        return type(self)(spec, self.context, backend, self._decoder_options | decoder_options)

    @property
    def generator(self) -> Generator:
        return Generator(self._require_search_backend(), self.context.threads)

    @property
    def supported_options(self) -> frozenset[str]:
        """Return the options, without alpha for the CTC decoder, which has no length penalty."""
        return self.option_names if self._search_backend else self.option_names - {"alpha"}

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, inputs: Audio, *, beam: int | None = None, alpha: float | None = None
    ) -> str: ...

    @overload
    def predict(
        self,
        inputs: Iterable[Audio] | DataFrame,
        *,
        beam: int | None = None,
        alpha: float | None = None,
    ) -> list[str | None]: ...

    def predict(
        self,
        inputs: Audio | Iterable[Audio] | DataFrame,
        *,
        beam: int | None = None,
        alpha: float | None = None,
    ) -> str | list[str | None] | None:
        """Return the transcript of `inputs`, which is a recording or a list of recordings.

        A recording is a path, or samples and their rate.
        In a list, a file that cannot be read gives a warning and None.
        """
        is_single = is_single_recording(inputs)
        options = PredictOptions(beam=beam, alpha=alpha)
        results = self._transcribe_inputs(
            [inputs] if is_single else inputs, options, is_timed=False
        )
        texts = [None if result is None else result.text for result in results]
        return texts[0] if is_single else texts

    def transcribe(
        self,
        inputs: Iterable[Audio] | DataFrame,
        *,
        beam: int | None = None,
        alpha: float | None = None,
    ) -> list[Transcription | None]:
        """Return each recording's text with its timed words, or None if it cannot be read."""
        return self._transcribe_inputs(
            inputs, PredictOptions(beam=beam, alpha=alpha), is_timed=True
        )

    def predict_batch(self, inputs: list[str], options: PredictOptions) -> list[PredictionResult]:
        if options.subtitles and (len(inputs) != 1 or options.json):
            raise SeqloomError("--subtitles prints the subtitles of one recording, and no JSON.")
        is_timed = options.json or options.subtitles is not None
        results = []
        for path, result in zip(
            inputs, self._transcribe_inputs(inputs, options, is_timed=is_timed), strict=True
        ):
            if result is None:
                results.append(
                    PredictionResult(path, None, {"output": None, "seconds": None, "words": []})
                )
                continue
            line = (
                result.subtitles(options.subtitles)
                if options.subtitles
                else f"{path}\t{result.text}"
            )
            words = [word.to_dict() for word in result.words]
            fields = {"output": result.text, "seconds": result.seconds, "words": words}
            results.append(PredictionResult(path, line, fields))
        return results

    def read_examples(self, data: Data, table: TableOptions, group: str | None = None) -> Pairs:
        """Read `data`. If the model generates only one case, convert the references to it."""
        pairs = super().read_examples(data, table, group)
        alphabet = "".join(
            label for label in self._backend.labels if not label.startswith(("<", "["))
        )
        if alphabet.isupper() or alphabet.islower():
            convert_case = str.upper if alphabet.isupper() else str.lower
            pairs = replace(pairs, targets=list(map(convert_case, pairs.targets)))
        symbols = {
            character for text in pairs.targets for character in text if not character.isalpha()
        }
        if unknown_symbols := sorted(symbols - {*alphabet, " "}):
            quoted_symbols = format_list(list(map(repr, unknown_symbols)))
            warn(f"The model cannot write {quoted_symbols}; each is an error.")
        return pairs

    def evaluate_examples(self, examples: Pairs, options: EvaluateOptions) -> Evaluation:
        names = list(dict.fromkeys(examples.sources))
        results = self._transcribe_recordings(
            open_recordings(names),
            PredictOptions(beam=options.beam, alpha=options.alpha),
            is_timed=options.keep_details,
            with_spectrograms=options.keep_details,
        )
        transcriptions = drop_errors(dict(zip(names, results, strict=True)), RECORDINGS)
        examples = filter_usable_pairs(examples, transcriptions)
        metrics = [Wer(tokenize="none"), Cer(), ExactMatch()]
        units = "words" if self._has_words else "characters"
        return create_evaluation(
            examples,
            transcriptions,
            lambda cases: [score_cases(metric, cases) for metric in metrics],
            self._create_evaluation_context(examples, units, self._metric),
        )

    @property
    def _has_words(self) -> bool:
        return self._metric.name == "word_accuracy"

    @property
    def _search_backend(self) -> SpeechBackend | None:
        """Return the backend if short recordings are decoded by beam search over tokens."""
        if isinstance(self._backend, SpeechBackend) and not self._decoder_options:
            return self._backend
        return None

    @cached_property
    def _frame_decoder(self) -> FrameDecoder:
        from seqloom.tasks.speech.frames import FrameDecoder  # Numba is slow to import

        return FrameDecoder(
            self._backend, self.context.threads, self._has_words, **self._decoder_options
        )

    def _require_search_backend(self) -> SpeechBackend:
        if self._search_backend is None:
            raise SeqloomError("diagnose does not cover hub speech models, --lm or --hotwords.")
        return self._search_backend

    def _prepare_diagnosis(self, pairs: Pairs) -> tuple[Recognizer, Pairs]:
        """Compute the spectrograms once, because a diagnosis searches each recording many times."""
        backend, names = self._require_search_backend(), list(dict.fromkeys(pairs.sources))

        def compute_spectrogram(clip: Recording) -> Spectrogram | None:
            is_long = clip.measure_seconds(backend.window_seconds) > backend.window_seconds
            return (
                None
                if is_long
                else compute_recording_spectrogram(clip.read_samples(backend.rate), backend.rate)
            )

        clips = open_recordings(names)
        results = map_recordings(compute_spectrogram, clips, backend.rate, self.context.threads)
        usable = drop_errors(dict(zip(names, results, strict=True)), RECORDINGS)
        spectrograms = {name: frames for name, frames in usable.items() if frames is not None}
        pairs = filter_usable_pairs(pairs, usable)
        reason = f"over {backend.window_seconds} s, which this model decodes in windows"
        pairs = pairs.skip_rows([name not in spectrograms for name in pairs.sources], reason)
        cached_backend = SpeechBackend(
            backend.spec, backend.network, backend.device, self.spec.config.ctc_weight, spectrograms
        )
        return Recognizer(self.spec, self.context, cached_backend), pairs

    def _transcribe_inputs(
        self, inputs: Any, options: PredictOptions, *, is_timed: bool
    ) -> list[Transcription | None]:
        recordings = list_recordings(inputs, self.spec.columns)
        results = self._transcribe_recordings(recordings, options, is_timed=is_timed)
        names = [recording.name for recording in recordings]
        return self._skip_errors(names, results, strict=options.strict)

    def _transcribe_recordings(
        self,
        recordings: list[Recording],
        options: PredictOptions,
        *,
        is_timed: bool,
        with_spectrograms: bool = False,
    ) -> list[Transcription | SeqloomError]:
        results: dict[int, Transcription | SeqloomError] = {}
        for batch in load_batches(recordings, self._backend.rate, self.context.threads):
            results |= {i: error for i, error in batch.items() if isinstance(error, SeqloomError)}
            clips = {i: clip for i, clip in batch.items() if isinstance(clip, Recording)}
            outputs = self._transcribe_batch(list(clips.values()), options, is_timed=is_timed)
            if with_spectrograms:
                outputs = list(map(self._add_spectrogram, outputs, clips.values(), strict=True))
            results.update(zip(clips, outputs, strict=True))
        return [results[index] for index in range(len(recordings))]

    def _transcribe_batch(
        self, recordings: list[Recording], options: PredictOptions, *, is_timed: bool
    ) -> list[Transcription]:
        search, results = self.resolve_search_config(options.beam, options.alpha), {}
        if backend := self._search_backend:
            clips = [clip for clip in recordings if clip.seconds <= backend.window_seconds]
            outputs = [best for (best,) in self.generator.search(clips, search)]
            texts = [output.text for output in outputs]
            word_lists = (
                self._frame_decoder.align_words(clips, texts) if is_timed else [[]] * len(clips)
            )
            has_custom_search = (
                options.alpha is not None
                or self.spec.config.ctc_weight != backend.spec.config.ctc_weight
            )
            if has_custom_search and (long_count := len(recordings) - len(clips)):
                warn(
                    f"CTC alone, with no alpha, decodes {format_count(long_count, 'recording')} of "
                    f"over {backend.window_seconds} s."
                )
            for clip, output, words in zip(clips, outputs, word_lists, strict=True):
                results[clip] = Transcription.from_prediction(output, clip.seconds, words)
        elif options.alpha is not None:
            raise SeqloomError(
                "The CTC decoder does not normalise by length, so it has no --alpha."
            )
        if remaining := [recording for recording in recordings if recording not in results]:
            transcriptions = self._frame_decoder.transcribe_recordings(remaining, options.beam)
            results.update(zip(remaining, transcriptions, strict=True))
        return [results[recording] for recording in recordings]

    def _add_spectrogram(self, transcription: Transcription, recording: Recording) -> Transcription:
        """Attach the spectrogram as bytes [bands, frames / 2], with the highest band first."""
        if recording.seconds > _MAX_SPECTROGRAM_SECONDS:
            return transcription
        rate = self._backend.rate
        levels = (
            1
            - compute_recording_spectrogram(recording.read_samples(rate), rate)[::2].T[::-1] / FLOOR
        )
        return replace(transcription, spectrogram=(255 * levels.clip(0, 1) ** 2).astype(np.uint8))
