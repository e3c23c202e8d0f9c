"""Identifies and runs the frozen image network that a caption model uses."""

import hashlib
import json
import math
import os
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqloom.errors import SeqloomError, check_extra

DEFAULT_BACKBONE, PIXELS = "facebook/dinov2-small", "pixels"

_DEFAULT_SIDE, _MAX_GRID = 224, 8
_PIXELS_SIDE, _PIXELS_GRID = 48, 4
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


@dataclass(frozen=True)
class Backbone:
    """Holds every setting that determines an image's features."""

    name: str
    revision: str  # a commit on the hub, or the digest of a directory's weight files
    side: int  # images are resized to this square
    mean: tuple[float, ...]
    std: tuple[float, ...]
    grid: int  # cells per side
    channels: int

    @classmethod
    def from_name(cls, name: str, device: torch.device) -> Backbone:
        if name == PIXELS:
            channels = 3 * (_PIXELS_SIDE // _PIXELS_GRID) ** 2
            return cls(name, "", _PIXELS_SIDE, (0.5,) * 3, (0.5,) * 3, _PIXELS_GRID, channels)
        name = os.path.expanduser(name.removeprefix("hf:"))
        name = os.path.abspath(name) if os.path.isdir(name) else name
        model = _open_hub_model(name, None)
        if not hasattr(model.config, "num_channels"):
            raise SeqloomError(
                f"{name} is a {model.config.model_type} model, not an image backbone."
            )
        revision, preprocessing = _read_metadata(name)
        mean, std = (tuple(preprocessing.get(key) or default) for key, default in _IMAGENET.items())
        # A vision Transformer with learnt positions takes one size only; DINOv2 takes any.
        is_fixed = hasattr(model.config, "patch_size") and "dino" not in model.config.model_type
        side = model.config.image_size if is_fixed else _DEFAULT_SIDE
        backbone = cls(name, revision, side, mean, std, 0, 0)
        try:
            with torch.inference_mode():
                _, feature_maps = backbone._run_network(
                    torch.zeros(1, 3, side, side, device=device)
                )
        except (TypeError, AttributeError, RuntimeError) as error:
            raise SeqloomError(f"{name} does not give a grid of image features: {error}") from error
        return replace(
            backbone, grid=min(feature_maps.shape[2], _MAX_GRID), channels=feature_maps.shape[1]
        )

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Backbone:
        mean, std = tuple(values["mean"]), tuple(values["spread"])
        return cls(
            values["name"],
            values["revision"],
            values["side"],
            mean,
            std,
            values["grid"],
            values["channels"],
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "revision": self.revision,
            "side": self.side,
            "mean": self.mean,
            "spread": self.std,
            "grid": self.grid,
            "channels": self.channels,
        }

    @property
    def shape(self) -> tuple[int, int]:
        return 1 + self.grid**2, self.channels

    def compute_digest(self) -> str:
        return hashlib.sha256(json.dumps(self.to_dict()).encode()).hexdigest()[:32]

    def load_network(self, device: torch.device) -> Any:
        return None if self.name == PIXELS else _load_network(self.name, self.revision, device)

    def compute_features(self, images: np.ndarray, device: torch.device) -> np.ndarray:
        """Map `images` [N, side, side, 3] to [N, *shape]: pooled, then per-cell features."""
        values = torch.from_numpy(images).to(device) / 255
        values = (values - values.new_tensor(self.mean)) / values.new_tensor(self.std)
        pooled, feature_maps = self._run_network(values.permute(0, 3, 1, 2))
        cells = nn.functional.adaptive_avg_pool2d(feature_maps, self.grid).flatten(2).mT
        return torch.cat([pooled[:, None], cells], 1).half().cpu().numpy()

    def _run_network(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled features [N, C] and the feature maps [N, C, H, W] of `images`."""
        if self.name == PIXELS:
            thumbnail = nn.functional.avg_pool2d(images, self.grid).flatten(1)
            return thumbnail, nn.functional.pixel_unshuffle(images, self.side // self.grid)
        states = self.load_network(images.device)(pixel_values=images).last_hidden_state
        if states.dim() == 4:
            return states.mean((2, 3)), states
        side = math.isqrt(states.shape[1])  # a class token, and any registers, come first
        patches = states[:, -side * side :]
        pooled = states[:, 0] if states.shape[1] > side * side else patches.mean(1)
        return pooled, patches.mT.unflatten(2, (side, side))


def _open_hub_model(name: str, revision: str | None) -> Any:
    check_extra("image", "A pretrained backbone", "transformers")
    from seqloom.backends.huggingface import HubModel

    return HubModel(name, revision)


@lru_cache(maxsize=1)
def _load_network(name: str, revision: str, device: torch.device) -> Any:
    is_local = os.path.isabs(name)
    model = _open_hub_model(name, None if is_local else revision)
    if is_local and _read_metadata(name)[0] != revision:
        raise SeqloomError(
            f"The backbone in {name} has changed since this model was trained on it."
        )
    return model.load_network("AutoModel", optional_pattern="pooler").to(device)


def _read_metadata(name: str) -> tuple[str, dict[str, Any]]:
    """Return the revision and the preprocessing, without the processors that need torchvision."""
    from transformers.utils.hub import cached_file

    preprocessor_path = cached_file(
        name, "preprocessor_config.json", _raise_exceptions_for_missing_entries=False
    )
    preprocessing = json.loads(Path(preprocessor_path).read_bytes()) if preprocessor_path else {}
    if not os.path.isdir(name):  # the hub's cache names each directory after its commit
        return Path(str(cached_file(name, "config.json"))).parent.name, preprocessing
    digest = hashlib.sha256()
    for path in sorted(Path(name).iterdir()):
        if path.suffix in (".safetensors", ".bin"):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest(), preprocessing
