#!/usr/bin/env python3
"""Mix a broadcast from speech, other sounds and repeats, clean it, and print what was kept and how fast.

  python -m benchmarks.cleaning mboshi word_times.csv esc10

Speech is the time inside the table's words, but for silence at an utterance's ends: an aligner may count that into the
first and last word. Other options, such as --speech_threshold=0.3, go to the scan.
"""

import argparse
import os
import re
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal

import auricle
from auricle.data import find_files
from auricle.data.cleaning.fingerprints import FINGERPRINTS
from auricle.data.cleaning.repeats import find_repeats
from auricle.run import load_settings
from auricle.shipped import find_recipe
from benchmarks.audio import CODECS, RATE, SpokenWord, encode, read_word_times

_ITEMS_PER_FILE = 80
_REPEATED_SHARE = 0.2
_FORMATS = (".mp3", ".m4a", ".webm")  # of the files with the repeats
_FRAME = RATE // 100
Spans = list[tuple[float, float]]


@dataclass
class Item:
    source: Path
    wave: np.ndarray
    words: list[SpokenWord] = field(default_factory=list)  # none in another sound
    is_repeat: bool = False
    file: str = ""
    start: float = 0.0  # in that file

    @property
    def whole(self) -> Spans:
        return [(self.start, self.start + len(self.wave) / RATE)]

    @property
    def in_words(self) -> Spans:
        return [(self.start + max(0, word.begin), self.start + word.end) for word in self.words if word.end > 0]

    @property
    def speech(self) -> Spans:
        first, last = (self.start + second for second in audible_span(self.wave))
        return [(max(first, begin), min(last, end)) for begin, end in self.in_words if begin < last and end > first]


def audible_span(wave: np.ndarray) -> tuple[float, float]:
    """From the first to the last sound that is within 25 dB of the loudest, and longer than a click or a beep."""
    filtered = signal.sosfilt(signal.butter(4, 200, "highpass", fs=RATE, output="sos"), wave)
    energy = np.square(filtered[: len(wave) // _FRAME * _FRAME]).reshape(-1, _FRAME).mean(axis=1)
    lasting = signal.medfilt(energy, 25)
    audible = np.flatnonzero(lasting >= lasting.max() * 10**-2.5)
    return audible[0] * _FRAME / RATE, (audible[-1] + 1) * _FRAME / RATE


def repeat_of(item: Item, rng: np.random.Generator) -> Item:
    """At another gain, and without up to half a second of its beginning."""
    cut = int(rng.integers(RATE // 2))
    gain = np.float32(rng.uniform(0.2, 1.0))
    words = [SpokenWord(word.begin - cut / RATE, word.end - cut / RATE, word.word) for word in item.words]
    return replace(item, wave=gain * item.wave[cut:], words=words, is_repeat=True)


def write_broadcast(items: list[Item], folder: Path) -> list[Item]:
    """The first half is WAV. The second is in lossy formats, and also repeats some of the first half's speech."""
    rng = np.random.default_rng(0)
    items = [items[at] for at in rng.permutation(len(items))]
    first = items[: len(items) // 2]
    second = items[len(items) // 2 :]
    spoken = [item for item in first if item.words]
    second += [repeat_of(item, rng) for item in spoken[: round(2 * _REPEATED_SHARE * len(spoken))]]
    second = [second[at] for at in rng.permutation(len(second))]
    for name, half, formats in (("early", first, (".wav",)), ("late", second, _FORMATS)):
        for number, at in enumerate(range(0, len(half), _ITEMS_PER_FILE)):
            write_file(half[at : at + _ITEMS_PER_FILE], folder / f"{name}_{number:03}{formats[number % len(formats)]}")
    return first + second


def write_file(items: list[Item], path: Path) -> None:
    start = 0
    for item in items:
        item.file = path.name
        item.start = start / RATE
        start = start + len(item.wave)
    wave = np.concatenate([item.wave for item in items]).clip(-1, 1)
    if path.suffix in CODECS:
        encode(path, CODECS[path.suffix], wave, RATE)
    else:
        soundfile.write(path, wave, RATE)


class Cleaned:
    """A scan of the broadcast, and the seconds of a core that it took."""

    def __init__(self, folder: Path, options: Sequence[tuple[str, str]]) -> None:
        typed = [("data_folder", str(folder)), ("output_folder", f"{folder}/.unused"), *options]
        values = load_settings("hparams/tiny.yaml", find_recipe("wav2vec"), typed).values()
        before = sum(os.times()[:4])
        clips = list(auricle.scan(values))
        self.core_seconds = sum(os.times()[:4]) - before
        self.kept = [clip for clip in clips if not clip.reason]
        self.dropped = [clip for clip in clips if clip.reason]

    def seconds_kept(self, item: Item, spans: Spans) -> float:
        own = [clip for clip in self.kept if Path(clip.path).name == item.file]
        kept = [(clip.start / clip.rate, clip.start / clip.rate + clip.duration) for clip in own]
        return sum(max(0, min(stop, end) - max(start, begin)) for start, stop in kept for begin, end in spans)

    def share_kept(self, parts: Iterable[tuple[Item, Spans]]) -> float:
        parts = list(parts)
        return sum(self.seconds_kept(*part) for part in parts) / sum(seconds_of(spans) for _, spans in parts)


def seconds_of(spans: Spans) -> float:
    return sum(end - begin for begin, end in spans)


def report_speech(items: list[Item], cleaned: Cleaned) -> None:
    spoken, others = ([item for item in items if bool(item.words) == has_words] for has_words in (True, False))
    print(f"Speech kept: {cleaned.share_kept((item, item.speech) for item in spoken):.1%}")
    print(f"Time in the table's words kept: {cleaned.share_kept((item, item.in_words) for item in spoken):.1%}")
    print(f"Other sounds dropped: {1 - cleaned.share_kept((item, item.whole) for item in others):.1%}")
    pauses = [(item, [(item.start, item.speech[0][0]), (item.speech[-1][1], item.whole[0][1])]) for item in spoken]
    print(f"Silence around the utterances dropped: {1 - cleaned.share_kept(pauses):.1%}")


def report_repeats(items: list[Item], cleaned: Cleaned) -> None:
    """A repeat counts as found if nine tenths of its speech went. Any other clip is listed if a tenth of it did."""
    repeats = [item for item in items if item.is_repeat]
    found = sum(cleaned.share_kept([(item, item.speech)]) < 0.1 for item in repeats)
    print(f"Repeats found: {found} of {len(repeats)}")
    for item in items:
        if not item.is_repeat and cleaned.share_kept([(item, item.speech or item.whole)]) < 0.9:
            print(f"Also taken for a repeat: {item.source.name}, correlation {likeness(item, cleaned.dropped):.2f}")


def likeness(item: Item, dropped: list[auricle.Clip]) -> float:
    """Of the waveform that it lost and the supposed original's. Collections of sounds have real loops and copies."""
    ((begin, end),) = item.whole
    own = [clip for clip in dropped if Path(clip.path).name == item.file]
    clip = max(own, key=lambda clip: min(end, (clip.stop or 0) / clip.rate) - max(begin, clip.start / clip.rate))
    ((path, second),) = re.findall(r"was heard in (.*), at ([\d.]+) s", clip.detail)
    lost = clip.read(RATE)
    start = max(0, round((float(second) - 0.5) * RATE))
    original = auricle.read_audio(path, RATE)[start : start + len(lost) + RATE]
    energies = signal.fftconvolve(np.square(original, dtype=float), np.ones(len(lost)), "valid") * (lost @ lost)
    return float((np.abs(signal.correlate(original, lost, "valid")) / np.sqrt(energies.clip(1e-12))).max())


def report_growth(items: list[Item]) -> None:
    """Ten times the audio is the broadcast at ten speeds, which are no repeats of each other."""
    wave = np.concatenate([item.wave for item in items])
    prints = [FINGERPRINTS.hear(soxr.resample(wave, RATE * speed, RATE, "LQ")) for speed in 1.07 ** np.arange(-5, 5)]
    for chosen in (prints[5:6], prints):
        row = np.concatenate(chosen).astype(FINGERPRINTS.dtype)
        bounds = np.cumsum([0, *map(len, chosen)])
        started = time.process_time()
        count = sum(1 for _ in find_repeats(row, bounds))
        size = len(row) / len(prints[5])
        print(f"Searching {size:.1f} times the broadcast: {time.process_time() - started:.2f} s, {count} repeats")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="the folder that the table's files are named from")
    parser.add_argument("word_times", type=Path, help="a table with the columns file, begin, end and word")
    parser.add_argument("sounds", help="a folder of sounds that are not speech")
    options, others = parser.parse_known_args()
    scan_options = [(key.lstrip("-"), value) for key, _, value in (each.partition("=") for each in others)]

    sources = read_word_times(options.word_times, options.corpus)
    sources |= {Path(path): [] for path, _ in find_files([options.sounds])}
    items = [Item(path, auricle.read_audio(path, RATE), words) for path, words in sources.items()]
    with tempfile.TemporaryDirectory() as scratch:
        items = write_broadcast(items, Path(scratch))
        seconds = sum(len(item.wave) for item in items) / RATE
        print(f"The broadcast lasts {seconds / 60:.0f} minutes.")
        for keys, report in (
            (["speech_only"], report_speech),
            (["drop_duplicates"], report_repeats),
            (["speech_only", "drop_duplicates"], lambda *_: None),
        ):
            cleaned = Cleaned(Path(scratch), [*((key, "True") for key in keys), *scan_options])
            print(f"\n{' and '.join(keys)}: {seconds / cleaned.core_seconds:.0f} times real time per core")
            report(items, cleaned)
    print()
    report_growth(items)


if __name__ == "__main__":
    auricle.run_script(main)
