"""Drafts in a project's own ELAN template: its tiers, types, vocabularies and languages."""

import copy
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element

from auricle.data.annotations.elan import elan_document, parse_elan
from auricle.data.annotations.elan_drafts import ElanWriter, link_recording
from auricle.data.annotations.tiers import MACHINE, Tier, Utterance, draft_names, is_detail, is_meant
from auricle.errors import InputError

_OF_ONE_SESSION = {
    "HEADER": ("MEDIA_DESCRIPTOR", "LINKED_FILE_DESCRIPTOR", "PROPERTY[@NAME='URN']"),
    "TIME_ORDER": ("TIME_SLOT",),
    "TIER": ("ANNOTATION",),
    ".": ("REF_LINK_SET",),
}


class Template:
    """An `.etf`, or an `.eaf` without its annotations. `tiers` name the tier for the text, or one for each speaker.

    A speaker's set is that tier, the independent tier that it hangs on, and all that depends on that one.
    """

    def __init__(self, path: Path, tiers: Sequence[str], by_speaker: bool = False) -> None:
        self._root = _emptied(parse_elan(path))
        self._tiers = {tier.name: tier for tier in elan_document(self._root, path).tiers}
        kinds = self._root.iter("LINGUISTIC_TYPE")
        self._constraints = {kind.get("LINGUISTIC_TYPE_ID"): kind.get("CONSTRAINTS", "") for kind in kinds}
        named = [name for name in self._tiers if name in tiers]
        self._chosen = named or [name for name in self._tiers if not tiers or is_meant(name, tiers)]
        sets = {self._lineage(name, path)[0] for name in self._chosen}
        is_clear = len(self._chosen) == 1 or (by_speaker and tiers and len(sets) == len(self._chosen) > 0)
        if not is_clear:
            raise InputError(
                f"Name the one tier of {path} that is to hold the text, with --tier. It has: {', '.join(self._tiers)}."
            )
        self._path = path

    def text(self, drafts: Sequence[tuple[Tier, list[Utterance]]], recording: str, folder: Path) -> str:
        """A file with a set of tiers for each draft's speaker. It links to the recording from `folder`."""
        root = copy.deepcopy(self._root)
        root.set("DATE", datetime.now(UTC).isoformat(timespec="seconds"))
        link_recording(root, recording, folder)
        writer = ElanWriter(root)
        lineages = [self._lineage_for(tier.speaker, root) for tier, _ in drafts]  # copied while all are empty
        starts = sorted((each.start, at) for at, (_, utterances) in enumerate(drafts) for each in utterances)
        references = {place: f"{Path(recording).stem}.{number:03d}" for number, place in enumerate(starts, 1)}
        for at, ((tier, utterances), lineage) in enumerate(zip(drafts, lineages, strict=True)):
            lineage[-1].set("ANNOTATOR", MACHINE)
            for utterance in utterances:
                texts = {lineage[0]: references[utterance.start, at]} | dict.fromkeys(lineage[1:], "")
                texts[lineage[-1]] = utterance.text
                self._annotate(writer, lineage[0], texts, utterance)
            _, *details = draft_names(lineage[-1].attrib["TIER_ID"], [])
            writer.add_details(details, lineage[0].attrib["TIER_ID"], tier.speaker, utterances)
        self._drop_pattern(root, lineages)
        return writer.text()

    def _lineage(self, name: str, path: Path) -> list[str]:
        """From the independent tier down to this one."""
        lineage = [name]
        while parent := self._tiers[lineage[0]].parent:
            if parent in lineage or parent not in self._tiers:
                raise InputError(f"{path} is damaged at the parent of '{lineage[0]}'. Save it again in ELAN.")
            lineage.insert(0, parent)
        return lineage

    def _set_of(self, name: str) -> list[str]:
        top = self._lineage(name, self._path)[0]
        return [each for each in self._tiers if self._lineage(each, self._path)[0] == top]

    def _lineage_for(self, speaker: str, root: Element) -> list[Element]:
        """In the template's own set for that speaker, or in a new copy of the first set."""
        own = [name for name in self._chosen if not speaker or speaker in self._owners(name)]
        if not own:  # it may have a set for them that --tier did not name
            alike = (self._renamed(self._chosen[0], speaker), *self._siblings(speaker))
            own = [name for name in alike if name in self._tiers]
        if own:
            lineage = self._lineage(own[0], self._path)
        else:
            self._copy_set(root, speaker)
            lineage = [self._renamed(name, speaker) for name in self._lineage(self._chosen[0], self._path)]
        by_name = {tier.get("TIER_ID"): tier for tier in root.iter("TIER")}
        return [by_name[name] for name in lineage]

    def _owners(self, name: str) -> tuple[str, str]:
        return self._tiers[name].speaker, name.partition("@")[2]

    def _siblings(self, speaker: str) -> list[str]:
        kind = self._chosen[0].partition("@")[0]
        return [name for name in self._tiers if name.startswith(f"{kind}@") and speaker in self._owners(name)]

    def _renamed(self, name: str, speaker: str) -> str:
        """`tx@A` and `tx` become `tx@Anna`. `A_tx`, whose participant is A, becomes `Anna_tx`."""
        participant = self._tiers[self._chosen[0]].speaker
        in_name = rf"(?<![^\W_]){re.escape(participant)}(?![^\W_])"
        if participant and "@" not in name and re.search(in_name, name):
            return re.sub(in_name, lambda _: speaker, name, count=1)
        return f"{name.partition('@')[0]}@{speaker}"

    def _copy_set(self, root: Element, speaker: str) -> None:
        members = self._set_of(self._chosen[0])
        taken = {tier.get("TIER_ID") for tier in root.iter("TIER")}
        for tier in self._root.iter("TIER"):
            if tier.get("TIER_ID") in members:
                own = copy.deepcopy(tier)
                own.set("PARTICIPANT", speaker)
                for key in {"TIER_ID", "PARENT_REF"} & set(own.attrib):
                    own.set(key, self._renamed(own.attrib[key], speaker))
                if (name := own.attrib["TIER_ID"]) in taken:
                    raise InputError(f"{self._path} would have two tiers called '{name}'. Rename one of its tiers.")
                taken.add(name)
                root.append(own)

    def _drop_pattern(self, root: Element, lineages: list[list[Element]]) -> None:
        """A set that is nobody's, and was only copied, would stay empty."""
        pattern = self._chosen[0]
        is_used = any(lineage[-1].get("TIER_ID") == pattern for lineage in lineages)
        if lineages and not is_used and not any(self._owners(pattern)):
            members = self._set_of(pattern)
            root[:] = [each for each in root if each.get("TIER_ID") not in members]

    def _annotate(self, writer: ElanWriter, top: Element, texts: dict[Element, str], utterance: Utterance) -> None:
        """Each tier with a text gets an annotation. So does each that goes one to one with those, ready to fill."""
        slots = writer.slots_for(utterance.start, utterance.end)
        waiting = [(top, writer.aligned(top, slots, texts[top]), slots)]
        while waiting:
            parent, annotation, slots = waiting.pop()
            for tier in [each for each in writer.root if each.get("PARENT_REF") == parent.get("TIER_ID")]:
                constraint = self._constraints.get(tier.get("LINGUISTIC_TYPE_REF"), "")
                if tier not in texts and constraint != "Symbolic_Association":
                    continue
                if constraint.startswith("Symbolic"):
                    waiting.append((tier, writer.referring(tier, annotation, texts.get(tier, "")), slots))
                else:  # a subdivision shares its parent's slots
                    own = slots if constraint == "Time_Subdivision" else writer.slots_for(*utterance[:2])
                    waiting.append((tier, writer.aligned(tier, own, texts[tier]), own))


def _emptied(root: Element) -> Element:
    root[:] = [each for each in root if not is_detail(each.get("TIER_ID", ""))]  # it may be an earlier draft
    for holder, tags in _OF_ONE_SESSION.items():
        for element in root.findall(holder):
            unwanted = {each for tag in tags for each in element.findall(tag)}
            element[:] = [each for each in element if each not in unwanted]
    for tier in root.iterfind(f"TIER[@ANNOTATOR='{MACHINE}']"):
        del tier.attrib["ANNOTATOR"]
    next(root.iter("HEADER")).set("MEDIA_FILE", "")
    return root
