"""Train a wake-word detector on a three-note tune, with other tunes as negatives."""

import shlex

import numpy as np
from matplotlib.figure import Figure

from seqloom.data.mel import BANDS, compute_log_mel
from seqloom.data.tunes import RATE, TUNE, other_tune, performance
from seqloom.demos import DemoContext
from seqloom.detect import Detector
from seqloom.detect.events import STEPS_PER_SECOND, compute_probability
from seqloom.errors import check_extra
from seqloom.report.pictures import save_figure

_POSITIVE_COUNT, _NEGATIVE_COUNT, _EPOCHS = 30, 200, 50


def run_demo(context: DemoContext) -> None:
    check_extra("audio", "This demo", "soundfile", "onnx")
    import soundfile

    rng, directory = np.random.default_rng(0), context.output_directory
    (clips := directory / "tune").mkdir(parents=True, exist_ok=True)
    for number in range(_POSITIVE_COUNT):
        soundfile.write(clips / f"{number}.wav", performance([TUNE], rng)[0], RATE)
    negatives, _ = performance([other_tune(rng) for _ in range(_NEGATIVE_COUNT)], rng)
    soundfile.write(directory / "others.wav", negatives, RATE)
    print(
        f"Learning a tune from {_POSITIVE_COUNT} hummings of it, "
        f"and {_NEGATIVE_COUNT} other tunes.",
        flush=True,
    )
    context.train_model(
        "trigger", clips, "model", negatives=directory / "others.wav", epochs=_EPOCHS
    )

    tunes = [TUNE if index % 3 == 1 else other_tune(rng) for index in range(8)]
    samples, end_times = performance(tunes, rng)
    soundfile.write(directory / "test.wav", samples, RATE)
    detector = Detector(directory / "model")
    detections = list(detector.listen(np.array_split(samples, len(samples) // 1_280)))
    times = ", ".join(f"{detection.time:.2f}" for detection in detections)
    expected_times = ", ".join(f"{time:.2f}" for time in end_times[1::3])
    print(f"\nIn a new stream, the tune ends at {expected_times} s.")
    print(f"Fed 80 ms at a time, the detector fired at {times} s.")
    save_figure(
        _plot_detections(samples, detector.create_stream(), end_times[1::3]),
        directory / "trigger.png",
    )
    print(f"The spectrogram and the probability are drawn in {directory / 'trigger.png'}")
    files = shlex.join(str(directory / name) for name in ("model", "test.wav"))
    print(f"\nNext, try:\n  seqloom listen {files}")


def _plot_detections(samples: np.ndarray, detector: Detector, end_times: list[float]) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    spectrogram_axes, probability_axes = figure.subplots(2, sharex=True)
    extent = 0, len(samples) / RATE, 0, BANDS
    spectrogram_axes.imshow(
        compute_log_mel(samples, RATE).T,
        "Blues",
        aspect="auto",
        origin="lower",
        extent=extent,
        vmin=-7,
    )
    spectrogram_axes.set(ylabel="mel band")
    probabilities = list(map(compute_probability, detector.compute_logits(samples)))
    probability_axes.plot((1 + np.arange(len(probabilities))) / STEPS_PER_SECOND, probabilities)
    probability_axes.axhline(detector.threshold, color="0.5", linestyle="--", label="threshold")
    probability_axes.vlines(end_times, 0, 1, "C1", label="the tune ends")
    probability_axes.set(xlabel="seconds", ylabel="probability")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure
