"""From a labelled folder or tables to manifests, without the clips that CTC could not learn from."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import auricle
from auricle.data import with_unlabelled
from auricle.encoders import conformer_config, fetch_language, frame_counter, new_convnet
from auricle.text import Spelling, TextRules, frames_needed, languages_of

from .languages import with_languages
from .orthography import Orthography
from .vocabulary import AUTO


def prepare(hparams: Mapping[str, Any]) -> Iterator[auricle.Clip]:
    return with_unlabelled(hparams, _labelled(hparams))


def _new_config(hparams: Mapping[str, Any]) -> Any:
    """Of a model with random weights, as far as it decides the number of frames. None is wav2vec 2.0's."""
    if hparams["architecture"] == "conformer":
        return conformer_config({"stride": hparams["frame_stack"]})
    return new_convnet(1, 1).config if hparams["architecture"] == "convnet" else None


def _labelled(hparams: Mapping[str, Any]) -> Iterator[auricle.Clip]:
    spelling = ("keep_punctuation", "word_spaces", "letters", "tag_brackets", "brackets_in_words")
    rules = TextRules(hparams["unicode_form"], "lower", **{key: hparams[key] for key in spelling})
    count_frames = frame_counter(hparams["init_from"], None if hparams["init_from"] else _new_config(hparams))
    if (
        hparams["init_from"]
        and (languages := languages_of(hparams["init_from"]))
        and hparams["target_lang"] in languages
    ):
        fetch_language(hparams["init_from"], hparams["target_lang"])  # so that nothing is left to download
    orthography = Orthography(replace(rules, language=hparams["target_lang"]))
    # The letters are known only once all is read, so a transcript must fit its audio with and without its marks.
    readings = [replace(rules, letters=marks) for marks in (None, Spelling.MARKS)] if rules.letters == AUTO else [rules]
    annotate = partial(with_languages, hparams["language_column"]) if hparams["language_column"] else None
    for clip in auricle.scan(hparams, need_text=True, annotate=annotate, scores_long_clips=True):
        if not clip.reason:
            orthography.add(clip.labels["wrd"])
        if hparams["score_speakers"] and clip.speaker:
            clip.labels["speaker"] = clip.speaker
        lengths = [frames_needed(reading(clip.labels.get("wrd", ""))) for reading in readings]
        needed = max(lengths) if min(lengths) else 0
        frames = count_frames(int(clip.duration * auricle.SpeechEncoder.sample_rate))
        problem = f"it needs {needed} frames, and the audio gives {frames}"
        if clip.reason or 0 < needed <= frames:
            yield clip
        elif needed == 0:
            yield clip.rejected("no transcript", "nothing is left of it once punctuation and tags are removed")
        elif clip.split == "train":
            auricle.log.warning("%s is left out: its transcript is too long for its audio (%s).", clip.id, problem)
            yield clip.rejected("transcript too long", problem)
        else:
            # Leaving it out would flatter the error rates.
            auricle.log.warning("%s is scored, but its transcript is too long for its audio (%s).", clip.id, problem)
            yield clip
    orthography.report()
