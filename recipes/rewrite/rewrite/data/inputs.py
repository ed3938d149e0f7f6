"""From a clip to what the model takes: a window of audio, a picture, a row of arrays, or a record."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import auricle
from auricle.data import is_picture, open_arrays, read_picture
from auricle.files import read_json

from ..graphs.graph import Graph, Tensors
from .tfrecord import is_tfrecord, read_record

BATCH_SIZE = 16  # for passes of the whole model
_CACHE_BYTES = 2**27
Batch = tuple[list[auricle.Clip], Tensors]


class Scaling(NamedTuple):
    """Black and white become the ends of `range`. Then each channel loses its mean, and is divided by its deviation."""

    range: Sequence[float]
    mean: Sequence[float]
    deviation: Sequence[float]


def stacked(examples: Sequence[Tensors]) -> Tensors:
    return {name: np.stack([example[name] for example in examples]) for name in examples[0]}


def facts_beside(graph: Graph, name: str) -> dict[str, Any]:
    try:
        facts = read_json(graph.path.with_name(name))
    except ValueError:  # another program's file of that name
        return {}
    return facts if isinstance(facts, dict) else {}


class Inputs:
    """An example has an array for each of the model's inputs. Where that takes codes, it has the floats they mean."""

    def __init__(self, graph: Graph, hparams: Mapping[str, Any]) -> None:
        self.graph = graph
        self.first = graph.inputs[0]
        self.grids = {name: graph.grid_of_codes(name) for name in graph.inputs}
        self.dtypes = {name: np.dtype("f") if grid else graph.dtypes[name] for name, grid in self.grids.items()}
        self.shape = graph.shapes[self.first]
        is_alone = len(graph.inputs) == 1
        self.sample_rate: Any = hparams["sample_rate"] or facts_beside(graph, "model.json").get("sample_rate")
        self.samples = math.prod(self.shape)
        self.takes_audio = is_alone and self.samples in self.shape and self.dtypes[self.first] == "float32"
        likely_first = (2, 0) if graph.channels_last else (0, 2)
        axes = [axis for axis in likely_first if is_alone and len(self.shape) == 3 and self.shape[axis] in (1, 3)]
        self.channel_axis = axes[0] if axes else None  # if it takes pictures
        self.scaling = self._scaling(*(hparams[f"pixel_{key}"] for key in ("range", "mean", "std")))
        self._decoded: dict[str, np.ndarray] = {}  # pictures, as far as _CACHE_BYTES goes

    def _scaling(self, ends: list[float], mean: list[float], deviation: list[float]) -> Scaling | None:
        if not (ends or mean or deviation):
            return None
        if self.channel_axis is None:
            raise auricle.InputError(f"pixel_range is for pictures, and {self.describe()}. Leave it out.")
        if len(ends) != 2 or ends[0] == ends[1]:
            raise auricle.InputError("pixel_range must give the values of black and white, such as [0,255] or [-1,1].")
        if {len(mean), len(deviation)} - {0, 1, self.shape[self.channel_axis]}:
            raise auricle.InputError("pixel_mean and pixel_std must each have one number, or one for each channel.")
        return Scaling(ends, mean or [0.0], deviation or [1.0])

    def describe(self) -> str:
        parts = (f"'{name}' of {list(self.graph.shapes[name])}" for name in self.graph.inputs)
        return f"the model takes {' and '.join(parts)}"

    def read(self, clip: auricle.Clip) -> Tensors:
        if clip.duration:
            wave = clip.read(self.sample_rate)[: self.samples]
            return {self.first: np.pad(wave, (0, self.samples - len(wave))).reshape(self.shape)}
        if is_picture(clip.path):
            return {self.first: self._picture(clip.path)}
        if is_tfrecord(clip.path):
            rows = self._by_input(read_record(clip.path, clip.start))
            if (count := len(rows[self.first])) != 1:
                raise auricle.AudioError("another shape", f"record {clip.start} holds {count} examples; write one each")
            row = 0
        else:
            rows = self.arrays(clip.path).get(clip.labels["array"], {})
            row = clip.start
        if row >= len(rows.get(self.first, ())):
            raise auricle.AudioError("cut off", f"the file no longer has row {clip.start}")
        return {name: self._values(name, np.array(rows[name][row]), clip.start) for name in self.graph.inputs}

    def blank(self) -> Tensors:
        return {name: np.zeros(self.graph.shapes[name], dtype) for name, dtype in self.dtypes.items()}

    def batches(self, clips: Iterable[auricle.Clip], check_stop: Callable[[], None]) -> Iterator[Batch]:
        """Without the clips that cannot be read. The loop's own passes report those."""
        read: list[auricle.Clip] = []
        examples: list[Tensors] = []
        for clip in clips:
            check_stop()
            try:
                examples.append(self.read(clip))
            except auricle.AudioError:
                continue
            read.append(clip)
            if len(read) == BATCH_SIZE:
                yield read, stacked(examples)
                read = []
                examples = []
        if read:
            yield read, stacked(examples)

    def moved(self, clip: auricle.Clip, example: Tensors, share: float, rng: np.random.Generator) -> Tensors:
        """Audio and pictures shifted by up to that share of their size, and half of the pictures mirrored."""
        values = example[self.first]
        if clip.duration:
            most = round(share * self.samples)
            return {self.first: np.roll(values, rng.integers(-most, most + 1))}
        if not is_picture(clip.path):
            return example
        for axis in (axis for axis in range(3) if axis != self.channel_axis):
            side = values.shape[axis]
            most = min(side - 1, round(share * side))
            places = np.pad(np.arange(side), most, mode="reflect")[rng.integers(2 * most + 1) :][:side]
            values = values.take(places, axis)
        return {self.first: np.flip(values, axis) if share and rng.random() < 0.5 else values}

    def arrays(self, path: str) -> dict[str, Tensors]:
        """By member, and then by input. For several inputs, the members of a file make one example together."""
        if len(self.graph.inputs) > 1:
            return {"": self._by_input(open_arrays(path, everything=True))}
        return {member: {self.first: self._rows(self.first, each)} for member, each in open_arrays(path).items()}

    def _by_input(self, arrays: Tensors) -> Tensors:
        inputs = self.graph.inputs
        aliases = self.graph.aliases
        named = {name if name in inputs else aliases.get(name, name): array for name, array in arrays.items()}
        if len(inputs) == len(arrays) == 1:
            named = {self.first: next(iter(arrays.values()))}
        if missing := [name for name in inputs if name not in named]:
            raise auricle.AudioError("lacks an input", f"it has {list(arrays)}, and no array called '{missing[0]}'")
        rows = {name: self._rows(name, named[name]) for name in inputs}
        if len(counts := {len(each) for each in rows.values()}) > 1:
            raise auricle.AudioError("miscounted", f"its arrays have {sorted(counts)} rows; give each as many")
        return rows

    def _rows(self, name: str, array: np.ndarray) -> np.ndarray:
        """With a row per example, also where the file holds just one."""
        shape = self.graph.shapes[name]
        dtype = self.graph.dtypes[name]
        array = array[None] if array.shape == shape else array
        if array.shape[1:] != shape or array.dtype.kind not in "fiub":
            raise auricle.AudioError(
                "another shape", f"{array.dtype} of {list(array.shape)} is not rows of {list(shape)}"
            )
        if array.dtype.kind == "f" and self.dtypes[name].kind != "f":
            raise auricle.AudioError("another type", f"it holds floats, and the model takes {dtype}")
        if self.grids[name] and array.dtype.kind != "f" and array.dtype != dtype:
            raise auricle.AudioError(
                "another type", f"it is {array.dtype}; save the codes as {dtype}, or values as floats"
            )
        return array

    def _values(self, name: str, values: np.ndarray, row: int) -> np.ndarray:
        if (grid := self.grids[name]) and values.dtype.kind != "f":
            return grid.to_float(values)
        example = values.astype(self.dtypes[name])
        if not np.isfinite(example).all():
            raise auricle.AudioError("not finite", f"row {row} holds NaN or infinity")
        if example.dtype.kind != "f" and (example != values).any():
            raise auricle.AudioError("another type", f"row {row} has values that do not fit into {example.dtype}")
        return example

    def _picture(self, path: str) -> np.ndarray:
        assert self.scaling and self.channel_axis is not None
        sides = [side for axis, side in enumerate(self.shape) if axis != self.channel_axis]
        if (levels := self._decoded.get(path)) is None:
            levels = read_picture(path, (self.shape[self.channel_axis], *sides)).transpose(1, 2, 0)
            if len(self._decoded) * levels.nbytes < _CACHE_BYTES:
                self._decoded[path] = levels
        (black, white), mean, deviation = self.scaling
        values = np.moveaxis((black + levels * ((white - black) / 255) - mean) / deviation, 2, self.channel_axis)
        return self._values(self.first, values if self.dtypes[self.first].kind == "f" else values.round(), 0)
