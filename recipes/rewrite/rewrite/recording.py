"""The block's inputs and outputs for every example, recorded once and then read from disk."""

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import auricle
from auricle.data import SPLITS, Manifest, data_root, read_label
from auricle.files import Outputs, read_json, sha256, write_json
from auricle.reporting import progress_bar

from .data.inputs import BATCH_SIZE, Inputs, stacked
from .graphs.graph import Runner, Tensors
from .plan import Plan


class Recording:
    """Per split, raw float32 files: `student` and `teacher` at the block's input, and `target` at its output."""

    def __init__(self, plan: Plan, sample_rate: int | None) -> None:
        self.plan = plan
        self.sample_rate = sample_rate

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        plan = self.plan
        before, after = (plan.source.shapes[name] for name in plan.block[:2])
        return {"student": before, "target": after} | ({} if plan.teacher is plan.source else {"teacher": before})

    def make(
        self, hparams: dict[str, Any], splits: Sequence[str], outputs: Outputs, check_stop: Callable[[], None]
    ) -> Path:
        """Record, unless that was done for these models, this block and this data. Returns the folder."""
        paths = {split: Path(hparams["manifest_folder"], f"{split}.csv") for split in SPLITS}
        inputs = Inputs(self.plan.source, hparams)
        key = [
            *self.plan.digests,
            read_json(Path(hparams["manifest_folder"], "summary.json"))["inputs"],
            *self.plan.block[:2],
            *map(sha256, paths.values()),
            str((self.shapes, hparams["channel"], self.sample_rate or inputs.sample_rate)),
            *([str(inputs.scaling)] if inputs.scaling else []),
        ]
        folders = [Path(hparams[name], "recorded") for name in ("output_folder", "results_folder")]
        if found := next((each for each in folders if read_json(each / "facts.json").get("key") == key), None):
            return found
        manifests = {split: Manifest(paths[split], data_root(hparams), hparams["channel"]) for split in splits}
        rows = sum(map(len, manifests.values()))
        size = 4 * rows * sum(map(math.prod, self.shapes.values()))
        if size > shutil.disk_usage(folders[1].parent).free:
            raise auricle.GuardError(
                f"The recording needs {size / 1e9:.1f} GB in {folders[1]}. Free that much disk, or give less data."
            )
        failed: dict[str, Any] = {}
        with outputs.subfolder("recorded") as staging, progress_bar("Recording", rows, "example") as bar:
            for split, manifest in manifests.items():
                with ExitStack() as stack:
                    files = {name: stack.enter_context(open(staging / f"{split}.{name}", "wb")) for name in self.shapes}
                    for batch in self._batches(manifest, inputs, failed):
                        check_stop()
                        for name, file in files.items():
                            file.write(batch[name].tobytes())
                        bar.update(len(batch["target"]))
            if len(failed) > max(1, hparams["max_failed_share"] * rows):
                name, (reason, detail) = next(iter(failed.items()))
                raise auricle.GuardError(
                    f"{len(failed)} of {rows} inputs cannot be read, such as {name} ({reason}: {detail}). Mend them."
                )
            write_json(staging / "facts.json", {"key": key, "failed": failed})
        return folders[1]

    def open(self, folder: Path, manifests: Path) -> None:
        self.failed = read_json(folder / "facts.json")["failed"]
        self.rows = {}
        self.arrays = {}
        for split in SPLITS:
            if rows := {name: row for row, (name,) in enumerate(read_label(manifests / f"{split}.csv"))}:
                self.rows[split] = rows
                for name, shape in self.shapes.items():
                    if (path := folder / f"{split}.{name}").exists():
                        if path.stat().st_size != 4 * len(rows) * math.prod(shape):
                            raise auricle.InputError(f"{path} is damaged. Delete {folder}, and it is recorded again.")
                        self.arrays[split, name] = np.memmap(path, np.float32, "r", shape=(len(rows), *shape))

    def example(self, clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        if clip.id in self.failed:
            raise auricle.AudioError(*self.failed[clip.id])
        row = self.rows[clip.split][clip.id]
        return {"clip": clip, **{name: np.array(self.arrays[clip.split, name][row]) for name in self.shapes}}

    def sample(self, count: int) -> Iterator[np.ndarray]:
        """Batches of at most so many of the student's training inputs."""
        rows = self._spread(count)
        for first in range(0, len(rows), BATCH_SIZE):
            yield self.arrays["train", "student"][rows[first : first + BATCH_SIZE]]

    def _spread(self, count: int) -> list[int]:
        rows = [row for name, row in self.rows["train"].items() if name not in self.failed]
        return rows[:: math.ceil(len(rows) / count)]

    def deviations(self) -> np.ndarray:
        """Of each element of the student's training inputs, over at most 2,000 of them."""
        rows = self._spread(2000)
        inputs = self.arrays["train", "student"]
        mean = sum(inputs[row].astype(np.float64) for row in rows) / len(rows)
        return np.sqrt(sum((inputs[row] - mean) ** 2 for row in rows) / len(rows)).astype(np.float32)

    def _batches(self, manifest: Manifest, inputs: Inputs, failed: dict[str, Any]) -> Iterator[Tensors]:
        plan = self.plan
        (start, end) = self.plan.block[:2]
        teacher = Runner(plan.teacher, [start, end])
        source = None if plan.teacher is plan.source else Runner(plan.source, [start])
        for first in range(0, len(manifest), BATCH_SIZE):
            examples = []
            for clip in (manifest[row] for row in range(first, min(first + BATCH_SIZE, len(manifest)))):
                try:
                    examples.append(inputs.read(clip))
                except auricle.AudioError as error:
                    failed[clip.id] = error.reason, error.detail
                    examples.append(inputs.blank())
            seen, target = teacher(batch := stacked(examples))
            yield {"student": seen if source is None else source(batch)[0], "teacher": seen, "target": target}
