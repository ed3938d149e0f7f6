"""Checkpoints in SpeechBrain's layout that are whole or absent, and that say so when they are damaged."""

import copy
import logging
import math
import pickle
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

import yaml
from speechbrain.utils import checkpoints as speechbrain
from speechbrain.utils.checkpoints import Checkpoint

from auricle.errors import GuardError, InputError
from auricle.files.atomic import remove_folder, staged_folder
from auricle.files.nesting import check_yaml
from auricle.run.folder import checkpoint_folders, checkpoint_place
from auricle.systems import move
from auricle.training.checkpoint.checksums import SHARDS, is_as_written, is_whole, write_checksums
from auricle.training.checkpoint.states import host_copy, read_state, write_shards, write_state
from auricle.training.checkpoint.trained_only import TrainedOnly
from auricle.training.parallel.ranks import Ranks

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # it adds `shards/`
_VERSION_WITHOUT_SHARDS = 1
_SHARDS_UNDER_WAY = ".shards.partial"


class Stateful(Protocol):
    def state_dict(self) -> object: ...

    def load_state_dict(self, state: object, /) -> object: ...


class MissingCheckpoint(InputError):
    """It is damaged, pruned, or was never saved."""


class Checkpointer(speechbrain.Checkpointer):
    """Keeps the last `keep` checkpoints, the best, the last healthy one and the milestones.

    Anything with SpeechBrain's checkpoint hooks or a `state_dict` can be a recoverable. Only the main rank
    calls the methods that write.
    """

    def __init__(
        self,
        checkpoints_dir: str | Path,
        recoverables: dict[str, object] | None = None,
        keep: int = 3,
        milestone_every: int | None = None,
        best_metric: str = "loss",
        best_is: str = "lowest",
    ) -> None:
        super().__init__(checkpoints_dir, recoverables)
        self.keep = keep
        self.milestone_every = milestone_every
        self.best_metric = best_metric
        self.best_is = best_is
        self.kept_steps: set[int] = set()  # besides the present milestones
        self._spared: set[Path] = set()
        # Only a frozen one has these: the parts' states, the files of those with their own format, shards' checksums.
        self._states: dict[str, object] = {}
        self._files: dict[str, bytes] = {}
        self._shards: dict[str, str] = {}

    def keeps_for_good(self, step: int) -> bool:
        return step in self.kept_steps or bool(self.milestone_every and step % self.milestone_every == 0)

    def left_out(self) -> set[str]:
        """The weights that checkpoints do not hold, as `part.name`. Nothing may change them."""
        return {f"{key}.{name}" for key, part in self._trained_only().items() for name in part.left_out}

    def _trained_only(self) -> dict[str, TrainedOnly]:
        return {key: part for key, part in self.recoverables.items() if isinstance(part, TrainedOnly)}

    def frozen(self, copies: bool) -> Self:
        """A checkpointer whose `save` writes the parts as they are now. Without `copies`, nothing may change them."""
        twin = copy.copy(self)
        parts = {name: part for name, part in self.recoverables.items() if self._hook(name, part, saving=True) is None}
        twin._states = {
            name: host_copy(part.state_dict()) if copies else part.state_dict() for name, part in parts.items()
        }
        twin._files = {}
        twin._shards = {}
        return twin

    def freeze_own_formats(self) -> None:
        """The rest of `frozen`, on the main rank: the parts that write their own files, such as the step counter."""
        remove_folder(self.checkpoints_dir / _SHARDS_UNDER_WAY)
        with tempfile.TemporaryDirectory() as scratch:
            for name, part in self.recoverables.items():
                if hook := self._hook(name, part, saving=True):
                    hook(part, path := Path(scratch, f"{name}.ckpt"))
                    if path.is_file():
                        self._files[name] = path.read_bytes()

    def write_shards(self, step: int, ranks: Ranks) -> None:
        """In a sharded run, all ranks do this before the main one calls `save`."""
        try:
            self._shards = write_shards(self._states, self.checkpoints_dir / _SHARDS_UNDER_WAY, ranks)
        except (OSError, RuntimeError) as error:
            raise _write_failure(error, step, self.checkpoints_dir) from None

    def save(self, step: int, healthy: bool = True, valid: dict[str, float] | None = None) -> None:
        """Write a checkpoint under a hidden name, sync it, rename it, and only then drop older ones."""
        places = map(checkpoint_place, checkpoint_folders(self.checkpoints_dir))
        earlier = [count for at, count in places if at == step]
        folder = self.checkpoints_dir / f"CKPT+{step:08d}+{max(earlier, default=-1) + 1:02d}"
        version = FORMAT_VERSION if self._shards else _VERSION_WITHOUT_SHARDS
        meta: dict[str, object] = {"format_version": version, "step": step, "healthy": healthy, "valid": valid}
        if needed := [source for part in self._trained_only().values() for source in part.sources]:
            meta["frozen_weights_from"] = needed
        try:
            for leftover in self.checkpoints_dir.glob(".CKPT+*"):
                remove_folder(leftover)
            with staged_folder(folder) as staging:
                self._write_parts(staging)
                meta |= {"unixtime": time.time(), "end-of-epoch": False}
                (staging / speechbrain.METAFNAME).write_bytes(yaml.safe_dump(meta).encode())
                write_checksums(staging, self._shards)
        except (OSError, RuntimeError) as error:
            raise _write_failure(error, step, self.checkpoints_dir) from None
        self._prune()

    def _write_parts(self, folder: Path) -> None:
        for name, part in self.recoverables.items():
            path = folder / f"{name}.ckpt"
            if name in self._files:
                path.write_bytes(self._files[name])
            elif hook := self._hook(name, part, saving=True):
                hook(part, path)
            else:
                write_state(self._states[name] if name in self._states else part.state_dict(), path)
        if self._shards:
            move(self.checkpoints_dir / _SHARDS_UNDER_WAY, folder / SHARDS)

    def load(self, checkpoint: Checkpoint, only: Iterable[str] | None = None) -> None:
        for name in self.recoverables if only is None else only:
            part = self.recoverables[name]
            if name not in checkpoint.paramfiles and self.optional_recoverables.get(name):
                continue
            try:
                (self._hook(name, part, saving=False) or _load_state)(part, checkpoint.paramfiles[name], False)
            except (KeyError, ValueError, RuntimeError, pickle.UnpicklingError) as error:
                if not checkpoint.path.exists():  # pruned by a training job
                    raise FileNotFoundError(checkpoint.path) from None
                raise InputError(
                    f"'{name}' in {checkpoint.path} does not fit these settings: {str(error)[:400]}\n"
                    "Use the settings in the run's hyperparams.yaml, or another output_folder."
                ) from None

    def resume_point(self) -> Checkpoint | None:
        """The newest whole checkpoint, or None for a new run. Newer, damaged ones are set aside."""
        folders = checkpoint_folders(self.checkpoints_dir)
        whole = next((path for path in reversed(folders) if is_whole(path)), None)
        if folders and whole is None:
            raise InputError(
                f"Every checkpoint in {self.checkpoints_dir} is damaged, and starting over would hide that. "
                "Restore one from a backup, or start anew with another output_folder."
            )
        checkpoint = _read(whole) if whole else None
        for path in folders[folders.index(whole) + 1 :] if whole else ():
            self._set_aside(path, "it is damaged")
        return checkpoint

    def choose(self, which: str | int) -> Checkpoint:
        """The whole checkpoint that `last`, `best` or a step means."""
        everything = self.list_checkpoints()
        if isinstance(which, int):
            ranked = [each for each in everything if each.meta["step"] == which]
        else:
            ranked = self._best_last(everything) if which == "best" else []
            ranked = ranked or [each for each in everything if each.meta["healthy"]]
        for checkpoint in reversed(ranked):
            if is_whole(checkpoint.path):
                return checkpoint
            log.warning("%s is damaged, and is passed over.", checkpoint.path)
        if everything and not ranked and not isinstance(which, int):
            raise GuardError(
                f"No checkpoint in {self.checkpoints_dir} is healthy: the model had collapsed in each. Train again "
                f"with a lower lr, or take one anyway with --checkpoint={everything[-1].meta['step']}."
            )
        steps = sorted({each.meta["step"] for each in everything})
        raise MissingCheckpoint(
            f"checkpoint={which}: {self.checkpoints_dir} has no such whole checkpoint. It has steps {steps}."
        )

    def would_be_best(self, valid: dict[str, float]) -> bool:
        if self.best_metric not in valid:
            raise InputError(f"best_metric must be one of {', '.join(valid)}, not '{self.best_metric}'.")
        ranked = self._best_last(self.list_checkpoints())
        return not ranked or self._merit(valid) > self._merit(ranked[-1].meta["valid"])

    def fall_back_to_healthy(self) -> Checkpoint | None:
        """Set aside what came after the last healthy checkpoint, so that a cure starts from before the harm."""
        everything = self.list_checkpoints()
        healthy = [each for each in everything if each.meta["healthy"]]
        for checkpoint in everything[everything.index(healthy[-1]) + 1 :] if healthy else ():
            self._set_aside(checkpoint.path, "its model had collapsed")
        return healthy[-1] if healthy else None

    def list_checkpoints(self) -> list[Checkpoint]:
        """Oldest first. Only the small description of each is checked here."""
        return [_read(path) for path in checkpoint_folders(self.checkpoints_dir) if is_whole(path, quick=True)]

    def _merit(self, valid: dict[str, float]) -> list[float]:
        """The loss settles ties: an error rate can stay at 1 while the model improves."""
        values = (valid[self.best_metric] * (1 if self.best_is == "highest" else -1), -valid.get("loss", 0.0))
        return [-math.inf if math.isnan(value) else value for value in values]

    def _best_last(self, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
        scored = [
            each for each in checkpoints if each.meta["healthy"] and self.best_metric in (each.meta["valid"] or {})
        ]
        return sorted(scored, key=lambda each: (self._merit(each.meta["valid"]), -each.meta["step"]))

    def _prune(self) -> None:
        everything = self.list_checkpoints()
        distinct = list({each.meta["step"]: each for each in everything}.values())
        kept = [*distinct[-self.keep :], *self._best_last(distinct)[-1:]]
        kept += [each for each in distinct if each.meta["healthy"]][-1:]
        kept += [each for each in distinct if self.keeps_for_good(each.meta["step"])]
        for checkpoint in set(everything) - set(kept):
            if is_as_written(checkpoint.path):
                with suppress(PermissionError):  # on Windows, while another job reads it; the next save tries again
                    remove_folder(checkpoint.path)
            elif checkpoint.path not in self._spared:
                self._spared.add(checkpoint.path)
                log.warning("%s is not pruned: files in it were added or changed.", checkpoint.path)

    def _set_aside(self, path: Path, why: str) -> None:
        target = self.checkpoints_dir / "set_aside" / f"{path.name}+{time.time_ns()}"
        target.parent.mkdir(exist_ok=True)
        move(path, target)
        log.warning("Checkpoint %s is set aside in %s: %s. The one before it is used.", path.name, target.parent, why)

    def _hook(self, name: str, part: object, saving: bool) -> Callable[..., None] | None:
        """None for a part that is saved as its `state_dict`."""
        custom = self.custom_save_hooks if saving else self.custom_load_hooks
        defaults = speechbrain.DEFAULT_SAVE_HOOKS if saving else speechbrain.DEFAULT_LOAD_HOOKS
        hook = custom.get(name) or speechbrain.get_default_hook(part, defaults)
        return None if hook in (speechbrain.torch_save, speechbrain.torch_recovery) else hook


def _load_state(part: Stateful, path: Path, end_of_epoch: bool) -> None:
    part.load_state_dict(read_state(path, part))


def _write_failure(error: BaseException, step: int, folder: Path) -> BaseException:
    cause = error if isinstance(error, OSError) else error.__context__
    if not isinstance(cause, OSError):
        return error
    return GuardError(
        f"The checkpoint of step {step} could not be written to {folder}: {cause.strerror}. "
        "Is the disk full? Earlier checkpoints are whole. Free some space and run the same command."
    )


def _read(folder: Path) -> Checkpoint:
    description = (folder / speechbrain.METAFNAME).read_text("utf-8")
    check_yaml(description, folder / speechbrain.METAFNAME)
    meta = yaml.safe_load(description)
    if meta["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a newer Auricle (format {meta['format_version']}). Upgrade Auricle.")
    return Checkpoint(folder, meta, {path.stem: path for path in folder.glob("*.ckpt")})
