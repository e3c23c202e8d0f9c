"""Messages and the progress bar, on standard error.

Modules log through `logging.getLogger(__name__)`. Nothing is printed outside `show_messages`,
unless the application configures logging itself.
"""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

_LOGGER = logging.getLogger("seqloom")
# Control characters other than tabs and line ends, and the two bidirectional overrides.
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e]|\r(?!\n)")


def escape_controls(text: str) -> str:
    """Replace control characters by escape sequences such as `\\x1b`. Valid JSON stays valid."""
    return _CONTROL.sub(_escape_character, text)


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes}:{seconds:02}"


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up at each call, because a live progress bar redirects it.
        prefix = "seqloom: warning: " if record.levelno >= logging.WARNING else ""
        print(escape_controls(prefix + record.getMessage()), file=sys.stderr)


@contextmanager
def show_messages(*, quiet: bool = False) -> Iterator[None]:
    """Print the block's log messages and progress bars or, if `quiet`, only its warnings.

    The innermost block takes precedence, and the logger is restored on exit.
    """
    outer_handlers = [h for h in _LOGGER.handlers if isinstance(h, _StderrHandler)]
    level, propagate = _LOGGER.level, _LOGGER.propagate
    handler = _StderrHandler(logging.WARNING if quiet else logging.INFO)
    for outer_handler in outer_handlers:
        _LOGGER.removeHandler(outer_handler)
    _LOGGER.addHandler(handler)
    if not quiet:  # a quiet call leaves the messages to the application's own handlers
        _LOGGER.setLevel(logging.INFO)
        _LOGGER.propagate = False
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
        for outer_handler in outer_handlers:
            _LOGGER.addHandler(outer_handler)
        _LOGGER.setLevel(level)
        _LOGGER.propagate = propagate


class ProgressBar:
    """A transient bar below the messages. It is drawn only on a terminal, and not when quiet."""

    def __init__(self) -> None:
        self.is_visible = sys.stderr.isatty() and any(
            isinstance(handler, _StderrHandler) and handler.level <= logging.INFO
            for handler in _LOGGER.handlers
        )

    def __enter__(self) -> Self:
        if self.is_visible:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            self._progress = Progress(
                BarColumn(),
                TextColumn("{task.description}", markup=False),
                console=Console(stderr=True, emoji=False, highlight=False, soft_wrap=True),
                transient=True,
                refresh_per_second=4,
                redirect_stdout=False,
            )
            self._task_id = self._progress.add_task("", total=None)
            self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_visible:
            self._progress.stop()

    def update(self, description: str, fraction: float | None) -> None:
        """Show `description`, and the completed `fraction` if it is known."""
        if self.is_visible:
            total = None if fraction is None else 1
            self._progress.update(
                self._task_id, description=description, total=total, completed=fraction
            )


def _escape_character(match: re.Match[str]) -> str:
    character = match[0]
    # JSON holds no raw character below the space, and has no \x escape for the others.
    return repr(character)[1:-1] if character < " " else f"\\u{ord(character):04x}"
