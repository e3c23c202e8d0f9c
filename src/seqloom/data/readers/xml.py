"""Stream XML elements, without expanding entities or external references."""

from collections.abc import Collection, Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from seqloom.data.text import open_decompressed
from seqloom.errors import SeqloomError
from seqloom.files import StrPath
from seqloom.limits import MAX_FILE_LINE_CHARACTERS

_CHUNK_BYTES = 1 << 16
_MAX_DEPTH = 100


def iterate_elements(path: StrPath, tags: Collection[str]) -> Iterator[tuple[int, Element]]:
    """Yield the line number and the subtree of each outermost element named in `tags`.

    Tags lose their namespace prefixes. The file declares its own encoding.
    """
    collector = _ElementCollector(path, tags)
    pending_bytes = 0
    with open_decompressed(path) as stream:
        while True:
            chunk = stream.read(_CHUNK_BYTES)
            elements = collector.parse_chunk(chunk)
            yield from elements
            if not chunk:
                return
            pending_bytes = 0 if elements else pending_bytes + len(chunk)
            if pending_bytes > MAX_FILE_LINE_CHARACTERS:
                collector.raise_error(f"an element exceeds {MAX_FILE_LINE_CHARACTERS:,} bytes")


class _ElementCollector:
    def __init__(self, path: StrPath, tags: Collection[str]) -> None:
        self._path, self._tags = path, tags
        self._builder: TreeBuilder | None = None  # set inside a selected element
        self._depth = self._selected_depth = self._selected_line = 0
        self._elements: list[tuple[int, Element]] = []
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.CharacterDataHandler = self._add_text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._reject_entity

    def parse_chunk(self, chunk: bytes) -> list[tuple[int, Element]]:
        """Return the elements that `chunk` completes. An empty chunk ends the document."""
        self._elements = []
        try:
            self._parser.Parse(chunk, not chunk)
        except SeqloomError:
            raise
        except (expat.ExpatError, LookupError, ValueError) as error:  # the last two: its encoding
            raise SeqloomError(f"{self._path} is not well-formed XML: {error}.") from error
        return self._elements

    def raise_error(self, reason: str) -> NoReturn:
        raise SeqloomError(f"{self._path}, line {self._parser.CurrentLineNumber}: {reason}.")

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            self.raise_error(f"elements are nested over {_MAX_DEPTH} deep")
        if self._builder is None and tag in self._tags:
            self._builder = TreeBuilder()
            self._selected_depth, self._selected_line = self._depth, self._parser.CurrentLineNumber
        if self._builder:
            self._builder.start(tag, attributes)

    def _end_element(self, name: str) -> None:
        if self._builder:
            element = self._builder.end(name.rpartition(":")[2])
            if self._depth == self._selected_depth:
                self._elements.append((self._selected_line, element))
                self._builder = None
        self._depth -= 1

    def _add_text(self, text: str) -> None:
        if self._builder:
            self._builder.data(text)

    def _reject_entity(self, name: str, *_: object) -> None:
        self.raise_error(f"the XML entity {name!r} is not expanded. Replace it with its text")
