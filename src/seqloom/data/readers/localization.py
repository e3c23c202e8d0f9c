"""Read translation memories and localisation files: TMX, XLIFF and gettext PO."""

import gettext
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from seqloom.data.readers.base import FileReader, Row
from seqloom.data.readers.records import convert_records
from seqloom.data.readers.xml import iterate_elements
from seqloom.errors import SeqloomError

_UNTRANSLATED_STATES = ("new", "needs-translation")
_PLACEHOLDER_TAGS = ("x", "ph")
_PLACEHOLDER_TEXT_ATTRIBUTES = ("equiv-text", "equiv", "disp")
_SINGULAR_COUNT, _PLURAL_COUNT = 1, 5  # select the two forms of a PO entry in any language


class TmxReader(FileReader):
    """Yields a column for each language, with the header's source language first."""

    suffixes = (".tmx",)

    def read_rows(self) -> Iterator[Row]:
        for row in convert_records(self._read_units(), self):
            if len(self.column_names) > 2 and not self.options.columns:
                raise SeqloomError(
                    f"{self.origin} has the languages {', '.join(self.column_names)}. Choose two, "
                    f"as in --columns {','.join(self.column_names[:2])}."
                )
            yield row

    def _read_units(self) -> Iterator[tuple[int, dict[str, str]]]:
        source_language = ""
        for line_number, element in iterate_elements(self.file.path, ("header", "tu")):
            if element.tag == "header":
                source_language = element.get("srclang", "").lower()
                continue
            segments = {
                variant.get("xml:lang", variant.get("lang", "")).lower(): _extract_text(segment)
                for variant in element.findall("tuv")
                for segment in variant.findall("seg")
            }
            # The header may say "en" where the units say "en-us".
            languages = sorted(segments, key=lambda code: not code.startswith(source_language))
            yield line_number, {language: segments[language] for language in languages}


class XliffReader(FileReader):
    """Reads the units of XLIFF 1 and the segments of XLIFF 2. An untranslated target is blank."""

    suffixes = (".xliff", ".xlf", ".sdlxliff", ".mxliff", ".mqxliff")

    def read_rows(self) -> Iterator[Row]:
        self.column_names = ["source", "target"]
        for line_number, unit in iterate_elements(self.file.path, ("trans-unit", "segment")):
            source, target = unit.find("source"), unit.find("target")
            if target is not None and target.get("state") in _UNTRANSLATED_STATES:
                target = None  # tools fill it with a copy of the source
            yield Row(line_number, [_extract_text(source), _extract_text(target)])


class PoReader(FileReader):
    """Yields a row for each message, and another for its plural. A fuzzy translation is blank."""

    suffixes = (".po", ".pot")

    def read_rows(self) -> Iterator[Row]:
        from babel.messages.pofile import PoFileError, read_po

        self.column_names = ["msgid", "msgstr"]
        try:
            catalog = read_po(self.file.iterate_lines(), ignore_obsolete=True, abort_invalid=True)
            get_form_index = gettext.c2py(catalog.plural_expr)
            form_indices = [get_form_index(count) for count in (_SINGULAR_COUNT, _PLURAL_COUNT)]
        except SeqloomError:
            raise
        except (PoFileError, ValueError, ArithmeticError) as error:
            raise SeqloomError(f"{self.origin} is not a valid PO file: {error}.") from error
        for message in catalog:
            if not message.id:  # the header
                continue
            if isinstance(message.id, str):
                pairs = [(message.id, str(message.string))]
            else:
                forms = dict(enumerate(message.string or ()))
                pairs = list(
                    zip(message.id, (forms.get(i, "") for i in form_indices), strict=False)
                )
            for source, target in pairs:
                yield Row(message.lineno or 0, [source, "" if message.fuzzy else target])


def _extract_text(element: Element | None) -> str:
    """Return the text of `element`, with inline elements replaced by their code or placeholder."""
    if element is None:
        return ""
    parts = [element.text or ""]
    for child in element:
        text = _extract_text(child)
        if not text and child.tag in _PLACEHOLDER_TAGS:
            equivalents = filter(None, map(child.get, _PLACEHOLDER_TEXT_ATTRIBUTES))
            text = next(equivalents, f"{{{child.get('id', child.get('x', ''))}}}")
        parts += [text, child.tail or ""]
    return "".join(parts)
