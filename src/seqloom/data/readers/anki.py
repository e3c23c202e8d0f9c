"""Read Anki's plain-text export, whose first lines are directives such as #separator:tab."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import islice, takewhile

from seqloom.data.readers.base import FileReader, Row
from seqloom.data.readers.delimited import parse_csv
from seqloom.data.text import ANKI_DIRECTIVE
from seqloom.errors import SeqloomError

_SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|", "colon": ":"}
_SOUND_REFERENCE = re.compile(r"\[sound:[^\[\]]*\]")
_LINE_BREAK_TAGS = ("br", "div", "p", "li", "tr", "td", "hr")


class AnkiReader(FileReader):
    """Names the first two note fields front and back, and removes markup and sound references."""

    def read_rows(self) -> Iterator[Row]:
        matches = list(takewhile(bool, map(ANKI_DIRECTIVE.match, self.file.head.splitlines())))
        directives = {match[1]: match[2] for match in matches if match}
        separator = directives.get("separator", "tab")
        delimiter = _SEPARATORS.get(separator.strip().lower(), separator[:1] or "\t")
        has_html = directives.get("html", "").strip().lower() == "true"
        lines = (f"{line}\n" for line in islice(self.file.iterate_lines(), len(matches), None))
        for line_number, _, cells in parse_csv(
            lines, self.origin, delimiter=delimiter, strict=True
        ):
            if len(cells) > len(self.column_names):
                self.column_names = self._name_columns(len(cells), directives, delimiter)
            cells = [_SOUND_REFERENCE.sub("", cell) for cell in cells]
            yield Row(
                line_number + len(matches), list(map(_strip_html, cells)) if has_html else cells
            )

    def _name_columns(self, width: int, directives: dict[str, str], delimiter: str) -> list[str]:
        names = (
            dict(enumerate(directives["columns"].split(delimiter), 1))
            if "columns" in directives
            else {}
        )
        for key, value in directives.items():
            if key.endswith(" column"):
                if not value.strip().isdecimal():
                    raise SeqloomError(f"{self.origin}: #{key} takes a number, not {value!r}.")
                names[int(value)] = key.removesuffix(" column")
        field_names = iter(["front", "back"])
        return [
            names.get(number) or next(field_names, f"field {number}")
            for number in range(1, width + 1)
        ]


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in _LINE_BREAK_TAGS:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem is None:  # not inside <style> or <script>
            self.parts.append(data)


def _strip_html(markup: str) -> str:
    extractor = _TextExtractor()
    extractor.feed(markup)
    extractor.close()
    return "".join(extractor.parts)
