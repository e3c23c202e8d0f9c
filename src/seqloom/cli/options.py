"""Flags that several commands share."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from seqloom.data.options import TableOptions

if TYPE_CHECKING:
    from seqloom.tasks.predictor import Predictor

_MODEL_OPTIONS = ("ctc_weight", "lm", "hotwords", "threshold")

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Table = Annotated[TableOptions, Parameter(name="*", group="Reading tables")]


@Parameter(name="*", group="Hardware")
@dataclass(frozen=True, kw_only=True)
class Hardware:
    """The flags that select the hardware.

    Attributes:
        device: A torch device, such as cuda.
        threads: By default, one for each core that the process may use.
    """

    device: str = "cpu"
    threads: int | None = None


@Parameter(name="*", group="Search")
@dataclass(frozen=True, kw_only=True)
class Search:
    """The flags that configure the search or the decoder.

    Attributes:
        beam: The beam width; 1 is greedy. By default the model's own, usually 5.
        alpha: Rank outputs by log P / length^alpha. By default the model's own, usually 0.7.
        with_: More models, trained on the same data, to form an ensemble with.
        prefix: For an hf: model, the instruction before each input, such as
            "translate English to French: ". For a language model, the start of its samples.
        ctc_weight: For a joint speech model, the CTC head's fraction of the score, from 0 to 1.
        lm: For speech, an ARPA language model.
        hotwords: For speech, a file of words and phrases to boost.
        threshold: For a trigger word, a probability that overrides the stored threshold.
        int8: Multiply in 8 bits: faster on an x86 CPU, with slightly different scores.
    """

    beam: int | None = None
    alpha: float | None = None
    with_: Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)] = ()
    prefix: str | None = None
    ctc_weight: float | None = None
    lm: str | None = None
    hotwords: str | None = None
    threshold: float | None = None
    int8: Flag = False


def load_model(
    path: str, search: Search, hardware: Hardware, *, is_sampling_allowed: bool = False
) -> Predictor[Any, Any]:
    """Load the model at `path`, and apply the `search` flags that are model-level options.

    With `is_sampling_allowed`, --prefix may be the start of a language model's samples.
    """
    from seqloom.api import HUB_PREFIX, load

    is_hub_model = path.startswith(HUB_PREFIX)
    prefix = search.prefix if is_hub_model or not is_sampling_allowed else None
    model = load(
        path,
        *search.with_,
        int8=search.int8,
        prefix=prefix,
        device=hardware.device,
        threads=hardware.threads,
    )
    applied_names = {"with_", "int8", "prefix"} if is_hub_model else {"with_", "int8"}
    flags = {
        name: value
        for name, value in vars(search).items()
        if value is not None and name not in applied_names
    }
    model.validate_option_names(flags)
    options = {name: flags[name] for name in _MODEL_OPTIONS if name in flags}
    return model.with_options(**options) if options else model


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False))
