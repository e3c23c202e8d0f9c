"""The error and warning types, and the formatting and validation that their messages share."""

import sys
import warnings
from collections.abc import Collection, Sequence
from importlib.util import find_spec

_MAX_LISTED_ITEMS = 10


class SeqloomError(ValueError):
    """An error in the user's input. The message gives the correction."""


class UnsupportedOptionError(SeqloomError):
    """Options were given that `subject`, such as "classify models", would ignore."""

    def __init__(self, option_names: Sequence[str], subject: str) -> None:
        super().__init__(option_names, subject)
        self.option_names, self.subject = option_names, subject

    def __str__(self) -> str:
        flags = [f"--{name.replace('_', '-')}" for name in self.option_names]
        verb = "is" if len(flags) == 1 else "are"
        return f"{' and '.join(flags)} {verb} not supported by {self.subject}."


class SeqloomWarning(UserWarning):
    """Reports input that was skipped or replaced."""


def warn(message: str) -> None:
    warnings.warn(message, SeqloomWarning, stacklevel=2)


def format_list(items: Sequence[object]) -> str:
    """Join the first `_MAX_LISTED_ITEMS` of `items` with commas, and append the omitted count."""
    listed_items = ", ".join(map(str, items[:_MAX_LISTED_ITEMS]))
    omitted_count = len(items) - _MAX_LISTED_ITEMS
    return f"{listed_items} and {omitted_count:,} more" if omitted_count > 0 else listed_items


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_line_numbers(numbers: Sequence[int], unit: str = "line") -> str:
    return f"{unit}{'' if len(numbers) == 1 else 's'} {format_list(numbers)}"


def check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise SeqloomError(f"{name} must be between {minimum:,} and {maximum:,}, not {value}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise SeqloomError(f"{name} must be one of {', '.join(choices)}; not {value!r}.")


def check_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise with the install command of `extra` unless all `modules` can be imported."""
    missing_modules = [module for module in modules if find_spec(module) is None]
    if "onnxruntime" in missing_modules and sys.version_info >= (3, 15):
        raise SeqloomError(
            f"{purpose} needs ONNX Runtime, which has no build for Python 3.15. "
            f'Use Python 3.14, with: pip install "seqloom[{extra}]"'
        )
    if missing_modules:
        raise SeqloomError(f'{purpose} needs more packages: pip install "seqloom[{extra}]"')
