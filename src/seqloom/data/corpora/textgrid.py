"""Read Praat's TextGrid files, in the long or the short text format."""

import codecs
import re

from seqloom.data.corpora.tiers import Annotations, Interval, Tier
from seqloom.data.text import decode_text, read_bytes, split_lines
from seqloom.errors import SeqloomError, check_extra

_DECLARED_SIZE = re.compile(r'"IntervalTier"\s*\n(?:[^\n]*\n){3}[^\n\d]*(\d+)')


def read_textgrid(path: str, encoding: str) -> Annotations:
    check_extra("audio", "Reading a TextGrid", "praatio")
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    content = read_bytes(path)
    if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):
        encoding = "utf-16"  # how Praat saves text that is not ASCII
    lines = split_lines(decode_text(content, path, encoding), path)
    # praatio drops the last interval of a short file that does not end with a line feed.
    text = "".join(f"{line.rstrip()}\n" for line in lines)
    try:
        tiers = [
            Tier(tier["name"], [Interval(float(s), float(e), t) for s, e, t in tier["entries"]])
            for tier in parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
            if tier["class"] == "IntervalTier"
        ]
    except (PraatioException, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise SeqloomError(f"{path} is damaged, or is not a TextGrid saved as text.") from error
    if [str(len(tier.intervals)) for tier in tiers] != _DECLARED_SIZE.findall(text):
        raise SeqloomError(f"{path} is damaged: a tier does not have the intervals it declares.")
    return Annotations(
        [tier._replace(intervals=[i for i in tier.intervals if i.text]) for tier in tiers]
    )
