"""A part's `state_dict` on its way to a `.ckpt` file and back, whether or not the ranks share its tensors.

`torch.distributed.checkpoint` saves shared tensors, in `shards/`. The `.ckpt` has ones without values in their place.
"""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from auricle.errors import GuardError
from auricle.files.atomic import sha256
from auricle.training.checkpoint.checksums import SHARDS
from auricle.training.parallel.ranks import Ranks
from auricle.training.parallel.shards import is_sharded, own_part, sliced_like

Place = tuple[object, ...]  # the keys that lead to a tensor


def tensors_in(state: object, place: Place = ()) -> Iterator[tuple[Place, Tensor]]:
    if isinstance(state, Tensor):
        yield place, state
    elif isinstance(state, dict):
        for key, value in state.items():
            yield from tensors_in(value, (*place, key))


def _converted(state: object, convert: Callable[[Place, Tensor], Tensor]) -> object:
    """A deep copy, with other tensors."""
    return copy.deepcopy(state, {id(tensor): convert(place, tensor) for place, tensor in tensors_in(state)})


def host_copy(state: object) -> object:
    """One that training will not change. It is complete once the device has been waited for."""
    copies: dict[object, Tensor] = {}

    def to_host(place: Place, tensor: Tensor) -> Tensor:
        memory = place if is_sharded(tensor) else (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype)
        if memory not in copies:  # tied weights are saved once
            copies[memory] = tensor.detach().to("cpu", copy=True, non_blocking=tensor.is_cuda)
        return copies[memory]

    return _converted(state, to_host)


def write_state(state: object, path: Path) -> None:
    if any(is_sharded(tensor) for _, tensor in tensors_in(state)):
        state = _converted(state, lambda _, each: _without_values(each) if is_sharded(each) else each)
    if not _is_finite(state):
        raise _not_finite(path.stem)
    with path.open("wb") as file:  # given a path, torch hides why a write failed
        torch.save(state, file)


def write_shards(states: Mapping[str, object], folder: Path, ranks: Ranks) -> dict[str, str]:
    """Every rank writes its slices of these parts. Returns the checksum of each one's file."""
    import torch.distributed.checkpoint as dcp

    spoilt = [name for name, state in states.items() if not _is_finite(state)]
    if spoilt := [name for names in ranks.gather(spoilt) for name in names]:
        raise _not_finite(spoilt[0])
    shared = {_key(place): tensor for place, tensor in tensors_in(dict(states)) if is_sharded(tensor)}
    writer = dcp.FileSystemWriter(folder, per_thread_copy_ahead=0)  # they are on the host already
    try:
        dcp.save(shared, storage_writer=writer, process_group=ranks.control_group)
    except dcp.CheckpointException as error:
        raise _first_cause(error) from None
    own = {path.name: sha256(path) for path in folder.glob(f"__{ranks.rank}_*.distcp")}
    return {name: digest for each in ranks.gather(own) for name, digest in each.items()}


def read_state(path: Path, part: Any = None) -> Any:
    """With whole tensors, or where `part` has slices with such slices. No rank needs another for this."""
    templates = _sharded_tensors_of(part)
    state = torch.load(path, map_location="cpu", weights_only=True, mmap=bool(templates))
    in_shards: dict[str, Tensor] = {}

    def fitted(place: Place, saved: Tensor) -> Tensor:
        template = templates.get(place[:2] if isinstance(part, torch.optim.Optimizer) else place)
        template = template if template is not None and template.shape == saved.shape else None
        if not saved.is_meta:
            return saved.clone() if template is None else sliced_like(saved, template)
        empty = torch.empty_like(saved, device="cpu") if template is None else torch.empty_like(template.detach())
        return in_shards.setdefault(_key((path.stem, *place)), empty)

    if templates or any(tensor.is_meta for _, tensor in tensors_in(state)):
        state = _converted(state, fitted)
    if in_shards:
        _fill(in_shards, path.parent / SHARDS)
    return state


def _sharded_tensors_of(part: Any) -> dict[Place, Tensor]:
    if isinstance(part, torch.optim.Optimizer):  # it has no state yet, and will slice that as it does the weights
        weights = [weight for group in part.param_groups for weight in group["params"]]
        own: object = {"state": dict(enumerate(weights))}
    else:
        own = None if part is None else part.state_dict()
    return {place: tensor for place, tensor in tensors_in(own) if is_sharded(tensor)}


def _fill(tensors: dict[str, Tensor], folder: Path) -> None:
    import torch.distributed.checkpoint as dcp

    from auricle.training.checkpoint.shard_metadata import SafeReader

    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of reading without the other ranks
            dcp.load(tensors, storage_reader=SafeReader(folder), no_dist=True)
    except dcp.CheckpointException as error:
        raise _first_cause(error) from None


def _first_cause(error: Any) -> BaseException:
    return next(iter(error.failures.values()))[0]


def _key(place: Place) -> str:
    return "/".join(map(str, place))


def _without_values(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


def _is_finite(state: object) -> bool:
    return all(own_part(tensor).isfinite().all() for _, tensor in tensors_in(state) if not tensor.is_meta)


def _not_finite(part: str) -> GuardError:
    return GuardError(f"'{part}' holds NaN or infinity, so it was not saved. Earlier checkpoints are whole. Lower lr.")
