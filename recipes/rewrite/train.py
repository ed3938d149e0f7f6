#!/usr/bin/env python3
"""Make an ONNX or TFLite model cheaper: distil its blocks into smaller ones, and splice those in. It needs no labels.

python recipes/rewrite/train.py hparams/tiny.yaml --model=model.tflite --data_folder=/my/inputs --blocks=auto
"""

from typing import Any

import torch
from speechbrain import Stage

import auricle
from auricle.nn import to_device
from rewrite.brain import HostBatch
from rewrite.data.inputs import Inputs, stacked
from rewrite.data.prepare import prepare
from rewrite.one_block import OneBlock
from rewrite.whole_model import WholeModel


class DistilBlock(OneBlock):
    """A student learns to give a block's outputs from the block's inputs. `OneBlock` records those, and reports."""

    def compute_forward(self, batch: Any, stage: Stage) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = [torch.stack(getattr(batch, name)) for name in ("student", "teacher") if hasattr(batch, name)]
        augments = stage == Stage.TRAIN and bool(self.hparams.augment)
        if augments:
            inputs = self.hparams.augment(inputs, self.deviations)
        outputs = self.run_student(to_device(inputs[0], self.device))  # a GPU works on while the teacher does
        targets = self.teacher(inputs[-1]) if augments else torch.stack(batch.target)
        return outputs, to_device(targets, self.device)

    def compute_objectives(
        self, predictions: tuple[torch.Tensor, torch.Tensor], batch: Any, stage: Stage
    ) -> auricle.Loss:
        errors = (predictions[0].float() - predictions[1]).square().flatten(1).mean(1)
        return auricle.Loss(errors.sum(), len(batch), records=batch.clip)


class DistilModel(WholeModel):
    """Students inside the model learn its outputs and their blocks' outputs. `WholeModel` chooses which to keep."""

    def compute_forward(self, batch: Any, stage: Stage) -> dict[str, torch.Tensor]:
        examples = stacked(batch.example)
        return self.assembly()(self.augmented(examples) if stage == Stage.TRAIN else examples)

    def compute_objectives(self, errors: dict[str, torch.Tensor], batch: Any, stage: Stage) -> auricle.Loss:
        assembly = self.assembly()
        count = len(batch)
        loss = of_blocks = torch.stack([errors[name] for name in assembly.block_outputs]).mean()
        stats = {"block_error": of_blocks * count}
        if assembly.together and assembly.scores:
            of_outputs = torch.stack([errors[name] for name in assembly.scores]).mean()
            loss = of_outputs + self.hparams.block_loss_weight * of_blocks
            stats["output_error"] = of_outputs * count
        return auricle.Loss(loss * count, count, stats, batch.clip)


def choose_brain(settings: dict[str, Any]) -> type[auricle.StepBrain]:
    return DistilModel if settings["blocks"] == "auto" else DistilBlock


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    """One block learns from a recording of its two ends, and a whole model from the model's own inputs."""
    if not hparams["plan"].searches:
        return auricle.load_datasets(hparams, hparams["recording"].example, HostBatch)
    inputs = Inputs(hparams["plan"].source, hparams)
    shift_share = hparams["shift_share"]

    def example(clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        values = inputs.read(clip)
        clip.cache = None  # or a loader process would send its whole cache along with the clip
        return {"clip": clip, "example": inputs.moved(clip, values, shift_share, draw.rng) if draw.training else values}

    return auricle.load_datasets(hparams, example, HostBatch)


if __name__ == "__main__":
    auricle.main(choose_brain, prepare, dataio_prepare)
