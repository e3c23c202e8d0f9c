"""Define the results of a diagnosis and their JSON keys."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from seqloom.evaluation.analysis import Confusion, LengthBucket
from seqloom.evaluation.results import Case, Evaluation
from seqloom.evaluation.verdict import Verdict
from seqloom.inference.generator import Prediction
from seqloom.metrics import Metric


@dataclass(frozen=True)
class Mistake:
    """A mistake holds an incorrect output and its verdict.

    Attributes:
        reference: The highest-scoring reference that the search could have returned or, if there
            is none, the reference nearest to the output.
        reference_score: Its score, or -inf if the search could return no reference.
        repeats: Whether the output has a repetition that the references lack.
    """

    case: Case[Prediction]
    verdict: Verdict
    reference: str
    reference_score: float
    repeats: bool

    def to_dict(self) -> dict[str, Any]:
        case, score = self.case, self.reference_score
        return {
            "line": case.line,
            "input": case.input,
            "output": case.output.text,
            "reference": self.reference,
            "verdict": self.verdict.value,
            "output_score": case.output.score,
            "reference_score": score if math.isfinite(score) else None,
            "cut_off": case.output.cut_off,
            "repeats": self.repeats,
        }


@dataclass(frozen=True)
class Trial:
    """A trial holds the results of decoding with one beam width and one alpha."""

    beam: int
    alpha: float
    score: float
    length_ratio: float
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        return {
            "beam": self.beam,
            "alpha": self.alpha,
            "score": self.score,
            "length_ratio": self.length_ratio,
            "seconds": self.seconds,
        }


@dataclass(frozen=True)
class Sweep:
    """A sweep holds the trials on a sample of `inputs` inputs, and the recommended trial."""

    inputs: int
    metric: str
    trials: list[Trial]
    current: Trial
    recommended: Trial

    def to_dict(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "metric": self.metric,
            "trials": [trial.to_dict() for trial in self.trials],
            "current": self.current.to_dict(),
            "recommended": self.recommended.to_dict(),
        }


@dataclass(frozen=True)
class ExactSearchSummary:
    """This class holds the outcomes of exact search, as counts of inputs.

    Attributes:
        nodes: The node budget for each input.
        missed: The inputs for which exact search found a higher-scoring output than the beam's.
        empty: The inputs whose best known output is empty.
        unproved: The inputs that exhausted the budget. If any did, `missed` and `empty` are lower
            bounds.
        score: The primary metric over the outputs that were proved optimal.
        beam_score: The same metric over the beam's outputs for those inputs.
    """

    inputs: int
    nodes: int
    missed: int
    empty: int
    unproved: int
    score: float | None
    beam_score: float | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "nodes": self.nodes,
            "missed": self.missed,
            "empty": self.empty,
            "unproved": self.unproved,
            "score": self.score,
            "beam_score": self.beam_score,
        }


@dataclass(frozen=True)
class Diagnosis:
    """A diagnosis holds an evaluation, a verdict for each incorrect output, and advice."""

    beam: int
    alpha: float
    evaluation: Evaluation[Prediction]
    metric: Metric = field(repr=False, compare=False)
    mistakes: list[Mistake] = field(repr=False)
    length_ratio: float
    by_length: list[LengthBucket]
    confusions: list[Confusion]
    sweep: Sweep | None
    exact: ExactSearchSummary | None
    advice: list[str]

    @property
    def verdicts(self) -> dict[Verdict, int]:
        counts = Counter(mistake.verdict for mistake in self.mistakes)
        return {verdict: counts[verdict] for verdict in Verdict}

    @property
    def cut_off_count(self) -> int:
        return sum(case.output.cut_off for case in self.evaluation.cases)

    @property
    def repetition_count(self) -> int:
        return sum(mistake.repeats for mistake in self.mistakes)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `diagnose --json` prints."""
        return self.evaluation.to_dict() | {
            "beam": self.beam,
            "alpha": self.alpha,
            "wrong": len(self.mistakes),
            "verdicts": {verdict.value: count for verdict, count in self.verdicts.items()},
            "cut_off": self.cut_off_count,
            "repeating": self.repetition_count,
            "length_ratio": self.length_ratio,
            "by_length": [bucket.to_dict() for bucket in self.by_length],
            "confusions": [confusion.to_dict() for confusion in self.confusions],
            "sweep": self.sweep.to_dict() if self.sweep else None,
            "exact_search": self.exact.to_dict() if self.exact else None,
            "advice": self.advice,
            "mistakes": [mistake.to_dict() for mistake in self.mistakes],
        }
