"""`lm`: which language model a recogniser gets, and with which weights. Validation decides."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import auricle
from auricle.inference import LanguageModel, Search, Tuning

from .lm_text import check_text, estimate_models, transcripts

Listen = Callable[[Any], list[np.ndarray]]  # from a batch to each clip's log probabilities
_LEAST_COVERED_WORDS = 0.2
_LEAST_COVERED_CHARACTERS = 0.8
_MOST_TUNING_VALUES = 2**27  # half a gigabyte of log probabilities, which matters with thousands of characters
_FRAMES_PER_SECOND = 50


def stored_search(hparams: Any) -> Search | None:
    """For a job that does not train: the language model of the run's export, or of `init_from`, if it has one."""
    run = hparams.this_run
    source = run.folder / "export" if run.has_begun else hparams.init_from
    if run.trains or hparams.lm not in (None, "auto") or (run.has_begun and not (source / "config.json").is_file()):
        return None
    search = _given(hparams).for_model(str(source))
    return search if search.lm else None


def check_language_model(hparams: Any, can_tune: bool) -> None:
    """Refuse before the training what would fail after it."""
    if hparams.lm_text and hparams.lm != "auto":
        raise auricle.InputError("lm_text is the text for lm=auto. Add --lm=auto, or leave it out.")
    if hparams.lm in (None, "off"):
        return
    if hparams.lm != "auto":
        _check_coverage(LanguageModel(hparams.lm, hparams.alphabet.vocabulary), hparams)
    elif not can_tune:
        raise auricle.InputError("lm=auto is tuned on a validation split, and there is none. Give --valid_csv.")
    elif hparams.lm_text:
        check_text(Path(hparams.lm_text), hparams.alphabet)


def _check_coverage(model: LanguageModel, hparams: Any) -> None:
    split = next(split for split in ("valid", "train", "test") if transcripts(hparams, split))
    share = model.coverage(transcripts(hparams, split))
    found = f"{hparams.lm} has {share:.1%} of the {_unit(model)} of the {split} text."
    if share < (_LEAST_COVERED_CHARACTERS if model.of_characters else _LEAST_COVERED_WORDS):
        raise auricle.InputError(f"{found} It is for another language or spelling. Give another, or use --lm=auto.")
    auricle.log.info(found)


def choose_search(brain: auricle.StepBrain, valid_set: auricle.Dataset | None, listen: Listen) -> Search:
    """The best of the models, each with its best weights, or greedy decoding. Every rank must call it."""
    hparams = brain.hparams
    if valid_set is None:
        auricle.log.warning("With no validation split, the language model's weights cannot be tuned.")
        return replace(_given(hparams), lm=hparams.lm)
    vocabulary = hparams.alphabet.vocabulary
    seconds = min(60 * hparams.lm_tuning_minutes, _MOST_TUNING_VALUES / (_FRAMES_PER_SECOND * len(vocabulary)))
    sample = valid_set.sample(max(1, round(seconds / valid_set.manifest.durations.mean())))
    heard = brain.collect_records(sample, lambda batch: zip(listen(batch), batch.text, strict=True), "valid")
    tuning = Tuning(vocabulary, [clip for clip, _ in heard], [text for _, text in heard])

    def choose() -> Search:
        with brain.stop.at_once():
            return _best_search(brain, tuning)

    return brain.ranks.on_main(choose)


def _best_search(brain: auricle.StepBrain, tuning: Tuning) -> Search:
    hparams = brain.hparams
    paths, sources = estimate_models(hparams, brain.outputs) if hparams.lm == "auto" else ([Path(hparams.lm)], [])
    tried = {"none": tuning.greedy()}
    covered = {}
    for path in paths:
        model = LanguageModel(path, tuning.vocabulary)
        tried[_unit(model)] = tuning.tune(model, _given(hparams))
        covered[_unit(model)] = model.coverage(transcripts(hparams, "valid"))
    kept = min(tried, key=lambda name: tried[name].errors)

    rows = []
    for name, (search, wer, cer) in tried.items():
        auricle.log.info(
            "Language model %-10s  validation WER %.3f, CER %.3f%s", name, wer, cer, ", kept" * (name == kept)
        )
        scores = {"model": name, "kept": "yes" * (name == kept), "wer": wer, "cer": cer, "coverage": covered.get(name)}
        rows.append(scores | {"lm_weight": search.lm_weight, "word_bonus": search.word_bonus})
    brain.log_table("Language models (valid)", rows)
    brain.log_table("Text of the language models", sources)
    if kept == "none":
        auricle.log.warning("No language model beat greedy decoding on validation, so none is used or exported.")
    return tried[kept].search


def _given(hparams: Any) -> Search:
    values = {key: getattr(hparams, key) for key in ("beam_size", "lm_weight", "word_bonus")}
    return Search(**{key: value for key, value in values.items() if value != "auto"})


def _unit(model: LanguageModel) -> str:
    return "characters" if model.of_characters else "words"
