"""Writing drafts as ELAN tiers: utterances, their words, and each word's confidence."""

import itertools
import mimetypes
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from auricle.data.annotations.elan import elan_document, media_descriptors, parse_elan
from auricle.data.annotations.recordings import link_to
from auricle.data.annotations.tiers import DRAFT, MACHINE, Tier, Utterance, draft_names
from auricle.files.privacy import shareable_path

# Confidences have times of their own, as pympi cannot read a reference tier under the words.
_TYPES = {
    "draft": None,
    "draft-words": "Included_In",
    "draft-confidence": "Included_In",
    "draft-checked": None,
    "draft-translation": "Included_In",
}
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
    descriptors = media_descriptors(root)
    linked = descriptors[link_to(recording, elan_document(root, original))] if original and descriptors else None
    link_recording(root, recording, folder, linked)
    writer = ElanWriter(root)
    for tier, utterances in drafts:
        writer.add(tier, utterances)
    return writer.text()


def _empty_document() -> Element:
    root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="Auricle", FORMAT="3.0", VERSION="3.0")
    root.set("DATE", datetime.now(UTC).isoformat(timespec="seconds"))
    SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    return root


def link_recording(root: Element, recording: str, folder: Path, descriptor: Element | None = None) -> None:
    """It takes the place of the `descriptor` that led to it, which may name another format, and keeps its offset."""
    if descriptor is None:
        descriptor = Element("MEDIA_DESCRIPTOR")
        next(root.iter("HEADER")).insert(0, descriptor)
    kind = mimetypes.guess_type(recording)[0] or "unknown"
    kind = "audio/x-wav" if kind == "audio/wav" else kind  # Windows' name for it
    relative = shareable_path(recording, folder)
    if Path(relative).is_absolute():  # it lies on another drive
        descriptor.set("MEDIA_URL", f"file://{relative}" if relative.startswith("//") else f"file:///{relative}")
        descriptor.attrib.pop("RELATIVE_MEDIA_URL", None)
    else:
        descriptor.set("MEDIA_URL", f"file:///{Path(recording).name}")  # ELAN then tries the relative one
        descriptor.set("RELATIVE_MEDIA_URL", relative if relative.startswith("../") else f"./{relative}")
    descriptor.set("MIME_TYPE", "audio/*" if kind.startswith("audio") and kind != "audio/x-wav" else kind)


class ElanWriter:
    """Adds tiers and annotations to a document."""

    def __init__(self, root: Element) -> None:
        self.root = root
        slots = root.find("TIME_ORDER")
        self.slots = SubElement(root, "TIME_ORDER") if slots is None else slots
        used = [each.get("ANNOTATION_ID") or each.get("TIME_SLOT_ID") or "" for each in root.iter()]
        self.numbers = itertools.count(1 + max(int(re.sub(r"\D", "", name) or 0) for name in used))

    def add(self, tier: Tier, utterances: list[Utterance]) -> None:
        name, *details = draft_names(tier.name, [each.get("TIER_ID", "") for each in self.root.iter("TIER")])
        spoken = self._tier(name, DRAFT, tier.speaker, ANNOTATOR=MACHINE)
        for utterance in utterances:
            self.aligned(spoken, self.slots_for(utterance.start, utterance.end), utterance.text)
        self.add_details(details, name, tier.speaker, utterances)

    def add_details(self, names: Sequence[str], parent: str, speaker: str, utterances: list[Utterance]) -> None:
        """The tiers of words, confidences and checked stretches, and of any translations."""
        words = self._tier(names[0], "draft-words", speaker, PARENT_REF=parent, ANNOTATOR=MACHINE)
        confidences = self._tier(names[1], "draft-confidence", speaker, PARENT_REF=parent, ANNOTATOR=MACHINE)
        checked = self._tier(names[2], "draft-checked", speaker)
        for utterance in utterances:
            if utterance.mark:
                self.aligned(checked, self.slots_for(utterance.start, utterance.end), utterance.mark)
            for word, confidence in utterance.words:
                self.aligned(words, self.slots_for(word.start, word.end), word.text)
                self.aligned(confidences, self.slots_for(word.start, word.end), f"{confidence:.2f}")
        if translated := [each for each in utterances if each.translation]:
            translations = self._tier(names[3], "draft-translation", speaker, PARENT_REF=parent, ANNOTATOR=MACHINE)
            for utterance in translated:
                self.aligned(translations, self.slots_for(utterance.start, utterance.end), utterance.translation)

    def _tier(self, name: str, kind: str, speaker: str, **more: str) -> Element:
        attributes = {"TIER_ID": name, "LINGUISTIC_TYPE_REF": kind, **more}
        return SubElement(self.root, "TIER", attributes | ({"PARTICIPANT": speaker} if speaker else {}))

    def aligned(self, tier: Element, slots: tuple[str, str], text: str) -> str:
        """Gives the new annotation's ID."""
        return self._annotate(tier, "ALIGNABLE_ANNOTATION", text, TIME_SLOT_REF1=slots[0], TIME_SLOT_REF2=slots[1])

    def referring(self, tier: Element, parent: str, text: str) -> str:
        """The same for one that takes its parent's times."""
        return self._annotate(tier, "REF_ANNOTATION", text, ANNOTATION_REF=parent)

    def _annotate(self, tier: Element, tag: str, text: str, **links: str) -> str:
        name = f"a{next(self.numbers)}"
        annotation = SubElement(SubElement(tier, "ANNOTATION"), tag, links, ANNOTATION_ID=name)
        SubElement(annotation, "ANNOTATION_VALUE").text = text
        return name

    def slots_for(self, start: float, end: float) -> tuple[str, str]:
        return self._slot(start), self._slot(end)

    def _slot(self, seconds: float) -> str:
        name = f"ts{next(self.numbers)}"
        SubElement(self.slots, "TIME_SLOT", TIME_SLOT_ID=name, TIME_VALUE=str(round(1000 * seconds)))
        return name

    def text(self) -> str:
        """The finished file."""
        self._finish()
        ElementTree.indent(self.root, "    ")
        body = _NOT_IN_XML.sub("", ElementTree.tostring(self.root, "unicode"))
        return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'

    def _finish(self) -> None:
        root = self.root
        used = {tier.get("LINGUISTIC_TYPE_REF") for tier in root.iter("TIER")}
        for name, constraint in _TYPES.items():
            if name in used and root.find(f"LINGUISTIC_TYPE[@LINGUISTIC_TYPE_ID='{name}']") is None:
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
