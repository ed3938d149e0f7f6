#!/usr/bin/env python3
"""Make an ONNX or TFLite model cheaper: distil its blocks into smaller ones, and splice those in. It needs no labels.

python recipes/rewrite/train.py hparams/tiny.yaml --model=model.tflite --data_folder=/my/inputs --blocks=auto
"""

from types import MappingProxyType
from typing import Any

import auricle
from rewrite_brain import HostBatch
from rewrite_inputs import Inputs
from rewrite_one_block import OneBlock
from rewrite_prepare import prepare
from rewrite_whole_model import WholeModel


class Distil(auricle.StepBrain):
    """It declares the recipe's keys, and hands over to one of two Brains."""

    free_keys = frozenset(
        {"checkpoint_at", "latency_runs", "latency_threads", "copied_files", "labels", "label_column", "classes"}
    )
    data_keys = frozenset({"window_overlap"})
    added_keys = MappingProxyType(
        {"blocks": "one", "min_agreement": "auto", "minimise": "operations", "target_factor": None}
        | {"cost_shares": None, "trial_share": 0.2, "trial_examples": 96, "turns": 4, "turn_share": 0.4}
        | {"block_loss_weight": 4.0, "shift_share": 0.125, "pixel_range": [], "pixel_mean": [], "pixel_std": []}
        | {"labels": "auto", "label_column": None, "classes": [], "split": "auto", "cost_share": 0.4}
        | {"start_examples": 256, "inner_width": 1.0}
    )

    def __new__(cls, hparams: dict[str, Any], *more: Any) -> Any:
        return (WholeModel if hparams["plan"].searches else OneBlock)(hparams, *more)


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    """One block learns from a recording of its two ends, and a whole model from the model's own inputs."""
    if not hparams["plan"].searches:
        return auricle.load_datasets(hparams, hparams["recording"].example, HostBatch)
    inputs, shift_share = Inputs(hparams["plan"].source, hparams), hparams["shift_share"]

    def example(clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        values = inputs.read(clip)
        clip.cache = None  # or a loader process would send its whole cache along with the clip
        return {"clip": clip, "example": inputs.moved(clip, values, shift_share, draw.rng) if draw.training else values}

    return auricle.load_datasets(hparams, example, HostBatch)


if __name__ == "__main__":
    auricle.main(Distil, prepare, dataio_prepare)
