"""The tasks by name."""

from typing import Any

from seqloom.tasks.caption.task import CaptionTask
from seqloom.tasks.classify.task import ClassificationTask
from seqloom.tasks.lm.task import LanguageModelTask
from seqloom.tasks.speech.task import SpeechTask
from seqloom.tasks.tag.task import TaggingTask
from seqloom.tasks.task import Task
from seqloom.tasks.translate.task import TranslationTask
from seqloom.tasks.trigger.task import TriggerTask

TASKS: dict[str, Task[Any]] = {
    task.name: task
    for task in (
        TranslationTask(),
        ClassificationTask(),
        TaggingTask(),
        LanguageModelTask(),
        SpeechTask(),
        TriggerTask(),
        CaptionTask(),
    )
}
