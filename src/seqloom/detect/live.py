"""Read live audio from a pipe or from the microphone."""

from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from seqloom.errors import SeqloomError, check_extra, warn

_MAX_READ_BYTES, _CHUNK_SECONDS = 1 << 16, 0.08
_CONTAINER_SIGNATURES = (b"RIFF", b"fLaC", b"OggS", b"ID3")


def read_raw_samples(stream: BufferedIOBase) -> Iterator[np.ndarray]:
    """Yield little-endian 16-bit mono samples from `stream` as soon as they are available."""
    buffer = stream.read(4)
    if buffer.startswith(_CONTAINER_SIGNATURES):
        raise SeqloomError(
            "Standard input holds an audio file, not raw samples. Give the file's name, or ask "
            "the recorder for raw output, as in: arecord -t raw -f S16_LE -r 16000"
        )
    while chunk := stream.read1(_MAX_READ_BYTES):
        buffer += chunk
        yield np.frombuffer(buffer, "<i2", len(buffer) // 2)
        buffer = buffer[len(buffer) // 2 * 2 :]


def read_microphone(rate: int) -> Iterator[np.ndarray]:
    check_extra("audio", "The microphone", "sounddevice")
    try:
        import sounddevice
    except OSError as error:
        raise SeqloomError("The microphone needs PortAudio: apt install libportaudio2") from error
    try:
        with sounddevice.InputStream(rate, channels=1, dtype="float32") as stream:
            while True:
                samples, has_overflowed = stream.read(round(_CHUNK_SECONDS * rate))
                if has_overflowed:
                    warn("The microphone buffer overflowed, and some audio was lost.")
                yield samples
    except sounddevice.PortAudioError as error:
        raise SeqloomError(f"Cannot use the microphone at {rate:,} Hz: {error}.") from error
