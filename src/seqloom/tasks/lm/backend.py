"""The backend of language models."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from seqloom.backends.torch import TorchBackend, validate_ensemble
from seqloom.config import SearchConfig
from seqloom.data.batching import IndexArray, PackedSequences
from seqloom.inference.generator import Generator, Prediction, PreparedInputs
from seqloom.nn.decoder import EncoderOutput, EnsembleDecoder
from seqloom.nn.prompted import PromptedDecoder, PromptState
from seqloom.tasks.lm.spec import LanguageModelSpec
from seqloom.tasks.spec import LoadedModel


class LanguageModelBackend(TorchBackend):
    """Runs one or more language models for `Generator`. Its inputs are prompts."""

    def __init__(self, models: Sequence[LoadedModel[Any]], device: torch.device) -> None:
        targets = [model.spec.target for model in models]
        validate_ensemble([{"vocabulary": (target.units, target.symbols)} for target in targets])
        networks: list[Any] = [network for model in models for network in model.networks]
        decoder = EnsembleDecoder(networks) if len(networks) > 1 else networks[0]
        super().__init__(networks, PromptedDecoder(decoder), device)
        self.spec: LanguageModelSpec = models[0].spec
        self.target, self._network_count = self.spec.target, len(networks)

    def prepare_inputs(self, inputs: Sequence[str], config: SearchConfig) -> PreparedInputs:
        tokens = [self.target.split(text) for text in inputs]
        ids = PackedSequences.from_lists(map(self.target.encode, tokens))

        def encode_batch(indices: IndexArray) -> PromptState:
            outputs = [EncoderOutput.create_empty(len(indices), self.device)] * self._network_count
            prompts = torch.as_tensor(ids.pad_rows(indices), device=self.device)
            return PromptState(outputs if len(outputs) > 1 else outputs[0], prompts)

        unknown_tokens = set().union(*tokens) - self.target.ids.keys()
        max_lengths = ids.lengths + config.length_slack
        return PreparedInputs(tokens, ids.lengths, max_lengths, unknown_tokens, encode_batch)

    def find_copyable_indices(self, source_tokens: list[str]) -> list[int]:
        return [i for i, token in enumerate(source_tokens) if token not in self.target.ids]

    def score_texts(self, texts: Sequence[str], threads: int) -> list[Prediction]:
        """Score each text by the mean log-probability of its tokens and its end symbol."""
        outputs = [Prediction(text, tokens=self.target.split(text)) for text in texts]
        config, unknown_log_prob = self.spec.config.search, self.spec.unknown_log_prob
        results = []
        for output in Generator(self, threads).score_outputs([""] * len(outputs), outputs, config):
            log_probs = [unknown_log_prob if p == -math.inf else p for p in output.token_log_probs]
            total = sum(log_probs)
            score = total / len(log_probs)
            results.append(replace(output, score=score, log_prob=total, token_log_probs=log_probs))
        return results
