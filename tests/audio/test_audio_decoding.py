"""Check that containers and segments are decoded whole, and that no other file is opened."""

import io
import tracemalloc

import av
import hypothesis
import numpy as np
import pytest
import soundfile
from hypothesis import settings
from hypothesis import strategies as st

from seqloom import SeqloomError
from seqloom.audio import loading
from seqloom.audio import recording as audio
from seqloom.audio.decoding import read_sample_rate
from seqloom.audio.loading import map_clips, map_recordings
from seqloom.audio.recording import Recording
from seqloom.audio.segments import Segment, parse_seconds

RATE, PITCH = 16_000, 440
QUICK = settings(max_examples=40, derandomize=True, database=None, deadline=None)


def create_tone(seconds=1.0, rate=RATE):
    return (0.5 * np.sin(2 * np.pi * PITCH * np.arange(round(seconds * rate)) / rate)).astype("f")


def encode_with_libsndfile(samples, container, subtype=None, rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container)
    return file.getvalue()


def encode_with_ffmpeg(samples, container, codec, *, with_video=False, options=None, vbr=False):
    file = io.BytesIO()
    with av.open(file, "w", container, container_options=options or {}) as output:
        video = output.add_stream("mpeg4", 1, width=16, height=16) if with_video else None
        quality = {"flags": "+qscale", "global_quality": "236"} if vbr else {}
        stream = output.add_stream(codec, RATE, quality, layout="mono")
        if video:
            output.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode())
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        output.mux(stream.encode(frame) + stream.encode())
    return file.getvalue()


def read_content(content, path):
    path.write_bytes(content)
    return Recording.from_audio(path).read_samples(RATE)


def assert_is_tone(samples, seconds, tolerance=0.03):
    assert len(samples) / RATE == pytest.approx(seconds, abs=tolerance)
    last = samples[-RATE * 3 // 4 : -RATE // 4]
    assert 2 * np.abs(np.fft.rfft(last)).argmax() == PITCH
    assert last.std() == pytest.approx(0.5 / np.sqrt(2), rel=0.1)


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [("memo.m4a", "ipod", "aac"), ("memo.webm", "webm", "libopus"), ("film.mp4", "mp4", "aac")],
)
def test_phone_and_browser_recordings_are_decoded(tmp_path, name, container, codec):
    content = encode_with_ffmpeg(create_tone(), container, codec, with_video=container == "mp4")
    assert_is_tone(read_content(content, tmp_path / name), 1)


def test_vbr_mp3_without_a_header_is_read_to_its_end(tmp_path):
    # Dense frames first, so that a duration estimated from the first bit rate is too short.
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, RATE).astype("f")
    samples = np.concatenate([noise, create_tone(5)])
    content = encode_with_ffmpeg(samples, "mp3", "mp3", options={"write_xing": "0"}, vbr=True)
    assert_is_tone(read_content(content, path := tmp_path / "a.mp3"), 6, tolerance=0.15)
    assert soundfile.info(path).duration < 5 < 6 <= Recording.from_audio(path).seconds


def test_joined_mp3s_with_tags_and_different_rates_are_read_whole(tmp_path):
    tagged = encode_with_ffmpeg(create_tone(), "mp3", "mp3") + b"TAG" + bytes(125)
    stereo = np.stack([create_tone(1, 44_100)] * 2, 1)
    content = 2 * tagged + encode_with_libsndfile(stereo, "MP3", rate=44_100)
    assert_is_tone(read_content(content, tmp_path / "a.mp3"), 3, tolerance=0.4)


@pytest.mark.parametrize("codec", ["VORBIS", "OPUS"])
def test_chained_ogg_is_read_whole_or_rejected(tmp_path, codec):
    links = [encode_with_libsndfile(create_tone(), "OGG", codec) for _ in range(3)]
    assert_is_tone(read_content(b"".join(links), tmp_path / "a.ogg"), 3, tolerance=0.06)
    stereo = encode_with_libsndfile(np.stack([create_tone()] * 2, 1), "OGG", codec)
    with pytest.raises(SeqloomError, match="chained"):
        read_content(links[0] + stereo, tmp_path / "a.ogg")


@pytest.mark.parametrize(
    ("riff_size", "data_size"), [(None, 0), (36, 0), (0, 0), (2**32 - 1, 2**32 - 1), (836, 800)]
)
def test_a_wav_with_wrong_header_sizes_is_read_whole(tmp_path, riff_size, data_size):
    content = bytearray(encode_with_libsndfile(create_tone(), "WAV"))
    content[40:44] = data_size.to_bytes(4, "little")
    if riff_size is not None:
        content[4:8] = riff_size.to_bytes(4, "little")
    assert_is_tone(read_content(content, tmp_path / "a.wav"), 1, tolerance=0)


def test_a_tag_after_a_wav_is_not_audio(tmp_path):
    content = encode_with_libsndfile(create_tone(), "WAV") + b"ID3" + bytes(4_000)
    assert_is_tone(read_content(content, tmp_path / "a.wav"), 1, tolerance=0)


def test_opposite_phase_channels_do_not_cancel(tmp_path):
    stereo = np.stack([create_tone(), -create_tone()], 1)
    samples = read_content(encode_with_libsndfile(stereo, "WAV"), tmp_path / "a.wav")
    assert samples == pytest.approx(create_tone(), abs=1e-4)
    assert Recording.from_audio((stereo, RATE)).read_samples(RATE) == pytest.approx(create_tone())


@QUICK
@hypothesis.given(
    st.sampled_from(
        [("WAV", name) for name in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE", "ULAW")]
        + [("FLAC", "PCM_24"), ("AIFF", "PCM_16"), ("NIST", "PCM_16"), ("RF64", "PCM_32")]
    ),
    st.integers(1, 8),
    st.integers(1_000, 30_000),
)
def test_lossless_files_equal_libsndfile(tmp_path_factory, encoding, channel_count, frame_count):
    samples = np.random.default_rng(0).uniform(-1, 1, (frame_count, channel_count))
    path = tmp_path_factory.getbasetemp() / "lossless"
    path.write_bytes(encode_with_libsndfile(samples, *encoding, rate=1_000))
    expected = soundfile.read(path, always_2d=True)[0].mean(1)
    actual = Recording.from_audio(path).read_samples(1_000)
    # The last block can be so short that its channels are correlated by chance.
    compared = frame_count if frame_count % 10_000 > 200 else frame_count // 10_000 * 10_000
    assert len(actual) == frame_count
    np.testing.assert_allclose(actual[:compared], expected[:compared], atol=1e-6)


def test_opus_reports_the_rate_it_was_recorded_at(tmp_path):
    content = encode_with_libsndfile(create_tone(1, 8_000), "OGG", "OPUS", 8_000)
    (path := tmp_path / "a.opus").write_bytes(content)
    assert read_sample_rate(str(path)) == 8_000


@pytest.mark.parametrize("name", ["list.wav", "list.m3u8", "list.ffconcat"])
@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile other.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlists_are_not_followed(tmp_path, name, script):
    soundfile.write(tmp_path / "other.mp3", create_tone(), RATE)
    with pytest.raises(SeqloomError, match="Cannot read"):
        read_content(script.encode(), tmp_path / name)


@pytest.mark.parametrize("name", ["concat:other.wav", "file:other.wav", "other.wav#t=0,0.1", "é%d"])
def test_a_file_name_is_never_parsed_as_a_url(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    soundfile.write("other.wav", create_tone(2), RATE)
    soundfile.write(name, create_tone(), RATE, format="WAV")
    assert Recording.from_audio(name).seconds == 1


def test_a_damaged_file_is_rejected_and_not_truncated(tmp_path):
    content = encode_with_libsndfile(create_tone(3), "FLAC")
    with pytest.raises(SeqloomError, match="damaged"):
        read_content(content[: len(content) // 2], tmp_path / "a.flac")


@pytest.fixture(scope="module")
def ramp_path(tmp_path_factory):
    """Write 45 s of audio at 1 kHz, in which each sample's value is its index."""
    path = tmp_path_factory.mktemp("ramp") / "ramp.wav"
    soundfile.write(path, np.arange(45_000, dtype="f"), 1_000, "FLOAT")
    return str(path)


@QUICK
@hypothesis.given(
    st.lists(st.tuples(st.integers(0, 47_000), st.integers(1, 25_000)), min_size=1, max_size=6)
)
def test_segments_are_exact_and_their_file_is_decoded_once(ramp_path, ranges):
    names = [Segment(ramp_path, start / 1e3, (start + size) / 1e3).name for start, size in ranges]
    decoded_paths, decode_blocks = [], audio.decode_blocks
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(audio, "decode_blocks", lambda p: decoded_paths.append(p) or decode_blocks(p))
        results = map_clips(lambda samples, name: samples, names, 1_000, 40, threads=2)
    assert decoded_paths == [ramp_path]
    for name, (start, size) in zip(names, ranges, strict=True):
        if start >= 45_000 or start + size > 45_500:
            assert "past the end" in str(results[name])
            with pytest.raises(SeqloomError, match="past the end"):
                Recording.from_audio(name).read_samples(1_000)
        else:
            expected = np.arange(start, min(start + size, 45_000))
            np.testing.assert_array_equal(results[name], expected)
            np.testing.assert_array_equal(Recording.from_audio(name).read_samples(1_000), expected)


def test_memory_does_not_grow_with_a_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_LOADED_SECONDS", 20)
    soundfile.write(path := tmp_path / "long.flac", np.zeros(1_000 * 8_000, np.int16), 8_000)
    names = [str(path), *(f"{path}#t={start},{start + 10}" for start in range(0, 1_000, 10))]
    recordings = list(map(Recording.from_audio, names))
    tracemalloc.start()
    durations = map_recordings(Recording.measure_seconds, recordings, 8_000, threads=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert durations == [1_000] + [10] * 100
    assert peak_bytes < 8_000_000  # the samples take 32 MB


@pytest.mark.parametrize(
    "text", ["62.5", " 62,5", "1:02.5", "00:01:02,500", "6.25E+01", "６２．５"]
)
def test_time_notations_are_parsed_to_seconds(text):
    assert parse_seconds(text) == 62.5
