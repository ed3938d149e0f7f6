"""Fitting a throw-away head in the middle of a run, to measure what frozen features are worth."""

from collections.abc import Callable

import torch

from auricle.training.optim.schedules import LearningRateSchedule


@torch.enable_grad()
def fit_head(head: torch.nn.Module, next_loss: Callable[[], torch.Tensor], steps: int, lr: float) -> None:
    """On this rank alone, with no checkpoints: a stop simply drops it."""
    optimizer = torch.optim.AdamW(head.parameters())
    schedule = LearningRateSchedule(lr, steps, warmup_share=0.1)
    for step in range(1, steps + 1):
        optimizer.param_groups[0]["lr"] = schedule(step)
        next_loss().backward()
        optimizer.step()
        optimizer.zero_grad()
