"""The annotations of any timed files under a folder, as labelled stretches of their recordings."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from auricle.data.annotations.drafts import unchecked_in
from auricle.data.annotations.files import read_document, timed_files
from auricle.data.annotations.raven import Selection, Selections
from auricle.data.annotations.recordings import Recordings
from auricle.data.folders import walk
from auricle.errors import AudioError

log = logging.getLogger(__name__)


def read_timed_labels(root: str, tiers: Sequence[str] = ()) -> dict[str, Selections]:
    """By recording, from the files that `read_document` reads. What is still a machine's has no text."""
    recordings = Recordings(root)
    found: dict[str, Selections] = defaultdict(dict)
    for folder, names in walk(root):
        for path in timed_files(folder, names, tiers):
            try:
                recording, selections = _selections_in(path, tiers, recordings)
            except AudioError as error:
                log.warning("%s gives no labels: %s.", path, error.detail)
            else:
                found[recording] |= selections
    return dict(found)


def _selections_in(path: Path, names: Sequence[str], recordings: Recordings) -> tuple[str, Selections]:
    document = read_document(path)
    tiers = document.choose(names)
    if names and not tiers:
        raise AudioError("no label", "it has no such tier")
    recording, origin = recordings.of(document)
    selections = {}
    drafted = 0
    for tier in tiers:
        unchecked = unchecked_in(tier, document) or {}
        drafted += len(unchecked)
        for number, each in enumerate(tier.annotations, 1):
            is_gap = not each.text and path.suffix.lower() == ".textgrid"
            if not is_gap and not math.isnan(each.end - each.start):
                text = "" if each in unchecked else each.text
                selection = Selection(each.start + origin, each.end + origin, text, tier.low_hertz.get(each, 0.0))
                selections[f"{path}, {tier.place_of(number)}"] = selection
    if drafted and not any(each.text for each in selections.values()):
        raise AudioError("no label", "it is as a model wrote it")  # nor are its gaps known to be empty
    return recording, selections
