"""Store a vocabulary as salted hashes of its words instead of the words."""

import hashlib
import json
from collections.abc import Iterable
from typing import Self

from seqloom.data.tokenizer import SPECIAL_TOKEN_COUNT, UNKNOWN

_SALT_BYTES, _HASH_BYTES = 16, 8


class HashedVocabulary:
    """Maps a word to SPECIAL_TOKEN_COUNT plus the index of its hash in `hashes`, or to UNKNOWN."""

    def __init__(self, salt: bytes, hashes: Iterable[str] = ()) -> None:
        self.salt, self.hashes = salt, list(hashes)
        self._ids = {digest: index for index, digest in enumerate(self.hashes, SPECIAL_TOKEN_COUNT)}

    @classmethod
    def create_empty(cls, salt_seed: bytes) -> Self:
        return cls(hashlib.blake2b(salt_seed, digest_size=_SALT_BYTES).digest())

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        stored = json.loads(content)
        if "symbols" in stored:  # model format 1 stored the words
            empty = cls.create_empty(content)
            return cls(empty.salt, map(empty._hash_word, stored["symbols"]))
        return cls(bytes.fromhex(stored["salt"]), stored["hashes"])

    def to_json(self) -> bytes:
        return json.dumps({"salt": self.salt.hex(), "hashes": self.hashes}).encode()

    def __len__(self) -> int:
        return SPECIAL_TOKEN_COUNT + len(self.hashes)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(self._hash_word(word), UNKNOWN) for word in words]

    def add_words(self, words: Iterable[str]) -> Self:
        """Return a copy with the new `words` appended in hash order, which hides their order."""
        new_hashes = set(map(self._hash_word, words)) - self._ids.keys()
        return type(self)(self.salt, [*self.hashes, *sorted(new_hashes)])

    def sort_by_hash(self) -> tuple[Self, list[int]]:
        """Return a copy in hash order and, for each of its ids, the id in this vocabulary."""
        hashes = sorted(self.hashes)
        previous_ids = [*range(SPECIAL_TOKEN_COUNT), *map(self._ids.__getitem__, hashes)]
        return type(self)(self.salt, hashes), previous_ids

    def _hash_word(self, word: str) -> str:
        content = word.encode("utf-8", "surrogatepass")
        return hashlib.blake2b(content, digest_size=_HASH_BYTES, salt=self.salt).hexdigest()
