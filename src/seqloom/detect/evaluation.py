"""Measure the miss rate and the false alarm rate, on clean and on noisy audio."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from seqloom.audio.recording import Recording
from seqloom.detect.detector import Detector
from seqloom.detect.events import (
    RATE,
    STEPS_PER_HOUR,
    STEPS_PER_SECOND,
    Logits,
    compute_probability,
    find_event_steps,
    find_peaks,
)
from seqloom.detect.streams import NoiseLoop, Utterance, iterate_noisy_utterances

DEFAULT_SNRS = (10.0, 5.0, 0.0)

_CONFIDENCE, _MAX_CURVE_POINTS = 0.95, 200


class FalseAlarm(NamedTuple):
    path: str
    time: float  # in seconds, within that file
    probability: float

    def to_dict(self) -> dict[str, Any]:
        return {"path": self.path, "time": self.time, "probability": self.probability}


class Estimate(NamedTuple):
    """Holds an estimate and its exact 95% confidence interval."""

    value: float
    low: float
    high: float

    def to_dict(self) -> dict[str, float]:
        return {"value": self.value, "low": self.low, "high": self.high}


@dataclass(frozen=True)
class Condition:
    """Holds the results at one signal-to-noise ratio."""

    snr: float | None  # in dB; None for the recordings as they are
    utterance_count: int
    missed: list[str]
    delays: list[float] = field(repr=False)  # in seconds from the word's end, for each detection
    hours: float
    false_alarms: list[FalseAlarm]
    curve: list[tuple[float, float]] = field(repr=False)  # false alarms per hour, % missed

    @property
    def name(self) -> str:
        return "clean" if self.snr is None else f"{self.snr:g} dB"

    @property
    def miss_rate(self) -> Estimate:
        from scipy import stats  # slow to import

        interval = stats.binomtest(len(self.missed), self.utterance_count).proportion_ci(
            _CONFIDENCE
        )
        return Estimate(
            *(100 * float(x) for x in (len(self.missed) / self.utterance_count, *interval))
        )

    @property
    def false_alarm_rate(self) -> Estimate | None:
        from scipy import stats

        count, tail = len(self.false_alarms), (1 - _CONFIDENCE) / 2
        bounds = stats.gamma.ppf(tail, count) if count else 0, stats.gamma.ppf(1 - tail, count + 1)
        return Estimate(*(float(x) / self.hours for x in (count, *bounds))) if self.hours else None

    @property
    def median_delay(self) -> float | None:
        return float(np.median(self.delays)) if self.delays else None

    def to_dict(self) -> dict[str, Any]:
        rate = self.false_alarm_rate
        return {
            "snr": self.snr,
            "sayings": self.utterance_count,
            "miss_rate": self.miss_rate.to_dict(),
            "missed": self.missed,
            "median_delay": self.median_delay,
            "hours": self.hours,
            "false_alarms_an_hour": rate.to_dict() if rate else None,
            "false_alarms": [alarm.to_dict() for alarm in self.false_alarms],
            "curve": self.curve,
        }


@dataclass(frozen=True)
class TriggerEvaluation:
    model: str
    threshold: float
    conditions: list[Condition]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `evaluate --json` prints."""
        return {"threshold": self.threshold, "conditions": [c.to_dict() for c in self.conditions]}


def evaluate_detector(
    detector: Detector,
    utterances: dict[str, Utterance],
    negatives: Sequence[Recording],
    noise: Sequence[Recording],
    snrs: Sequence[float],
    threads: int,
) -> list[Condition]:
    """Return the results for clean audio and each of `snrs`. `noise` also counts as negatives."""
    all_snrs, negative_recordings = [None, *snrs], [*negatives, *noise]
    threshold = detector.logit_threshold

    def score_negatives(indices: np.ndarray) -> list[list[Logits]]:
        """Return logits by file and by noise level. Each file is decoded once."""
        streams, results = (
            [(detector.create_stream(), NoiseLoop(noise), snr) for snr in all_snrs],
            [],
        )
        for index in indices:
            parts = [[np.empty(0, np.float32)] for _ in all_snrs]
            for block in negative_recordings[index].iterate_blocks(RATE):
                for level_parts, (stream_detector, noise_loop, snr) in zip(
                    parts, streams, strict=True
                ):
                    level_parts.append(
                        stream_detector.compute_logits(noise_loop.add_noise(block, block, snr))
                    )
            results.append(list(map(np.concatenate, parts)))
        return results

    # The partitions do not depend on `threads`, so neither do the results.
    partitions = np.array_split(
        np.arange(len(negative_recordings)), max(1, min(8, len(negative_recordings) // 50))
    )
    with ThreadPoolExecutor(threads) as pool:
        logits_by_file = [
            logits for results in pool.map(score_negatives, partitions) for logits in results
        ]

    def evaluate_condition(snr_index: int) -> Condition:
        stream_detector, peak_logits, delays = detector.create_stream(), [], []
        for utterance in iterate_noisy_utterances(
            list(utterances.values()), NoiseLoop(noise), all_snrs[snr_index]
        ):
            first_step = utterance.start * STEPS_PER_SECOND // RATE
            logits = stream_detector.compute_logits(utterance.samples)[first_step:]
            peak_logits.append(logits.max())
            steps = find_event_steps(logits, threshold)[:1]
            delays += [
                (first_step + step + 1) / STEPS_PER_SECOND - utterance.end / RATE for step in steps
            ]
        logits = np.concatenate(
            [np.empty(0, np.float32), *(file_logits[snr_index] for file_logits in logits_by_file)]
        )
        starts, alarms = (
            np.cumsum([0, *(len(file_logits[snr_index]) for file_logits in logits_by_file)]),
            [],
        )
        for step in find_event_steps(logits, threshold):
            index = np.searchsorted(starts, step, "right") - 1
            time = float(step + 1 - starts[index]) / STEPS_PER_SECOND
            alarms.append(
                FalseAlarm(negative_recordings[index].name, time, compute_probability(logits[step]))
            )
        missed = [
            path for path, peak in zip(utterances, peak_logits, strict=True) if peak < threshold
        ]
        hours = len(logits) / STEPS_PER_HOUR
        curve = [
            (count / hours, 100 * float(np.mean(np.array(peak_logits) <= peak)))
            for count, peak in enumerate(find_peaks(logits)[:_MAX_CURVE_POINTS] if hours else [])
        ]
        return Condition(
            all_snrs[snr_index], len(peak_logits), missed, delays, hours, alarms, curve
        )

    return list(map(evaluate_condition, range(len(all_snrs))))
