"""CTC beam search by torchaudio's decoder, in which any word can come out, whatever the language model."""

import math
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from auricle.errors import import_extra
from auricle.inference.language_model import FILLER, UNKNOWN_WORD, LanguageModel
from auricle.inference.search import Search
from auricle.text.characters import Vocabulary

IMPOSSIBLE = -100.0  # as a log probability; an infinite one would leave the search with no path at all
_SURELY_BLANK = math.log(0.999)
_TOKENS_PER_FRAME = 10
_BEAM_WIDTH = 20.0


class BeamSearch:
    """From [frames, tokens] log probabilities to the best token of each frame."""

    def __init__(self, vocabulary: Vocabulary, search: Search, model: LanguageModel | None = None) -> None:
        import_extra("flashlight.lib.text.decoder", "lm")
        from torchaudio.models.decoder import ctc_decoder

        self.vocabulary = vocabulary
        self.has_lexicon = model is not None and not model.of_characters
        self._lock = threading.Lock()
        settings: Any = search.completed()
        self.blank_penalty = settings.blank_penalty if model else 0.0
        weight = settings.lm_weight * math.log(10)  # the decoder multiplies log10 scores
        with tempfile.TemporaryDirectory() as scratch:
            options: dict[str, Any] = {"lexicon": None}
            if model and self.has_lexicon:
                unknown = weight * (settings.unknown_score - model.unknown_word_score())
                options = _write_lexicon(model, Path(scratch)) | {"word_score": settings.word_bonus}
                options |= {"unk_score": unknown, "unk_word": UNKNOWN_WORD}
            elif model and vocabulary.space is not None:
                options["sil_score"] = settings.word_bonus
            # Tokens go by their numbers, as the decoder's files cannot hold every character.
            self.decoder = ctc_decoder(
                tokens=[str(number) for number in range(len(vocabulary))],
                blank_token=str(vocabulary.blank),
                sil_token=str(vocabulary.blank if vocabulary.space is None else vocabulary.space),
                lm=model.scorer if model else None,
                lm_weight=weight,
                beam_size=settings.beam_size,
                beam_size_token=min(_TOKENS_PER_FRAME, len(vocabulary)),
                beam_threshold=_BEAM_WIDTH,
                log_add=True,
                **options,
            )

    def __call__(self, log_probabilities: np.ndarray) -> np.ndarray:
        blank = self.vocabulary.blank
        space = self.vocabulary.space
        is_blank = log_probabilities[:, blank] > _SURELY_BLANK
        heard = np.flatnonzero(~(is_blank & np.append(False, is_blank[:-1])))  # one frame stands for a silence
        emissions = log_probabilities[heard]
        emissions[:, blank] -= self.blank_penalty
        if self.has_lexicon:  # a word is scored at the space after it, and the last has none
            ending = np.where(np.arange(len(self.vocabulary)) == space, 0, IMPOSSIBLE)
            emissions = np.vstack([emissions, ending])
        path = np.full(len(log_probabilities), blank)
        if len(heard):
            with self._lock:  # the decoder keeps one search's state
                self.decoder.decode_begin()
                self.decoder.decode_step(torch.tensor(emissions, dtype=torch.float32))
                self.decoder.decode_end()
                best, *_ = self.decoder.decoder.get_all_final_hypothesis()  # torchaudio's own result has no word ends
            path[heard] = best.tokens[1 : 1 + len(heard)]
        return path


def _write_lexicon(model: LanguageModel, folder: Path) -> dict[str, Any]:
    space = model.vocabulary.space
    lines = (f"{word} {' '.join(map(str, tokens))} {space}\n" for word, tokens in _spellings(model))
    (folder / "lexicon").write_text("".join(lines), "utf-8")
    (folder / "words").write_text("".join(f"{name}\n" for name in model.names), "utf-8")
    return {"lexicon": str(folder / "lexicon"), "lm_dict": str(folder / "words")}


def _spellings(model: LanguageModel) -> Iterator[tuple[str, list[int]]]:
    """The decoder may end any beginning of a spelling as an unknown word, and go on without a space.

    So an unseen word comes out in pieces, if each letter begins some spelling. Doubled, it may last several frames.
    """
    yield from model.spellings.items()
    vocabulary = model.vocabulary
    for token in range(len(vocabulary)):
        if token not in (vocabulary.blank, vocabulary.space):
            yield FILLER, [token, token]
