"""Synthesizes utterances of a phrase, near misses and other speech with text-to-speech voices."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from seqloom.audio.negative_text import generate_near_misses, generate_pseudowords
from seqloom.audio.recording import Recording
from seqloom.audio.voices import Voice, open_voice, transcribe_phonemes
from seqloom.data.mel import Spectrogram
from seqloom.detect.events import RATE
from seqloom.detect.streams import Utterance
from seqloom.errors import SeqloomError
from seqloom.tasks.trigger.feature_pool import UtteranceFeatures, extract_features

_UTTERANCE_COUNT, _NEAR_MISS_COUNT, _SENTENCE_COUNT = 70, 100, 30  # per voice, at a scale of 1
_WORDS_PER_SENTENCE = 7
_CODEC_STRIDE = 5
_SLOW_VOICE_SCALE = 0.3


class SyntheticAudio(NamedTuple):
    positives: list[UtteranceFeatures]
    near_misses: list[UtteranceFeatures]
    speech: list[Spectrogram]


def synthesize_audio(
    phrase: str,
    language: str,
    voice_names: Sequence[str],
    *,
    scale: float,
    speech_scale: float,
    seed: int,
    threads: int,
    check_deadline: Callable[[], object],
) -> SyntheticAudio:
    """Synthesize each kind of audio in proportion to `scale`, and speech also to `speech_scale`."""
    if not any(map(str.isalpha, transcribe_phonemes(phrase, language))) or not any(
        map(str.isalpha, phrase)
    ):
        raise SeqloomError(f"The phrase {phrase!r} has no pronounceable letters.")
    voices = [open_voice(name, language, seed) for name in voice_names]

    def synthesize_voice(voice: Voice, voice_index: int) -> SyntheticAudio:
        rng = np.random.default_rng([seed, voice_index])
        voice_scale = scale * _SLOW_VOICE_SCALE if voice.is_slow else scale

        def synthesize_text(text: str) -> Recording:
            check_deadline()
            return voice.synthesize_speech(text, rng)

        def synthesize_utterances(texts: list[str]) -> list[UtteranceFeatures]:
            results = []
            for index, recording in enumerate(map(synthesize_text, texts)):
                with contextlib.suppress(SeqloomError):  # some outputs have no detectable word
                    utterance = Utterance.from_samples(
                        np.pad(recording.read_samples(RATE), RATE // 4), ""
                    )
                    apply_codecs = index % _CODEC_STRIDE == 0
                    results.append(
                        UtteranceFeatures.from_utterance(utterance, apply_codecs=apply_codecs)
                    )
            return results

        pronounce = partial(transcribe_phonemes, language=language)
        similar_phrases = generate_near_misses(
            phrase, round(voice_scale * _NEAR_MISS_COUNT), pronounce, rng
        )
        sentences = [
            generate_pseudowords(_WORDS_PER_SENTENCE, phrase, rng)
            for _ in range(max(2, round(voice_scale * speech_scale * _SENTENCE_COUNT)))
        ]
        speech = [extract_features(synthesize_text(text)) for text in sentences]
        positives = synthesize_utterances([phrase] * round(voice_scale * _UTTERANCE_COUNT))
        return SyntheticAudio(positives, synthesize_utterances(similar_phrases), speech)

    audio = SyntheticAudio([], [], [])
    with ThreadPoolExecutor(threads) as pool:
        for result in pool.map(synthesize_voice, voices, range(len(voices))):
            audio.positives.extend(result.positives)
            audio.near_misses.extend(result.near_misses)
            audio.speech.extend(result.speech)
    return audio
