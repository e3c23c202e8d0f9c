"""Decode the audio of a local file with PyAV, packet by packet, until end of file."""

import contextlib
import os
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from seqloom.errors import SeqloomError, check_extra

BLOCK_SECONDS = 10

# FFmpeg picks a demuxer by content. Playlists and concat scripts open other files, so only
# self-contained containers are allowed. `mov` covers MP4 and M4A, and `matroska` covers WebM.
_DEMUXERS = (
    "aac,aiff,amr,ape,asf,au,avi,caf,flac,ircam,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,voc,"
    "w64,wav,wv"
)
_MAX_WAV_TRAILER_BYTES = 1_024


def decode_blocks(path: str) -> Iterator[tuple[np.ndarray, int]]:
    """Yield blocks [frames, channels] of about `BLOCK_SECONDS`, each with its sample rate.

    The sample type is the decoder's. The rate and channel count can change in a joined file.
    """
    with _open_stream(path) as stream:
        import av

        for (rate, *_), frames in groupby(_decode_frames(stream), _get_frame_format):
            fifo = av.AudioFifo()
            for frame in frames:
                frame.pts = None  # the FIFO refuses timestamps that restart at a join
                fifo.write(frame)
                if fifo.samples >= BLOCK_SECONDS * rate:
                    yield _convert_frame(fifo.read(BLOCK_SECONDS * rate)), rate
            if fifo.samples:
                yield _convert_frame(fifo.read()), rate


def read_sample_rate(path: str) -> int:
    """Return the original sample rate of the audio file `path`."""
    with _open_stream(path) as stream:
        header = stream.cctx.extradata or b""
        # Opus always decodes at 48 kHz; its header holds the input rate (RFC 7845, section 5.1).
        input_rate = int.from_bytes(header[12:16], "little") if header[:8] == b"OpusHead" else 0
        return input_rate or int(stream.cctx.sample_rate)


@contextlib.contextmanager
def _open_stream(path: str) -> Iterator[Any]:
    """Open the first audio stream, and turn FFmpeg's errors into `SeqloomError`."""
    check_extra("audio", "Reading audio", "av", "soxr")
    import av

    if not os.path.isfile(path):
        raise SeqloomError(f"There is no file {path}.")
    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "file"}
    try:
        options |= _select_wav_options(path)
        # With the prefix, a name such as concat:a.wav is not parsed as a URL.
        container = av.open(f"file:{path}", container_options=options)
    except PermissionError as error:
        raise SeqloomError(f"Cannot read {path}: {error.strerror}.") from error
    except (av.FFmpegError, OSError) as error:
        raise SeqloomError(
            f"Cannot read {path}: it is damaged, or is not WAV, FLAC, Ogg, MP3, M4A, MP4 or WebM."
        ) from error
    with container:
        if not container.streams.audio or container.streams.audio[0].cctx is None:
            raise SeqloomError(f"{path} has no audio track that can be decoded.")
        try:
            yield container.streams.audio[0]
        except av.error.PatchWelcomeError as error:
            raise SeqloomError(
                f"Cannot decode {path} to its end: it uses an unsupported feature, such as chained "
                "Ogg streams that differ in sample rate or channel count."
            ) from error
        except av.FFmpegError as error:
            raise SeqloomError(f"{path} is damaged: {error.strerror}.") from error


def _select_wav_options(path: str) -> dict[str, str]:
    """Return the demuxer options for `path` if it is a WAV file, or else an empty dict."""
    with open(path, "rb") as file:
        header = file.read(8)
        if not header.startswith(b"RIFF"):
            return {}
        file.seek(8 + int.from_bytes(header[4:], "little"))
        trailer = file.read(_MAX_WAV_TRAILER_BYTES + 1)
    # Probing 16-bit PCM for a disguised DTS stream takes most of the time for a short clip.
    options = {"max_probe_packets": "1"}
    is_tag = trailer.lstrip(b"\0").upper().startswith((b"ID3", b"LIST", b"APETAGEX"))
    if len(trailer) > _MAX_WAV_TRAILER_BYTES and not is_tag:
        options["ignore_length"] = "1"  # an interrupted recorder leaves a size that is too small
    return options


def _decode_frames(stream: Any) -> Iterator[Any]:
    import av

    is_mp3 = stream.container.format.name == "mp3"
    skipped_error, has_frames = None, False
    for packet in stream.container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            if not is_mp3:
                raise
            skipped_error = error  # the tags between joined MP3s arrive as an invalid packet
        else:
            has_frames = has_frames or bool(frames)
            yield from frames
    if skipped_error and not has_frames:
        raise skipped_error


def _get_frame_format(frame: Any) -> tuple[int, str, int]:
    return frame.sample_rate, frame.format.name, frame.layout.nb_channels


def _convert_frame(frame: Any) -> np.ndarray:
    """Return the samples of `frame` as [frames, channels]."""
    samples: np.ndarray = frame.to_ndarray()
    return samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
