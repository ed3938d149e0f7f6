#!/usr/bin/env python3
"""How well voices are told apart: in conversations joined from single clips, and in real meetings.

python -m benchmarks.speakers --join librispeech/test-other --join malayalam/test.csv --meetings=meetings

The corpora have no word times, so a clip's words are spread evenly over it, once its silent ends are cut off.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

import auricle
from auricle.config.command_line import parse_command_line
from auricle.data.annotations import UNKNOWN, Annotation, read_turns
from auricle.data.sources.audio_file import AudioFile
from auricle.shipped import find_recipe
from auricle.speakers import Diariser, Resemblyzer, Voices, speakers_at
from auricle.systems import peak_resident_bytes
from benchmarks.audio import RATE

PAUSE_SECONDS = 0.2
MOST_TURNS = 8  # of a speaker in a conversation
BySpeaker = dict[str, list[auricle.Clip]]


def clips_by_speaker(corpora: list[Path]) -> BySpeaker:
    found = defaultdict(list)
    for corpus in corpora:
        key = "data_folder" if corpus.is_dir() else "train_csv"
        options = ["hparams/tiny.yaml", f"--{key}={corpus}", "--schedule_steps=1", "--max_duration=40"]
        for clip in auricle.scan(parse_command_line(options, find_recipe("ctc")).values(), need_text=True):
            if not clip.reason:
                found[clip.speaker].append(clip)
    return {speaker: clips for speaker, clips in found.items() if len(clips) >= 3}


def trimmed(wave: np.ndarray) -> np.ndarray:
    """From the first to the last frame within 25 dB of the loud ones."""
    powers = wave[: len(wave) // 320 * 320].reshape(-1, 320).var(axis=1)
    loud = np.flatnonzero(powers > np.quantile(powers, 0.95) / 10**2.5)
    return wave[320 * loud[0] : 320 * (loud[-1] + 1)]


def join(clips: list[auricle.Clip], target: Path) -> list[Annotation]:
    """Each word, with its speaker as its text."""
    words = []
    with soundfile.SoundFile(target, "w", RATE, 1) as joined:
        for clip in clips:
            wave = trimmed(clip.read(RATE))
            edges = (joined.frames + np.linspace(0, len(wave), len(clip.labels["wrd"].split()) + 1)) / RATE
            words += [Annotation(start, end, clip.speaker) for start, end in pairwise(edges)]
            joined.write(np.pad(wave, (0, round(PAUSE_SECONDS * RATE))))
    return words


def conversations(by_speaker: BySpeaker, count: int) -> Iterator[list[auricle.Clip]]:
    rng = np.random.default_rng(0)
    for number in range(count):
        speakers = rng.choice(sorted(by_speaker), min(2 + number % 4, len(by_speaker)), replace=False)
        turns = [
            by_speaker[name][at] for name in speakers for at in rng.permutation(len(by_speaker[name]))[:MOST_TURNS]
        ]
        yield [turns[at] for at in rng.permutation(len(turns))]


def matched(truth: list[str], found: list[str]) -> int:
    """How many agree, under the best pairing of names."""
    _, rows = np.unique(truth, return_inverse=True)
    _, columns = np.unique(found, return_inverse=True)
    counts = np.zeros((rows.max() + 1, columns.max() + 1), int)
    np.add.at(counts, (rows, columns), 1)
    return int(counts[linear_sum_assignment(counts, maximize=True)].sum())


def report_joined(by_speaker: BySpeaker, count: int, diariser: Diariser, path: Path) -> None:
    right = total = counted = 0
    for clips in conversations(by_speaker, count):
        words = join(clips, path)
        turns = diariser.turns(AudioFile(str(path)))
        right += matched([word.text for word in words], speakers_at([word[:2] for word in words], turns))
        total += len(words)
        counted += len({turn.text for turn in turns}) == len({clip.speaker for clip in clips})
    print(f"{len(by_speaker)} speakers: {right / total:.1%} of {total} words went to the right voice,", end=" ")
    print(f"and the number of voices was right in {counted} of {count} conversations.")


def report_names(by_speaker: BySpeaker, count: int, model: Resemblyzer, path: Path) -> None:
    """Every other speaker is known, from half of their clips. The conversations have the other halves."""
    known = sorted(by_speaker)[::2]
    diariser = Diariser(model, Voices.of_clips((clip for name in known for clip in by_speaker[name][::2]), model))
    pairs: list[Any] = []
    for clips in conversations({name: own[1::2] for name, own in by_speaker.items()}, count):
        words = join(clips, path)
        found = speakers_at([word[:2] for word in words], diariser.turns(AudioFile(str(path))))
        pairs += zip([word.text for word in words], found, strict=True)
    named = np.mean([true == found for true, found in pairs if true in known])
    wrong = np.mean([true != found and not found.startswith(UNKNOWN) for true, found in pairs])
    print(f"  {named:.1%} of known speakers' words got their name, and {wrong:.1%} of all words a wrong one.")


def activity(turns: list[Annotation], frames: int) -> np.ndarray:
    """[speakers, hundredths of a second]"""
    names = sorted({turn.text for turn in turns})
    active = np.zeros((len(names), frames), int)
    for start, end, name in turns:
        active[names.index(name), round(100 * start) : round(100 * end)] = 1
    return active


def diarisation_errors(truth: list[Annotation], found: list[Annotation]) -> np.ndarray:
    """Missed, falsely detected and confused speech, and all speech. There is no collar, and overlap counts."""
    frames = round(100 * max(turn.end for turn in [*truth, *found]))
    said = activity(truth, frames)
    heard = activity(found, frames)
    shared = said @ heard.T
    surplus = heard.sum(axis=0) - said.sum(axis=0)
    confused = np.minimum(said.sum(axis=0), heard.sum(axis=0)).sum() - shared[linear_sum_assignment(-shared)].sum()
    return np.array([(-surplus).clip(0).sum(), surplus.clip(0).sum(), confused, said.sum()])


def report_meetings(folder: Path, model: Resemblyzer) -> None:
    errors: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(4))
    for table in sorted(folder.glob("*.rttm")):
        (truth,) = read_turns(table).values()
        counts = {"auto": None, "the number given": len({turn.text for turn in truth}), "all one speaker": 1}
        for name, count in counts.items():
            found = Diariser(model, Voices(model.name), count).turns(AudioFile(str(table.with_suffix(".flac"))))
            errors[name] += diarisation_errors(truth, found)
    for name, counted in errors.items():
        missed, false, confused = counted[:3] / counted[3]
        print(f"{name}: diarisation error {missed + false + confused:.1%}", end=" ")
        print(f"({missed:.1%} missed, {false:.1%} false, {confused:.1%} confused)")


def report_cost(by_speaker: BySpeaker, diariser: Diariser, path: Path) -> None:
    clips = [clip for own in by_speaker.values() for clip in own]
    clips = [clips[at] for at in np.random.default_rng(0).permutation(len(clips))]
    loaded = peak_resident_bytes()
    for part in (clips[: len(clips) // 4], clips):
        words = join(part, path)
        started = time.process_time()
        turns = diariser.turns(AudioFile(str(path)))
        right = matched([word.text for word in words], speakers_at([word[:2] for word in words], turns)) / len(words)
        print(f"{words[-1].end / 60:.0f} minutes: {time.process_time() - started:.1f} s of a core,", end=" ")
        print(f"{(peak_resident_bytes() - loaded) / 1e6:.0f} MB more,", end=" ")
        print(f"{len({turn.text for turn in turns})} voices for {len(by_speaker)}, {right:.1%} of words right.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--join", type=Path, nargs="+", action="append", default=[], help="one language's corpora")
    parser.add_argument("--conversations", type=int, default=16)
    parser.add_argument("--meetings", type=Path, help="a folder of FLAC and RTTM files")
    parser.add_argument("--long", type=Path, help="a corpus to join into one recording, for time and memory")
    options = parser.parse_args()
    model = Resemblyzer()
    diariser = Diariser(model, Voices(model.name))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "joined.wav")
        if options.long:
            report_cost(clips_by_speaker([options.long]), diariser, path)
        for corpora in options.join:
            by_speaker = clips_by_speaker(corpora)
            report_joined(by_speaker, options.conversations, diariser, path)
            report_names(by_speaker, options.conversations, model, path)
    if options.meetings:
        report_meetings(options.meetings, model)


if __name__ == "__main__":
    auricle.run_script(main)
