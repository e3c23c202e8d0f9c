"""Generate tone sequences for wake word examples. `TUNE` is the wake word."""

import numpy as np

from seqloom.audio.recording import Samples

RATE, TUNE = 16_000, (0, 4, 2)

_PITCHES = 220 * 1.45 ** np.arange(5)


def _synthesize_notes(notes: tuple[int, ...], rng: np.random.Generator) -> Samples:
    pitch_scale, tones = rng.uniform(0.96, 1.04), []
    for note in notes:
        times = np.arange(round(RATE * rng.uniform(0.16, 0.24))) / RATE
        phases = 2 * np.pi * pitch_scale * _PITCHES[note] * times
        timbre = sum(rng.uniform(0.5, 1) / n * np.sin(n * phases) for n in range(1, 6))
        tones.append(timbre * np.hanning(len(times)) ** 0.3)
    return (rng.uniform(0.05, 0.25) * np.concatenate(tones)).astype(np.float32)


def other_tune(rng: np.random.Generator) -> tuple[int, ...]:
    """Return a random note sequence that does not contain `TUNE`."""
    while True:
        notes = tuple(rng.integers(len(_PITCHES), size=rng.integers(2, 6)).tolist())
        distinct_notes = [
            note for index, note in enumerate(notes) if note not in notes[index - 1 : index]
        ]
        if bytes(TUNE) not in bytes(distinct_notes):
            return notes


def performance(
    tunes: list[tuple[int, ...]], rng: np.random.Generator
) -> tuple[Samples, list[float]]:
    """Synthesize `tunes` with pauses and faint noise. Return the samples and each end time in s."""
    parts, end_times = list[np.ndarray](), []
    for notes in tunes:
        parts += [np.zeros(round(RATE * rng.uniform(0.5, 1))), _synthesize_notes(notes, rng)]
        end_times.append(sum(map(len, parts)) / RATE)
    samples = np.concatenate([*parts, np.zeros(RATE // 2)])
    return (samples + rng.normal(0, 0.002, len(samples))).astype(np.float32), end_times
