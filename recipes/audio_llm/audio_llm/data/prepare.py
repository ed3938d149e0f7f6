"""From corpora and tables to manifests with a set, a task, questions and answers for each clip."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import auricle
from auricle.data import column_name, cut_windows, data_root, data_sets, given_tables
from auricle.export import read_model_file
from auricle.reporting import progress_bar

from .. import midi
from ..network.build import load_export
from ..network.encoders import fetch_encoder, own_export
from ..network.tokens import Tokens, whole_tokens
from ..tasks import HEARD_WHOLE, Reading, kind_of
from ..translation import as_read, is_read
from .corpora import CORPORA, recognise_layout

SET_KEYS = ("layout", "task", "questions", "audio_column", "question_column", "answer_column", "paraphrase_separator")
_ANSWER_COLUMNS = {"answer": "answering", "caption": "captioning", "wrd": "recognition", "midi": "piano"}
_ANSWER_COLUMNS |= dict.fromkeys(("label", "category", "genre"), "tagging")


def prepare(hparams: Mapping[str, Any]) -> Iterator[auricle.Clip]:
    fetch_encoder(hparams)
    if (export := own_export(hparams["init_from"])) and "frozen" in read_model_file(export, "config.json"):
        load_export(export)  # so that `--mode=prepare` also fetches the models that it names
    tokens = whole_tokens(hparams)
    sets = data_sets(hparams, SET_KEYS)
    for each in sets:
        clips = progress_bar("Reading answers", None, " clips", transient=True, iterable=_scan(each))
        examples = (part for clip in clips for part in _examples(clip, tokens, each.hparams))
        names: Counter[str] = Counter()
        for clip in _with_all_references(examples):
            names[clip.id] += 1
            clip.id = f"{each.name}/" * (len(sets) > 1) + clip.id + f"#{names[clip.id]}" * (names[clip.id] > 1)
            clip.labels = {"set": each.name, **clip.labels}
            yield clip


def _scan(data_set: Any) -> Iterator[auricle.Clip]:
    hparams = data_set.hparams
    root = Path(data_root(hparams))
    layout = hparams["layout"]
    task = hparams["task"]
    if layout not in ("auto", "table", *CORPORA):
        raise auricle.InputError(
            f"The data set '{data_set.name}': layout must be auto, table or one of {', '.join(CORPORA)}."
        )
    if not isinstance(task, str) or not task.strip() or isinstance(hparams["paraphrase_separator"], list):
        raise auricle.InputError(
            f"The data set '{data_set.name}': task must be auto or one name, and paraphrase_separator text or null."
        )
    task = task.strip().lower()
    has_tables = bool(given_tables(hparams))
    corpus = CORPORA.get(("table" if has_tables else recognise_layout(root)) if layout == "auto" else layout)
    listing = list(corpus.read(root)) if corpus and corpus.read else None
    if listing == []:
        raise auricle.InputError(f"{root} does not hold {layout} as it is published. The recipe's README shows how.")

    def annotate(clips: Iterator[auricle.Clip]) -> Iterator[auricle.Clip]:
        reading = Reading(hparams["paraphrase_separator"])
        for clip in clips:
            if clip.reason == "listed twice":  # with another question or caption
                clip.reason = clip.detail = ""
            if not clip.reason:
                clip.split = data_set.split or _split_of(clip)
                clip = _asked(clip, corpus.task if corpus and task == "auto" else task, hparams, reading)
            yield clip
        reading.tell()

    return auricle.scan(
        hparams, annotate=annotate, listing=listing, scores_long_clips=True, lists_annotations=task != "piano"
    )


def _split_of(clip: auricle.Clip) -> str:
    """Clotho and its relatives call what they train on `development`."""
    return "train" if clip.labels.get("split", "").lower() == "development" else clip.split


def _asked(clip: auricle.Clip, task: str, hparams: Mapping[str, Any], reading: Reading) -> auricle.Clip:
    """The clip with its task, questions and answer in place of its table's cells."""
    cells = clip.labels
    chosen = hparams["answer_column"] and column_name(hparams["answer_column"])
    beside = (os.path.splitext(clip.path)[0] + suffix for suffix in (".mid", ".midi", ".MID"))
    if "midi" not in cells and task in ("auto", "piano") and (found := next(filter(os.path.isfile, beside), None)):
        cells["midi"] = found
    found_columns = [name for name in _ANSWER_COLUMNS if name in cells]
    suited = [name for name in found_columns if _ANSWER_COLUMNS[name] == task]
    column = chosen or ("midi" if task == "piano" else next(iter(suited + found_columns), None))
    asked_in = column_name(hparams["question_column"])
    if clip.source and asked_in not in (*cells, "question"):
        raise auricle.InputError(f"{clip.source}: there is no column called {asked_in}. Correct question_column.")
    if column not in cells:
        if clip.source:
            raise auricle.InputError(
                f"{clip.source}: there is no column called {column or ', '.join(_ANSWER_COLUMNS)}. The columns are: "
                f"{', '.join(cells)}. Name the right one with --answer_column."
            )
        return clip.rejected("no answer", "no table lists it, and no .txt or .mid lies beside it")
    usual = _ANSWER_COLUMNS.get(str(column), "answering") if task == "auto" else task
    task = reading.task(cells.get("task", "").strip() or usual)
    own = reading.paraphrases(cells.get(asked_in, ""), clip.source)
    questions = own or hparams["questions"] or hparams.get(f"{task}_questions")
    if not questions:
        return clip.rejected("no question", f"the task '{task}' needs one: fill in a question column, or set questions")
    answer = " ".join(cells[str(column)].split()) if task != "piano" else cells[str(column)]
    if task == "captioning" and hparams["normalise_captions"]:
        answer = normalise_caption(answer)
    asked = [questions] if isinstance(questions, str) else list(map(str, questions))
    if answer == clip.speaker:  # a model of voices must meet each in training
        clip.speaker = ""
    clip.origins = {kind: value for kind, value in clip.origins.items() if value != answer}
    clip.labels = {"task": task, "questions": _json(asked), "answers": _json([answer])}
    if is_read(task, hparams["translate_from"]):
        clip.labels["transcript"] = as_read(cells.get("wrd", ""))
        if not clip.labels["transcript"] and not clip.is_held_out:
            return clip.rejected("no transcript", "translate_from=transcript needs a text beside the translation")
    return clip if answer else clip.rejected("no answer", f"its {column} is empty")


def normalise_caption(text: str) -> str:
    return " ".join(re.sub(r'[(),.!?;:|*"]', " ", text.lower()).split())


def _examples(clip: auricle.Clip, tokens: Tokens, hparams: Mapping[str, Any]) -> Iterable[auricle.Clip]:
    """Nothing is cut to fit. A held-out answer that is too long stays: leaving it out would flatter the scores."""
    if clip.reason:
        return [clip]
    task = clip.labels["task"]
    (answer,) = json.loads(clip.labels["answers"])
    longest = max(len(tokens.encode(question)) for question in json.loads(clip.labels["questions"]))
    if longest > hparams["max_question_tokens"]:
        return [clip.rejected("question too long", f"its {longest} tokens are over max_question_tokens")]
    if task == "piano":
        if tokens.id_of(midi.ONSET) is None:
            raise auricle.InputError(
                f"{clip.path} has MIDI, which needs --tokenizer=bert_midi. See hparams/piano.yaml."
            )
        if tokens.id_of(f"time_index={round(hparams['piano_seconds'] * midi.TICKS) - 1}") is None:
            raise auricle.InputError("init_from was trimmed to shorter windows. Use its piano_seconds.")
        try:
            return _piano_windows(clip, midi.read_notes(_locate(answer, clip, hparams)), hparams["piano_seconds"])
        except auricle.AudioError as error:
            return [clip.rejected(error.reason, error.detail)]
    if clip.split == "train" and kind_of(task) in HEARD_WHOLE and clip.duration > hparams["clip_seconds"]:
        return [clip.rejected("too long", f"{clip.duration:.1f} s is over clip_seconds, and its answer needs all")]
    ids = tokens.encode(answer)
    if clip.split == "train" and len(ids) > hparams["max_answer_tokens"]:
        return [clip.rejected("answer too long", f"its {len(ids)} tokens are over max_answer_tokens")]
    if clip.split == "train" and tokens.unknown in ids:
        return [clip.rejected("unknown characters", f"the tokenizer cannot write '{answer[:60]}'")]
    return [clip]


def _locate(name: str, clip: auricle.Clip, hparams: Mapping[str, Any]) -> Path:
    folders = (os.path.dirname(clip.source.rpartition(", ")[0]), data_root(hparams), os.path.dirname(clip.path))
    paths = [Path(folder, name.replace("\\", "/")) for folder in folders]
    return next((path for path in paths if path.is_file()), paths[1])


def _piano_windows(clip: auricle.Clip, notes: list[midi.Note], seconds: float) -> Iterator[auricle.Clip]:
    """A row of windows, each with its notes in seconds of the recording. Training moves one up to a window on."""
    assert clip.stop is not None
    size = round(seconds * clip.rate)
    times = np.array([note[:2] for note in notes]).reshape(-1, 2)
    for span in cut_windows(clip.stop - clip.start, size, sliver=round(0.1 * clip.rate) - 1):
        window = clip.part(clip.start + span.start, clip.start + span.stop)
        begin = window.start / clip.rate
        reach = begin + seconds * (2 if clip.split == "train" else 1)
        near = np.flatnonzero((times[:, 0] < reach) & (times[:, 1] > begin - 0.02))
        text = midi.notes_to_text(notes[index] for index in near)
        yield replace(window, labels=clip.labels | {"answers": _json([text]), "recording_stop": str(clip.stop)})


def _with_all_references(clips: Iterable[auricle.Clip]) -> Iterator[auricle.Clip]:
    """Held-out rows with the same audio, task and questions become one, which is answered once."""
    held_out = dict[Any, auricle.Clip]()
    answers = defaultdict[Any, list[str]](list)
    for clip in clips:
        if clip.reason or clip.split == "train":
            yield clip
        else:
            key = clip.split, clip.stretch, clip.labels["task"], clip.labels["questions"]
            held_out.setdefault(key, clip)
            answers[key] += json.loads(clip.labels["answers"])
    for key, clip in held_out.items():
        yield replace(clip, labels=clip.labels | {"answers": _json(answers[key])})


def _json(texts: list[str]) -> str:
    return json.dumps(texts, ensure_ascii=False)
