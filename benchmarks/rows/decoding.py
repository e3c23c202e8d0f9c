"""Measure beam-5 throughput on test2016 and single-input latency, with the model loaded."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tomli_w

import seqloom
from benchmarks import harness
from benchmarks.harness import (
    WORK_DIRECTORY,
    compute_test_bleu,
    format_range,
    format_ratios,
    get_multi30k_paths,
    read_lines,
    report_result,
    time_call,
)
from benchmarks.peers import ctranslate, opennmt, opennmt_network
from benchmarks.rows.throughput import ADDITIVE_GRU

ModelLoader = Callable[..., seqloom.Translator]

_ROUNDS = 2
_ALPHA, _LENGTH_RATIO = 0.7, 1.4  # seqloom's defaults for this corpus


def measure_lstm(repeats: int) -> None:
    _compare_with_opennmt(
        "opennmt-fr", opennmt.TUNED_LSTM, _prepare_model("race-fr-2", {}), repeats
    )


def measure_gru(repeats: int) -> None:
    _compare_with_opennmt(
        "opennmt-gru", opennmt.ADDITIVE_GRU, _prepare_model("gru", ADDITIVE_GRU), repeats
    )


def measure_transformer(repeats: int) -> None:
    settings = {
        "architecture": "transformer",
        "width": 128,
        "encoder_layers": 2,
        "decoder_layers": 2,
    }
    model = _prepare_model(
        "transformer", settings | {"common_tokens": 0}
    )  # CTranslate2 has one softmax
    rounds = []
    for _ in range(_ROUNDS * repeats):
        peer_results = ctranslate.translate_texts(model(), _read_test_inputs())
        rounds.append(
            {f"CTranslate2, {precision}": result for precision, result in peer_results.items()}
            | _time_precisions("seqloom", model)
        )
    _report_rounds(rounds, baseline="CTranslate2, float32")


def _compare_with_opennmt(
    name: str, settings: dict, load_native_model: ModelLoader, repeats: int
) -> None:
    path = WORK_DIRECTORY / "runs" / name / "model.pt"
    if not path.exists():
        opennmt.train_model(name, "fr", settings)
    rounds = []
    for _ in range(_ROUNDS * repeats):
        outputs, timings = opennmt.translate_test_set(path, "fr", _ALPHA, latency=True)
        load_adapted_model = partial(opennmt_network.load_translator, path, "fr", _LENGTH_RATIO)
        rounds.append(
            {"OpenNMT-py": timings | {"outputs": outputs}}
            | _time_precisions("seqloom, same weights", load_adapted_model)
            | _time_precisions("seqloom, own model", load_native_model)
        )
    _report_rounds(rounds, baseline="OpenNMT-py")


def _prepare_model(name: str, settings: dict) -> ModelLoader:
    """Return a loader for the model `name`, which is trained for a minute if it does not exist."""
    directory: Path = WORK_DIRECTORY / "runs" / name
    if not (directory / "config.json").exists():
        config = harness.create_run_directory("settings") / "settings.toml"
        config.write_text(tomli_w.dumps(settings))
        harness.train_model(
            name,
            get_multi30k_paths("train", "fr"),
            get_multi30k_paths("val", "fr"),
            "--minutes",
            1,
            "--config",
            config,
        )
    return partial(seqloom.load, directory, threads=harness.THREADS)


def _read_test_inputs() -> list[str]:
    return read_lines(get_multi30k_paths("test2016", "fr")[0])


def _time_precisions(name: str, load: ModelLoader) -> dict:
    return {
        f"{name}, float32": _time_decoding(load()),
        f"{name}, int8": _time_decoding(load(int8=True)),
    }


def _time_decoding(model: seqloom.Translator) -> dict:
    predict, texts = partial(model.predict, beam=5, alpha=_ALPHA), _read_test_inputs()
    latency = statistics.median(time_call(predict, [text])[0] for text in texts[:30])
    seconds, outputs = time_call(predict, texts)
    return {"seconds": seconds, "latency": latency, "outputs": outputs}


def _report_rounds(rounds: list[dict], baseline: str) -> None:
    rates = {
        name: [len(result[name]["outputs"]) / result[name]["seconds"] for result in rounds]
        for name in rounds[0]
    }
    for name, measured in rates.items():
        bleu = compute_test_bleu(rounds[0][name]["outputs"])
        latency = statistics.fmean(1_000 * result[name]["latency"] for result in rounds)
        speed = f"{format_range(measured, 0)}; {format_ratios(measured, rates[baseline])}"
        summary = f"{speed}; BLEU {bleu:.2f}; one input {latency:.1f} ms"
        report_result(
            f"{name}: sentences/s", summary, rates=measured, bleu=bleu, latency_ms=latency
        )
