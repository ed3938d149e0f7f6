"""Attention's scores for relative positions: from a few for each query to one for each key."""

import torch
from torch import Tensor


class Band:
    """Where each query's entries by distance lie among its scores, so that none is spread out to a table of its own.

    The entries are for the keys from `nearest` frames after the query on. The last also serves all keys beyond.
    """

    def __init__(self, by_distance: Tensor, nearest: int) -> None:
        frames, distances = by_distance.shape[2:]
        places = torch.arange(frames, device=by_distance.device)
        keys = places[:, None] + nearest + torch.arange(distances, device=by_distance.device)
        self.keys = keys.clamp(0, frames - 1)
        self.is_inside = (self.keys == keys).to(by_distance.dtype)
        self.is_beyond = (places > keys[:, -1:]).to(by_distance.dtype)

    def spread(self, by_distance: Tensor) -> Tensor:
        """[clips, heads, frames, frames]. `gather` gives the same, but a GPU would add up its gradient in bf16."""
        beyond = by_distance[..., -1:] * self.is_beyond
        return beyond.scatter_add_(3, self.keys.expand_as(by_distance), by_distance * self.is_inside)

    def add(self, by_distance: Tensor, scores: Tensor) -> None:
        scores.scatter_add_(3, self.keys.expand_as(by_distance), by_distance * self.is_inside)
        scores.addcmul_(by_distance[..., -1:], self.is_beyond)

    def collect(self, grad_scores: Tensor, grad: Tensor) -> None:
        """The gradient of `add`. It uses up `grad_scores`."""
        torch.mul(grad_scores.gather(3, self.keys.expand_as(grad)), self.is_inside, out=grad)
        grad[..., -1] += grad_scores.mul_(self.is_beyond).sum(3)
