"""Tensors of which each rank holds a slice. Importing torch's class for them is slow, so only sharded runs do."""

from typing import Any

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
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(whole, template.device_mesh, template.placements, src_data_rank=None).clone()
