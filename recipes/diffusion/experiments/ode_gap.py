#!/usr/bin/env python3
"""Where the gap between the ODE's bound and the variational one comes from, for the MNIST run of the other experiment.

Each line of the table changes one thing. All score the same test images, from the same seed.
"""

import argparse
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auricle.data import Manifest
from diffusion.bits import standard_error
from diffusion.model import load_export
from diffusion.ode import Likelihood, Solver
from diffusion.process import Process, from_levels, to_bits_per_dimension
from diffusion.schedules import SCHEDULES
from experiments.likelihood import MNIST, RECIPE

SOLVER = Solver(1e-4)
BOUND_DRAWS = 128
FINE_TUNING = ["--lr=4e-4", "--warmup_steps=20", "--test_ode_examples=0", "--logged_samples=0", "--max_eval_batches=1"]


def ideal_process(log_shares: Tensor) -> Process:
    """The best network there is for independent pixels, each of which takes the 256 levels in these shares."""
    schedule = SCHEDULES["vp"]
    values = from_levels(torch.arange(256)).double()

    def network(z: Tensor, gamma: Tensor, _: Tensor) -> Tensor:
        alpha, sigma = schedule.alpha_sigma(gamma.double().view(-1, 1, 1, 1, 1))
        noises = (z[..., None] - alpha * values) / sigma  # that each level would need
        return ((log_shares - noises.square() / 2).softmax(-1) * noises).sum(-1).float()

    return Process(network, schedule, "noise")


def knowing_black_pixels(process: Process, levels: Tensor) -> Process:
    """The trained network, with the exact answer in its place wherever these images are black."""
    x = from_levels(levels)
    schedule = process.schedule

    def network(z: Tensor, gamma: Tensor, augmented: Tensor) -> Tensor:
        wide = gamma.view(-1, 1, 1, 1)
        alpha, sigma = schedule.alpha_sigma(wide)
        exact = schedule.velocity(x, (z - alpha * x) / sigma, wide)
        return torch.where(levels == 0, exact, process.network(z, gamma, augmented))

    return Process(network, schedule, "velocity")


@torch.no_grad()
def variational_bits(process: Process, x: Tensor) -> Tensor:
    torch.manual_seed(0)
    return to_bits_per_dimension(sum(process.bound(x, BOUND_DRAWS, len(x))[:3], torch.zeros(())), x)


def compare(name: str, process: Process, x: Tensor, variational: Tensor | None = None, **variant: Any) -> None:
    variational = variational_bits(process, x) if variational is None else variational
    torch.manual_seed(0)
    variant.setdefault("solver", SOLVER)
    nats, evaluations = Likelihood(**variant)(process, x)
    ode = to_bits_per_dimension(nats, x)
    gaps = (ode - variational).tolist()
    gap = f"{np.mean(gaps):+.3f} ± {standard_error(gaps):.3f}"
    print(f"| {name} | {variational.mean():.3f} | {ode.mean():.3f} | {gap} | {evaluations:.0f} |", flush=True)


def fine_tuned(options: argparse.Namespace, weight: float) -> Process:
    run = options.run.with_name(f"{options.run.name}_second_order_{weight}")
    command = [sys.executable, str(RECIPE / "train.py"), "hparams/tiny.yaml", f"--data_folder={options.data_folder}"]
    command += [*MNIST, *FINE_TUNING, f"--max_steps={options.steps}", f"--second_order_weight={weight}"]
    command += [f"--init_from={options.run}", f"--output_folder={run}", f"--num_threads={torch.get_num_threads()}"]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return load_export(str(run)).eval().process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, help="such as results/likelihood/mnist; fine-tuned runs go beside it")
    parser.add_argument("data_folder", type=Path, help="with the IDX file")
    parser.add_argument("--images", type=int, default=32, help="default: 32")
    parser.add_argument("--steps", type=int, default=200, help="of fine-tuning (default: 200)")
    options = parser.parse_args()
    model = load_export(str(options.run)).eval()
    test = Manifest(options.run / "manifests/test.csv", str(options.data_folder))
    levels = torch.from_numpy(np.stack([model.data.read(test[row]) for row in range(options.images)]))
    x = from_levels(levels)
    trained = model.process

    log_shares = (levels.ravel().bincount(minlength=256) / levels.numel()).log()
    exact = -log_shares[levels.long()].mean() / math.log(2)
    print("| | variational | ODE | gap | evaluations a solve |\n|---|---|---|---|---|")
    compare(f"the ideal network of one histogram, whose exact value is {exact:.3f}", ideal_process(log_shares), x)
    variational = variational_bits(trained, x)
    compare("the trained network", trained, x, variational)
    compare("with the exact answer at black pixels", knowing_black_pixels(trained, levels), x)
    compare("a tolerance of 1e-5", trained, x, variational, solver=Solver(1e-5))
    compare("uniform dequantisation", trained, x, variational, dequantisation="uniform")
    compare("4 importance samples", trained, x, variational, importance_samples=4)
    compare(f"{options.steps} more steps, with the second-order loss", fine_tuned(options, 0.1), x)
    compare(f"{options.steps} more steps, without it", fine_tuned(options, 0.0), x)


if __name__ == "__main__":
    main()
