"""The backend of speech models that seqloom trains."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqloom.audio.recording import Recording, Samples
from seqloom.backends.torch import TorchBackend
from seqloom.config import SearchConfig
from seqloom.data.batching import IndexArray
from seqloom.data.mel import FRAMES_PER_SECOND, Spectrogram, compute_recording_spectrogram
from seqloom.data.tokenizer import SPECIAL_TOKEN_COUNT
from seqloom.errors import SeqloomError
from seqloom.inference.generator import PreparedInputs
from seqloom.nn.ctc_prefix import CtcPrefixDecoder
from seqloom.nn.decoder import EnsembleDecoder
from seqloom.nn.speech import BLANK, SUBSAMPLING, SpeechEncoderOutput
from seqloom.tasks.speech.spec import SpeechSpec


def pad_spectrograms(
    spectrograms: Sequence[Spectrogram], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return the frames [N, T, BANDS] and their lengths [N]."""
    tensors = [torch.as_tensor(spectrogram, dtype=torch.float32) for spectrogram in spectrograms]
    frames = nn.utils.rnn.pad_sequence(tensors, batch_first=True).to(device)
    return frames, torch.tensor(list(map(len, tensors)), device=device)


def _encode_spectrograms(
    network: Any, spectrograms: Sequence[Spectrogram], device: torch.device
) -> SpeechEncoderOutput:
    output: SpeechEncoderOutput = network(*pad_spectrograms(spectrograms, device))
    return output


class SpeechBackend(TorchBackend):
    """Runs a speech network for `Generator` and for `FrameDecoder`.

    Its inputs are paths, `Recording`s or keys of `spectrograms`.
    """

    blank = BLANK

    def __init__(
        self,
        spec: SpeechSpec,
        network: Any,
        device: torch.device,
        ctc_weight: float,
        spectrograms: dict[str, Spectrogram] | None = None,
    ) -> None:
        if ctc_weight < 1 and network.decoder is None:
            raise SeqloomError("This model has only a CTC head, so its ctc_weight can only be 1.")
        self._ctc_weight, self._spectrograms = ctc_weight, spectrograms or {}
        heads = self._select_heads(CtcPrefixDecoder(), network.decoder)
        # A bound method here would form a cycle that delays freeing the spectrograms.
        decoder = EnsembleDecoder(heads, partial(_interpolate_log_probs, ctc_weight))
        super().__init__([network], decoder, device)
        self.spec, self.network, self.target, self.rate = spec, network, spec.target, spec.rate
        self.window_seconds = spec.window_seconds
        self.samples_per_frame = SUBSAMPLING * self.rate // FRAMES_PER_SECOND

    @property
    def labels(self) -> list[str]:
        separator = " " if self.target.units == ("symbols",) else ""
        return [""] * SPECIAL_TOKEN_COUNT + [symbol + separator for symbol in self.target.symbols]

    def compute_log_probs(self, samples: Samples) -> np.ndarray:
        output = _encode_spectrograms(
            self.network, [compute_recording_spectrogram(samples, self.rate)], self.device
        )
        return output.log_probs[0].cpu().numpy()

    def prepare_inputs(self, inputs: Sequence[Any], config: SearchConfig) -> PreparedInputs:
        clips = [
            item
            if isinstance(item, Recording) or item in self._spectrograms
            else Recording.from_audio(item)
            for item in inputs
        ]
        frame_counts = [
            FRAMES_PER_SECOND * clip.seconds
            if isinstance(clip, Recording)
            else len(self._spectrograms[clip])
            for clip in clips
        ]
        lengths = np.ceil(np.array(frame_counts) / SUBSAMPLING).astype(np.int64)

        def encode_batch(indices: IndexArray) -> list[Any]:
            spectrograms = [self._load_spectrogram(clips[index]) for index in indices]
            output = _encode_spectrograms(self.network, spectrograms, self.device)
            return self._select_heads(output, output.memory)

        max_lengths = config.compute_max_lengths(lengths)
        return PreparedInputs([[] for _ in clips], lengths, max_lengths, set(), encode_batch)

    def _load_spectrogram(self, clip: Recording | str) -> Spectrogram:
        if isinstance(clip, Recording):
            return compute_recording_spectrogram(clip.read_samples(self.rate), self.rate)
        return self._spectrograms[clip]

    def _select_heads(self, ctc_value: Any, attention_value: Any) -> list[Any]:
        """Return the values of the heads whose weight is not zero."""
        if self._ctc_weight == 1:
            return [ctc_value]
        if self._ctc_weight == 0:
            return [attention_value]
        return [ctc_value, attention_value]


def _interpolate_log_probs(ctc_weight: float, log_probs: list[Tensor]) -> Tensor:
    if len(log_probs) == 1:
        return log_probs[0]
    return ctc_weight * log_probs[0] + (1 - ctc_weight) * log_probs[1]
