"""A faster form of BirdNET's front end, which frames the audio, takes a Fourier transform's real part, and mixes it.

Those steps are linear, so one strided convolution does them all. LiteRT has only slow kernels for the first two.
"""

import logging
from typing import Any

import numpy as np

from auricle.export.network import Network
from auricle.export.tflite.flatbuffer import TYPE_CODES, pack, schema
from auricle.export.tflite.network import Changes, TfliteNetwork

log = logging.getLogger(__name__)

# From the bands back to the audio, along each operator's first input.
_CHAIN = "RESHAPE FULLY_CONNECTED RESHAPE CAST SQUEEZE RFFT2D EXPAND_DIMS MUL RESHAPE GATHER RESHAPE STRIDED_SLICE"
_TO_THE_HOP = "ADD RESHAPE MUL"  # from the indices that cut the frames
_TOLERANCE = 1e-3


def with_folded_front_end(network: Network) -> Network:
    """A faster form of a TFLite network with BirdNET's front end, checked against it. Any other is left as it is."""
    if not isinstance(network, TfliteNetwork) or not network.samples or network.fixed_batch_size != 1:
        return network
    graph = _Front(network.content(), network.samples)
    folded_places = [place for place in range(len(graph.main.operators)) if graph.fold(place)]
    if not folded_places:
        return network
    graph.drop_unused()
    folded = TfliteNetwork(network.path, network.threads, pack(graph.finished(), network.content()))
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (1, network.samples)).astype(np.float32)
    pairs = zip(network.run_all(network.outputs, noise), folded.run_all(network.outputs, noise), strict=True)
    if all(np.allclose(theirs, ours, _TOLERANCE, _TOLERANCE) for theirs, ours in pairs):
        return folded
    log.info("%s keeps its own front end: a faster one gave other outputs.", network.path)
    return network


class _Front(Changes):
    def __init__(self, content: bytes, samples: int) -> None:
        super().__init__(content)
        self.samples = samples
        self.makers = {index: operator for operator in self.main.operators for index in operator.outputs or []}

    def fold(self, place: int) -> bool:
        """If the operator at that place ends such a front end, a convolution takes its place."""
        chain = self._chain(self.main.operators[place], _CHAIN)
        indices = chain and self._chain(self.makers.get(chain["GATHER"].inputs[1]), _TO_THE_HOP)
        if not chain or not indices:
            return False
        mixing = self._second_input(chain["FULLY_CONNECTED"], np.float32)
        taper = self._second_input(chain["MUL"], np.float32)
        pieces = self._second_input(indices["ADD"], np.int32)  # of a frame; the audio is gathered piece by piece
        step = self._second_input(indices["MUL"], np.int32)
        if mixing is None or taper is None or pieces is None or step is None:
            return False
        size = taper.size
        hop = step.item() * size // pieces.size
        bands = len(mixing)
        frames = (self.samples - size) // hop + 1
        kernels = (np.fft.fft(mixing.astype(float), size).real * taper).astype(np.float32)

        name = f"folded/{place}"
        image = self.add_tensor(f"{name}/audio", [1, 1, self.samples, 1], np.float32)
        mixed = self.add_tensor(f"{name}/bands", [1, 1, frames, bands], np.float32)
        result = self.main.operators[place].outputs[0]
        weights = self.constant(f"{name}/kernels", kernels.reshape(bands, 1, size, 1))
        biases = self.constant(f"{name}/biases", np.zeros(bands, np.float32))
        options = schema.Conv2DOptionsT(schema.Padding.VALID, hop, 1)
        convolution = self.operator("CONV_2D", 1, [image, weights, biases], mixed, options)
        before = self._reshape(chain["STRIDED_SLICE"].inputs[0], image, [1, 1, self.samples, 1])
        self.replace([place], [before, convolution, self._reshape(mixed, result, [1, frames, bands])])
        return True

    def _chain(self, operator: Any, kinds: str) -> dict[str, Any] | None:
        found = {}
        for kind in kinds.split():
            if operator is None or self.kind(operator) != kind:
                return None
            found[kind] = operator
            operator = self.makers.get(operator.inputs[0])
        return found

    def _second_input(self, operator: Any, dtype: Any) -> np.ndarray | None:
        """None unless it is a constant of that type."""
        tensor = self.tensors[operator.inputs[1]]
        stored = self.model.buffers[tensor.buffer].data
        if stored is None or tensor.type != TYPE_CODES[np.dtype(dtype)]:
            return None
        return np.frombuffer(stored, dtype).reshape(tensor.shape)

    def _reshape(self, source: int, result: int, shape: list[int]) -> Any:
        wanted = self.constant(f"{self.name(result)}/shape", np.array(shape, np.int32))
        return self.operator("RESHAPE", 1, [source, wanted], result)

    def drop_unused(self) -> None:
        needed = set(self.main.outputs)
        for place in reversed(self.places):
            if needed.isdisjoint(index for operator in place for index in operator.outputs or []):
                place.clear()
            needed.update(index for operator in place for index in operator.inputs or [])
