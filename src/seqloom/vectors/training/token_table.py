"""Split UTF-8 text at ASCII whitespace, and assign an id to each distinct token."""

import numpy as np

from seqloom.compiled import compile_kernel
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_DISTINCT_TOKENS
from seqloom.vectors.matrices import ByteArray, IdArray, IndexArray

LINE_BREAK = -1  # the id of a line end, which no window crosses

_EMPTY, _SPACE = -1, 32
_LINE_END_MASK = sum(1 << byte for byte in b"\n\r")
_WHITESPACE_MASK = sum(1 << byte for byte in b" \t\n\r\f\v\x1c\x1d\x1e\x1f")  # as in `normalize`


class TokenTable:
    """A token table maps tokens to ids with an open-addressing hash table."""

    def __init__(self) -> None:
        self._token_count = 0
        self._slots = np.empty(0, np.int32)  # token ids, indexed by hash
        self._token_bytes = np.empty(0, np.uint8)  # in id order, each followed by a space
        self._starts = np.zeros(1, np.int64)  # the offset of each token, then the end offset

    def encode_block(self, block: bytes) -> IdArray:
        """Return the ids of `block`, which must end with whitespace."""
        self._reserve_capacity(len(block))
        ids = self._encode_text(np.frombuffer(block, np.uint8))
        if self._token_count > MAX_DISTINCT_TOKENS:
            raise SeqloomError(f"The text has over {MAX_DISTINCT_TOKENS:,} distinct tokens.")
        return ids

    def get_tokens(self) -> list[str]:
        return self._get_token_bytes().decode().split(" ")[:-1]

    def _get_token_bytes(self) -> bytes:
        return self._token_bytes[: self._starts[self._token_count]].tobytes()

    def _encode_text(self, text: ByteArray) -> IdArray:
        ids = np.empty(len(text), np.int32)
        id_count, self._token_count = _scan_tokens(
            text, ids, self._slots, self._token_bytes, self._starts, self._token_count
        )
        return ids[:id_count]

    def _reserve_capacity(self, byte_count: int) -> None:
        """Grow the table to fit a block of `byte_count` bytes in which every token is new."""
        max_tokens = self._token_count + byte_count // 2 + 1
        max_bytes = self._starts[self._token_count] + byte_count
        if max_bytes > len(self._token_bytes) or max_tokens > len(self._starts) - 1:
            existing_text = np.frombuffer(self._get_token_bytes(), np.uint8)
            self._token_bytes = np.empty(2 * max_bytes, np.uint8)
            self._starts = np.zeros(2 * max_tokens, np.int64)
            self._slots = np.full(1 << (3 * max_tokens).bit_length(), _EMPTY, np.int32)
            self._token_count = 0
            self._encode_text(existing_text)


@compile_kernel()
def _scan_tokens(
    text: ByteArray,
    ids: IdArray,
    slots: IdArray,
    token_bytes: ByteArray,
    starts: IndexArray,
    token_count: int,
) -> tuple[int, int]:
    """Write the ids of `text` to `ids`. Return their count and the new token count."""
    id_count = token_start = 0
    digest, mask = np.uint64(0), len(slots) - 1
    for position in range(len(text)):
        byte = text[position]
        if byte > _SPACE or not _WHITESPACE_MASK >> byte & 1:
            digest = (digest + np.uint64(byte + 1)) * np.uint64(0x9E3779B97F4A7C15)
            continue
        length = position - token_start
        if length:
            slot = np.int64(digest >> np.uint64(32)) & mask
            while slots[np.uint64(slot)] != _EMPTY:
                token = slots[np.uint64(slot)]
                start = starts[np.uint64(token)]
                if starts[np.uint64(token + 1)] - start == length + 1:
                    for offset in range(length):
                        if (
                            token_bytes[np.uint64(start + offset)]
                            != text[np.uint64(token_start + offset)]
                        ):
                            break
                    else:
                        break
                slot = (slot + 1) & mask
            if slots[np.uint64(slot)] == _EMPTY:
                start = starts[token_count]
                for offset in range(length):
                    token_bytes[start + offset] = text[token_start + offset]
                token_bytes[start + length] = _SPACE
                slots[slot] = token_count
                token_count += 1
                starts[token_count] = start + length + 1
            ids[id_count] = slots[np.uint64(slot)]
            id_count += 1
        if _LINE_END_MASK >> byte & 1:
            ids[id_count] = LINE_BREAK
            id_count += 1
        token_start, digest = position + 1, np.uint64(0)
    return id_count, token_count
