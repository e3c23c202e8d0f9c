"""Generate dates in common written formats, paired with YYYY-MM-DD."""

import datetime
import random
from string import Formatter
from typing import NamedTuple

# strftime's names would depend on the locale.
_MONTHS = (
    "January February March April May June July August September October November December"
).split()
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
FORMATS = (
    "{day} {month} {year}",
    "{day} {month:.3} {year}",
    "{month} {day}, {year}",
    "{month:.3} {day} {year}",
    "{weekday}, {month} {day}, {year}",
    "{weekday:.3} {day} {month:.3} {year}",
    "the {ordinal} of {month} {year}",
    "{month} {ordinal}, {year}",
    "{day:02}.{number:02}.{year}",
    "{number}/{day}/{year}",
    "{day:02}-{month:.3}-{year}",
    "{year} {month} {day}",
)
_FIRST_DAY, _LAST_DAY = datetime.date(1950, 1, 1), datetime.date(2049, 12, 31)
_ISO = "{year}-{number:02}-{day:02}"
_FIELD_BY_PLACEHOLDER = {"ordinal": "day", "number": "month"}

Fields = dict[tuple[int, str], slice]
"""Maps a date's index in a line, and a field name, to the field's character range."""


class DatedLine(NamedTuple):
    text: str
    fields: Fields
    iso: str
    iso_fields: Fields


def generate_dates(count: int, seed: int) -> list[tuple[str, str]]:
    """Return `count` pairs with distinct inputs, each of one to three dates joined by "and"."""
    return [(line.text, line.iso) for line in generate_dated_lines(count, seed)]


def generate_dated_lines(count: int, seed: int) -> list[DatedLine]:
    rng = random.Random(seed)
    lines: dict[str, DatedLine] = {}
    while len(lines) < count:
        days = [
            datetime.date.fromordinal(rng.randint(_FIRST_DAY.toordinal(), _LAST_DAY.toordinal()))
            for _ in range(rng.randint(1, 3))
        ]
        text, fields = _format_dates(days, [rng.choice(FORMATS) for _ in days])
        lines[text] = DatedLine(text, fields, *_format_dates(days, [_ISO] * len(days)))
    return list(lines.values())


def _format_dates(dates: list[datetime.date], templates: list[str]) -> tuple[str, Fields]:
    text, fields = "", {}
    for index, (date, template) in enumerate(zip(dates, templates, strict=True)):
        if index:
            text += " and "
        values = _get_field_values(date)
        for literal, name, format_spec, _ in Formatter().parse(template):
            assert name
            start, text = (
                len(text + literal),
                text + literal + format(values[name], format_spec or ""),
            )
            fields[index, _FIELD_BY_PLACEHOLDER.get(name, name)] = slice(start, len(text))
    return text, fields


def _get_field_values(date: datetime.date) -> dict[str, object]:
    suffix = "th" if 11 <= date.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(date.day % 10, "th")
    return {
        "day": date.day,
        "ordinal": f"{date.day}{suffix}",
        "number": date.month,
        "month": _MONTHS[date.month - 1],
        "weekday": _WEEKDAYS[date.weekday()],
        "year": date.year,
    }
