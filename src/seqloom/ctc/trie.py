"""Build tries of `records.NODE`, one level at a time."""

from collections.abc import Sequence

import numpy as np

from seqloom.ctc.kernels import advance_nodes
from seqloom.ctc.records import NODE, NONE, ROOT, Array

EMPTY_TRIE = np.zeros(0, NODE)


def create_trie(max_nodes: int) -> Array:
    trie = np.zeros(max_nodes * 8 // 5 + 4, NODE)
    trie["parent"] = trie["target"] = NONE
    trie["parent"][ROOT] = NONE - 1  # marks the slot as occupied, and matches no parent
    return trie


def count_nodes(trie: Array) -> int:
    """Return the number of nodes, excluding the root."""
    return int(np.count_nonzero(trie["parent"] >= ROOT))


def find_children(trie: Array, parents: Array, symbols: Array, *, create: bool = False) -> Array:
    """Return the children of `parents` by `symbols`. A missing child is NONE unless `create`."""
    nodes = parents.astype(np.int32)
    advance_nodes(trie, nodes, symbols.astype(np.int32), create)
    return nodes


def link_suffixes(trie: Array, nodes: Array) -> None:
    """Set `suffix_link` for `nodes` of one depth. Shallower nodes must already be linked."""
    contexts = trie["parent"][nodes]
    while len(nodes := nodes[contexts != ROOT]):
        contexts = trie["suffix_link"][contexts[contexts != ROOT]]
        suffixes = find_children(trie, contexts, trie["symbol"][nodes])
        trie["suffix_link"][nodes] = np.maximum(suffixes, ROOT)
        nodes, contexts = nodes[suffixes == NONE], contexts[suffixes == NONE]


def encode_code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4").astype(np.int32)


def build_character_trie(texts: Sequence[str], values: Array) -> tuple[Array, Array, list[Array]]:
    """Return a trie of `texts`, the end node of each text, and the nodes at each depth.

    The `pending_score` of a node is the maximum of `values` over the texts that include it.
    """
    symbols = encode_code_points("".join(texts))
    lengths = np.fromiter(map(len, texts), int, len(texts))
    oversized_trie = create_trie(len(symbols))  # only to count the nodes, as texts share prefixes
    _insert_texts(oversized_trie, symbols, lengths, values)
    trie = create_trie(count_nodes(oversized_trie))
    return trie, *_insert_texts(trie, symbols, lengths, values)


def _insert_texts(
    trie: Array, symbols: Array, lengths: Array, values: Array
) -> tuple[Array, list[Array]]:
    offsets, end_nodes = lengths.cumsum() - lengths, np.full(len(lengths), ROOT, np.int32)
    max_values, unfinished = np.full(len(trie), -np.inf, np.float32), np.arange(len(lengths))
    levels: list[Array] = []
    while len(unfinished := unfinished[lengths[unfinished] > len(levels)]):
        next_symbols = symbols[offsets[unfinished] + len(levels)]
        nodes = find_children(trie, end_nodes[unfinished], next_symbols, create=True)
        np.maximum.at(max_values, nodes, values[unfinished])
        end_nodes[unfinished] = nodes
        levels.append(nodes)
    max_values[ROOT] = 0
    trie["pending_score"] = max_values
    return end_nodes, levels
