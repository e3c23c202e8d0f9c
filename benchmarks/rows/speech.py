"""Measure speech recognition with a model trained from scratch and with a pretrained one."""

import numpy as np
import soundfile

import seqloom
from benchmarks.harness import (
    SEQLOOM,
    THREADS,
    create_run_directory,
    format_cost,
    format_range,
    get_audio_directory,
    report_result,
    run_command,
    train_model,
)
from benchmarks.peers.wav2vec2 import MODEL, read_utterances
from seqloom.data.options import TableOptions
from seqloom.data.speech import read_speech


def measure_training(name: str, minutes: float, repeats: int, head: str = "ctc") -> None:
    """Train and evaluate. Validation is split by speaker if the test set has unseen speakers."""
    directory, runs, results = get_audio_directory() / name, [], {}
    weights = {"CTC alone": 1.0} | (
        {"both": 0.7, "attention alone": 0.0} if head == "joint" else {}
    )
    for seed in range(1, repeats + 1):
        flags = ["--minutes", minutes, "--seed", seed]
        if name == "an4":
            flags += ["--group", 3]
        run_name = f"{name}-{seed}" if head == "ctc" else f"{name}-{head}-{seed}"
        path, result = train_model(
            run_name, [directory / "train.tsv"], [], *flags, "--head", head, task="speech"
        )
        runs.append(result)
        model = seqloom.load(path, threads=THREADS)
        for label, weight in weights.items():
            evaluation = model.with_options(ctc_weight=weight).evaluate(directory / "test.tsv")
            results.setdefault(label, []).append(evaluation)
            print(f"seed {seed}, {label}: WER {evaluation['wer']:.1f}", flush=True)
    for label, evaluations in results.items():
        report_result(
            f"{label}, WER", format_range(evaluation["wer"] for evaluation in evaluations)
        )
        report_result(
            f"{label}, exact", format_range(evaluation["exact"] for evaluation in evaluations)
        )
    report_result("seqloom train", format_cost(runs))


def measure_long_recording(repeats: int) -> None:
    """Transcribe ten copies of AN4's test set as one file, with the model of the row `an4`."""
    pairs = read_speech(get_audio_directory() / "an4/test.tsv", TableOptions())
    model = create_run_directory("hour").with_name("an4-1")
    _transcribe_concatenation(model, pairs.sources * 10, pairs.targets * 10)


def measure_pretrained_model(repeats: int) -> None:
    """Transcribe two minutes of LibriSpeech as separate utterances and as one file."""
    utterances = read_utterances("clean_tune")[:16]
    paths, texts = (
        [str(utterance.audio) for utterance in utterances],
        [utterance.text for utterance in utterances],
    )
    outputs = seqloom.load(f"hf:{MODEL}", threads=THREADS).predict(paths)
    report_result("WER, an utterance a file", f"{seqloom.wer(outputs, texts).score:.2f}")
    _transcribe_concatenation(f"hf:{MODEL}", paths, texts)


def _transcribe_concatenation(model, paths: list[str], texts: list[str]) -> None:
    clips = {path: soundfile.read(path, dtype="int16")[0] for path in set(paths)}
    samples, audio_path = (
        np.concatenate([clips[path] for path in paths]),
        create_run_directory("hour") / "all.wav",
    )
    soundfile.write(audio_path, samples, 16_000)
    result = run_command(*SEQLOOM, "predict", model, audio_path, "--json", "--threads", THREADS)
    output, reference = result.parse_last_json()["output"], " ".join(texts)
    report_result(
        f"WER, one file of {len(samples) / 16_000 / 60:.1f} min",
        f"{seqloom.wer([output], [reference]).score:.2f}",
    )
    report_result("words written, and said", f"{len(output.split()):,}, {len(reference.split()):,}")
    report_result("seqloom predict", format_cost([result]))
