"""Trains and runs wake word models on synthetic tunes."""

import json
import math
import random
import shutil
import subprocess
import sys
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
import torch

import seqloom
from seqloom import Detector, SeqloomError, SeqloomWarning
from seqloom.audio.negative_text import generate_near_misses
from seqloom.data.mel import MelStream, compute_log_mel
from seqloom.data.tunes import RATE, TUNE, other_tune, performance
from seqloom.detect.evaluation import Condition, FalseAlarm
from seqloom.detect.events import STEPS_PER_HOUR, estimate_threshold, find_event_steps
from seqloom.detect.streams import NoiseLoop, Utterance
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.registry import TASKS
from seqloom.tasks.trigger.feature_pool import MARGIN_FRAMES, FeaturePool, UtteranceFeatures
from seqloom.tasks.trigger.mixing import POSITIVE, POSITIVE_STEPS, MixingPlanner

TINY = {"epochs": 1, "width": 8, "threads": 1, "quiet": True}


@pytest.fixture(scope="module", autouse=True)
def _shorten_validation():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("seqloom.training.schedule._VALIDATION_COUNT", 1)
        patch.setattr("seqloom.tasks.trigger.training._MIN_VALIDATION_STREAMS", 200)
        yield


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("trigger"), np.random.default_rng(0)
    (directory / "tune").mkdir()
    for index in range(16):
        soundfile.write(directory / f"tune/{index}.wav", performance([TUNE], rng)[0], RATE)
    negatives, _ = performance([other_tune(rng) for _ in range(150)], rng)
    soundfile.write(directory / "others.wav", negatives, RATE)
    options = TINY | {"epochs": 25, "width": 32, "batch_tokens": 6_400, "false_alarms": 20}
    seqloom.train(
        "trigger",
        directory / "tune",
        negatives=directory / "others.wav",
        out=directory / "m",
        **options,
    )
    return directory


@pytest.fixture(scope="module")
def stream():
    return performance([(1, 1, 3), TUNE, (3, 1), TUNE, (2, 3, 0)], np.random.default_rng(1))


def get_times(detections):
    return [detection.time for detection in detections]


def test_each_utterance_is_detected_once_near_its_end(directory, stream):
    samples, ends = stream
    actual = seqloom.load(directory / "m").predict((samples, RATE))
    assert actual == pytest.approx(ends[1::2], abs=0.3)
    truncated = samples[: round(ends[1] * RATE)], RATE
    assert get_times(Detector(directory / "m").detect(truncated)) == pytest.approx(
        actual[:1], abs=0.1
    )


def test_detections_are_independent_of_chunking_dtype_and_sample_rate(directory, stream):
    detector, rng = Detector(directory / "m"), np.random.default_rng(0)
    expected = get_times(detector.feed(stream[0]))
    for count in (3, 100, 3_000):
        detector.feed(stream[0][:20_000])
        detector.reset()
        cuts = np.sort(rng.integers(len(stream[0]), size=count))
        assert get_times(detector.listen(np.split(stream[0], cuts))) == expected
    stereo = (32_767 * np.stack([soxr.resample(stream[0], RATE, 44_100)] * 2, 1)).astype(np.int16)
    assert (
        get_times(Detector(directory / "m", rate=44_100).listen(np.array_split(stereo, 50)))
        == expected
    )


def test_streaming_onnx_logits_equal_offline_torch_logits(directory, stream):
    (network,) = TASKS["trigger"].load_model(ModelDirectory(directory / "m")).networks
    frames = torch.from_numpy(compute_log_mel(stream[0][:64_000], RATE))
    expected = network(frames[None], network.create_initial_state(1))[0][0].detach().numpy()
    detector = Detector(directory / "m")
    actual = np.concatenate(
        [detector.compute_logits(x) for x in np.array_split(stream[0][:64_000], 77)]
    )
    assert actual == pytest.approx(expected, abs=1e-3)
    assert detector.logit_threshold == pytest.approx(network.threshold.item())


def test_streaming_features_equal_offline_features():
    samples, mel = np.random.default_rng(0).normal(size=8_000).astype(np.float32), MelStream(RATE)
    cuts = [0, 1, 1, 159, 160, 401, 7_999, 8_000]
    actual = np.concatenate([mel.feed(samples[a:b]) for a, b in pairwise(cuts)])
    assert actual == pytest.approx(compute_log_mel(samples, RATE), abs=1e-5)


def test_listening_reads_a_pipe_and_an_export_without_torch(directory, stream, tmp_path):
    seqloom.export(directory / "m", graph := tmp_path / "tune.onnx")
    program = "import sys; sys.modules['torch'] = None; from seqloom.cli.main import main; main()"
    raw = (32_767 * stream[0]).astype("<i2").tobytes()
    command = [sys.executable, "-c", program, "listen", graph, "-"]
    output = subprocess.run(command, input=raw, capture_output=True, check=True).stdout
    expected = get_times(Detector(directory / "m").detect((stream[0], RATE)))
    assert [json.loads(line)["time"] for line in output.splitlines()] == expected


def test_the_microphone_is_read_until_it_is_interrupted(directory, stream, command, monkeypatch):
    chunks = iter(np.array_split(stream[0][:, None], 80))

    class Microphone:
        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def read(self, frames):
            if (chunk := next(chunks, None)) is None:
                raise KeyboardInterrupt
            return chunk, False

    fake = SimpleNamespace(
        InputStream=lambda *_, **__: Microphone(), PortAudioError=OSError, __spec__=True
    )
    monkeypatch.setitem(sys.modules, "sounddevice", fake)
    status, output, _ = command("listen", directory / "m", "--mic")
    assert (status, len(output.splitlines())) == (130, 2)


def test_predict_listen_and_evaluate_commands_report_detections_and_errors(
    directory, stream, command, tmp_path
):
    soundfile.write(audio_path := tmp_path / "both.flac", stream[0], RATE)
    path, output = command("predict", directory / "m", audio_path)[1].split("\t")
    assert (path, len(output.split())) == (str(audio_path), 2)
    status, _, messages = command(
        "listen", directory / "m", stdin=(directory / "others.wav").read_bytes()
    )
    assert (status, "not raw samples" in messages) == (2, True), messages
    status, _, messages = command("listen", tmp_path, audio_path)
    assert (status, "is not a trigger model" in messages) == (2, True), messages

    flags = "--negatives", audio_path, "--snr", 20, "--report", tmp_path / "page.html"
    result = json.loads(
        command("evaluate", directory / "m", directory / "tune", "--json", *flags)[1]
    )
    clean, noisy = result["conditions"]
    assert (clean["sayings"], clean["missed"], noisy["snr"]) == (16, [], 20)
    assert [f"{alarm['time']:.2f}" for alarm in clean["false_alarms"]] == output.split()
    assert "both.flac" in (tmp_path / "page.html").read_text("utf-8")
    assert (
        "no --negatives" in command("evaluate", directory / "m", directory / "tune", "--snr", 20)[1]
    )


def test_utterance_is_located_and_codecs_do_not_shift_it():
    samples, (end,) = performance([TUNE], np.random.default_rng(0))
    samples[2_000:2_020] = 0.9  # a click
    utterance = Utterance.from_samples(samples, "")
    assert (utterance.end / RATE, utterance.seconds) == pytest.approx((end, 0.6), abs=0.12)
    original, *encoded_versions = (
        version.astype(float).max(1) > -3
        for version in UtteranceFeatures.from_utterance(utterance, apply_codecs=True).versions
    )
    assert [(original != encoded).sum() <= 4 for encoded in encoded_versions] == [True, True]


def test_positive_label_runs_are_not_truncated_by_short_words():
    frames = np.zeros((2 * MARGIN_FRAMES + 12, 40), np.float16)
    planner = MixingPlanner(
        FeaturePool.from_features([[UtteranceFeatures([frames], frames)]], [], [frames], frames),
        random.Random(0),
    )
    counts = {
        int((planner.plan_training_stream(400, 0.9).labels == POSITIVE).sum()) for _ in range(200)
    }
    assert {count % POSITIVE_STEPS for count in counts} == {0} != counts


def test_samples_of_unknown_scale_are_rejected(directory):
    with pytest.raises(SeqloomError, match="int16"):
        Detector(directory / "m").feed([1_000, -1_000])


def test_noise_is_mixed_at_the_stated_ratio():
    signal = np.sin(np.arange(16_000, dtype=np.float32))
    noise = NoiseLoop([]).add_noise(signal, signal, 10) - signal
    assert 10 * math.log10(np.mean(signal**2) / np.mean(noise**2)) == pytest.approx(10, abs=0.01)


def test_threshold_from_one_hour_extrapolates_to_its_false_alarm_rate():
    rng = np.random.default_rng(0)
    hours = rng.exponential(size=(100, STEPS_PER_HOUR)).astype(np.float32)
    rates = [
        len(find_event_steps(hours.ravel(), estimate_threshold(hour, 0.5))) / 100
        for hour in hours[:9]
    ]
    assert 0.25 < np.median(rates) < 1


def test_confidence_intervals_match_exact_values():
    without_errors, with_three_errors = (
        Condition(None, 10, ["a"] * n, [], 2, [FalseAlarm("a", 0, 1)] * n, []) for n in (0, 3)
    )
    assert without_errors.miss_rate == pytest.approx((0, 0, 100 * (1 - 0.025**0.1)))
    assert without_errors.false_alarm_rate == pytest.approx((0, 0, -math.log(0.025) / 2))
    assert with_three_errors.false_alarm_rate == pytest.approx(
        (1.5, 0.6187 / 2, 8.7673 / 2), abs=1e-3
    )


def test_near_misses_are_never_the_phrase():
    actual = generate_near_misses("hey loom", 50, str.lower, np.random.default_rng(0))
    assert (len(actual), [text for text in actual if "ey loo" in text]) == (50, [])


def test_invalid_training_data_are_reported(directory, tmp_path):
    clips, negatives = sorted((directory / "tune").iterdir()), directory / "others.wav"
    with pytest.raises(SeqloomError, match="--negatives"):
        seqloom.train("trigger", clips, out=tmp_path / "m", **TINY)
    with pytest.raises(SeqloomError, match="both as the word"):
        seqloom.train("trigger", clips, negatives=directory, out=tmp_path / "m", **TINY)
    with pytest.raises(SeqloomError, match="5 utterances"):
        seqloom.train("trigger", clips[:2], negatives=negatives, out=tmp_path / "m", **TINY)
    soundfile.write(silent := tmp_path / "silent.wav", np.zeros(RATE), RATE)
    with pytest.warns(SeqloomWarning, match="No word stands out in .*silent.wav"):
        seqloom.train(
            "trigger", [*clips[:5], silent], negatives=negatives, out=tmp_path / "m", **TINY
        )


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_phrase_trains_without_recordings(command, tmp_path, monkeypatch):
    for name in ("_UTTERANCE_COUNT", "_NEAR_MISS_COUNT", "_SENTENCE_COUNT"):
        monkeypatch.setattr(f"seqloom.tasks.trigger.synthesis.{name}", 4)
    flags = "--language", "de", "--epochs", 1, "--width", 8, "--threads", 1, "--out", tmp_path / "m"
    status, _, messages = command("train", "trigger", "--phrase", "hallo Mühle", *flags)
    assert (status, "8 utterances" in messages, "synthetic speech alone" in messages) == (
        0,
        True,
        True,
    )
    status, _, messages = command("train", "trigger", "--phrase", "?!", *flags, "--overwrite")
    assert (status, "no pronounceable letters" in messages) == (2, True)
