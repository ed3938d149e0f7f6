#!/usr/bin/env python3
"""Bits per dimension for each file, as a CSV with the least likely first, and for each patch or image in a second CSV.

python recipes/diffusion/score.py results/diffusion/tiny/export night.flac more_audio/

To find odd recordings, add --ordinary with some that are not odd. The oddest then come first. For audio that
needs no diffusion model, and odd.py does it alone.
"""

import argparse
import bisect
import math
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

import auricle
from auricle.data import find_files
from auricle.files import shareable_path
from auricle.inference import (
    Faults,
    TableBatch,
    add_shared_options,
    advance_progress,
    choose_device,
    file_progress,
    version_of,
)
from diffusion.bits import Place, standard_error
from diffusion.frames import Frames, Heard, add_encoder_options
from diffusion.model import load_export
from diffusion.neighbours import rank
from diffusion.oddness import Ordinary, shape_bits
from diffusion.ode import Likelihood, Solver
from diffusion.prepare import examples_of, is_data_for
from diffusion.process import from_levels, to_bits_per_dimension

FILE_COLUMNS = ("file", "bits_per_dimension", "examples", "highest", "highest_at", "standard_error")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a run's export folder")
    parser.add_argument("files", nargs="+", help="audio or images, as the model was trained on, or folders to search")
    parser.add_argument("--output", type=Path, default=Path("scores.csv"), help="default: scores.csv")
    parser.add_argument("--ordinary", nargs="+", help="files or folders to measure oddness by, such as training data")
    parser.add_argument(
        "--oddness",
        choices=["neighbours", "bits"],
        help="by the nearest ordinary windows to an encoder (the default for audio), or by the model's own bits",
    )
    add_encoder_options(parser)
    parser.add_argument("--method", choices=["variational", "ode"], default="variational", help="ode is far slower")
    parser.add_argument("--draws", type=int, help="per patch or image (default: 16, or 1 for the ODE)")
    parser.add_argument("--tolerance", type=float, default=1e-5, help="of the solver (default: 1e-5)")
    parser.add_argument("--batch_size", type=int, default=32, help="patches or images per pass (default: 32)")
    add_shared_options(parser, "channel", "device", "num_threads", "overwrite")
    options = parser.parse_args()
    if options.draws is None:
        options.draws = 1 if options.method == "ode" else 16
    if options.oddness and not options.ordinary:
        parser.error("--oddness needs --ordinary")
    if min(options.draws, options.batch_size) < 1 or not 0 < options.tolerance < 1:
        parser.error("--draws and --batch_size start at 1, and --tolerance lies between 0 and 1")
    return options


class Scorer:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.device = choose_device(options.device)
        self.model = load_export(options.model).to(self.device).eval()

    def find(self, files_or_folders: list[str]) -> list[str]:
        return [path for path, _ in find_files(files_or_folders, is_data_for(self.model.data))]

    def examples(self, path: str) -> list[auricle.Clip]:
        return examples_of(path, self.model.data, self.options.channel)

    @torch.no_grad()
    def each(self, measure: Callable[[Tensor, tqdm], Tensor], clips: list[auricle.Clip], bar: tqdm) -> np.ndarray:
        """Every file gets the same random draws, so its score does not depend on the others."""
        torch.manual_seed(0)
        found = []
        size = self.options.batch_size
        for first in range(0, len(clips), size):
            levels = np.stack([self.model.data.read(clip) for clip in clips[first : first + size]])
            found += measure(from_levels(torch.from_numpy(levels).to(self.device)), bar).tolist()
            advance_progress(bar, len(levels) / len(clips))
        return np.array(found)

    def bits(self, x: Tensor, bar: tqdm) -> Tensor:
        options = self.options
        process = self.model.process
        if options.method == "variational":
            return to_bits_per_dimension(torch.stack(process.bound(x, options.draws, options.batch_size)[:3]).sum(0), x)
        try:
            nats, _ = Likelihood(Solver(options.tolerance), draws=options.draws)(process, x, lambda: bar.update(0))
        except auricle.GuardError as error:  # it must not cost the other files' scores
            raise auricle.AudioError("not scored", str(error)) from None
        return to_bits_per_dimension(nats, x)

    def loudness_and_shape(self, x: Tensor, _: tqdm) -> Tensor:
        return torch.stack([x.flatten(1).mean(1), shape_bits(self.model.process, x, self.options.batch_size)], dim=1)

    def ordinary(self, faults: Faults) -> Ordinary:
        files = self.find(self.options.ordinary)
        found = list[np.ndarray]()
        with file_progress(len(files)) as bar:
            for path in files:
                with faults.skipping(path):
                    found.extend(self.each(self.loudness_and_shape, self.examples(path), bar))
        return Ordinary([loudness for loudness, _ in found], [bits for _, bits in found])


def file_row(places: list[Place], bits: np.ndarray, oddness: np.ndarray | None) -> list[Any]:
    error = round(standard_error(bits.tolist()), 4) if len(bits) > 1 else None
    row = [places[0].file, round(bits.mean(), 4), len(bits), round(bits.max(), 4), places[bits.argmax()].at]
    return [*row, error] if oddness is None else [*row, error, round(oddness.mean(), 5), places[oddness.argmax()].at]


def describe_mean(bits: list[np.ndarray], is_audio: bool) -> str:
    """`bits` has an array for each file."""
    values = np.concatenate(bits).tolist()
    recordings = np.repeat(range(len(bits)), [len(each) for each in bits]).tolist() if is_audio else None
    error = standard_error(values, recordings)
    spread = "" if math.isnan(error) else f", with a standard error of {error:.4f}"
    return f"The mean of {len(values)} examples is {np.mean(values):.4f} bits per dimension{spread}."


def score_file(scorer: Scorer, path: str, ordinary: Ordinary | None, bar: tqdm) -> dict[str, Any]:
    """Its row of the ranking, and its examples' rows."""
    clips = scorer.examples(path)
    shown_as = shareable_path(path, scorer.options.output.parent) if os.path.isabs(path) else path
    places = [Place.of(clip)._replace(file=shown_as) for clip in clips]
    bits = scorer.each(scorer.bits, clips, bar)
    oddness = None
    if ordinary:
        measured = scorer.each(scorer.loudness_and_shape, clips, bar)
        oddness = np.array([ordinary.oddness(*each) for each in measured])
    numbers = np.column_stack([bits] if oddness is None else [bits, oddness]).round(5).tolist()
    examples = [[*place, *own] for place, own in zip(places, numbers, strict=True)]
    source = shareable_path(path, scorer.options.output.parent)
    return {"file": file_row(places, bits, oddness), "examples": examples, "bits": bits.tolist(), "source": source}


def way_to_oddness(options: argparse.Namespace, is_audio: bool) -> str | None:
    if options.oddness == "neighbours" and not is_audio:
        raise auricle.InputError("--oddness=neighbours is for audio, and this is a model of images. Leave it out.")
    usual = "neighbours" if is_audio else "bits"
    return options.oddness or usual if options.ordinary else None


def add_neighbours(scores: list[dict[str, Any]], frames: Frames, ordinary: Heard, batch: TableBatch) -> None:
    """Give each file's rows their oddness, which depends on all the files. A patch gets that of its window."""
    by_path = {os.path.normpath(batch.outputs.folder.resolve() / each["source"]): each for each in scores}
    heard = frames.hear(list(by_path), batch)
    windows = defaultdict(list)
    for window, value in zip(heard.windows, rank(heard, ordinary).oddness if heard.windows else [], strict=True):
        windows[window.path].append((round(window.start / window.rate, 3), round(float(value), 5)))
    for path, each in by_path.items():
        if not windows[path]:
            for row in each["examples"]:
                row.append(None)
            each["file"] += [None, None]
            continue
        starts, values = zip(*windows[path], strict=True)
        each["file"] += [round(np.mean(values), 5), starts[np.argmax(values)]]
        for row in each["examples"]:
            row.append(values[bisect.bisect(starts, row[Place._fields.index("at")]) - 1])


def main() -> None:
    options = parse_options()
    by_file = options.output.name
    by_example = f"{options.output.stem}_examples.csv"
    scorer = Scorer(options)
    ordinary_files = scorer.find(options.ordinary) if options.ordinary else []
    models = version_of(options.model, Path(options.model, "export"), *ordinary_files)
    method = [models, options.method, options.draws, options.tolerance, options.channel]
    is_audio = bool(scorer.model.data.spectrograms)
    oddness = way_to_oddness(options, is_audio)
    method += [oddness] if oddness == "neighbours" else []

    with TableBatch(options.output.parent, [by_file, by_example], options.overwrite, method) as batch:
        left = batch.plan_rows(scorer.find(options.files))
        ordinary = scorer.ordinary(batch) if oddness == "bits" and left else None
        frames = Frames.of(options) if oddness == "neighbours" else None
        with file_progress(len(left) * (2 if ordinary else 1)) as bar:
            for path in left:
                with batch.skipping(path):
                    batch.write_rows(path, [score_file(scorer, path, ordinary, bar)])

        scores = list(batch.rows())
        if frames:
            add_neighbours(scores, frames, frames.hear(ordinary_files, batch), batch)
        more_columns = ("oddness", "oddest_at") if options.ordinary else ()
        examples = (row for each in scores for row in each["examples"])
        batch.outputs.write_csv(by_example, (*Place._fields, "bits_per_dimension", *more_columns[:1]), examples, True)
        header = (*FILE_COLUMNS, *more_columns)
        ranked_by = header.index("oddness" if options.ordinary else "bits_per_dimension")
        rows = sorted((each["file"] for each in scores), key=lambda row: -(row[ranked_by] or 0))
        batch.outputs.write_csv(by_file, header, rows, for_excel=True)
        print(
            f"Wrote the scores of {len(rows)} files to {options.output}, and those of their examples to {by_example}."
        )
        if rows:
            print(describe_mean([np.array(each["bits"]) for each in scores], is_audio))


if __name__ == "__main__":
    auricle.run_script(main)
