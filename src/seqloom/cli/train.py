"""Implement `seqloom train`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from seqloom.cli import STARTED
from seqloom.cli.options import Flag, Hardware, Table
from seqloom.data.options import TableOptions
from seqloom.keywords import SettingKeywords

# The names are for --help and tab completion, which must not import the tasks. `TASKS` decides.
TaskName = Literal["translate", "classify", "tag", "lm", "speech", "trigger", "caption"] | str
Settings = Annotated[
    SettingKeywords | None,
    Parameter(name="*", group="Settings (chosen from the data, unless given here or in --config)"),
]


@Parameter(name="*", group="Trigger words")
@dataclass(frozen=True, kw_only=True)
class WakeWordInputs:
    """The inputs of a trigger model besides the recordings of the word.

    Attributes:
        negatives: Speech without the word: a recording, a directory or a table. May be repeated.
        noise: Background noise: a recording, a directory or a table. May be repeated.
        phrase: The word's text, to synthesise utterances of it and near misses.
        voices: espeak, or a Piper voice's name or file. May be repeated. By default espeak and,
            for English, three Piper voices from the hub.
        language: The language of the phrase, as espeak-ng names it; by default en-us.
    """

    negatives: list[str] | None = None
    noise: list[str] | None = None
    phrase: str | None = None
    voices: list[str] | None = None
    language: str | None = None


def train(
    task: TaskName,
    data: list[Path] | None = None,
    /,
    *,
    out: str,
    valid: list[Path] | None = None,
    group: str | None = None,
    vectors: str | None = None,
    config: str | None = None,
    init: str | None = None,
    resume: Flag = False,
    overwrite: Flag = False,
    quiet: Flag = False,
    table: Table = TableOptions(),
    settings: Settings = None,
    wake_word: WakeWordInputs = WakeWordInputs(),
    hardware: Hardware = Hardware(),
) -> None:
    """Train a model.

    Args:
        task: translate: any text to any text. classify: text to a label. tag: a label for each
            token. lm: a language model. speech: recordings to text. trigger: a word to
            listen for. caption: images to text.
        data: One table (TSV, CSV, JSON, a workbook, TMX and others), or two line-aligned files.
            For tag, a CoNLL file; for lm, lines of text; for trigger, recordings of the word.
        out: The directory to save the model in.
        valid: Validation data; give it twice for aligned files. By default a split of DATA.
        group: Split off validation data by this column, such as a speaker or a lemma.
        vectors: Word vectors in any format, to initialise the embeddings.
        config: A TOML file of settings, such as an earlier model's settings.toml.
        init: Continue from this model on new data, extending its vocabulary.
        resume: Continue the stopped run in --out.
        overwrite: Replace the model in --out.
        quiet: Print only warnings and errors.
    """
    from seqloom.api import train as train_model

    options: dict[str, Any] = {
        "valid": valid,
        "group": group,
        "vectors": vectors,
        "config": config,
        "init": init,
        "resume": resume,
        "overwrite": overwrite,
        "quiet": quiet,
        "started": STARTED,
    }
    options |= {**asdict(table), **(settings or {}), **asdict(wake_word), **asdict(hardware)}
    train_model(task, data or [], out=out, **options)
