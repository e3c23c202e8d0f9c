"""Build the Huffman tree of the hierarchical softmax.

A tree is an array [words, 2] of parent links, each 2 * parent + side. Column 0 has the words' links
and column 1 the inner nodes'. There is one inner node fewer than words, and the root is last.
"""

import heapq

import numpy as np
from numpy.typing import NDArray

from seqloom.compiled import compile_kernel
from seqloom.vectors.matrices import CountArray, FloatArray, IdArray, IndexArray
from seqloom.vectors.training.sampling import GROUP_SIZE, Targets
from seqloom.vectors.training.simd import SIMD_WIDTH

_NO_LINK = -1


class HuffmanTree:
    def __init__(self, counts: CountArray, initial_links: IdArray | None = None) -> None:
        """Build a tree with `initial_links` as a subtree, so that its node vectors stay valid."""
        self.links = np.full((len(counts), 2), _NO_LINK, np.int32)
        initial_count = 0 if initial_links is None else len(initial_links)
        # An entry is a weight, and the row and column of the link that is not yet set.
        heap = [
            (count, word, 0)
            for word, count in enumerate(counts[initial_count:].tolist(), initial_count)
        ]
        if initial_links is not None:
            self.links[:initial_count] = initial_links
            heap.append((int(counts[:initial_count].sum()), initial_count - 2, 1))
        heapq.heapify(heap)
        for node in range(max(0, initial_count - 1), len(counts) - 1):
            left, right = heapq.heappop(heap), heapq.heappop(heap)
            self.links[left[1:]], self.links[right[1:]] = 2 * node, 2 * node + 1
            heapq.heappush(heap, (left[0] + right[0], node, 1))
        self.depths, current_links = np.zeros(len(counts), np.int64), self.links[:, 0]
        while (has_parent := current_links != _NO_LINK).any():
            self.depths += has_parent
            current_links = np.where(has_parent, self.links[current_links // 2, 1], _NO_LINK)

    def create_targets(self, centres: IdArray, seed: int) -> Targets:
        """Return the ancestor nodes of each of `centres`, with the branch at each as its sign."""
        groups = np.append(0, np.cumsum(-(-self.depths[centres] // GROUP_SIZE)))
        rows = np.empty((groups[-1], GROUP_SIZE), np.int32)
        signs = np.zeros((groups[-1], SIMD_WIDTH), np.float32)
        _fill_paths(centres, self.links, rows, signs, groups)
        return Targets(rows, signs, groups)


def is_valid_tree(links: NDArray[np.generic]) -> bool:
    """Return whether `links` is safe to traverse: each parent's index exceeds its child's."""
    if links.dtype != np.int32 or links.shape != (len(links), 2) or len(links) < 2:
        return False
    parents, root = links.astype(np.int64) // 2, len(links) - 2
    is_ascending = (parents[:, 0] >= 0).all() and (parents[:root, 1] > np.arange(root)).all()
    return bool(is_ascending and parents.max() == root and (links[root:, 1] == _NO_LINK).all())


@compile_kernel()
def _fill_paths(
    centres: IdArray, links: IdArray, rows: IdArray, signs: FloatArray, groups: IndexArray
) -> None:
    for window in range(len(centres)):
        link = links[centres[window], 0]
        for group in range(groups[window], groups[window + 1]):
            for column in range(GROUP_SIZE):
                if link == _NO_LINK:
                    rows[group, column] = rows[groups[window], 0]  # padding with low contention
                else:
                    rows[group, column], signs[group, column] = link >> 1, 1 - 2 * (link & 1)
                    link = links[link >> 1, 1]
