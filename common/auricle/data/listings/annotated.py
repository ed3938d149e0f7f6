"""ELAN and Praat files as listings: each annotation of the chosen tiers is a clip."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from auricle.data.annotations.drafts import UNCHECKED, Draft
from auricle.data.annotations.files import is_annotation_file, read_document
from auricle.data.annotations.tiers import Annotation, Document, Tier, describe
from auricle.data.listings.layout import Fault, Layout, Row
from auricle.errors import AudioError

log = logging.getLogger(__name__)


class Annotated(Layout):
    @classmethod
    def claims(cls, path: Path) -> bool:
        return is_annotation_file(path.name)

    def rows(self) -> Iterator[Row]:
        document = read_document(self.path)
        tiers = document.choose(self.tiers.names)
        if not tiers:
            log.warning("%s has no such tier, and gives no clips. It has:%s", self.path, describe(document.tiers))
            return
        try:
            (recording, origin) = self.tiers.recordings.of(document)
            lost = None
        except AudioError as error:
            recording = str(self.path)
            origin = 0.0
            lost = (error.reason, error.detail)
            log.warning("%s gives no clips: %s.", self.path, error.detail)
        spans = np.array([each[:2] for tier in tiers for each in tier.annotations if each.text]).reshape(-1, 2)
        for tier in tiers:
            unchecked = self._unchecked(tier, document)
            for number, each in enumerate(tier.annotations, 1):
                if each.text:
                    cells = {"wav": recording, "wrd": each.text, "speaker": tier.speaker}
                    cells |= {"start_time": f"{each.start + origin:.6f}", "end_time": f"{each.end + origin:.6f}"}
                    yield Row(
                        f"tier '{tier.name}', annotation {number}",
                        cells,
                        lost or unchecked.get(each) or self._fault(each, spans),
                    )

    def _unchecked(self, tier: Tier, document: Document) -> dict[Annotation, Fault]:
        if (draft := Draft.of(tier, document)) is None:
            return {}
        written = [each for each in tier.annotations if each.text]
        faults = {each: (UNCHECKED, why) for each in written if (why := draft.why_left_out(each))}
        log.info(
            "%s, tier '%s': %d annotations were changed or checked, and are used. %d are left out as unchecked.",
            self.path,
            tier.name,
            len(written) - len(faults),
            len(faults),
        )
        return faults

    def _fault(self, annotation: Annotation, spans: np.ndarray) -> Fault | None:
        length = annotation.end - annotation.start
        if math.isnan(length):
            return "bad segment", "it is not aligned with the recording"
        overlaps = np.minimum(spans[:, 1], annotation.end) - np.maximum(spans[:, 0], annotation.start)
        others = np.nansum(overlaps.clip(0)) - length  # it overlaps itself
        if length > 0 and min(others / length, 1) > self.tiers.max_overlap + 1e-9:
            return "overlapping speech", f"other annotations cover {others:.2f} s of its {length:.2f}; see max_overlap"
        return None
