"""The stored frames of a frozen speech encoder, from which a small model can learn quickly."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from auricle import devices
from auricle.data.clip import Clip
from auricle.encoders import SpeechEncoder
from auricle.errors import InputError
from auricle.inference.long_clips import frames_in_windows
from auricle.inference.store import AnyRanks, OutputStore
from auricle.nn.int8 import has_int8
from auricle.seeds import derive_seed


class LayerStore(OutputStore):
    """Some layers of an encoder, side by side. Runs of any recipe share them, if they name the same `root`."""

    def __init__(
        self, encoder: SpeechEncoder, layers: Sequence[int], precision: str, root: Path, window_seconds: float = 30.0
    ) -> None:
        self.encoder = encoder
        self.layers = list(layers)
        self.precision = precision
        self.window_seconds = window_seconds
        method = [self.layers, precision, window_seconds, encoder.extractor.to_json_string()]
        identity = derive_seed(encoder.digest(), ascii(method))
        super().__init__(root / f"{identity:016x}", encoder.width * len(layers))

    @staticmethod
    def choose_precision(wanted: str, of_the_run: str, device: torch.device) -> str:
        """What a `frames_precision` of auto, same or int8 comes to."""
        can_use_int8 = device.type == "cpu" and has_int8()
        if wanted == "int8" and not can_use_int8:
            raise InputError("frames_precision=int8 is for x86 CPUs. Use auto or same.")
        return "int8" if can_use_int8 and wanted != "same" else of_the_run

    def store_all(self, ranks: AnyRanks, clips: Iterable[Clip], check_stop: Callable[[], None]) -> None:
        """Every rank must call it. Each clip is encoded alone, so a stop on the way changes no result."""
        encoder = self.encoder
        floats = "fp32" if self.precision == "int8" else self.precision

        def compute(clip: Clip) -> np.ndarray:
            check_stop()
            wave = torch.from_numpy(encoder.prepare(clip.read(encoder.sample_rate))).to(ranks.device)
            with torch.no_grad(), devices.autocast(floats, ranks.device):
                return frames_in_windows(encoder, wave, self.window_seconds, self._encode).float().cpu().numpy()

        encoder.model.eval()
        rate = encoder.sample_rate / encoder.hop
        self.fill_on_ranks(ranks, clips, compute, rate, lambda: encoder.inferring(self.precision))

    def _encode(self, waves: Tensor) -> Tensor:
        return torch.cat(self.encoder.layers(waves, None, self.layers), dim=-1)
