"""Measure wake-word detection from recordings and from text, and compare it with two peers."""

import shlex
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import seqloom
from benchmarks.harness import (
    BENCHMARK_DIRECTORY,
    SEQLOOM,
    THREADS,
    WORK_DIRECTORY,
    create_run_directory,
    format_cost,
    get_audio_directory,
    report_result,
    run_command,
    train_model,
)
from benchmarks.peers.environments import install_peer
from seqloom.audio.recording import Recording
from seqloom.data.options import TableOptions
from seqloom.detect.events import RATE, find_peaks
from seqloom.detect.streams import NoiseLoop, Utterance, iterate_noisy_utterances
from seqloom.report.trigger import summarize_trigger
from seqloom.tasks.trigger.inputs import list_recording_paths

_OTHER_WORD = {"alexa": "computer", "computer": "alexa"}
_SPEECH = [f"librispeech/{name}.tsv" for name in ("clean_tune", "clean_eval", "other_eval")]
_SNRS, _ALARMS, _CHUNK = (None, 10, 5, 0), (0, 1, 5), 1_280


def _read_paths(*manifests: str) -> list[str]:
    return list_recording_paths(
        [get_audio_directory() / name for name in manifests], TableOptions()
    )


def measure_recorded_training(word: str, repeats: int) -> None:
    _train_and_test(
        word, word, [get_audio_directory() / f"wakeword/{word}_train.tsv"], *_get_negative_flags()
    )


def measure_synthetic_training(word: str, clips: int, repeats: int) -> None:
    """Train on synthetic speech and `clips` recordings. If `clips` is 0, use no real negatives."""
    paths = _read_paths(f"wakeword/{word}_train.tsv")
    selected_paths = [paths[index * len(paths) // clips] for index in range(clips)]
    flags = ["--phrase", word, *(_get_negative_flags() if clips else [])]
    _train_and_test(f"{word}-{clips}", word, selected_paths, *flags, snrs=())


def _get_negative_flags() -> list:
    speech, noise = (
        get_audio_directory() / name / "train.tsv" for name in ("librispeech", "esc10")
    )
    return ["--negatives", speech, "--noise", noise]


def _train_and_test(name: str, word: str, files, *flags, snrs=_SNRS[1:]) -> None:
    directory, result = train_model(
        f"trigger-{name}", files, [], "--minutes", 10, *flags, task="trigger"
    )
    report_result("seqloom train", format_cost([result]))
    size = sum(path.stat().st_size for path in directory.iterdir() if path.name != "log.txt")
    report_result(
        "model directory; its ONNX file, kB",
        f"{size / 1e3:.0f}; {(directory / 'detector.onnx').stat().st_size / 1e3:.0f}",
    )
    model, start_time = seqloom.load(directory, threads=THREADS), time.perf_counter()
    options = {
        "negatives": _read_paths(*_SPEECH),
        "noise": _read_paths("esc10/test.tsv"),
        "snr": snrs,
    }
    evaluation = model.evaluate(_read_paths(f"wakeword/{word}_test.tsv"), **options)
    report_result("seconds to evaluate", f"{time.perf_counter() - start_time:.0f}")
    seqloom.write_report(evaluation, directory / "evaluation.html")
    report_result(
        "at the stored threshold",
        "\n" + summarize_trigger(evaluation).partition("\n\n")[0],
        **evaluation.to_dict(),
    )
    detections = list(map(bool, model.predict(_read_paths(f"wakeword/{_OTHER_WORD[word]}.tsv"))))
    report_result("the other word's clips that fire", f"{sum(detections)} of {len(detections)}")


def compare_with_peers(repeats: int) -> None:
    """Compare the model of the row `trigger-alexa` with the peers, at equal false-alarm counts."""
    directory, noise = (
        create_run_directory("trigger-peers"),
        list(map(Recording.from_audio, _read_paths("esc10/test.tsv"))),
    )
    utterances = [
        Utterance.from_samples(Recording.from_audio(path).read_samples(RATE), path)
        for path in _read_paths("wakeword/alexa_test.tsv")
    ]
    negative_clips = [
        Recording.from_audio(path).read_samples(RATE)
        for path in _read_paths(*_SPEECH, "esc10/test.tsv")
    ]
    streams = [negative_clips] + [
        [clip.samples for clip in iterate_noisy_utterances(utterances, NoiseLoop(noise), snr)]
        for snr in _SNRS
    ]
    # Samples are scaled down where added noise would cause clipping.
    streams = [
        [(32_767 * x / max(1, np.abs(x).max())).astype(np.int16) for x in stream]
        for stream in streams
    ]
    paths = [directory / f"{index}.npz" for index in range(len(streams))]
    for path, segments in zip(paths, streams, strict=True):
        np.savez(
            path, samples=np.concatenate(segments), offsets=np.cumsum(list(map(len, segments)))[:-1]
        )

    python, program = (
        install_peer("wake-word") / "python",
        BENCHMARK_DIRECTORY / "peers" / "in_wake_word.py",
    )
    names = ["openWakeWord", "PocketSphinx"]
    with ThreadPoolExecutor(THREADS) as pool:
        peak_lists = pool.map(
            lambda name: run_command(python, program, name, *paths).parse_last_json()["peaks"],
            names,
        )
        scores = dict(zip(names, peak_lists, strict=True))
    detector = seqloom.Detector(WORK_DIRECTORY / "runs/trigger-alexa")
    scores["seqloom"] = [
        [find_peaks(detector.compute_logits(segment)) for segment in segments]
        for segments in streams
    ]
    report_result(f"missed of {len(utterances)}", "clean, then at 10, 5 and 0 dB")
    for name, (negatives, *words) in scores.items():
        alarms = (
            sorted((score for segment in negatives for score in segment), reverse=True)
            + [-np.inf] * 9
        )
        for count in _ALARMS:
            missed = [
                sum(max(segment, default=-np.inf) <= alarms[count] for segment in stream)
                for stream in words
            ]
            report_result(f"{name}, {count} false alarms", "  ".join(f"{n:3}" for n in missed))

    peer_factor = run_command(python, program, names[0], paths[2]).parse_last_json()[
        "real_time_factor"
    ]
    samples, start_time = np.concatenate(streams[2]), time.process_time()
    for start in range(0, len(samples), _CHUNK):
        detector.feed(samples[start : start + _CHUNK])
    real_time_factor = (time.process_time() - start_time) / (len(samples) / RATE)
    report_result(
        "CPU s for 1 s, in 80 ms chunks",
        f"{real_time_factor:.5f}; openWakeWord {peer_factor:.5f}; "
        f"{peer_factor / real_time_factor:.1f}x",
    )


def measure_streaming_memory(repeats: int) -> None:
    """Measure peak memory over 1 and 24 hours of standard input, with `trigger-alexa`'s model."""
    samples = np.concatenate(
        [Recording.from_audio(path).read_samples(RATE) for path in _read_paths(_SPEECH[0])[:40]]
    )
    minutes = (32_767 * np.resize(samples, 600 * RATE).clip(-1, 1)).astype("<i2")
    minutes.tofile(raw := create_run_directory("trigger-day") / "ten-minutes.raw")
    listen = shlex.join(map(str, [*SEQLOOM, "listen", WORK_DIRECTORY / "runs/trigger-alexa", "-"]))
    for hours in (1, 24):
        result = run_command("sh", "-c", f"cat {shlex.join([str(raw)] * 6 * hours)} | {listen}")
        report_result(f"seqloom listen, {hours} h", format_cost([result]))
