#!/usr/bin/env python3
"""Bits per dimension for each file, as a CSV with the least likely first.

python recipes/diffusion/score.py results/diffusion/tiny/export night.flac more_audio/
"""

import argparse
import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import auricle
from auricle.data import find_files
from auricle.files import Outputs, to_cell
from auricle.inference import Faults, add_shared_options, advance_progress, choose_device, file_progress
from diffusion_model import Diffusion, load_export
from diffusion_ode import Likelihood, Solver
from diffusion_prepare import examples_of, is_data_for
from diffusion_process import from_levels, to_bits_per_dimension


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a run's export folder")
    parser.add_argument("files", nargs="+", help="audio or images, as the model was trained on, or folders to search")
    parser.add_argument("--output", type=Path, default=Path("scores.csv"), help="default: scores.csv")
    parser.add_argument("--method", choices=["variational", "ode"], default="variational", help="ode is far slower")
    parser.add_argument("--draws", type=int, help="per patch or image (default: 16, or 1 for the ODE)")
    parser.add_argument("--tolerance", type=float, default=1e-5, help="of the solver (default: 1e-5)")
    parser.add_argument("--batch_size", type=int, default=32, help="patches or images per pass (default: 32)")
    add_shared_options(parser, "channel", "device", "num_threads", "overwrite")
    options = parser.parse_args()
    options.draws = (1 if options.method == "ode" else 16) if options.draws is None else options.draws
    if min(options.draws, options.batch_size) < 1 or not 0 < options.tolerance < 1:
        parser.error("--draws and --batch_size start at 1, and --tolerance lies between 0 and 1")
    return options


@torch.no_grad()
def score(clips: list[auricle.Clip], model: Diffusion, options: argparse.Namespace, bar: Any) -> Iterator[float]:
    """Every file gets the same random draws, so its score does not depend on the others."""
    torch.manual_seed(0)
    waiting, device = iter(clips), next(model.parameters()).device
    while batch := list(itertools.islice(waiting, options.batch_size)):
        x = from_levels(torch.from_numpy(np.stack([model.data.read(clip) for clip in batch])).to(device))
        if options.method == "ode":
            likelihood = Likelihood(Solver(options.tolerance), draws=options.draws)
            try:
                nats, _ = likelihood(model.process, x, lambda: bar.update(0))
            except auricle.GuardError as error:  # it must not cost the other files' scores
                raise auricle.AudioError("not scored", str(error)) from None
        else:
            nats = torch.stack(model.process.bound(x, options.draws, options.batch_size)[:3]).sum(0)
        advance_progress(bar, len(batch) / len(clips))
        yield from to_bits_per_dimension(nats, x).tolist()


def main() -> None:
    options = parse_options()
    outputs, faults, rows = Outputs(options.output.parent, options.overwrite), Faults(), []
    outputs.check([options.output.name])
    model = load_export(options.model).to(choose_device(options.device)).eval()
    files = dict(find_files(options.files, is_data_for(model.data)))
    with file_progress(len(files)) as bar:
        for path in files:
            with faults.skipping(path):
                clips = examples_of(path, model.data, options.channel)
                bits = np.array(list(score(clips, model, options, bar)))
                highest = clips[bits.argmax()]
                place = round(highest.start / highest.rate, 3) if highest.duration else highest.start
                rows.append((to_cell(path), round(bits.mean(), 4), len(bits), round(bits.max(), 4), place))
    table = io.StringIO()
    header = ("file", "bits_per_dimension", "examples", "highest", "highest_at")
    csv.writer(table).writerows([header, *sorted(rows, key=lambda row: -row[1])])
    outputs.write_text(options.output.name, "\ufeff" + table.getvalue())  # without the mark, Excel garbles accents
    print(f"Wrote the scores of {len(rows)} files to {options.output}.")
    faults.raise_if_any()


if __name__ == "__main__":
    auricle.run_script(main)
