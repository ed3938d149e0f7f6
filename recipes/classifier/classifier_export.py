"""The export: one ONNX file from waveform to logits, and `model.json`, which says how to use it."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import auricle
from auricle.export import require_onnx, save_checked_onnx, to_onnx, with_fp16_weights
from auricle.files import write_json
from classifier_fourier import FactoredMel
from classifier_frontend import set_peak
from classifier_model import Classifier

FORMAT_VERSION = 1
EXPORT_KEYS = ("export_outputs", "export_batch_size", "export_fp16")
_TOLERANCE, _FP16_TOLERANCE = 1e-3, 2e-2  # the second is a share of the largest output


def chosen_outputs(hparams: Any) -> dict[str, int]:
    """The outputs that `export_outputs` asks for, by their names in the file, with their places among all."""
    names = [head.name for head in hparams.heads]
    offered = [*names, "embedding", *(["frontend"] if hparams.backbone != "wav2vec" else [])]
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
        self.model, self.peak, self.places = model, peak, places

    def forward(self, waves: Tensor) -> tuple[Tensor, ...]:
        logits, *others = self.model(set_peak(waves, self.peak))
        return tuple([*logits, *others][place] for place in self.places)


@torch.no_grad()
def export_classifier(model: Classifier, hparams: Any, step: int, folder: Path) -> None:
    require_onnx()
    outputs, batch_size = chosen_outputs(hparams), hparams.export_batch_size
    deployed = _Deployed(copy.deepcopy(model).cpu(), hparams.eval_peak, list(outputs.values())).eval()
    samples = round(hparams.window_seconds * hparams.sample_rate)
    sounds = _test_sounds(batch_size or 3, samples)  # another count than is traced
    expected = dict(zip(outputs, deployed(sounds), strict=True))
    if model.mel is not None:
        deployed.model.mel = FactoredMel(model.mel, samples).eval()
    proto = to_onnx(deployed, _test_sounds(batch_size or 2, samples), "waveform", list(outputs), batch_size is None)
    save_checked_onnx(proto, folder / "model.onnx", sounds, expected, _TOLERANCE)
    if hparams.export_fp16:
        tolerance = _FP16_TOLERANCE * max(float(values.abs().max()) for values in expected.values())
        save_checked_onnx(
            with_fp16_weights(proto, keep=".mel."), folder / "model.fp16.onnx", sounds, expected, tolerance
        )

    classes = {head.name: list(head.classes) for head in hparams.heads if f"{head.name}_logits" in outputs}
    facts = {"format_version": FORMAT_VERSION, "step": step, "sample_rate": hparams.sample_rate, "samples": samples}
    write_json(folder / "model.json", facts | {"outputs": list(outputs), "classes": classes})
    (folder / "README.md").write_text(
        f"# A sound classifier, trained with Auricle\n\nBackbone: {hparams.backbone}. Updates: {step}. `model.onnx` "
        f"takes `waveform`, float32 of [{batch_size or 'clips'}, {samples}]: mono audio at {hparams.sample_rate} Hz, "
        f"at any level. It gives {', '.join(f'`{name}`' for name in outputs)}. The sigmoid of a logit is the "
        "confidence in the class that `model.json` lists at its place.\n",
        "utf-8",
    )


def _test_sounds(count: int, samples: int) -> Tensor:
    """Rising tones that swell and fade in noise."""
    time = torch.linspace(0, 1, samples, dtype=torch.float64)
    tones = torch.sin(samples * time * time * torch.linspace(0.1, 1.2, count)[:, None]) * torch.sin(9 * time)
    return (0.3 * tones).float() + 0.03 * torch.randn(count, samples, generator=torch.Generator().manual_seed(0))
