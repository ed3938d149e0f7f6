#!/usr/bin/env python3
"""Export microsoft/resnet-50 to ONNX, with inputs for it: random crops of scikit-learn's two sample photographs."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_sample_images
from transformers import ResNetForImageClassification

import auricle
from auricle.files import new_folder

SIDE = 128


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets model.onnx and data/")
    folder = new_folder(parser.parse_args().folder)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    photographs = load_sample_images().images
    rng = np.random.default_rng(0)
    crops = []
    for number in range(400):
        photograph = photographs[number % 2][:: 1 + number % 3, :: 1 + number % 3]
        top, left = rng.integers(np.array(photograph.shape[:2]) - SIDE)
        crops.append(
            (photograph[top : top + SIDE, left : left + SIDE] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        )
    np.save(folder / "data/crops.npy", inputs := np.array(crops, np.float32).transpose(0, 3, 1, 2).copy())
    model: Any = ResNetForImageClassification.from_pretrained("microsoft/resnet-50", return_dict=False).eval()
    exported = auricle.export.to_onnx(model, torch.from_numpy(inputs[:2]), "pixels", ["logits"], free_batch=True)
    (folder / "model.onnx").write_bytes(exported.SerializeToString())


if __name__ == "__main__":
    main()
