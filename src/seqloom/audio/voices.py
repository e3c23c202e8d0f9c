"""Synthesize speech with espeak-ng or with Piper voices."""

import io
import json
import os
import shutil
import subprocess
import unicodedata
import wave
from pathlib import Path
from typing import Protocol

import numpy as np

from seqloom.audio.recording import Recording
from seqloom.errors import SeqloomError, check_extra

ESPEAK = "espeak"
ENGLISH_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")

_PIPER_REPOSITORY = "rhasspy/piper-voices"
_SEED_RANGE = 1 << 24  # an operator's seed is a float32
_VARIANTS = [*(f"m{n}" for n in range(1, 8)), *(f"f{n}" for n in range(1, 6)), "klatt", "klatt2"]


class Voice(Protocol):
    is_slow: bool

    def synthesize_speech(self, text: str, rng: np.random.Generator) -> Recording:
        """Synthesize `text` with random prosody."""


def open_voice(name: str, language: str, seed: int) -> Voice:
    return _EspeakVoice(language) if name == ESPEAK else _PiperVoice(name, seed)


def transcribe_phonemes(text: str, language: str) -> str:
    """Return espeak-ng's IPA transcription of `text`."""
    return " ".join(_run_espeak(text, "-q", "--ipa", "-v", language).decode().split())


class _EspeakVoice:
    is_slow = False

    def __init__(self, language: str) -> None:
        self._language = language

    def synthesize_speech(self, text: str, rng: np.random.Generator) -> Recording:
        voice = f"{self._language}+{rng.choice(_VARIANTS)}"
        prosody_flags = "-s", str(rng.integers(115, 190)), "-p", str(rng.integers(20, 85))
        content = _run_espeak(text, "--stdout", "-v", voice, *prosody_flags)
        with wave.open(io.BytesIO(content)) as file:  # 16-bit mono
            samples = np.frombuffer(file.readframes(len(content)), np.int16)
            return Recording.from_audio((samples, file.getframerate()))


class _PiperVoice:
    """Synthesizes with a Piper voice, given by its hub name or the path of its .onnx file."""

    def __init__(self, name: str, seed: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._config = json.loads(_get_piper_file(name, ".json").read_bytes())
            self.is_slow: bool = self._config["audio"].get("quality") == "high"
            graph = _load_seeded_graph(_get_piper_file(name, ""), seed)
            self._session = onnxruntime.InferenceSession(graph, options)
        except SeqloomError:
            raise
        except Exception as error:  # the hub's client and the runtime share no base
            reason = str(error).strip().partition("\n")[0][:200]
            raise SeqloomError(
                f"Cannot load the voice {name}: {reason} With no network, use --voices {ESPEAK}."
            ) from error

    def synthesize_speech(self, text: str, rng: np.random.Generator) -> Recording:
        config, ids_by_phoneme = self._config, self._config["phoneme_id_map"]
        transcription = transcribe_phonemes(text, config["espeak"]["voice"]) + str(
            rng.choice(list(".,!?"))
        )
        symbols = [
            symbol
            for symbol in unicodedata.normalize("NFD", transcription)
            if symbol in ids_by_phoneme
        ]
        ids = [
            phoneme_id
            for symbol in ["^", *symbols]
            for phoneme_id in ids_by_phoneme[symbol] + ids_by_phoneme["_"]
        ]
        ids += ids_by_phoneme["$"]
        inputs = {
            "input": np.array([ids]),
            "input_lengths": np.array([len(ids)]),
            # Piper's noise scale, length scale and duration noise scale.
            "scales": rng.uniform((0.4, 0.9, 0.5), (0.9, 1.5, 1.1)).astype(np.float32),
        }
        if config["num_speakers"] > 1:
            inputs["sid"] = rng.integers(config["num_speakers"], size=1)
        samples = self._session.run(None, inputs)[0].ravel()
        return Recording.from_audio((samples, config["audio"]["sample_rate"]))


def _load_seeded_graph(path: Path, seed: int) -> bytes:
    """Return the ONNX graph at `path` with a seed on each random operator.

    `onnxruntime.set_seed` would give the same values, but it changes the whole process.
    """
    import onnx

    model = onnx.load(path)
    operators = (node for node in model.graph.node if node.op_type != "Constant")
    for index, node in enumerate(operators):
        has_seed = any(attribute.name == "seed" for attribute in node.attribute)
        if node.op_type.startswith("Random") and not has_seed:
            node_seed = float((seed + index) % _SEED_RANGE)
            node.attribute.append(onnx.helper.make_attribute("seed", node_seed))
    return bytes(model.SerializeToString())


def _get_piper_file(name: str, suffix: str) -> Path:
    if name.endswith(".onnx") or os.sep in name:
        return Path(name + suffix)
    if len(parts := name.split("-")) != 3:
        raise SeqloomError(
            f"A voice is {ESPEAK}, a Piper name such as {ENGLISH_VOICES[0]}, or an .onnx file; "
            f"not {name!r}."
        )
    check_extra("hub", "A Piper voice from the hub", "huggingface_hub")
    from huggingface_hub import hf_hub_download

    directory = "/".join([parts[0].partition("_")[0], *parts])
    return Path(hf_hub_download(_PIPER_REPOSITORY, f"{directory}/{name}.onnx{suffix}"))


def _run_espeak(text: str, *flags: str) -> bytes:
    if not (program := shutil.which("espeak-ng")):
        raise SeqloomError("--phrase needs the program espeak-ng: apt install espeak-ng")
    command = [program, "-b", "1", *flags, "--stdin"]  # -b 1: the text is UTF-8
    process = subprocess.run(command, input=f"{text}\n".encode(), capture_output=True)
    if process.returncode:
        reason = process.stderr.decode(errors="replace").strip()
        raise SeqloomError(f"espeak-ng failed: {reason} espeak-ng --voices lists its languages.")
    return process.stdout
