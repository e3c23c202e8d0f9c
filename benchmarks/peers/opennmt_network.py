"""Adapt an OpenNMT-py recurrent model to seqloom's decoder interface.

Both toolkits then search the same weights, so their speeds are compared at equal BLEU.
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import linear

from benchmarks.harness import THREADS
from benchmarks.peers.pieces import load_subword_corpus
from seqloom import Translator
from seqloom.data.subwords import SubwordModel
from seqloom.data.tokenizer import END, PAD, SPECIAL_TOKEN_COUNT, Tokenizer
from seqloom.nn.decoder import DecoderOutput, EncoderOutput, NeuralDecoder, OutputLayer
from seqloom.nn.int8 import quantize_network
from seqloom.nn.layers import AdditiveAttention, advance_cell
from seqloom.nn.seq2seq import reverse_rows
from seqloom.tasks.predictor import PredictorContext
from seqloom.tasks.registry import TASKS
from seqloom.tasks.translate.predictor import EnsembleMember, TranslationBackend
from seqloom.tasks.translate.spec import TranslationConfig, TranslationSpec

_SPECIALS = ["<blank>", "<s>", "<unk>", "</s>"]  # in seqloom's order
_EMBEDDING = "embeddings.make_embedding.emb_luts.0.weight"
_CELL = ("weight_ih", "bias_ih", "weight_hh", "bias_hh")


def load_translator(
    model: Path, language: str, length_ratio: float, *, int8: bool = False
) -> Translator:
    weights = {name: torch.from_numpy(w) for name, w in np.load(model.with_suffix(".npz")).items()}
    vocabularies = json.loads(model.with_suffix(".json").read_text())
    tokenizers = []
    for side, text, tables in [
        ("src", language, [f"encoder.{_EMBEDDING}"]),
        ("tgt", "en", [f"decoder.{_EMBEDDING}", "generator.weight", "generator.bias"]),
    ]:
        tokens = vocabularies[side]
        order = [*map(tokens.index, _SPECIALS), *range(SPECIAL_TOKEN_COUNT, len(tokens))]
        weights |= {name: weights[name][order] for name in tables}
        symbols = [token.replace("\u2581", " ") for token in tokens[SPECIAL_TOKEN_COUNT:]]
        tokenizers.append(
            Tokenizer(
                ["subwords"], symbols, SubwordModel(load_subword_corpus(text).model.read_bytes())
            )
        )
    spec = TranslationSpec(TranslationConfig(length_ratio=length_ratio), None, *tokenizers)
    network = _Network(weights)
    if int8:
        quantize_network(network, torch.device("cpu"))
    backend = TranslationBackend([EnsembleMember(spec, network)], torch.device("cpu"))
    read_examples = TASKS["translate"].read_examples
    context = PredictorContext(
        "translate", model.name, None, read_examples, torch.device("cpu"), THREADS
    )
    return Translator(spec, context, backend)


class _Network(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.decoder = _Decoder(weights)
        self.embedding = weights[f"encoder.{_EMBEDDING}"]
        gates, width = weights["encoder.rnn.weight_hh_l0"].shape
        rnn_type = nn.LSTM if gates == 4 * width else nn.GRU
        self.cells = [rnn_type(self.embedding.shape[1], width, batch_first=True) for _ in range(2)]
        for cell, suffix in zip(self.cells, ["", "_reverse"], strict=True):
            cell.load_state_dict({f"{n}_l0": weights[f"encoder.rnn.{n}_l0{suffix}"] for n in _CELL})

    def encode(self, tokens):
        tokens = tokens[:, :-1]  # OpenNMT-py appends no end symbol to the source
        mask = (tokens != PAD) & (tokens != END)
        vectors, lengths = self.embedding[tokens], mask.sum(1)
        states, finals = [], []
        for cell, inputs in zip(self.cells, [vectors, reverse_rows(vectors, mask)], strict=True):
            packed = nn.utils.rnn.pack_padded_sequence(inputs, lengths, True, enforce_sorted=False)
            outputs, final = cell(packed)
            states.append(nn.utils.rnn.pad_packed_sequence(outputs, batch_first=True)[0])
            finals.append(torch.cat(final) if isinstance(final, tuple) else final)
        joined = torch.cat([states[0], reverse_rows(states[1], mask)], 2)
        return EncoderOutput(joined, mask, torch.cat(finals, 2))


class _Decoder(NeuralDecoder):
    """This decoder has dot attention without input feeding, or additive attention with it."""

    def __init__(self, weights):
        super().__init__()
        for name, weight in weights.items():
            if name.startswith("decoder."):
                setattr(self, name.removeprefix("decoder.").replace(".", "_"), nn.Parameter(weight))
        tokens, width = weights["generator.weight"].shape
        self.output = OutputLayer(width, tokens)
        self.output.common.load_state_dict(
            {n: weights[f"generator.{n}"] for n in ("weight", "bias")}
        )
        self.additive = AdditiveAttention(width) if "decoder.attn.v.weight" in weights else None
        if self.additive:  # tanh(x) = 2 sigmoid(2x) - 1
            self.additive.key.weight.data = 2 * weights["decoder.attn.linear_context.weight"]
            self.additive.direction.data = weights["decoder.attn.v.weight"][0] / 2
        self.cell = [f"rnn_layers_0_{n}" if self.additive else f"rnn_{n}_l0" for n in _CELL]
        self.embedding = weights[f"decoder.{_EMBEDDING}"]

    def create_caches(self, memory):
        if not self.additive:
            return [(memory.states,)], [tuple(memory.pooled)]
        input_feed = torch.zeros_like(memory.pooled[0])
        return [(memory.states, self.additive.key(memory.states))], [
            tuple(memory.pooled),
            (input_feed,),
        ]

    def run_layers(self, tokens, state):
        (values, *keys), (carried, *input_feed) = state.per_input[0], state.per_prefix
        inputs, cell = self.embedding[tokens[:, 0]], [getattr(self, name) for name in self.cell]
        if input_feed:
            inputs = torch.cat([inputs, *input_feed[0]], 1)
        carried = advance_cell(linear(inputs, *cell[:2]), linear(carried[0], *cell[2:]), carried)
        hidden = carried[0].view(len(values), -1, values.shape[2])
        if not self.additive:
            weights = torch.baddbmm(state.bias, hidden, values.mT).softmax(2)
            attentional_state = self._apply_layer("out", torch.cat([weights @ values, hidden], 2))
            return DecoderOutput(2 * (2 * attentional_state).sigmoid_() - 1, weights, [carried])
        weights = self.additive(2 * self._apply_layer("query", hidden), keys[0], state.bias)
        attentional_state = self._apply_layer("out", torch.cat([weights @ values, hidden], 2))
        return DecoderOutput(
            attentional_state, weights, [carried, (attentional_state.flatten(0, 1),)]
        )

    def _apply_layer(self, name, inputs):
        prefix = f"attn_linear_{name}"
        return linear(
            inputs, getattr(self, f"{prefix}_weight"), getattr(self, f"{prefix}_bias", None)
        )
