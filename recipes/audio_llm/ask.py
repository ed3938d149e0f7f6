#!/usr/bin/env python3
"""Ask an exported model about recordings, or have it write piano music down as MIDI.

python recipes/audio_llm/ask.py results/audio_llm/tiny/export talk.flac "Write down what is said."
"""

import argparse
import os
from pathlib import Path

from tqdm import tqdm

import auricle
from audio_llm import midi
from audio_llm.answerer import Answerer, Decoding
from auricle.data import find_files, has_audio_suffix
from auricle.inference import Batch, InferenceOptions, add_shared_options

MODEL = Answerer  # what `auricle.load` makes of this recipe's exports


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a run's export folder")
    parser.add_argument("audio", help="an audio file, or a folder to search")
    parser.add_argument("question", nargs="?", help="default: the first that the model was trained on")
    parser.add_argument("--midi", action="store_true", help="write MIDI (the default for a question of the piano task)")
    parser.add_argument("--output_folder", type=Path, default=Path("midi"), help="for MIDI files (default: midi)")
    parser.add_argument("--beam_size", type=int, help="above 1, a beam search (default: the run's beam_size)")
    parser.add_argument("--temperature", type=float, default=0.0, help="above 0, answers are sampled (default: 0)")
    parser.add_argument("--top_k", type=int, default=100, help="sample among this many tokens (default: 100)")
    parser.add_argument("--seed", type=int, default=1, help="of the sampling (default: 1)")
    parser.add_argument("--batch_size", type=int, default=16, help="windows answered at once (default: 16)")
    add_shared_options(parser, "channel", "device", "num_threads", "overwrite")
    options = parser.parse_args()
    if options.question and has_audio_suffix(options.question) and os.path.exists(options.question):
        parser.error("give one audio file or one folder, and then the question")
    return options


def main() -> None:
    options = parse_options()
    decoding = Decoding(options.beam_size, options.temperature, options.top_k, options.seed, options.batch_size)
    files = dict(find_files([options.audio]))
    model = Answerer(options.model, InferenceOptions.of(options))
    question = model.question(options.question, options.midi)
    folder = options.output_folder if question.is_piano else None
    with Batch(folder, options.overwrite, [model.version(), question, decoding]) as batch:
        left = batch.plan({path: f"{name}.mid" for path, name in files.items()})
        for answer in model.answers(model.sources(left), question, decoding, batch):
            if answer.notes is None:
                for part in answer.parts:
                    tqdm.write(f"{answer.file}\t{part.start:g}\t{part.text}")
            else:
                with batch.skipping(answer.file), batch.output(answer.file) as file:
                    midi.write_notes(answer.notes, file)
                tqdm.write(f"{answer.file}\t{len(answer.notes)} notes\t{batch.place_of(answer.file)}")


if __name__ == "__main__":
    auricle.run_script(main)
