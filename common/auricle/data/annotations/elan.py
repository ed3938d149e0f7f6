"""Reading ELAN's `.eaf` files."""

import math
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from auricle.data.annotations.tiers import MACHINE, MAX_BYTES, Annotation, Document, Media, Tier
from auricle.errors import InputError
from auricle.files.nesting import check_depth
from auricle.files.reading import read_text

_URL_HEAD = re.compile(r"^file:(/+(?=[A-Za-z]:/)|//|/(?=\.))?")  # a drive letter keeps no slash before it


def parse_elan(path: Path) -> Element:
    try:
        root = ElementTree.fromstring(read_text(path, MAX_BYTES).lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not whole XML ({error}). Open it in ELAN, and save it again.") from None
    if root.tag != "ANNOTATION_DOCUMENT" or root.find("HEADER") is None:
        raise InputError(f"{path} is not an ELAN file. Give one, or move it out of the data.")
    check_depth(root, list, path)
    if (unit := next(root.iter("HEADER")).get("TIME_UNITS", "milliseconds")) != "milliseconds":
        raise InputError(f"{path} has TIME_UNITS={unit}, and only milliseconds are read. Save it again in ELAN.")
    return root


def read_elan(path: Path) -> Document:
    root = parse_elan(path)
    return elan_document(root, path)


def elan_document(root: Element, path: Path) -> Document:
    try:
        timeline = _Timeline(root)
        tiers = [timeline.tier(tier) for tier in root.iter("TIER")]
        return Document(path, tiers, [_media(each) for each in media_descriptors(root)])
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged at {error}. Open it in ELAN, and save it again.") from None


def media_descriptors(root: Element) -> list[Element]:
    """Sound comes before video."""
    return sorted(root.iter("MEDIA_DESCRIPTOR"), key=lambda each: not each.get("MIME_TYPE", "").startswith("audio"))


def _media(descriptor: Element) -> Media:
    urls = filter(None, (descriptor.get("RELATIVE_MEDIA_URL"), descriptor.get("MEDIA_URL")))
    paths = [_URL_HEAD.sub("", url.replace("\\", "/")) for url in urls]
    names = dict.fromkeys(name for path in paths for name in (path, unquote(path)))  # ELAN does not always escape
    return Media(list(names), float(descriptor.get("TIME_ORIGIN", 0)) / 1000)


class _Timeline:
    def __init__(self, root: Element) -> None:
        slots = root.iter("TIME_SLOT")
        self.times = {slot.get("TIME_SLOT_ID"): float(slot.get("TIME_VALUE", "nan")) / 1000 for slot in slots}
        self.by_id = {each.get("ANNOTATION_ID"): each for each in root.iterfind("TIER/ANNOTATION/*")}
        self.tiers = {tier.get("TIER_ID"): tier for tier in root.iter("TIER")}

    def tier(self, tier: Element) -> Tier:
        """Annotations with no times of their own, such as an utterance's words, are joined into what has some."""
        members: dict[Element, list[Element]] = defaultdict(list)
        for each in tier.iterfind("ANNOTATION/*"):
            members[self._lineage(each)[0]].append(each)
        spans = [
            (anchor.attrib["TIME_SLOT_REF1"], anchor.attrib["TIME_SLOT_REF2"], self._text(own))
            for anchor, own in members.items()
        ]
        annotations = self._between_aligned_slots(spans)
        is_machines = tier.get("ANNOTATOR") == MACHINE
        return Tier(
            tier.attrib["TIER_ID"], annotations, self._participant(tier), tier.get("PARENT_REF", ""), is_machines
        )

    def _lineage(self, annotation: Element) -> list[Element]:
        """From the alignable annotation that it hangs on, down to itself."""
        lineage = [annotation]
        while (parent := lineage[0].get("ANNOTATION_REF")) is not None:
            if self.by_id[parent] in lineage:
                raise ValueError(f"'{parent}', which refers to itself")
            lineage.insert(0, self.by_id[parent])
        return lineage

    def _place_among_siblings(self, annotation: Element) -> int:
        place = 0
        while (previous := annotation.get("PREVIOUS_ANNOTATION")) and place <= len(self.by_id):
            annotation = self.by_id[previous]
            place = place + 1
        return place

    def _text(self, annotations: list[Element]) -> str:
        ordered = sorted(annotations, key=lambda each: list(map(self._place_among_siblings, self._lineage(each))))
        return " ".join(word for each in ordered for word in each.findtext("ANNOTATION_VALUE", "").split())

    def _between_aligned_slots(self, spans: list[tuple[str, str, str]]) -> list[Annotation]:
        is_unaligned = {slot: math.isnan(self.times[slot]) for span in spans for slot in span[:2]}
        ends = {last for _, last, _ in spans}
        follows = {span[0]: span for span in spans if is_unaligned[span[0]] and span[0] in ends}
        found = []
        for first, last, text in [span for span in spans if span[0] not in follows]:
            while last in follows:
                _, last, more = follows.pop(last)
                text = f"{text} {more}".strip()
            found.append(Annotation(self.times[first], self.times[last], text))
        return sorted(found)

    def _participant(self, tier: Element) -> str:
        """A dependent tier often leaves that to its parent."""
        for _ in self.tiers:
            if tier.get("PARTICIPANT") or tier.get("PARENT_REF") not in self.tiers:
                break
            tier = self.tiers[tier.get("PARENT_REF")]
        return tier.get("PARTICIPANT", "").strip()
