"""Piano notes, as MIDI files and as event tokens."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

import auricle

TICKS = 100  # a second
MAX_SECONDS = 60
MAX_BYTES = 2**25
ONSET = "name=note_onset"
OFFSET = "name=note_offset"
TOKENS = [
    *(f"time_index={tick}" for tick in range(MAX_SECONDS * TICKS + 1)),
    *(f"name={what}_{event}" for what in ("note", "pedal") for event in ("onset", "sustain", "offset")),
    *(f"{field}={value}" for field in ("pitch", "velocity", "program") for value in range(128)),
]
Event = tuple[float, bool, int, int]  # its time, whether it is an onset, its pitch and its velocity
_FIELDS = {ONSET: ("time_index", "pitch", "velocity"), OFFSET: ("time_index", "pitch")}
_SUSTAIN_PEDAL = 64
UNCLOSED_SECONDS = 0.1


class Note(NamedTuple):
    onset: float  # seconds
    offset: float
    pitch: int
    velocity: int


def read_notes(path: str | Path) -> list[Note]:
    """A note that is released under the sustain pedal lasts until the pedal is lifted, or its key is struck again."""
    pretty_midi = auricle.import_extra("pretty_midi", "llm")
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES:,} bytes")
        instruments = [each for each in pretty_midi.PrettyMIDI(str(path)).instruments if not each.is_drum]
    except Exception as error:  # the parser has many kinds
        raise auricle.AudioError("bad MIDI", f"{path}: {str(error) or 'it is cut off'}") from None
    notes = sorted(Note(n.start, n.end, n.pitch, n.velocity) for each in instruments for n in each.notes)
    pedal = sorted(
        ((c.time, c.value >= 64) for each in instruments for c in each.control_changes if c.number == _SUSTAIN_PEDAL),
        key=lambda change: change[0],
    )
    # A pedal that is never lifted holds until the last note ends: the track's own end can be far later.
    lifts = np.array([*(time for time, down in pedal if not down), np.inf])
    times = np.array([time for time, _ in pedal])
    last = max((note.offset for note in notes), default=0.0)
    by_pitch = defaultdict(list)
    for note in notes:
        change = int(np.searchsorted(times, note.offset, "right")) - 1
        if change >= 0 and pedal[change][1]:
            lift = float(lifts[np.searchsorted(lifts, note.offset, "right")])
            note = note._replace(offset=lift if np.isfinite(lift) else last)
        by_pitch[note.pitch].append(note)
    cut = [
        note._replace(offset=min(note.offset, following.onset))
        for strikes in by_pitch.values()
        for note, following in pairwise([*strikes, Note(np.inf, 0, 0, 0)])
    ]
    return sorted(note for note in cut if note.offset > note.onset)


def write_notes(notes: Iterable[Note], file: BinaryIO) -> None:
    pretty_midi = auricle.import_extra("pretty_midi", "llm")
    midi = pretty_midi.PrettyMIDI(resolution=500)
    piano = pretty_midi.Instrument(0)
    piano.notes = [pretty_midi.Note(max(1, note.velocity), note.pitch, note.onset, note.offset) for note in notes]
    midi.instruments.append(piano)
    midi.write(file)


def notes_to_text(notes: Iterable[Note]) -> str:
    """As a manifest holds them."""
    return ";".join(f"{onset:.4f} {offset:.4f} {pitch} {velocity}" for onset, offset, pitch, velocity in notes)


def notes_from_text(text: str) -> list[Note]:
    cells = (note.split() for note in text.split(";") if note)
    return [Note(float(onset), float(offset), int(pitch), int(velocity)) for onset, offset, pitch, velocity in cells]


def to_tokens(notes: Iterable[Note], start: float, seconds: float) -> list[str]:
    """The events of a window. Each event belongs to exactly one of a row of windows."""
    events: dict[tuple[int, bool, int], int] = {}
    for note in notes:
        onset = round((note.onset - start) * TICKS)
        offset = max(onset + 1, round((note.offset - start) * TICKS))  # or it would end before it begins
        events |= {(onset, True, note.pitch): note.velocity, (offset, False, note.pitch): 0}
    tokens: list[str] = []
    for (tick, is_onset, pitch), velocity in sorted(events.items()):
        if 0 <= tick < round(seconds * TICKS):
            name = ONSET if is_onset else OFFSET
            tokens += [name, *(f"{f}={v}" for f, v in zip(_FIELDS[name], (tick, pitch, velocity), strict=False))]
    return tokens


def from_tokens(windows: Iterable[tuple[float, Sequence[str]]]) -> list[Note]:
    """The notes of windows, each given with its start. Malformed events and offsets with no onset are dropped."""
    return _notes(_events(windows))


def _events(windows: Iterable[tuple[float, Sequence[str]]]) -> list[Event]:
    events = set()
    for start, tokens in windows:
        for place, name in enumerate(tokens):
            fields = _FIELDS.get(name, ())
            parts = [token.partition("=") for token in tokens[place + 1 : place + 1 + len(fields)]]
            if fields and tuple(field for field, _, value in parts if value.isdecimal()) == fields:
                tick, pitch, velocity = (*(int(value) for *_, value in parts), 0)[:3]
                events.add((round(start + tick / TICKS, 4), name == ONSET, pitch, velocity))
    return sorted(events)


def _notes(events: Iterable[Event]) -> list[Note]:
    notes: list[Note] = []
    latest: dict[int, int] = {}  # the place of each pitch's open note
    for time, is_onset, pitch, velocity in events:
        if pitch in latest:
            place = latest[pitch]
            if notes[place].onset == time:
                continue  # said twice
            notes[place] = notes[place]._replace(offset=min(time, notes[place].offset) if is_onset else time)
            del latest[pitch]
        if is_onset:
            latest[pitch] = len(notes)
            notes.append(Note(time, time + UNCLOSED_SECONDS, pitch, velocity))
    return notes


def from_window(tokens: Sequence[str], seconds: float) -> list[Note]:
    """The notes of one window, for drawing. Those that began before it or end after it reach to its edges."""
    events = _events([(0, tokens)])
    first_events = {pitch: is_onset for _, is_onset, pitch, _ in reversed(events)}
    last_events = {pitch: is_onset for _, is_onset, pitch, _ in events}
    before = [(-1 / TICKS, True, pitch, 0) for pitch, is_onset in first_events.items() if not is_onset]
    after = [(seconds, False, pitch, 0) for pitch, is_onset in last_events.items() if is_onset]
    return [note for note in _notes(sorted(before + events + after)) if note.offset > 0]
