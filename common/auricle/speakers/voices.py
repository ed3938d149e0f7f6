"""The voices that have names. Their prints are personal, so they are made when needed, and saved only if asked for."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from auricle.data.annotations.tiers import UNKNOWN
from auricle.data.clip import Clip
from auricle.data.manifest import Manifest, data_root
from auricle.data.sources.source import Stretch
from auricle.errors import AudioError, InputError
from auricle.files import Outputs, parse_json, read_json, read_text
from auricle.progress import progress_bar
from auricle.speakers.clustering import voice_print
from auricle.speakers.listening import Windows, listen
from auricle.speakers.model import SpeakerModel

log = logging.getLogger(__name__)

_SECONDS_EACH = 45.0  # of a speaker's clips
_KNOWN_VOICE = 0.95  # a wrong name does more harm than none
_MOST_BYTES = 100_000_000


@dataclass
class Voices:
    """A print for each name, by the speaker model called `model`."""

    model: str
    prints: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of_clips(cls, clips: Iterable[Clip], model: SpeakerModel) -> "Voices":
        """From a sample of each speaker's measured clips, taken from all over them."""
        by_speaker = defaultdict(list)
        for clip in clips:
            if name := clip.speaker or clip.labels.get("speaker"):
                by_speaker[name].append(clip)
        voices = cls(model.name)
        for name in progress_bar("Learning voices", len(by_speaker), "voice", transient=True, iterable=by_speaker):
            if heard := _sample(by_speaker[name], model):
                voices.prints[name] = voice_print(Windows.joined(heard))
        if lost := sorted(by_speaker.keys() - voices.prints.keys()):
            log.warning("No speech of these could be read, so they will be unknown: %s.", ", ".join(lost[:20]))
        return voices

    @classmethod
    def of_run(cls, run: Path, model: SpeakerModel) -> "Voices":
        """Those that its data names. An export that has left its run has none."""
        run = run.resolve().parent if run.resolve().name == "export" else run
        tables = [path for split in ("train", "valid", "test") if (path := run / f"manifests/{split}.csv").is_file()]
        if not tables or not (settings := read_json(run / "run.json").get("settings")):
            return cls(model.name)
        try:
            root = data_root(settings)
        except InputError:
            log.warning("The data of %s is not where it was, so no voice is known by name. See --voices.", run)
            return cls(model.name)
        manifests = [Manifest(table, root, settings.get("channel")) for table in tables]
        return cls.of_clips((clip for each in manifests if "speaker" in each.columns for clip in each), model)

    @classmethod
    def load(cls, path: Path, model: SpeakerModel) -> "Voices":
        """What `save` wrote."""
        text = read_text(path, _MOST_BYTES)
        try:
            stored = parse_json(text, path)
            prints = {name: np.array(row, float).reshape(model.width) for name, row in stored["prints"].items()}
            if stored["model"] == model.name:
                return cls(model.name, prints)
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise InputError(f"{path} does not hold voices for {model.name}. Write it with --save_voices.")

    def save(self, path: Path, overwrite: bool = False) -> None:
        """As JSON."""
        prints = {name: row.round(5).tolist() for name, row in self.prints.items()}
        Outputs(path.parent, overwrite).write_json(path.name, {"model": self.model, "prints": prints})

    def names_for(self, prints: Sequence[np.ndarray]) -> list[str]:
        """For one recording's voices. No two get the same name, and the others are unknown-1, unknown-2 and so on."""
        known = {}
        if self.prints and prints:
            lead = (np.array(prints) @ np.array(list(self.prints.values())).T - _KNOWN_VOICE).clip(0)
            pairs = zip(*linear_sum_assignment(lead, maximize=True), strict=True)
            known = {voice: list(self.prints)[name] for voice, name in pairs if lead[voice, name] > 0}
        unknown = [voice for voice in range(len(prints)) if voice not in known]
        return [known.get(voice) or f"{UNKNOWN}-{unknown.index(voice) + 1}" for voice in range(len(prints))]


def _sample(clips: list[Clip], model: SpeakerModel) -> list[Windows]:
    heard = []
    for clip in clips[:: max(1, int(sum(clip.duration for clip in clips) / _SECONDS_EACH))]:
        try:
            heard.append(listen(Stretch(clip.audio, clip.rate, clip.start, clip.stop or 0), model))
        except AudioError:
            continue  # the others will do
    return [each for each in heard if len(each.starts)]
