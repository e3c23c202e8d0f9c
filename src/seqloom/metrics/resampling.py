"""Compute bootstrap intervals (Koehn 2004) and paired significance tests from rows of counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from seqloom.errors import check_choice, check_range
from seqloom.limits import MAX_RESAMPLES
from seqloom.metrics.base import CountArray, FloatArray, Metric

_TESTS = ("bootstrap", "randomization")
_MAX_BLOCK_WEIGHTS = 2_000_000
_TOLERANCE = 1e-9  # score differences that are closer than this count as equal


@dataclass(frozen=True)
class Resampling:
    """Hold the resampling settings. All systems share the same samples, which pairs the tests."""

    test: str = "bootstrap"
    resamples: int = 1_000
    seed: int = 12_345  # sacreBLEU's default, so that the intervals equal its own

    def __post_init__(self) -> None:
        check_choice("test", self.test, _TESTS)
        check_range("resamples", self.resamples, 40, MAX_RESAMPLES)  # fewer have no 2.5% tail
        check_range("seed", self.seed, 0, 2**64)

    @property
    def signature(self) -> str:
        return f"test:{self.test}|resamples:{self.resamples}|seed:{self.seed}"

    def compare_systems(
        self, metrics: Sequence[Metric], counts: Sequence[CountArray]
    ) -> tuple[list[FloatArray], list[FloatArray]]:
        """Return each metric's 95% intervals [systems, 2] and p-values against the first system.

        Args:
            counts: For each metric, [systems, sentences, columns].
        """
        rng, sentence_count = np.random.default_rng(self.seed), len(counts[0][0])

        def sample_multiplicities() -> CountArray:
            rows = rng.integers(sentence_count, size=sentence_count)
            return np.bincount(rows, minlength=sentence_count)

        def sample_swap_mask() -> CountArray:
            return rng.integers(2, size=sentence_count, dtype=bool)

        bootstrap_totals = self._sum_resamples(counts, sample_multiplicities)
        swapped_totals = None
        if self.test == "randomization":
            swapped_totals = self._sum_resamples(counts, sample_swap_mask)
        intervals, p_values, tail_count = [], [], self.resamples // 40
        for index, metric in enumerate(metrics):
            totals = counts[index].sum(1)
            scores = metric.compute_scores(totals)  # [systems]
            resampled_scores = metric.compute_scores(
                bootstrap_totals[index]
            )  # [resamples, systems]
            differences = scores - scores[0]
            if swapped_totals is None:  # centred on zero, as under the null hypothesis
                null_differences = resampled_scores - resampled_scores[:, :1] - differences
            else:
                exchanged = swapped_totals[index] - swapped_totals[index][:, :1]
                baseline_scores = metric.compute_scores(totals[0] + exchanged)
                null_differences = metric.compute_scores(totals - exchanged) - baseline_scores
            extreme_counts = (abs(null_differences) >= abs(differences) - _TOLERANCE).sum(0)
            intervals.append(np.sort(resampled_scores, 0)[[tail_count, -1 - tail_count]].T)
            p_values.append((extreme_counts + 1) / (self.resamples + 1))
        return intervals, p_values

    def _sum_resamples(
        self, counts: Sequence[CountArray], sample_weights: Callable[[], CountArray]
    ) -> list[FloatArray]:
        """Return each metric's weighted sums of rows, as [resamples, systems, columns]."""
        system_counts = [rows for metric_counts in counts for rows in metric_counts]
        table = np.concatenate(system_counts, 1, dtype=float)  # [sentences, all columns]
        sums = np.empty((self.resamples, table.shape[1]))
        block_size = min(self.resamples, _MAX_BLOCK_WEIGHTS // len(table) + 1)
        weights = np.empty((block_size, len(table)))
        for start in range(0, self.resamples, block_size):
            block = weights[: self.resamples - start]
            for row in block:
                row[:] = sample_weights()
            sums[start : start + len(block)] = block @ table
        ends = np.cumsum([len(metric_counts) * metric_counts.shape[2] for metric_counts in counts])
        return [
            metric_sums.reshape(self.resamples, len(counts[0]), -1)
            for metric_sums in np.split(sums, ends[:-1], 1)
        ]
