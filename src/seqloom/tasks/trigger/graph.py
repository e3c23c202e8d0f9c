"""Exports a wake word network as the streaming ONNX graph that `Detector` runs."""

import torch
from torch import Tensor, nn

from seqloom.data.mel import BANDS
from seqloom.detect.detector import GRAPH_FORMAT, GRAPH_KIND
from seqloom.detect.events import RATE, STEP_FRAMES
from seqloom.nn.keyword_spotting import KeywordSpottingNetwork
from seqloom.nn.onnx import export_graph


class _SingleStreamNetwork(nn.Module):
    def __init__(self, network: KeywordSpottingNetwork) -> None:
        super().__init__()
        self.network = network
        self.train(network.training)  # the exporter applies this mode to every submodule

    def forward(self, frames: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        logits, state = self.network(frames[None], state)
        return logits[0], state


def export_detector_graph(network: KeywordSpottingNetwork) -> bytes:
    state = network.create_initial_state(1)
    return export_graph(
        _SingleStreamNetwork(network),
        {"frames": torch.zeros(2 * STEP_FRAMES, BANDS, device=state.device), "state": state},
        ["logits", "next_state"],
        {"frames": {0: "frames"}, "logits": {0: "steps"}},
        {
            "seqloom_format": GRAPH_FORMAT,
            "task": GRAPH_KIND,
            "rate": RATE,
            "threshold": network.threshold.item(),
        },
    )
