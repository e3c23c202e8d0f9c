"""Check that a live stream is reduced to one channel without cancellation."""

import numpy as np
import pytest

from seqloom.audio.recording import StreamDownmixer


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (1, -1, -1, 1)])
def test_downmix_preserves_the_signal_for_any_channel_polarity(signs):
    signal = np.random.default_rng(0).uniform(-1, 1, 2_000).astype("f")
    actual = StreamDownmixer().downmix_chunk(signal[:, None] * np.float32(signs))
    np.testing.assert_allclose(actual, signal, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_chunk_sizes_do_not_change_the_output(seed):
    rng = np.random.default_rng(seed)
    mixing = [[1, -0.55], [0, 0.83]]  # a correlation near the threshold, so that the sign varies
    stereo = (rng.normal(size=(2_000, 2)) @ mixing).astype("f")
    chunks = np.split(stereo, np.sort(rng.integers(2_000, size=300)))
    actual = np.concatenate(list(map(StreamDownmixer().downmix_chunk, chunks)))
    np.testing.assert_array_equal(actual, StreamDownmixer().downmix_chunk(stereo))
