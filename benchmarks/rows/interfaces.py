"""Time each command and its Python call at input counts of 1, a typical N, and 10 * N.

The models are trained here for one epoch. A Python call is timed with its model already loaded.
"""

import json
import os
import warnings
from itertools import cycle, islice

import numpy as np
import soundfile

import seqloom
from benchmarks.harness import (
    SEQLOOM,
    WORK_DIRECTORY,
    create_run_directory,
    get_audio_directory,
    get_data_path,
    get_data_root,
    read_lines,
    report_result,
    run_command,
    time_call,
    write_lines,
)
from seqloom import ctc

_DIRECTORY = WORK_DIRECTORY / "runs" / "interfaces"


def _write_inputs(items, count: int, suffix: str = "txt"):
    return write_lines(_DIRECTORY / f"{count}.{suffix}", islice(cycle(items), count))


def _time_interfaces(name: str, sizes, command, call=None) -> None:
    """Time each of `sizes`. `command(size)` writes the input files and returns the arguments."""
    for size in sizes:
        result = run_command(*SEQLOOM, *command(size))
        summary = f"{result.seconds:.2f} s, {result.megabytes:.0f} MB"
        values = {"seconds": result.seconds, "megabytes": result.megabytes}
        if call:
            if size == sizes[0]:
                call(size)  # warms up imports and compiled kernels
            values["call_seconds"], _ = time_call(call, size)
            summary += f"; {values['call_seconds']:.3f} s"
        report_result(f"{name}, {size:,}", summary, **values)


def _time_training(task: str, rows, sizes, *flags, suffix: str = "tsv"):
    out = ["--out", _DIRECTORY / task, "--overwrite", *flags]
    _time_interfaces(
        f"train {task}",
        sizes,
        lambda size: ["train", task, _write_inputs(rows, size, suffix), "--epochs", 1, *out],
    )
    return _DIRECTORY / task, seqloom.load(_DIRECTORY / task)


def _read_manifest(path) -> list[str]:
    return [f"{path.parent}/{line}" for line in read_lines(path)]


def _select_column(rows, index: int) -> list[str]:
    return [row.split("\t")[index] for row in rows]


def _reset_directory() -> None:
    os.environ["SEQLOOM_CACHE"] = str(create_run_directory(_DIRECTORY.name) / "cache")
    warnings.simplefilter("ignore", seqloom.SeqloomWarning)


def time_text_commands(repeats: int) -> None:
    _reset_directory()
    _time_interfaces("--help", [1], lambda size: ["--help"])
    words, sizes = read_lines(get_data_path("cmudict/train.tsv.gz"))[::4], (1, 1_000, 10_000)
    directory, model = _time_training("translate", words, (2_000, 20_000))
    test_rows = read_lines(get_data_path("cmudict/test.tsv"))
    inputs, pairs = _select_column(test_rows, 0), [row.split("\t") for row in test_rows]
    _time_interfaces(
        "predict",
        sizes,
        lambda size: ["predict", directory, _write_inputs(inputs, size)],
        lambda size: model.predict(inputs[:size]),
    )
    _time_interfaces(
        "evaluate",
        sizes,
        lambda size: ["evaluate", directory, _write_inputs(test_rows, size, "tsv")],
        lambda size: model.evaluate(pairs[:size]),
    )
    page = ["--no-sweep", "--report", _DIRECTORY / "page.html"]
    _time_interfaces(
        "diagnose --no-sweep --report",
        sizes,
        lambda size: ["diagnose", directory, _write_inputs(test_rows, size, "tsv"), *page],
        lambda size: seqloom.write_report(
            model.diagnose(pairs[:size], sweep=False, attention=True), page[-1]
        ),
    )
    _time_interfaces(
        "export",
        [1],
        lambda size: ["export", directory, "--out", _DIRECTORY / "a.onnx"],
        lambda size: seqloom.export(directory, _DIRECTORY / "a.onnx", overwrite=True),
    )

    sentences = read_lines(get_data_path("multi30k/train.en.gz"))
    reviews = [
        "\t".join(row.split("\t")[::-1])
        for row in read_lines(get_data_path("sentiment/sst5_train.tsv"))
    ]
    tagged = read_lines(get_data_path("ner/wnut17_train.conll"))
    for task, rows, typical_size, suffix in [
        ("classify", reviews, 800, "tsv"),
        ("tag", tagged, 6_000, "conll"),
        ("lm", sentences[-10_000:], 1_000, "txt"),
    ]:
        directory, model = _time_training(
            task, rows, (typical_size, 10 * typical_size), suffix=suffix
        )
        call = model.score if task == "lm" else model.predict
        _time_interfaces(
            f"predict, {task}",
            sizes,
            lambda size, m=directory: ["predict", m, _write_inputs(sentences, size)],
            lambda size, f=call: f(sentences[:size]),
        )
    references = sentences[1:]
    _time_interfaces(
        "score",
        sizes,
        lambda size: [
            "score",
            _write_inputs(sentences, size),
            "--ref",
            _write_inputs(references, size, "ref"),
        ],
        lambda size: seqloom.bleu(sentences[:size], references[:size]),
    )


def time_vector_commands(repeats: int) -> None:
    _reset_directory()
    corpus, out = read_lines(get_data_path("multi30k/train.de.gz")), _DIRECTORY / "trained.slv"
    seqloom.train_vectors(corpus[:500], quiet=True)  # compiles the kernels
    _time_interfaces(
        "vectors train",
        (2_900, 29_000),
        lambda size: ["vectors", "train", _write_inputs(corpus, size), "--out", out, "--overwrite"],
        lambda size: seqloom.train_vectors(corpus[:size], quiet=True),
    )
    table = seqloom.Vectors.load(get_data_path("vectors/w2v_gnews_small.bin.gz"))
    table.save(path := _DIRECTORY / "news.slv")
    words = [word for word in table.words if word.isalpha()][500:]
    _time_interfaces(
        "vectors similar",
        (1, 100, 1_000),
        lambda size: ["vectors", "similar", path, *words[:size]],
        lambda size: table.similar_batch(words[:size]),
    )
    _time_interfaces(
        "vectors analogy",
        [1],
        lambda size: ["vectors", "analogy", path, *words[:3]],
        lambda size: table.analogy(*words[:3]),
    )
    questions = [
        line for line in read_lines(get_data_path("wordeval/questions-words.txt")) if line[0] != ":"
    ]
    _time_interfaces(
        "vectors evaluate",
        (1_900, 19_000),
        lambda size: ["vectors", "evaluate", path, _write_inputs([": all", *questions], size)],
        lambda size: table.evaluate(list(map(str.split, questions[:size]))),
    )
    _time_interfaces(
        "vectors plot",
        (20, 200),
        lambda size: ["vectors", "plot", path, *words[:size], "--out", _DIRECTORY / f"{size}.png"],
    )
    _time_interfaces(
        "vectors bias", [1], lambda size: ["vectors", "bias", path], lambda size: table.bias()
    )
    _time_interfaces(
        "vectors debias",
        [1],
        lambda size: ["vectors", "debias", path, "--out", _DIRECTORY / "fair.slv"],
        lambda size: table.debias(),
    )
    _time_interfaces(
        "vectors convert",
        [1],
        lambda size: ["vectors", "convert", path, "--out", _DIRECTORY / "a.vec"],
        lambda size: table.save(_DIRECTORY / "b.vec"),
    )

    logits = get_audio_directory() / "ctc_logits"
    scores = np.array(json.loads((logits / "libri_logits.json").read_bytes()), np.float32)
    labels = json.loads((logits / "labels.json").read_bytes())["libri_logits.json"]
    (labels_path := _DIRECTORY / "labels.json").write_text(json.dumps(labels))
    np.save(matrix := _DIRECTORY / "scores.npy", scores)
    decoder, sizes = ctc.Decoder(labels), (1, 100, 1_000)
    transcript = decoder.decode(scores).text
    decoder.align(scores, transcript)
    _time_interfaces(
        "ctc decode",
        sizes,
        lambda size: ["ctc", "decode", *[matrix] * size, "--labels", labels_path],
        lambda size: list(map(decoder.decode, [scores] * size)),
    )
    _time_interfaces(
        "ctc align",
        sizes,
        lambda size: [
            "ctc",
            "align",
            *[matrix] * size,
            "--labels",
            labels_path,
            "--text",
            _write_inputs([transcript], size),
        ],
        lambda size: [decoder.align(scores, transcript) for _ in range(size)],
    )


def time_media_commands(repeats: int) -> None:
    """Time audio and image commands with the models of `an4`, `trigger-alexa` and `caption`."""
    _reset_directory()
    clips = _read_manifest(get_audio_directory() / "librispeech/clean_tune.tsv")
    _time_training("speech", clips, (29, 290))
    directory, paths = (
        WORK_DIRECTORY / "runs/an4-1",
        _select_column(_read_manifest(get_audio_directory() / "an4/train.tsv"), 0),
    )
    model = seqloom.load(directory)
    _time_interfaces(
        "predict, speech",
        (1, 90, 900),
        lambda size: ["predict", directory, *paths[:size]],
        lambda size: model.predict(paths[:size]),
    )

    samples = np.concatenate(
        [soundfile.read(path, dtype="int16")[0] for path in _select_column(clips[:20], 0)]
    )
    detector, audio_path = (
        seqloom.Detector(directory := WORK_DIRECTORY / "runs/trigger-alexa"),
        _DIRECTORY / "sound.wav",
    )

    def prepare_listen_command(seconds: int) -> list:
        soundfile.write(audio_path, np.resize(samples, 16_000 * seconds), 16_000)
        return ["listen", directory, audio_path]

    _time_interfaces(
        "listen, seconds",
        (1, 600, 6_000),
        prepare_listen_command,
        lambda size: list(detector.detect(audio_path)),
    )
    image_rows = _read_manifest(get_data_root() / "images/coco_people/dev.tsv")
    _time_training("caption", image_rows, (100, 1_000))
    directory, paths = WORK_DIRECTORY / "runs/caption-attention", _select_column(image_rows[::5], 0)
    model = seqloom.load(directory)
    _time_interfaces(
        "predict, caption",
        (1, 20, 200),
        lambda size: ["predict", directory, *paths[:size]],
        lambda size: model.predict(paths[:size]),
    )
