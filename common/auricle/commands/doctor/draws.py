"""The same random numbers on every device, so that a GPU's losses can be held against the CPU's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_BY_SHAPE = (torch.rand, torch.randn, torch.randint, torch.randperm)
_BY_EXAMPLE = (torch.rand_like, torch.randn_like, torch.randint_like)


class DrawsOnCpu(TorchFunctionMode):
    """In this block, the CPU's generator draws and the result is moved. Dropout is not covered: turn it off."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        keywords = dict(kwargs or {})
        if keywords.get("generator") is not None:
            return function(*args, **keywords)
        if function in _BY_EXAMPLE:
            # Draws follow the layout in memory and the type, and both may differ between devices.
            like, *rest = args
            plain = torch.empty(like.shape, dtype=torch.promote_types(like.dtype, torch.float32))
            return function(plain, *rest).to(keywords.get("device") or like.device, keywords.get("dtype") or like.dtype)
        if function in _BY_SHAPE and (device := keywords.pop("device", None)) is not None:
            return function(*args, **keywords).to(device)
        return function(*args, **keywords)
