"""How frames become text: the settings of a search, and how an export stores those of its language model."""

import math
import shutil
from dataclasses import dataclass, fields, replace
from pathlib import Path

from auricle.errors import InputError
from auricle.export.pretrained import fetch_file, read_model_file
from auricle.files.atomic import write_json

LM_OFF = "off"
_SETTINGS_FILE = "language_model.json"
_MOST_BEAMS = 10_000
_USUAL = {"beam_size": 50, "lm_weight": 0.5, "word_bonus": 1.5, "unknown_score": -6.0, "blank_penalty": 0.0}


@dataclass(frozen=True)
class Search:
    """With neither `beam_size` nor `lm`, decoding is greedy. None means the export's value, or else the usual one."""

    beam_size: int | None = None
    lm: str | None = None  # an n-gram model of words or characters, ARPA or KenLM; "off" leaves out the export's
    lm_weight: float | None = None  # of its natural logarithms
    word_bonus: float | None = None
    unknown_score: float | None = None  # log10 probability of each piece of a word that a word model lacks
    blank_penalty: float | None = None  # makes up for a character model's liking for short texts
    hot_words: tuple[str, ...] = ()
    hot_word_bonus: float = 1.0  # per character: how much less likely than the best guess a hot word may be

    def __post_init__(self) -> None:
        if self.beam_size is not None and not 1 <= self.beam_size <= _MOST_BEAMS:
            raise InputError(f"--beam_size must be at least 1, and at most {_MOST_BEAMS:,}.")
        for name, value in vars(self).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"--{name} must be a finite number, not {value}.")

    def for_model(self, source: str) -> "Search":
        """With the language model of that export, unless this search names one or turns it off."""
        if self.lm in (LM_OFF, "none"):
            return replace(self, lm=None)
        stored = {} if self.lm else read_model_file(source, _SETTINGS_FILE)
        if not stored:
            return self
        numbers = {name: stored.get(name) for name in _USUAL}
        if not isinstance(stored.get("lm"), str) or not all(type(each) in (int, float) for each in numbers.values()):
            raise InputError(f"{_SETTINGS_FILE} of {source} needs a file as lm, and numbers as {', '.join(_USUAL)}.")
        return self._filled(numbers | {"lm": str(fetch_file(source, Path(stored["lm"]).name))})

    def completed(self) -> "Search":
        return self._filled(_USUAL)

    def save(self, folder: Path) -> None:
        """Put the language model and its weights into an export."""
        assert self.lm is not None
        name = "language_model" + (".arpa.gz" if self.lm.endswith(".gz") else Path(self.lm).suffix)
        shutil.copyfile(self.lm, folder / name)
        write_json(folder / _SETTINGS_FILE, {"lm": name} | {key: getattr(self.completed(), key) for key in _USUAL})

    def _filled(self, values: dict) -> "Search":
        unset = [each.name for each in fields(self) if getattr(self, each.name) is None]
        return replace(self, **{name: values[name] for name in unset if name in values})
