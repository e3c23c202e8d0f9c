"""Read ELAN annotation files (.eaf)."""

import math
from collections import defaultdict
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from seqloom.audio.segments import parse_seconds
from seqloom.data.corpora.tiers import Annotations, Interval, MediaLink, Tier
from seqloom.data.readers.xml import iterate_elements
from seqloom.errors import SeqloomError

_MAX_REFERENCE_DEPTH = 100


def read_elan(path: str, encoding: str) -> Annotations:
    """Read the tiers and media links. `encoding` is unused, because XML declares its own."""
    elements = defaultdict[str, list[Element]](list)
    for _, element in iterate_elements(path, {"MEDIA_DESCRIPTOR", "TIME_SLOT", "TIER"}):
        elements[element.tag].append(element)
    times = {
        slot.get("TIME_SLOT_ID"): parse_seconds(slot.get("TIME_VALUE", "")) / 1_000
        for slot in elements["TIME_SLOT"]
    }
    annotations = {
        annotation.get("ANNOTATION_ID"): annotation
        for tier in elements["TIER"]
        for annotation in tier.iterfind("ANNOTATION/*")
    }

    def find_aligned_ancestor(annotation: Element) -> Element:
        for _ in range(_MAX_REFERENCE_DEPTH):
            if annotation.tag != "REF_ANNOTATION":
                return annotation
            annotation = annotations.get(annotation.get("ANNOTATION_REF"), annotation)
        raise SeqloomError(f"{path} is damaged: an annotation's parent is missing or circular.")

    def read_tier(tier: Element) -> Tier:
        # The parts of a symbolic subdivision have no times of their own, so they are joined.
        parts_by_ancestor = defaultdict[Element, list[str]](list)
        for annotation in tier.iterfind("ANNOTATION/*"):
            if text := annotation.findtext("ANNOTATION_VALUE", "").strip():
                parts_by_ancestor[find_aligned_ancestor(annotation)].append(text)
        intervals = []
        for ancestor, parts in parts_by_ancestor.items():
            start, end = (times.get(ancestor.get(f"TIME_SLOT_REF{n}"), math.nan) for n in (1, 2))
            intervals.append(Interval(start, end, " ".join(parts)))
        name, type_name = tier.get("TIER_ID", ""), tier.get("LINGUISTIC_TYPE_REF", "")
        return Tier(name, intervals, tier.get("PARTICIPANT") or name.partition("@")[2], type_name)

    descriptors = elements["MEDIA_DESCRIPTOR"]
    descriptors.sort(key=lambda media: not media.get("MIME_TYPE", "").startswith("audio"))
    links = tuple(
        MediaLink(
            unquote(url.removeprefix("file:")).replace("\\", "/"),
            parse_seconds(media.get("TIME_ORIGIN", "0")) / 1_000,
        )
        for media in descriptors
        for url in (media.get("RELATIVE_MEDIA_URL"), media.get("MEDIA_URL"))
        if url
    )
    return Annotations(list(map(read_tier, elements["TIER"])), links)
