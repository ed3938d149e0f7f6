"""Writing drafts as ELAN tiers: utterances, their words, and each word's confidence."""

import itertools
import mimetypes
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from auricle.data.annotations.elan import media_descriptors, parse_elan
from auricle.data.annotations.tiers import MACHINE, Tier, Utterance, draft_names
from auricle.files.privacy import shareable_path

# Confidences have times of their own, as pympi cannot read a reference tier under the words.
_TYPES = {"draft": None, "draft-words": "Included_In", "draft-confidence": "Included_In", "draft-checked": None}
_SECTIONS = (
    *("LICENSE", "HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "LOCALE", "LANGUAGE", "CONSTRAINT"),
    *("CONTROLLED_VOCABULARY", "LEXICON_REF", "REF_LINK_SET", "EXTERNAL_REF"),
)  # in the order of ELAN's schema
_SCHEMA_KEY = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
_SCHEMA = {_SCHEMA_KEY: "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def elan_text(
    drafts: Sequence[tuple[Tier, list[Utterance]]], recording: str, folder: Path, original: Path | None = None
) -> str:
    """A new file, or the `original` with more tiers. It links to the recording from `folder`, where it is to lie."""
    root = parse_elan(original) if original else _empty_document()
    _link(root, recording, folder)
    writer = _Writer(root)
    for tier, utterances in drafts:
        writer.add(tier, utterances)
    writer.finish()
    ElementTree.indent(root, "    ")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _empty_document() -> Element:
    root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="Auricle", FORMAT="3.0", VERSION="3.0")
    root.set("DATE", datetime.now(UTC).isoformat(timespec="seconds"))
    SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    return root


def _link(root: Element, recording: str, folder: Path) -> None:
    """It takes the place of the descriptor that led to it, which may name another format or place."""
    descriptors = media_descriptors(root)
    same_stem = [each for each in descriptors if Path(unquote(each.get("MEDIA_URL", ""))).stem == Path(recording).stem]
    if not descriptors:
        next(root.iter("HEADER")).insert(0, Element("MEDIA_DESCRIPTOR"))
    descriptor = (same_stem or media_descriptors(root))[0]
    kind = mimetypes.guess_type(recording)[0] or "unknown"
    relative = shareable_path(recording, folder)
    descriptor.set("MEDIA_URL", f"file:///{Path(recording).name}")  # ELAN then tries the relative one
    descriptor.set("RELATIVE_MEDIA_URL", relative if relative.startswith("../") else f"./{relative}")
    descriptor.set("MIME_TYPE", "audio/*" if kind.startswith("audio") and kind != "audio/x-wav" else kind)


class _Writer:
    def __init__(self, root: Element) -> None:
        self.root = root
        slots = root.find("TIME_ORDER")
        self.slots = SubElement(root, "TIME_ORDER") if slots is None else slots
        used = [each.get("ANNOTATION_ID") or each.get("TIME_SLOT_ID") or "" for each in root.iter()]
        self.numbers = itertools.count(1 + max(int(re.sub(r"\D", "", name) or 0) for name in used))

    def add(self, tier: Tier, utterances: list[Utterance]) -> None:
        names = draft_names(tier.name, [each.get("TIER_ID", "") for each in self.root.iter("TIER")])
        tiers = [
            SubElement(self.root, "TIER", TIER_ID=name, LINGUISTIC_TYPE_REF=kind)
            for name, kind in zip(names, _TYPES, strict=True)
        ]
        for each, parent in zip(tiers, (None, names[0], names[0], None), strict=True):
            optional = {"PARENT_REF": parent, "PARTICIPANT": tier.speaker, "ANNOTATOR": MACHINE}
            each.attrib |= {key: value for key, value in optional.items() if value}
        spoken, words, confidences, checked = tiers
        del checked.attrib["ANNOTATOR"]
        for utterance in utterances:
            self._aligned(spoken, utterance.start, utterance.end, utterance.text)
            if utterance.mark:
                self._aligned(checked, utterance.start, utterance.end, utterance.mark)
            for word, confidence in utterance.words:
                self._aligned(words, *word)
                self._aligned(confidences, word.start, word.end, f"{confidence:.2f}")

    def _aligned(self, tier: Element, start: float, end: float, text: str) -> None:
        links = {"TIME_SLOT_REF1": self._slot(start), "TIME_SLOT_REF2": self._slot(end)}
        holder = SubElement(tier, "ANNOTATION")
        annotation = SubElement(holder, "ALIGNABLE_ANNOTATION", links, ANNOTATION_ID=f"a{next(self.numbers)}")
        SubElement(annotation, "ANNOTATION_VALUE").text = _NOT_IN_XML.sub("", text)

    def _slot(self, seconds: float) -> str:
        name = f"ts{next(self.numbers)}"
        SubElement(self.slots, "TIME_SLOT", TIME_SLOT_ID=name, TIME_VALUE=str(round(1000 * seconds)))
        return name

    def finish(self) -> None:
        root = self.root
        for name, constraint in _TYPES.items():
            if root.find(f"LINGUISTIC_TYPE[@LINGUISTIC_TYPE_ID='{name}']") is None:
                attributes = {"LINGUISTIC_TYPE_ID": name, "TIME_ALIGNABLE": "true"}
                SubElement(root, "LINGUISTIC_TYPE", attributes | ({"CONSTRAINTS": constraint} if constraint else {}))
            if constraint and root.find(f"CONSTRAINT[@STEREOTYPE='{constraint}']") is None:
                SubElement(root, "CONSTRAINT", STEREOTYPE=constraint, DESCRIPTION="Within the parent's time")
        for last_used in root.iterfind("HEADER/PROPERTY[@NAME='lastUsedAnnotationId']"):
            last_used.text = str(next(self.numbers))
        root[:] = sorted(root, key=lambda each: _SECTIONS.index(each.tag) if each.tag in _SECTIONS else len(_SECTIONS))
        self._sort_slots()

    def _sort_slots(self) -> None:
        """By time. An unaligned slot stays behind the one that it followed."""
        times = {}
        latest = 0
        for slot in self.slots:
            times[slot] = latest = int(float(slot.get("TIME_VALUE", latest)))
        self.slots[:] = sorted(self.slots, key=times.__getitem__)
