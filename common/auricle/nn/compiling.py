"""`torch.compile` for clips of any length."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

# Padding or none, one clip or more, a last layer or not: each doubles the graphs. torch gives up at 8.
_MOST_GRAPHS = 64


def compiled_for_training(function: Callable) -> Callable:
    """Passes with no gradient stay uncompiled: they are too few to repay graphs of their own."""
    from torch.fx.experimental import _config as shapes

    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, _MOST_GRAPHS)
    shapes.use_duck_shape = False  # or two sizes that are equal by chance get a graph that needs them equal
    compiled = torch.compile(function, dynamic=True)

    @wraps(function, updated=())
    def either(*arguments: Any, **keywords: Any) -> Any:
        chosen = compiled if torch.is_grad_enabled() else function
        return chosen(*arguments, **keywords)

    return either
