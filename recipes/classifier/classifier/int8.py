"""The export in int8: its ranges come from training windows, and its agreement from held-out ones."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

import auricle
from auricle.data import Manifest, data_root, derive_rng
from auricle.export import Network

_WINDOWS = 100  # for each of the two
_BATCH = 4
_POOR_AGREEMENT = 0.95
_POOR_SHIFT = 0.25  # of a confidence, which thresholds would feel


def save_in_int8(networks: dict[str, Network], hparams: Any, rate: int, samples: int, folder: Path) -> list[str]:
    """Write each network as model.int8 with its suffix. Returns the card's lines on them."""
    training = _windows(hparams, "train", rate, samples)
    if not len(training):
        raise auricle.InputError(
            f"export_int8 is calibrated on training audio, and none can be read in {data_root(vars(hparams))}. Give "
            "its place as --data_folder."
        )
    held_out = _windows(hparams, "valid", rate, samples)
    lines = []
    for suffix, network in networks.items():
        name = f"model.int8{suffix}"
        quantised = network.in_int8(training)
        (folder / name).write_bytes(quantised.content())
        lines.append(f"`{name}` computes in int8, after a front end in floats.")
        heads = [output for output in network.outputs if output.endswith("_logits")]
        if not heads or not len(held_out):
            auricle.log.warning("%s is unchecked: that needs a head, and validation data.", name)
            lines.append("It has not been checked.")
            continue
        exact, rounded = (_confidences(each, heads[0], held_out) for each in (network, quantised))
        agreement = np.mean(exact.argmax(1) == rounded.argmax(1))
        shift = np.abs(exact - rounded).max()
        found = f"It keeps the best class in {agreement:.0%} of {len(held_out)} validation windows, and moves a "
        lines.append(f"{found}confidence by {shift:.2f} at most.")
        if agreement < _POOR_AGREEMENT or shift > _POOR_SHIFT:
            lines.append("**This model does not take well to int8: prefer the float one.**")
            auricle.log.warning("%s: %s This model does not take well to int8: prefer the float one.", name, lines[-2])
    return lines


def _confidences(network: Network, head: str, windows: np.ndarray) -> np.ndarray:
    parts = [network.run(head, windows[first : first + _BATCH]) for first in range(0, len(windows), _BATCH)]
    return expit(np.concatenate(parts))


def _windows(hparams: Any, split: str, rate: int, samples: int) -> np.ndarray:
    """One from each of some clips. A clip that cannot be read was reported in training."""
    path = hparams.this_run.manifests / f"{split}.csv"
    manifest = Manifest(path, data_root(vars(hparams)), hparams.channel)
    rng = derive_rng("int8")
    found = []
    for row in rng.permutation(len(manifest))[:_WINDOWS]:
        windows = list(manifest[int(row)].windows(samples / rate, 0.0))
        with suppress(auricle.AudioError):
            wave = windows[rng.integers(len(windows))].read(rate)[:samples]
            found.append(np.pad(wave, (0, samples - len(wave))))
    return np.array(found, np.float32)
