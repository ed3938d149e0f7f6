"""The export: a file from waveform to logits, `model.json`, which says how to use it, and weights to go on from."""

import copy
import re
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

import auricle
from auricle.export import Network, find_converter, open_network, require_onnx, save_export, to_onnx, to_tflite
from auricle.files import Outputs, write_json, write_text

from .calls.head import FRAME_HEADS
from .frozen.embedder import DESIGN
from .frozen.known import licence_notice
from .int8 import save_in_int8
from .network.fourier import FactoredMel
from .network.frontend import set_peak
from .network.model import Classifier, HeadsOnFrozen
from .scoring.thresholds import load_thresholds
from .start import HEADS

FORMAT_VERSION = 1
_TOLERANCE, _FP16_TOLERANCE = 1e-3, 2e-2  # the second is a share of the largest output
Checked = tuple[Network, np.ndarray, dict[str, np.ndarray]]  # with some sounds, and what it must give for them


def check_export(model: Classifier, hparams: Any) -> None:
    """What would spoil the export must show before training."""
    chosen_outputs(model, hparams)
    is_tflite = isinstance(model, HeadsOnFrozen) and model.frozen.network.suffix == ".tflite"
    if not is_tflite:
        require_onnx()
    if hparams.tflite_converter or (hparams.export_tflite and not is_tflite):
        find_converter(hparams.tflite_converter)
    if hparams.export_batch_size and isinstance(model, HeadsOnFrozen):
        raise auricle.InputError("Heads on a frozen model take the batch that it takes. Leave export_batch_size out.")


def chosen_outputs(model: Classifier, hparams: Any) -> dict[str, int]:
    """The outputs that `export_outputs` asks for, by their names in the file, with their places among all."""
    names = [head.name for head in hparams.heads]
    offered = [*names, "embedding", *(["frontend"] if model.mel is not None else [])]
    if unknown := set(hparams.export_outputs) - set(offered):
        raise auricle.InputError(f"export_outputs: there is no '{unknown.pop()}'. Choose from {', '.join(offered)}.")
    return {
        f"{name}_logits" if place < len(names) else name: place
        for place, name in enumerate(offered)
        if name in (hparams.export_outputs or offered)
    }


class _Deployed(nn.Module):
    """It sets the gain as evaluation does, so that users pass the audio as it is."""

    def __init__(self, model: Classifier, peak: float, places: list[int]) -> None:
        super().__init__()
        self.model = model
        self.peak = peak
        self.places = places

    def forward(self, waves: Tensor) -> tuple[Tensor, ...]:
        logits, *others = self.model(set_peak(waves, self.peak))
        return tuple([*logits, *others][place] for place in self.places)


@torch.no_grad()
def export_classifier(model: Classifier, hparams: Any, step: int, run: Outputs, folder: Path) -> None:
    check_export(model, hparams)
    outputs = chosen_outputs(model, hparams)
    rate = model.design["sample_rate"]
    samples = round(model.design["window_seconds"] * rate)
    classes = {head.name: list(head.classes) for head in hparams.heads if f"{head.name}_logits" in outputs}
    _save_weights(model, hparams, folder)
    if isinstance(model, HeadsOnFrozen):
        network, sounds, expected = _joined(model, hparams, outputs)
    else:
        network, sounds, expected = _traced(model, hparams, outputs, samples)

    networks = {network.suffix: network}
    if hparams.export_tflite:
        networks[".tflite"] = to_tflite(network, hparams.tflite_converter)
    largest = max(float(np.abs(values).max()) for values in expected.values())
    for suffix, each in networks.items():
        each.save_checked(folder / f"model{suffix}", sounds, expected, _TOLERANCE * max(1, largest / 100))
        if hparams.export_fp16:
            each.halved().save_checked(folder / f"model.fp16{suffix}", sounds, expected, _FP16_TOLERANCE * largest)
    for head, names in classes.items() if ".tflite" in networks else ():
        name = "labels.txt" if head == "label" else "labels_" + re.sub(r"\W", "_", head) + ".txt"
        write_text(folder / name, "".join(f"{each}\n" for each in names))

    facts = {"format_version": FORMAT_VERSION, "step": step, "sample_rate": rate, "samples": samples}
    facts |= {"outputs": list(outputs), "classes": classes, "thresholds": load_thresholds(run, step)}
    write_json(folder / "model.json", facts)
    about_int8 = save_in_int8(networks, hparams, rate, samples, folder) if hparams.export_int8 else []
    write_text(folder / "README.md", _card(model, facts, networks, about_int8))
    if classes:
        shutil.copyfile(Path(__file__).with_name("detect.py"), folder / "detect.py")
    if (run.folder / FRAME_HEADS).is_file():
        shutil.copyfile(run.folder / FRAME_HEADS, folder / FRAME_HEADS)


def _traced(model: Classifier, hparams: Any, outputs: dict[str, int], samples: int) -> Checked:
    batch_size = hparams.export_batch_size
    deployed = _Deployed(copy.deepcopy(model).cpu(), eval_peak(model, hparams), list(outputs.values())).eval()
    sounds = _test_sounds(batch_size or 3, samples)  # another count than is traced
    expected = {name: values.numpy() for name, values in zip(outputs, deployed(sounds), strict=True)}
    if model.mel is not None:
        deployed.model.mel = FactoredMel(model.mel, samples).eval()
    proto = to_onnx(deployed, _test_sounds(batch_size or 2, samples), "waveform", list(outputs), batch_size is None)
    network = open_network(Path("model.onnx"), torch.get_num_threads(), "cpu", proto)  # a GPU would round to TF32
    return network, sounds.numpy(), expected


def _joined(model: HeadsOnFrozen, hparams: Any, outputs: dict[str, int]) -> Checked:
    """The frozen model's own file, with our heads in place of any that it had."""
    names = [f"{head.name}_logits" for head in hparams.heads]
    layers = zip(names, model.head_weights(), strict=True)
    heads = {name: (weights.numpy(), biases.numpy()) for name, (weights, biases) in layers if name in outputs}
    sounds = _test_sounds(1, model.frozen.samples).numpy()
    embedding = model.frozen.embed(sounds)
    logits = model(torch.from_numpy(embedding).to(model.backbone.centre.device)).logits
    everything = [*(each.cpu().numpy() for each in logits), embedding]
    expected = {name: everything[place] for name, place in outputs.items()}
    return model.frozen.bare().with_heads(heads, "embedding" in outputs), sounds, expected


def _save_weights(model: Classifier, hparams: Any, folder: Path) -> None:
    """For `init_from` and search.py."""
    if model.design["backbone"] == "wav2vec":
        model.backbone.encoder.save(folder)
    else:
        save_export(folder, "auricle_classifier", model.backbone.state_dict(), {}, "")
    layers: dict[str, Tensor] = {}
    for head, (weights, biases) in zip(hparams.heads, model.head_weights(), strict=True):
        layers |= {f"{head.name}.weight": weights.contiguous(), f"{head.name}.bias": biases}
    (folder / HEADS).write_bytes(save(layers))
    design = model.design | {"heads": [asdict(head) for head in hparams.heads]}
    design["classes"] = {head.name: head.classes for head in hparams.heads}
    design["eval_peak"] = None if isinstance(model, HeadsOnFrozen) else eval_peak(model, hparams)
    write_json(folder / DESIGN, design)


def eval_peak(model: Classifier, hparams: Any) -> float:
    """A model that starts from an export keeps that one's."""
    return model.design.get("eval_peak") or hparams.eval_peak


def _card(model: Classifier, facts: dict[str, Any], networks: dict[str, Network], about_int8: list[str]) -> str:
    lines = ["# A sound classifier, trained with Auricle", ""]
    lines.append(f"Backbone: {model.design['backbone']}. Updates: {facts['step']}.")
    for suffix, network in networks.items():
        shape = ", ".join(str(size or "clips") for size in network.input_shape)
        lines.append(f"`model{suffix}` takes float32 of [{shape}]: mono audio at {facts['sample_rate']} Hz, as it is.")
    lines.append(
        f"It gives {', '.join(f'`{name}`' for name in facts['outputs'])}. The sigmoid of a logit is the confidence in "
        "the class that `model.json` lists at its place."
    )
    lines += about_int8
    if facts["classes"]:
        lines.append("`python detect.py night.wav` runs it with only NumPy, soundfile and the model's runtime.")
    if notice := licence_notice(model.design.get("origin")):
        lines += ["", f"**{notice}**"]
    return "\n".join(lines) + "\n"


def _test_sounds(count: int, samples: int) -> Tensor:
    """Rising tones that swell and fade in noise."""
    time = torch.linspace(0, 1, samples, dtype=torch.float64)
    tones = torch.sin(samples * time * time * torch.linspace(0.1, 1.2, count)[:, None]) * torch.sin(9 * time)
    return (0.3 * tones).float() + 0.03 * torch.randn(count, samples, generator=torch.Generator().manual_seed(0))
