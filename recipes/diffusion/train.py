#!/usr/bin/env python3
"""Train a diffusion model of spectrograms or images for likelihood (i-DODE, Zheng et al., 2023).

python recipes/diffusion/train.py hparams/audio.yaml --data_folder=/my/audio
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from speechbrain import Stage

import auricle
from auricle.data import derive_rng
from auricle.export import save_export
from diffusion.bits import Bounds, Place, Scored
from diffusion.grids import MOST_SHOWN, REAL_EXAMPLES, side_by_side
from diffusion.model import KIND
from diffusion.ode import draw_samples
from diffusion.prepare import prepare
from diffusion.process import Process, from_levels, spread_times, to_bits_per_dimension


class Diffuse(auricle.StepBrain):
    def setup(self) -> None:
        hparams = self.hparams
        self.model = self.modules["model"]
        auricle.import_extra("torchdiffeq", "diffusion")  # not only at the first validation
        if hparams.second_order_weight and self.model.process.predicts_noise:
            raise auricle.InputError("The second-order loss is for velocities. Use a model with prediction=velocity.")
        if hparams.high_noise_share and (self.model.process.predicts_noise or not hparams.importance_sampling):
            raise auricle.InputError("high_noise_share needs velocities and importance_sampling. Set it to 0.")
        if hparams.rotate and self.model.data.shape[1] != self.model.data.shape[2]:
            raise auricle.InputError("Only square data can be rotated. Set rotate=False.")
        self.model.unet.gradient_checkpointing = hparams.gradient_checkpointing
        # A compiled graph has no second derivative.
        network = self.model.unet if hparams.second_order_weight else self.compiled(self.model.unet)
        self.process = Process(
            network, self.model.process.schedule, self.model.config["prediction"], hparams.importance_sampling
        )
        self.solving = False
        self.bounds = Bounds([], is_audio=False)

    def count_noisy(self, batch: Any) -> int:
        return int(self.hparams.high_noise_share * len(batch))

    def compute_forward(self, batch: Any, stage: Stage) -> Any:
        x = from_levels(batch.levels.data)
        if stage == Stage.TRAIN:
            noisy = self.count_noisy(batch)
            times = torch.cat([spread_times(count, x.device) for count in (noisy, len(x) - noisy)])
            return self.process.terms(x, times, batch.augmented.to(x), self.hparams.second_order_weight > 0, noisy)
        if self.solving:  # one of several ranks cannot stop alone
            return self.hparams.likelihood(
                self.model.process, x, self.stop.check if self.ranks.count == 1 else lambda: None
            )
        return self.model.process.bound(x, self.hparams.bound_draws, self.hparams.micro_batch_size)

    def compute_objectives(self, predictions: Any, batch: Any, stage: Stage) -> auricle.Loss:
        if self.solving:
            bits = to_bits_per_dimension(predictions[0], batch.levels.data)
            evaluations = predictions[1]
            return auricle.Loss(bits.sum(), len(batch), {"ode_evaluations": (evaluations, 1)}, records(batch, bits))
        terms = {name: to_bits_per_dimension(nats, batch.levels.data) for name, nats in predictions._asdict().items()}
        second_order = terms.pop("second_order")
        bound = torch.stack(list(terms.values())).sum(0)
        skipped = self.count_noisy(batch) if stage == Stage.TRAIN else 0
        stats: dict[str, Any] = {
            f"{name}_bpd": (bits[skipped:].sum(), len(batch) - skipped) for name, bits in terms.items()
        }
        if stage != Stage.TRAIN:
            return auricle.Loss(bound.sum(), len(batch), stats, records(batch, bound))
        if self.hparams.second_order_weight:
            stats["second_order_loss"] = second_order.sum()
        return auricle.Loss((bound + self.hparams.second_order_weight * second_order).sum(), len(batch), stats)

    def evaluate(self, dataset: auricle.Dataset, stage: Stage = Stage.TEST) -> dict[str, float]:
        """The variational bound, and then the far slower ODE, perhaps on fewer examples."""
        self.evaluated = dataset
        metrics = super().evaluate(dataset, stage)
        count = self.hparams.valid_ode_examples if stage == Stage.VALID else self.hparams.test_ode_examples
        if count == 0:
            return metrics
        self.solving = True
        try:
            return super().evaluate(dataset.sample(count), stage) | metrics
        finally:
            self.solving = False

    def summarise(self, stage: Stage, metrics: dict[str, float], scores: list[Scored]) -> dict[str, float]:
        if self.solving:
            self.bounds.ode = scores
        else:
            self.bounds = Bounds(scores, is_audio=bool(self.model.data.spectrograms))
            if stage == Stage.VALID:
                self.show_samples()
        self.bounds.write(self.outputs, f"bits_{self.split_of(stage)}.csv")
        return metrics | (self.bounds.ode_metrics() if self.solving else self.bounds.variational_metrics())

    def show_samples(self) -> None:
        count = self.hparams.logged_samples
        real = self.real_examples()
        with self.outputs.file(REAL_EXAMPLES) as file:  # for the grid of sample.py
            np.save(file, real)
        if count:
            noise = torch.randn((count, *self.model.data.shape), generator=torch.Generator().manual_seed(0))
            solver = self.hparams.logging_solver
            parts = noise.to(self.device).split(self.hparams.micro_batch_size)
            samples = torch.cat([draw_samples(self.model.process, part, solver, self.stop.check)[0] for part in parts])
            self.log_image("samples", side_by_side(samples.cpu().numpy(), real))

    def real_examples(self) -> np.ndarray:
        """The same ones at each validation, from all over the split."""
        manifest = self.evaluated.manifest
        found = []
        for row in derive_rng("real").permutation(len(manifest))[: max(MOST_SHOWN, self.hparams.logged_samples)]:
            with suppress(auricle.AudioError):  # the evaluation itself reports what it cannot read
                found.append(self.model.data.read(manifest[int(row)]))
        return np.array(found, np.uint8)

    def export(self, folder: Path) -> None:
        what = "log-mel patches" if self.model.data.spectrograms else "images"
        card = (
            f"# A diffusion model, trained with Auricle\n\nUpdates: {self.step}. It models 8-bit {what} of shape "
            f"{list(self.model.data.shape)}. Use it with `sample.py` and `score.py` of the diffusion recipe."
        )
        save_export(folder, KIND, self.model.state_dict(), self.model.config, card)


def records(batch: Any, bits: torch.Tensor) -> list[Scored]:
    return [Scored(place, each) for place, each in zip(batch.place, bits.tolist(), strict=True)]


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    data = hparams["model"].data

    def example(clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        levels = data.read(clip)
        flipped, rotated = (draw.training and hparams[key] and draw.rng.random() < 0.5 for key in ("flip", "rotate"))
        levels = np.rot90(
            levels[..., ::-1] if flipped else levels, int(draw.rng.integers(1, 4)) if rotated else 0, (1, 2)
        )
        return {"levels": levels.copy(), "augmented": bool(flipped or rotated), "place": Place.of(clip)}

    datasets = auricle.load_datasets(hparams, example)
    for first in (dataset.manifest[0] for dataset in datasets.values()):
        if bool(first.duration) != bool(data.spectrograms) or first.labels["shape"] != "x".join(map(str, data.shape)):
            raise auricle.InputError(f"{first.path} is not the kind or shape of data that this model was trained on.")
    return datasets


if __name__ == "__main__":
    auricle.main(Diffuse, prepare, dataio_prepare)
