"""Define the `seqloom demo` command."""

from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Literal

from seqloom.cli import STARTED
from seqloom.cli.options import Hardware
from seqloom.demos import DemoContext
from seqloom.errors import UnsupportedOptionError
from seqloom.progress import show_messages

DemoName = Literal[
    "dates", "attention", "beam", "sentiment", "bias", "ctc", "vectors", "trigger", "caption"
]


def demo(
    name: DemoName = "dates",
    /,
    *,
    out: str | None = None,
    minutes: float | None = None,
    hardware: Hardware = Hardware(),
) -> None:
    """Run a small experiment in about a minute, with no files and no network.

    Args:
        name: dates: from free-form dates to YYYY-MM-DD.
            attention: the same with and without attention, and its attention weights.
            beam: greedy against beam search, verdicts on errors, and length normalisation.
            sentiment: frozen, tuned and random word vectors, and negation.
            bias: word vectors learn a bias from text, and what debiasing removes of it.
            ctc: the collapse rule, and a best path that is not the best text.
            vectors: skip-gram on template sentences, its analogies and their plots.
            trigger: a hummed tune as a trigger word, and its probability over time.
            caption: captions for drawn shapes, and their attention maps.
        out: The directory for models and plots. By default a new seqloom-demo directory here.
        minutes: For dates: wall time until training ends; by default 0.6.
    """
    if minutes is not None and name != "dates":
        raise UnsupportedOptionError(["minutes"], f"the {name} demo")
    directory = Path(out) if out else _find_unused_directory()
    context = DemoContext(directory, STARTED, minutes, hardware.device, hardware.threads)
    with show_messages(quiet=True):  # log messages would interleave with the printed tables
        import_module(f"seqloom.demos.{name}").run_demo(context)


def _find_unused_directory() -> Path:
    names = (f"seqloom-demo-{number}" if number > 1 else "seqloom-demo" for number in count(1))
    return next(Path(name) for name in names if not Path(name).exists())
