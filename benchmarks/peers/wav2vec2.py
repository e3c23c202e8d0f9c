"""Compute wav2vec2's log-probabilities for LibriSpeech, which every CTC decoder receives."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.harness import WORK_DIRECTORY, get_audio_directory, read_lines
from seqloom.files import write_atomically

MODEL = "facebook/wav2vec2-base-960h"
CACHE_DIRECTORY = WORK_DIRECTORY / "wav2vec2"


@dataclass(frozen=True)
class Utterance:
    audio: Path
    text: str

    def get_scores_path(self) -> Path:
        """Return the path of a .npy file [frames, labels], which is computed on first use."""
        path = CACHE_DIRECTORY / f"{self.audio.stem}.npy"
        if not path.exists():
            import soundfile
            import torch

            processor, network = _load_model()
            samples, rate = soundfile.read(self.audio, dtype="float32")
            inputs = processor(samples, sampling_rate=rate, return_tensors="pt").input_values
            with torch.inference_mode():
                log_probs = network(inputs).logits[0].log_softmax(-1).numpy()
            with write_atomically(path) as file:
                np.save(file, log_probs)
        return path


def read_utterances(split: str) -> list[Utterance]:
    manifest = get_audio_directory() / f"librispeech/{split}.tsv"
    rows = (line.split("\t") for line in read_lines(manifest))
    return [Utterance(manifest.parent / path, text) for path, text, _ in rows]


def get_labels_path() -> Path:
    """Return the path of a JSON list of the model's labels, which is written on first use."""
    path = CACHE_DIRECTORY / "labels.json"
    if not path.exists():
        vocabulary = _load_model()[0].tokenizer.get_vocab()
        path.write_text(json.dumps(sorted(vocabulary, key=vocabulary.get)), "utf-8")
    return path


@cache
def _load_model():
    from transformers import AutoModelForCTC, AutoProcessor

    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    return AutoProcessor.from_pretrained(MODEL), AutoModelForCTC.from_pretrained(MODEL).eval()
