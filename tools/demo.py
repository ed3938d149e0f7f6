#!/usr/bin/env python3
"""From audio to transcripts in five minutes: fine-tune Whisper's encoder, add a language model, and transcribe.

Audio without transcripts is used to pre-train a small encoder instead.
"""

import argparse
import hashlib
import io
import os
import re
import shutil
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import auricle
from auricle.config.command_line import split_arguments
from auricle.data import Manifest
from auricle.export import fetch_model
from auricle.inference import Transcript
from auricle.systems import command_line

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "sample_corpus"
PUBLISHED_ENCODER = "openai/whisper-tiny"
# Sized for two cores without bf16.
FINETUNE_PUBLISHED = (
    "hparams/laptop.yaml --max_steps=375 --head_only_steps=60 --encoder_warmup_steps=40 --valid_every=125 "
    "--log_every=25 --lm=auto --lm_tuning_minutes=2 --max_held_out_hours=0.05"
)
PRETRAIN = "hparams/tiny.yaml --max_steps=500 --valid_every=250 --probe_folder=null --max_held_out_hours=0.05"
FINETUNE_OWN = "hparams/small.yaml --max_steps=500 --lm=auto --lm_tuning_minutes=2 --max_held_out_hours=0.05"
CLIPS_SHOWN = 5


@dataclass
class Demo:
    data: Path
    folder: Path
    more_options: list[str]

    def has_transcripts(self) -> bool:
        """Most folders of audio have none, and for a demo that is no error."""
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            try:
                train(self._training("ctc", "hparams/small.yaml --mode=prepare", Path(scratch)))
            except auricle.InputError:
                return False
        return True

    def pretrain(self) -> Path:
        folder = self.folder / "encoder"
        run("Pre-train a small encoder, without labels", self._training("bestrq", PRETRAIN, folder))
        return folder

    def finetune(self, encoder: Path | None) -> Path:
        folder = self.folder / ("recogniser" if encoder is None else "own_recogniser")
        if encoder is None:
            words = self._training("ctc", FINETUNE_PUBLISHED, folder)
        else:
            words = self._training("ctc", FINETUNE_OWN, folder, f"--init_from={encoder}")
        run("Fine-tune a recogniser, and add a language model", words)
        return folder

    def _training(self, recipe: str, options: str, folder: Path, *more: str) -> list[str]:
        places = [f"--data_folder={shown(self.data)}", f"--output_folder={folder}"]
        return [recipe, *options.split(), *more, *places, *self.more_options]


def shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def run(title: str, words: list[str]) -> None:
    print(f"\n== {title}\n$ auricle {command_line(words)}", flush=True)
    train(words)


def train(words: list[str]) -> None:
    """What that command does, in this process: a new one would spend seconds on its imports."""
    recipe, yaml, *options = words
    strays, overrides = split_arguments(options)
    if strays:
        raise auricle.InputError(f"'{strays[0]}' is not an option. Give options as --key=value.")
    auricle.train(recipe, yaml, **{key: "True" if value is None else value for key, value in overrides})


def run_folder_for(data: Path) -> Path:
    """Two folders of the same name get different runs, and the same folder carries on."""
    if data == SAMPLES:
        return Path("results/demo")
    name = re.sub(r"[^\w-]+", "_", data.name)[:40]
    return Path(f"results/demo-{name}-{hashlib.sha256(os.fsencode(data)).hexdigest()[:8]}")


def can_fetch_published_encoder() -> bool:
    try:
        fetch_model(PUBLISHED_ENCODER)
    except auricle.InputError as error:
        print(f"{error}\nThe demo will pre-train an encoder of its own instead.")
        return False
    return True


def show_transcripts(recogniser: Path, data: Path) -> None:
    test, valid = (Manifest(recogniser / f"manifests/{split}.csv", str(data)) for split in ("test", "valid"))
    held_out = test if len(test) else valid
    model = auricle.load(recogniser)
    print("\n== Transcribe clips that it has not learnt from")
    for row in range(min(len(held_out), CLIPS_SHOWN)):
        clip = held_out[row]
        heard: Transcript = model.transcribe(clip.read(16000), sample_rate=16000)
        print(f"{clip.id}\n  said:  {clip.labels['wrd']}\n  heard: {heard.text}")
    results = auricle.Run(recogniser).results
    if scores := results["test"] or results["valid"]:
        wer, cer = (scores.get(f"{name}_lm", scores[name]) for name in ("wer", "cer"))
        print(f"\nOn all held-out clips, {wer:.1%} of the words and {cer:.1%} of the characters are wrong.")


def say_what_next(run_folder: Path, purpose: str, words: list[object]) -> None:
    launcher = shutil.which("auricle", path=Path(sys.executable).parent)
    print(f"\nOpen the report:  {run_folder / 'report.html'}\n{purpose}:")
    print(f"  {command_line([shown(Path(launcher)) if launcher else 'auricle', *words])}")
    print("Then follow docs/tutorial.md with recordings of your own.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the recipes.")
    parser.add_argument("--data_folder", help="your own audio (default: the synthetic sample corpus)")
    parser.add_argument("--output_folder", type=Path, help="default: results/demo, or for your audio one of its own")
    parser.add_argument("--pretrain", action="store_true", help="pre-train the encoder, in place of downloading one")
    options, more = parser.parse_known_args()
    data = Path(options.data_folder or SAMPLES).expanduser().resolve()
    demo = Demo(data, options.output_folder or run_folder_for(data), more)

    if data != SAMPLES and not demo.has_transcripts():
        encoder = demo.pretrain()
        print("\nNo usable transcripts were found, so no recogniser was trained. docs/data.md says how to give them.")
        extract = ["wav2vec", "extract_features", encoder, shown(data), "--mean"]
        say_what_next(encoder, "Next, turn each recording into a vector", extract)
        return
    pretrains = options.pretrain or not can_fetch_published_encoder()
    recogniser = demo.finetune(demo.pretrain() if pretrains else None)
    show_transcripts(recogniser, data)
    audio = shown(data / "test" if data == SAMPLES else data)
    drafts = ["ctc", "transcribe", recogniser, audio, "--format=eaf", f"--output_folder={demo.folder / 'drafts'}"]
    say_what_next(recogniser, "Next, write drafts to correct in ELAN", drafts)


if __name__ == "__main__":
    auricle.run_script(main)
