"""Loads a Hugging Face model from a directory or the hub, without running its custom code."""

import os
from typing import Any

import torch
import transformers

from seqloom.errors import SeqloomError, format_list


class HubModel:
    def __init__(self, name: str, revision: str | None = None) -> None:
        self._revision = revision
        self.name = name = os.path.expanduser(name)
        first_component = name.replace(os.sep, "/").partition("/")[0]
        if not os.path.isdir(name) and (
            not first_component
            or first_component.startswith(".")
            or os.path.exists(first_component)
        ):
            raise SeqloomError(f"There is no model directory {name}, so nothing was downloaded.")
        self.config = self.load_component("AutoConfig")

    @property
    def is_ctc_model(self) -> bool:
        """Return True for a CTC speech model, and False for a text encoder-decoder."""
        hub: Any = transformers
        if type(self.config) in hub.MODEL_FOR_CTC_MAPPING:
            return True
        if type(self.config) in hub.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
            return False
        raise SeqloomError(
            f"{self.name} is a {self.config.model_type} model: neither a text encoder-decoder nor "
            "a CTC speech model."
        )

    def load_component(self, class_name: str, **options: Any) -> Any:
        try:
            loader = getattr(transformers, class_name)
            return loader.from_pretrained(
                self.name, revision=self._revision, trust_remote_code=False, **options
            )
        except Exception as error:  # the hub's client, tokenisers and weight readers share no base
            reason = str(error).strip().partition("\n")[0][:300]
            raise SeqloomError(f"Cannot load hf:{self.name}: {reason}") from error

    def load_network(
        self, class_name: str, optional_pattern: str = "masked_spec", **options: Any
    ) -> Any:
        """Load the network. Only weights whose names contain `optional_pattern` may be missing."""
        logging: Any = transformers.logging
        level = logging.get_verbosity()
        logging.set_verbosity_error()  # suppresses its warning about the optional weights
        try:
            network, loading_info = self.load_component(
                class_name, dtype=torch.float32, output_loading_info=True, **options
            )
        finally:
            logging.set_verbosity(level)
        if missing := sorted(
            key for key in loading_info["missing_keys"] if optional_pattern not in key
        ):
            raise SeqloomError(
                f"{self.name} lacks weights that would be random: {format_list(missing)}."
            )
        return network.eval()
