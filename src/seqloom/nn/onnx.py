"""Exports networks as ONNX graphs.

They are traced, so a network must take its sizes from `shape` and not `len`, and cannot use `mT`.
"""

import io
import warnings
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from seqloom.errors import check_extra

_OPSET = 18


def export_graph(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
    metadata: Mapping[str, object],
) -> bytes:
    """Trace `module` on `inputs` and serialise it. `dynamic_axes` names the variable dimensions."""
    check_extra("onnx", "Writing ONNX", "onnx")
    import onnx

    content = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # The tracing exporter takes under a second, so a graph can go with each saved checkpoint.
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            content,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(output_names),
            dynamic_axes=dynamic_axes,
            opset_version=_OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(content.getvalue())
    onnx.helper.set_model_props(graph, {name: str(value) for name, value in metadata.items()})
    return bytes(graph.SerializeToString())
