#!/usr/bin/env python3
"""Draw samples from an exported model: samples.npz, a grid of the first 100, and for audio a WAV file each.

python recipes/diffusion/sample.py results/diffusion/tiny/export --count=16

Under torchrun the ranks share the work. After any stop, the same command carries on.
"""

import argparse
import itertools
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import torch

import auricle
from auricle.data import find_files
from auricle.export import fetch_model
from auricle.files import Outputs, sha256, write_array
from auricle.inference import Progress, add_shared_options
from auricle.reporting import png_bytes, progress_bar
from auricle.training import Ranks
from diffusion.grids import MOST_SHOWN, REAL_EXAMPLES, side_by_side
from diffusion.model import Diffusion, load_export
from diffusion.ode import Solver, draw_samples
from diffusion.prepare import examples_of, is_data_for

GRID = "samples.png"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a run's export folder")
    parser.add_argument("--count", type=int, default=16, help="default: 16")
    parser.add_argument("--output_folder", type=Path, default=Path("samples"), help="default: samples")
    parser.add_argument("--shard_size", type=int, help="samples in each .npz (default: all in samples.npz)")
    parser.add_argument("--real", help="a file or folder of examples for the grid (default: the run's own)")
    parser.add_argument("--seed", type=int, default=1, help="default: 1")
    parser.add_argument("--tolerance", type=float, default=1e-5, help="of the solver (default: 1e-5)")
    parser.add_argument("--batch_size", type=int, default=64, help="samples per solve (default: 64)")
    add_shared_options(parser, "device", "num_threads", "overwrite")
    options = parser.parse_args()
    sizes = (options.count, options.batch_size, options.shard_size)
    if any(size is not None and size < 1 for size in sizes) or not 0 < options.tolerance < 1:
        parser.error("--count, --batch_size and --shard_size start at 1, and --tolerance lies between 0 and 1")
    return options


def in_stretches(count: int, size: int) -> list[range]:
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


class Sampling:
    """The samples are solved in fixed batches, so neither the number of ranks nor a stop changes them."""

    def __init__(self, options: argparse.Namespace, model: Diffusion) -> None:
        self.options = options
        self.model = model
        self.batches = {str(numbers.start): numbers for numbers in in_stretches(options.count, options.batch_size)}
        weights = sha256(fetch_model(options.model) / "model.safetensors")
        identity = [weights, model.config, abs(options.seed), options.tolerance]
        self.progress = Progress(options.output_folder, identity, self.batches)

    def left(self) -> list[str]:
        left = [name for name in self.batches if not self.progress.has(name)]
        if done := self.options.count - self._size(left):
            print(f"Carrying on: {done} of the {self.options.count} samples were drawn before the stop.", flush=True)
        return left

    def draw(self, names: list[str], ranks: Ranks) -> None:
        shape, spectrograms = self.model.data
        solver = Solver(self.options.tolerance)
        seed = abs(self.options.seed)
        title = "Sampling" if ranks.count == 1 else f"Sampling, on the first of {ranks.count} ranks"
        with progress_bar(title, self._size(names), "sample", ranks.is_main) as bar:
            for name in names:
                noise = [np.random.default_rng([seed, number]).standard_normal(shape) for number in self.batches[name]]
                start = torch.tensor(np.array(noise), device=auricle.nn.float64_device(ranks.device))
                solved, evaluations = draw_samples(self.model.process, start, solver, lambda: bar.update(0))
                levels = solved.cpu().numpy()
                waves = [spectrograms.to_wave(each) for each in levels] if spectrograms else []
                with self.progress.doing(name) as part:
                    np.savez(part, levels=levels, waves=np.array(waves), evaluations=[evaluations])
                bar.update(len(levels))

    def drawn(self, what: str) -> Iterator[np.ndarray]:
        """Each sample's `levels` or `waves`, or each solve's `evaluations`, in order."""
        for path in self.progress.parts.values():
            with np.load(path) as part:
                rows = part[what]
            yield from rows

    def _size(self, names: list[str]) -> int:
        return sum(len(self.batches[name]) for name in names)


class Results:
    """The files that the samples end in. Only the main rank writes them."""

    def __init__(self, options: argparse.Namespace, model: Diffusion) -> None:
        self.outputs = Outputs(options.output_folder, options.overwrite)
        self.spectrograms = model.data.spectrograms
        self.shards = {"samples.npz": options.count}
        if options.shard_size:  # with the total in each name, a pattern cannot pick up the rest of a larger set
            sizes = [len(numbers) for numbers in in_stretches(options.count, options.shard_size)]
            self.shards = {f"samples-{number:05d}-of-{len(sizes):05d}.npz": size for number, size in enumerate(sizes)}
        self.sounds = [f"sample_{number:05d}.wav" for number in range(options.count)] if self.spectrograms else []

    def check(self) -> None:
        self.outputs.check([*self.shards, GRID, *self.sounds])

    def write(self, sampling: Sampling, real: np.ndarray) -> None:
        levels = sampling.drawn("levels")
        with progress_bar("Writing", len(self.shards) + len(self.sounds), "file", transient=True) as bar:
            for name, size in self.shards.items():
                with self.outputs.file(name) as file:
                    write_samples(file, size, itertools.islice(levels, size))
                bar.update()
            for name, wave in zip(self.sounds, sampling.drawn("waves"), strict=True):
                assert self.spectrograms
                with self.outputs.file(name) as file:
                    soundfile.write(file, wave, self.spectrograms.sample_rate, "FLOAT", format="WAV")
                bar.update()
        first = np.array(list(itertools.islice(sampling.drawn("levels"), MOST_SHOWN)))
        with self.outputs.file(GRID) as file:
            file.write(png_bytes(side_by_side(first, real)))


def write_samples(file: BinaryIO, count: int, samples: Iterable[np.ndarray]) -> None:
    """A .npz with channels last, one sample at a time, so that their number costs no memory."""
    with zipfile.ZipFile(file, "w") as archive, archive.open("samples.npy", "w", force_zip64=True) as member:
        write_array(member, count, (sample.transpose(1, 2, 0)[None] for sample in samples))  # type: ignore[arg-type]


def real_examples(options: argparse.Namespace, model: Diffusion) -> np.ndarray:
    if options.real:
        return first_examples(options.real, model, min(options.count, MOST_SHOWN))
    path = fetch_model(options.model).absolute().parent / REAL_EXAMPLES
    if path.is_file() and (real := np.load(path)).shape[1:] == model.data.shape:
        return real
    print(f"{path.parent} has no real examples for the grid. To see some beside the samples, add --real=FOLDER.")
    return np.empty(0)


def first_examples(source: str, model: Diffusion, count: int) -> np.ndarray:
    found: list[np.ndarray] = []
    for path, _ in find_files([source], is_data_for(model.data)):
        try:
            found += map(model.data.read, examples_of(path, model.data)[: count - len(found)])
        except auricle.AudioError as error:
            raise auricle.InputError(f"{path} cannot be shown ({error}). Give --real other examples.") from None
        if len(found) == count:
            break
    return np.array(found)


def main() -> None:
    options = parse_options()
    ranks = Ranks(options.device)
    model = load_export(options.model).to(ranks.device).eval()
    sampling = Sampling(options, model)
    results = Results(options, model)
    ranks.on_main(results.check)
    real = ranks.on_main(lambda: real_examples(options, model))
    left = ranks.on_main(sampling.left)
    sampling.draw(left[ranks.rank :: ranks.count], ranks)
    ranks.meet()
    ranks.close()
    if ranks.is_main:
        if not all(map(sampling.progress.has, sampling.batches)):
            raise auricle.InputError(
                f"Some ranks' samples are not in {options.output_folder}. Give an --output_folder that all nodes share."
            )
        results.write(sampling, real)
        evaluations = np.mean(list(sampling.drawn("evaluations")))
        sampling.progress.finish()
        print(f"Wrote {options.count} samples to {options.output_folder}. A solve took {evaluations:.0f} evaluations.")


if __name__ == "__main__":
    auricle.run_script(main)
