"""Escape users' text so that a spreadsheet does not evaluate it."""

import re

# A spreadsheet removes an opening quotation mark, and then evaluates what it enclosed.
_FORMULA = re.compile(r'\s*(?:"|[=@].|[-+](?!\d*\.?\d*$))')


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a `cell` that a spreadsheet would evaluate."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
