"""Tensors of which each rank holds a slice. They are known by their attributes, as their class is slow to import."""

import math
from typing import Any

import torch
from torch import Tensor


def is_sharded(tensor: object) -> bool:
    return isinstance(tensor, Tensor) and hasattr(tensor, "placements")


def own_part(tensor: Any) -> Tensor:
    """What this rank holds of it, in the same memory."""
    return tensor.detach().to_local() if is_sharded(tensor) else tensor


def sliced_like(whole: Tensor, template: Any) -> Tensor:
    """A tensor that every rank has whole, in a form that can be copied into `template`."""
    if not is_sharded(template):
        return whole
    sliced = torch.empty_like(template.detach(), dtype=whole.dtype)
    mesh = template.device_mesh
    rows_each = math.ceil(len(whole) / mesh.size(mesh.ndim - 1))  # as FSDP2 cuts them
    first = rows_each * mesh.get_local_rank(mesh.ndim - 1)
    own = own_part(sliced)
    own.copy_(whole[first : first + len(own)])  # no other row is touched, so a mapped file is read only in part
    return sliced
