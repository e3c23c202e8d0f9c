"""Prediction with 8-bit matrix products, which an x86 CPU runs at nearly twice the rate."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from seqloom.errors import SeqloomError

# AVX2 adds pairs of products in 16 bits, which weights of a full 8 bits could overflow.
_MAX_WEIGHT, _MAX_INPUT, _INPUT_ZERO_POINT = 63, 127, 128
_MIN_ELEMENTS = 50_000  # in a smaller matrix, quantising the inputs cancels the gain


class Int8Weight(nn.Parameter):
    """Holds a matrix that `linear` multiplies in int8, and other functions use as float32."""

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function is nn.functional.linear:
                return args[1]._multiply_inputs(args[0], *args[2:])
            return function(*args, **(kwargs or {}))

    @cached_property
    def _packed_weight(self) -> tuple[Tensor, Tensor, Tensor]:
        scales = self.detach().abs().amax(1).clamp(min=1e-12) / _MAX_WEIGHT
        quantized = (self.detach() / scales[:, None]).round().to(torch.int8)
        zero_points = torch.zeros(len(scales), dtype=torch.int64)
        return torch.ops.onednn.qlinear_prepack(quantized, None), scales, zero_points

    def _multiply_inputs(self, inputs: Tensor, bias: Tensor | None = None) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        # A scale for each row makes an input's result independent of its batch.
        scales = rows.abs().amax(1, keepdim=True).clamp(min=1e-12) / _MAX_INPUT
        quantized = (rows / scales).add_(_INPUT_ZERO_POINT + 0.5).to(torch.uint8)
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            quantized,
            1.0,
            _INPUT_ZERO_POINT,
            *self._packed_weight,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        if bias is None:
            products.mul_(scales)
        else:
            torch.addcmul(bias, products, scales, out=products)
        return products.view(*inputs.shape[:-1], -1)


def quantize_network(network: nn.Module, device: torch.device) -> None:
    """Quantise the large matrices of `network` in place. It can no longer be trained."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if device.type != "cpu" or not is_x86 or not hasattr(torch.ops.onednn, "qlinear_pointwise"):
        raise SeqloomError("--int8 needs an x86 CPU with AVX2.")
    for module in network.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            if weight.dim() == 2 and weight.numel() >= _MIN_ELEMENTS:
                setattr(module, name, Int8Weight(weight.detach(), requires_grad=False))
