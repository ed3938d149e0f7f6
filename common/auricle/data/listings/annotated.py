"""Files of timed annotations as listings: each annotation of the chosen tiers is a clip."""

import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from auricle.data.annotations.conventions import UNTRANSCRIBED, placeholder_in, without_events
from auricle.data.annotations.drafts import UNCHECKED, unchecked_in
from auricle.data.annotations.files import is_timed_file, read_document
from auricle.data.annotations.microphones import own_channels
from auricle.data.annotations.raven import BEGIN, END, beginnings_of, is_raven, raven_rows
from auricle.data.annotations.tiers import DRAFT_NAME, UNKNOWN, Annotation, Document, Media, Tier, describe
from auricle.data.listings.layout import CHANNEL_COLUMN, TEXT_COLUMNS, Fault, Layout, Row
from auricle.data.tables import Table
from auricle.errors import AudioError

log = logging.getLogger(__name__)


class Annotated(Layout):
    is_asked_first = True

    @classmethod
    def claims(cls, path: Path) -> bool:
        return is_timed_file(path)

    def rows(self) -> Iterator[Row]:
        document = read_document(self.path)
        recording, origin, lost = _recording_of(document, self)
        tiers, channels = self._tiers_and_channels(document, recording, origin)
        if not tiers:
            log.warning("%s has no such tier, and gives no clips. It has:%s", self.path, describe(document.tiers))
        for at, tier in enumerate(tiers):
            heard_with_it = [tier] if channels else tiers
            spans = np.array([each[:2] for own in heard_with_it for each in own.annotations if each.text])
            unchecked = self._unchecked(tier, document)
            shared = {"wav": recording, "speaker": _speaker_of(tier, tiers)}
            shared |= {CHANNEL_COLUMN: str(channels[at])} if channels else {}
            has_numbers = any(each.text.isdecimal() and each.text != "0" for each in tier.annotations)
            for number, each in enumerate(tier.annotations, 1):
                if each.text:
                    fault = lost or unchecked.get(each) or _unwritten(each.text, has_numbers)
                    cells = shared | _cells(each.start + origin, each.end + origin, each.text)
                    yield Row(tier.place_of(number), cells, fault or self._fault(each, spans))

    def _tiers_and_channels(
        self, document: Document, recording: str, origin: float
    ) -> tuple[list[Tier], list[int] | None]:
        """Tiers that each have a microphone are speakers, and need not be named."""
        tiers = document.choose(self.tiers.names) if self.tiers.names else document.candidates()
        if self.tiers.finds_channels and (channels := own_channels(tiers, recording, origin)):
            log.info("%s: each tier is heard on a channel of its own, which are %s.", self.path, channels)
            return tiers, channels
        chosen = document.choose(self.tiers.names)
        if others := [tier.name for tier in tiers if tier not in chosen]:
            log.info("%s is a draft, so its transcripts are read, and not: %s.", self.path, ", ".join(others))
            if self.tiers.finds_channels:
                return chosen, own_channels(chosen, recording, origin)
        return chosen, None

    def _unchecked(self, tier: Tier, document: Document) -> dict[Annotation, Fault]:
        if (unchecked := unchecked_in(tier, document)) is None:
            return {}
        log.info(
            "%s, tier '%s': %d annotations were changed or checked, and are used. %d are left out as unchecked.",
            self.path,
            tier.name,
            sum(bool(each.text) for each in tier.annotations) - len(unchecked),
            len(unchecked),
        )
        return {each: (UNCHECKED, why) for each, why in unchecked.items()}

    def _fault(self, annotation: Annotation, spans: np.ndarray) -> Fault | None:
        length = annotation.end - annotation.start
        if math.isnan(length):
            return "bad segment", "it is not aligned with the recording"
        overlaps = np.minimum(spans[:, 1], annotation.end) - np.maximum(spans[:, 0], annotation.start)
        others = np.nansum(overlaps.clip(0)) - length  # it overlaps itself
        if length > 0 and min(others / length, 1) > self.tiers.max_overlap + 1e-9:
            return "overlapping speech", f"other annotations cover {others:.2f} s of its {length:.2f}; see max_overlap"
        return None


class RavenSelections(Layout):
    """A selection table whose labels are texts."""

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.suffix.lower() == ".txt" and is_raven(path)

    def rows(self) -> Iterator[Row]:
        columns = Table(self.path, {BEGIN, END}).columns
        column = next((name for name in (*self.chosen_columns, *TEXT_COLUMNS) if name in columns), None)
        is_predicted = "confidence" in columns
        for named, source, selection in raven_rows(self.path, column):
            names = [named] if named else [f"{stem}.wav" for stem in beginnings_of(self.path.name)]
            recording, _, lost = _recording_of(Document(self.path, [], [Media(names)]), self)
            fault = (UNCHECKED, "the table has a model's confidences") if is_predicted else _unwritten(selection.text)
            yield Row(source.removeprefix(f"{self.path}, "), {"wav": recording} | _cells(*selection[:3]), lost or fault)


def _recording_of(document: Document, layout: Layout) -> tuple[str, float, Fault | None]:
    try:
        return *layout.tiers.recordings.of(document), None
    except AudioError as error:
        log.warning("%s gives no clips: %s.", layout.path, error.detail)
        return str(layout.path), 0.0, (error.reason, error.detail)


def _cells(start: float, end: float, text: str) -> dict[str, str]:
    return {"wrd": without_events(text), "start_time": f"{start:.6f}", "end_time": f"{end:.6f}"}


def _unwritten(text: str, has_numbers: bool = True) -> Fault | None:
    mark = text if text == "0" and not has_numbers else placeholder_in(text)
    return (UNTRANSCRIBED, f"'{mark}' stands for speech that was not written down") if mark else None


def _speaker_of(tier: Tier, chosen: list[Tier]) -> str:
    """Its participant, what follows an @, or among several tiers its name. A draft's unknown voices are nobody's."""
    is_one_of_several = len(chosen) > 1 and not any(DRAFT_NAME.fullmatch(each.name) for each in chosen)
    in_name = tier.name.partition("@")[2].removesuffix("-draft")
    speaker = tier.speaker or in_name or (tier.name if is_one_of_several else "")
    return "" if re.fullmatch(rf"{UNKNOWN}(-\d+)?", speaker) else speaker
