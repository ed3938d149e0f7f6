"""What the report shows of a split: scores beside guessing, and examples to hear beside their answers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest

import numpy as np

import auricle
from auricle.reporting import sound_card

from .. import midi
from .metrics import Record, score_answers
from .scores import Scores

_CARDS = 12
_RATE = 16000
_LONGEST_TEXT = 200  # characters of the commonest answer
_ROLL_COLUMNS = 720
_ROWS_A_KEY = 8
_FEWEST_KEYS = 25
_PAPER = (255, 255, 255)
_RULE = (232, 235, 240)
_REFERENCE = (47, 116, 208)
_TRANSCRIPTION = (224, 112, 26)


def baseline_rows(scores: Scores) -> Iterator[dict[str, object]]:
    """A row for each metric of each group."""
    for (name, task), group in scores.groups.items():
        baselines = scores.baselines(group)
        commonest = group[0]["commonest"]
        if task == "piano":
            commonest = f"{len(midi.from_tokens([(0, commonest.split())]))} notes"
        title = f"{name}: {task}" if scores.names_sets and name != task else task
        for metric, value in score_answers(group, scores.spelling).items():
            row = {"task": title, "metric": metric, "the model": value}
            if f"shuffled_{metric}" in baselines:
                row["with shuffled audio"] = baselines[f"shuffled_{metric}"]
            if f"nearest_{metric}" in baselines:
                row["the nearest training sentence's"] = baselines[f"nearest_{metric}"]
            yield row | {
                "always its commonest answer": baselines[f"commonest_{metric}"],
                "that answer's share": baselines["commonest_share"],
                "that answer": commonest[:_LONGEST_TEXT],
            }


def answer_cards(groups: Iterable[list[Record]]) -> Iterator[dict[str, object]]:
    """The groups take turns. The choice does not look at the answers, so it is the same at every validation."""
    spread = [group[:: max(1, len(group) // _CARDS)] for group in groups]
    in_turn = (record for turn in zip_longest(*spread) for record in turn if record)
    for record in islice(in_turn, _CARDS):
        with suppress(auricle.AudioError):  # its frames came from the cache, and the file has since gone bad
            yield _card(record)


def _card(record: Record) -> dict[str, object]:
    wave = record["heard"].read(_RATE)
    if record["task"] != "piano":
        texts = {"Answer": record["answer"], "Reference": "\n".join(dict.fromkeys(record["references"]))}
        return sound_card(wave, _RATE, record["question"], record["id"], texts)
    start = record["start"]
    seconds = record["seconds"]
    notes = midi.notes_from_text(record["references"][0])
    moved = [note._replace(onset=note.onset - start, offset=note.offset - start) for note in notes]
    reference = [note for note in moved if note.offset > 0 and note.onset < seconds]
    said = midi.from_window(record["answer"].split(), seconds)
    keys = keys_shown([*reference, *said])
    texts = {
        "Answer": f"{len(said)} notes, in orange",
        "Reference": f"{len(reference)} notes, in blue",
        "Keys": f"MIDI {keys[0]} to {keys[-1]}, with each C shaded",
    }
    return sound_card(wave, _RATE, record["question"], record["id"], texts, piano_roll(reference, said, seconds))


def keys_shown(notes: Sequence[midi.Note]) -> range:
    pitches = [note.pitch for note in notes] or [60]
    margin = max(1, (_FEWEST_KEYS - (max(pitches) - min(pitches))) // 2)
    return range(max(0, min(pitches) - margin), min(127, max(pitches) + margin) + 1)


def piano_roll(reference: Sequence[midi.Note], said: Sequence[midi.Note], seconds: float) -> np.ndarray:
    """Time runs to the right, and pitch upwards. Each key has the reference above the transcription."""
    keys = keys_shown([*reference, *said])
    half = _ROWS_A_KEY // 2
    pixels = np.full((len(keys), _ROWS_A_KEY, _ROLL_COLUMNS, 3), _PAPER, np.uint8)
    pixels[[key % 12 == 0 for key in keys]] = _RULE
    for notes, rows, colour in ((reference, slice(half), _REFERENCE), (said, slice(half, None), _TRANSCRIPTION)):
        for note in notes:
            left, right = (max(0, round(time / seconds * _ROLL_COLUMNS)) for time in note[:2])
            gap = 2  # so that a key that is struck again shows as two notes
            pixels[keys.index(note.pitch), rows, left : max(left + 1, right - gap)] = colour
    return pixels[::-1].reshape(-1, _ROLL_COLUMNS, 3)
