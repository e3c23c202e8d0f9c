"""A cache of backbone features, keyed by the hash of each image file."""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from seqloom.backends.torch import map_batches
from seqloom.data.batching import IndexArray
from seqloom.data.feature_store import KEY_BYTES, FeatureStore
from seqloom.data.images import open_image_file, read_image
from seqloom.data.manifests import map_paths
from seqloom.errors import SeqloomError, warn
from seqloom.files import get_cache_directory
from seqloom.tasks.caption.backbone import Backbone

logger = logging.getLogger(__name__)

_IMAGES_PER_BATCH = 4  # larger batches exceed a CPU's cache


class FeatureCache:
    def __init__(self, backbone: Backbone, *, persistent: bool) -> None:
        """Open the user's cache if `persistent` is true, and a temporary cache otherwise."""
        self.backbone, self.keys = backbone, dict[str, bytes]()
        name = Path("images", f"{backbone.compute_digest()}.features")
        if persistent:
            try:
                self._store = FeatureStore(get_cache_directory() / name, backbone.shape)
                return
            except OSError as error:
                warn(f"Features cannot be cached ({error}). Set SEQLOOM_CACHE to a directory.")
        self._temporary_directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._store = FeatureStore(self._temporary_directory.name / name, backbone.shape)

    def __getitem__(self, paths: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(self._store.get_arrays([self.keys[path] for path in paths]))

    def compute_missing(
        self,
        paths: Iterable[str],
        device: torch.device,
        threads: int,
        check_deadline: Callable[[], object] = lambda: None,
    ) -> dict[str, bytes | SeqloomError]:
        """Cache the missing features of `paths`. Return each distinct path's key or error."""
        results = map_paths(paths, _hash_image, threads, check_deadline)
        uncached_paths = [
            p for p, key in results.items() if isinstance(key, bytes) and key not in self._store
        ]
        if uncached_paths:
            image_count, name = len(uncached_paths), self.backbone.name
            logger.info(f"Computing the features of {image_count:,} images with {name}.")
            self.backbone.load_network(device)

        def extract_batch(indices: IndexArray) -> list[None]:
            check_deadline()
            images, keys = [], []
            for path in (uncached_paths[index] for index in indices):
                try:
                    images.append(read_image(path, self.backbone.side))
                    keys.append(results[path])
                except SeqloomError as error:
                    results[path] = error
            if images:
                features = self.backbone.compute_features(np.stack(images), device)
                self._store.add_arrays(keys, features)  # type: ignore[arg-type]
            return [None] * len(indices)

        ones = np.ones(len(uncached_paths), np.int64)
        map_batches(extract_batch, ones, ones, _IMAGES_PER_BATCH, None, device, threads)
        self.keys |= {path: key for path, key in results.items() if isinstance(key, bytes)}
        return results


def _hash_image(path: str) -> bytes:
    with open_image_file(path) as file:
        return hashlib.file_digest(file, "sha256").digest()[:KEY_BYTES]
