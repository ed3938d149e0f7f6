"""Starting a run from those weights of another model that fit, and saying which did."""

import logging
import pickle
from collections.abc import Collection
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from auricle.errors import InputError
from auricle.run.folder import has_begun
from auricle.training.checkpoint.checkpointer import Checkpointer
from auricle.training.checkpoint.states import read_state
from auricle.training.parallel.shards import sliced_like

log = logging.getLogger(__name__)

_LOOP_PARTS = ("average", "brain", "counter", "monitor", "optimizer", "scaler")


def warm_start(modules: nn.ModuleDict, source: str, fixed: Collection[str] = ()) -> str:
    """Load what matches in name and shape, and is not `fixed`. Returns the lists of loaded, skipped and new tensors."""
    ours = {f"{part}.{key}": value for part in modules for key, value in modules[part].state_dict().items()}
    ours = {name: value for name, value in ours.items() if name not in fixed}
    loaded = set()
    skipped = []
    for name, tensor in _read(Path(source)).items():
        match = next((each for each in (name, *(f"{part}.{name}" for part in modules)) if each in ours), None)
        if match is not None and ours[match].shape == tensor.shape:
            ours[match].copy_(sliced_like(tensor, ours[match]))
            loaded.add(match)
        else:
            why = f"{list(tensor.shape)} there, {list(ours[match].shape)} here" if match else "not in this model"
            skipped.append(f"{name} ({why})")
    if not loaded:
        raise InputError(
            f"warm_start: no weight of {source} fits this model, such as {', '.join(skipped[:2])}. Choose another."
        )
    lists = {"Loaded": sorted(loaded), "Skipped": skipped, "Left new": sorted(ours.keys() - loaded)}
    for title, names in lists.items():
        log.info("Warm start. %s: %d tensors%s", title, len(names), f", such as {', '.join(names[:3])}" * bool(names))
    return "".join(f"{title}:\n" + "".join(f"  {name}\n" for name in names) for title, names in lists.items())


def _read(source: Path) -> dict[str, Tensor]:
    """A run's last checkpoint, one checkpoint, or safetensors. Averaged weights win, as they do in an export."""
    try:
        if has_begun(source):
            source = Checkpointer(source / "save").choose("last").path
        if parts := {path.stem: path for path in sorted(source.glob("*.ckpt"))}:
            weights = {
                f"{part}.{key}": value
                for part, path in parts.items()
                if part not in _LOOP_PARTS
                for key, value in read_state(path).items()
            }
            averaged = read_state(parts["average"]) if "average" in parts else {}
            return {name: averaged.get(name, tensor) for name, tensor in weights.items()}
        files = (source / "export/model.safetensors", source / "model.safetensors")
        return load_file(next(filter(Path.is_file, files), source))
    except (OSError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(
            f"warm_start: {source} cannot be read ({str(error)[:200]}). "
            "Give a run folder, a checkpoint in its save/, an export, or a .safetensors file."
        ) from None
