"""The entry point: registers the commands, and reports their errors."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import Any, NoReturn, TextIO, cast

from cyclopts import App, CycloptsError, Parameter

from seqloom import SeqloomError, SeqloomWarning, __version__
from seqloom.cores import keep_freed_memory
from seqloom.progress import escape_controls, show_messages


class _EscapingStream:
    def __init__(self, stream: TextIO) -> None:
        # Rich writes to the attribute of this name if there is one, so --help keeps its styles.
        self.rich_proxied_file = stream

    def write(self, text: str) -> int:
        self.rich_proxied_file.write(escape_controls(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)


def escape_terminal_output() -> AbstractContextManager[object]:
    """Escape control characters in `sys.stdout` if it is a terminal; a pipe gets exact bytes."""
    if not sys.stdout.isatty():
        return nullcontext()
    return redirect_stdout(cast(TextIO, _EscapingStream(sys.stdout)))


_USER_ERROR, _INTERRUPTED, _CLOSED_PIPE = 2, 130, 141

app = App(
    name="seqloom",
    help="From a two-column file to a working sequence model, on an ordinary CPU.",
    version=__version__,
    default_parameter=Parameter(negative_iterable=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
# Each is an object of that name in a module of that name, imported only when it is needed.
_COMMANDS = {
    "demo": "Run a small experiment, with no files and no network.",
    "train": "Train a model.",
    "predict": "Print a model's output for each input.",
    "evaluate": "Score a model's outputs against the references.",
    "diagnose": "Classify each wrong output as a search error or a model error.",
    "listen": "Listen for a trigger word in a recording, a stream or the microphone.",
    "serve": "Serve the model over HTTP, with a JSON API and an interactive page.",
    "export": "Write a model's network as an ONNX file.",
    "score": "Score files of outputs against references: BLEU, chrF, WER and others.",
    "vectors": "Train and query word vectors, and measure their bias.",
    "ctc": "Decode and align any CTC model's scores.",
}
for _index, (_name, _description) in enumerate(_COMMANDS.items()):
    app.command(f"seqloom.cli.{_name}:{_name}", name=_name, help=_description, sort_key=_index)
app.register_install_completion_command(help="Set up tab completion for bash, zsh or fish.")


def run_command(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        with warnings.catch_warnings(), escape_terminal_output(), show_messages():
            warnings.simplefilter("always", SeqloomWarning)
            warnings.showwarning = lambda message, *_, **__: _print_problem("warning", message)
            app(list(arguments), exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as when the reader is `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except (SeqloomError, CycloptsError, OSError) as error:
        _print_problem("error", error)
        return _USER_ERROR
    return 0


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Importing torch creates many long-lived objects, which the collector would scan unnecessarily.
    gc.set_threshold(100_000)
    keep_freed_memory()
    status = run_command(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def _print_problem(kind: str, message: object) -> None:
    print(escape_controls(f"seqloom: {kind}: {message}"), file=sys.stderr)
