"""Giving each word of a transcript its speaker: by voice, by microphone, or by another program's turns."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import auricle
from auricle.data import Clip
from auricle.data.annotations import Annotation, read_turns, turns_of
from auricle.inference import Faults, Search, Strict, Transcriber, Transcript, version_of
from auricle.speakers import Diariser, Microphones, Resemblyzer, Voices, join_turns, speakers_at

Transcribe = Callable[[list], Iterator[Transcript]]  # of audio sources
_MOST_SPEAKERS = 100


def add_speaker_options(parser: argparse.ArgumentParser, default: str = "off") -> None:
    def count(text: str) -> str:
        if text.lower() not in ("auto", "off") and not (text.isdecimal() and 1 <= int(text) <= _MOST_SPEAKERS):
            raise argparse.ArgumentTypeError(f"give auto, off, or a number from 1 to {_MOST_SPEAKERS}")
        return text.lower()

    parser.add_argument(
        "--speakers", type=count, default=default, help="auto, their number, or off (default: %(default)s)"
    )
    parser.add_argument("--turns", type=Path, help="an RTTM file that says who speaks when, in place of --speakers")
    parser.add_argument(
        "--voices", help="whose names to use: a run, a file from --save_voices, or off (default: the model's run)"
    )
    parser.add_argument("--save_voices", type=Path, help="write the named voices' prints there; they are personal data")
    parser.add_argument("--speaker_model", type=Path, help="a copy of Resemblyzer's weights (default: its package's)")


class Speakers:
    """What a command's options ask for. If they ask for nothing, `is_wanted` is False."""

    def __init__(self, options: argparse.Namespace, recordings: int) -> None:
        self.options = options
        self.is_wanted = options.speakers != "off" or options.turns is not None
        self.has_one_recording = recordings == 1
        self.given_turns = read_turns(options.turns) if options.turns else None
        self.diariser: Diariser | None = None
        if options.speakers != "off" and not options.turns:
            self.diariser = _diariser(options)
        elif options.voices or options.save_voices or options.speaker_model:
            raise auricle.InputError("--voices, --save_voices and --speaker_model need --speakers, and no --turns.")

    def version(self) -> list[object]:
        """What its results depend on."""
        names = sorted(self.diariser.voices.prints) if self.diariser else []
        return [self.options.speakers, names, version_of(self.options.turns, self.options.speaker_model)]

    def transcripts(
        self, paths: list[str], model: Transcriber, search: Search, faults: Faults, pause_seconds: float | None
    ) -> Iterator[Transcript]:
        """As the model's, and with speakers if they are wanted."""
        if not self.is_wanted:
            yield from model.transcripts(model.sources(paths), search, faults, pause_seconds)
            return
        transcribe = partial(model.transcripts, search=search, faults=Strict(), pause_seconds=pause_seconds)
        for path in paths:
            with faults.skipping(path):
                yield self._transcript_of(path, transcribe)

    def _transcript_of(self, path: str, transcribe: Transcribe) -> Transcript:
        source = Clip(path, channel=self.options.channel).audio
        microphones = Microphones.of(path) if self.diariser and self.options.channel is None else None
        if self.diariser and microphones and self.diariser.count in (None, len(microphones.channels)):
            auricle.log.info("%s has a speaker on each of the channels %s.", path, microphones.channels)
            return _by_microphone(path, microphones, self.diariser.names_on(path, microphones), transcribe)
        turns = self.diariser.turns(source) if self.diariser else self._given_for(path)
        (transcript,) = transcribe([source])
        speakers = speakers_at(((word.start, word.end) for word in transcript.words), turns)
        return replace(transcript, speakers=speakers, turns=turns)

    def _given_for(self, path: str) -> list[Annotation]:
        given = self.given_turns or {}
        if self.has_one_recording and len(given) == 1:
            return next(iter(given.values()))
        if (turns := turns_of(path, given)) is None:
            raise auricle.InputError(
                f"{self.options.turns} has no turns for {Path(path).stem}. Its second field must name the recording."
            )
        return turns


def _diariser(options: argparse.Namespace) -> Diariser:
    model = Resemblyzer(options.speaker_model)
    named = Path(options.voices or options.model)
    if options.voices == "off":
        voices = Voices(model.name)
    elif options.voices and not named.is_dir():
        voices = Voices.load(named, model)
    else:
        voices = Voices.of_run(named, model)
    if voices.prints:
        auricle.log.info("%d voices are known by name, from %s.", len(voices.prints), named)
    elif options.save_voices or options.voices not in (None, "off"):
        raise auricle.InputError(f"{named} names no speakers. Give --voices the folder of a run whose data does.")
    if options.save_voices:
        voices.save(options.save_voices, options.overwrite)
    return Diariser(model, voices, None if options.speakers == "auto" else int(options.speakers))


def _by_microphone(path: str, microphones: Microphones, names: list[str], transcribe: Transcribe) -> Transcript:
    """Each channel is heard alone, so words that were said at once are all kept."""
    transcripts = list(transcribe([Clip(path, channel=channel).audio for channel in microphones.channels]))
    said = [
        (word, name)
        for channel, name, transcript in zip(microphones.channels, names, transcripts, strict=True)
        for word in transcript.words
        if microphones.is_own(channel, word.start, word.end)
    ]
    turns = sorted(join_turns(Annotation(word.start, word.end, name) for word, name in said))
    said.sort(key=lambda pair: pair[0].start)
    return replace(transcripts[0], words=[word for word, _ in said], speakers=[name for _, name in said], turns=turns)
