"""From a teacher's features to targets. Each kind is fitted once, before training, and scores the student's guesses."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import auricle


class Targets(nn.Module):
    """It turns the first `features` of each of a teacher's rows into `width` values. A recogniser's logits stay."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.features = features
        self.width = width

    def fit(self, frames: Tensor) -> None:
        """On a sample of the teacher's [frames, features]."""
        raise NotImplementedError

    def reduce(self, frames: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):  # rounding would move frames between clusters
            return torch.cat([self.reduce(rows[..., : self.features]), rows[..., self.features :]], dim=-1)


class Components(Targets):
    """The teacher's own frames: standardised, and reduced to their first principal components."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__(features, min(width, features))
        self.means = nn.Buffer(torch.zeros(features))
        self.axes = nn.Buffer(torch.zeros(features, self.width))

    def fit(self, frames: Tensor) -> None:
        """Each component is divided by the root of its deviation: the first still count most, but do not decide all."""
        self.means.copy_(frames.mean(0))
        gains = (frames.var(0, correction=0) + 1e-8).rsqrt()
        standardised = (frames - self.means) * gains
        variances, axes = torch.linalg.eigh(standardised.T @ standardised / len(frames))
        variances = variances.flip(0)[: self.width].clamp(min=1e-4)
        self.axes.copy_(gains[:, None] * axes.flip(1)[:, : self.width] / variances**0.25)

    def reduce(self, frames: Tensor) -> Tensor:
        return (frames - self.means) @ self.axes


class Clusters(Targets):
    """The number of the nearest k-means centre."""

    def __init__(self, features: int, count: int) -> None:
        super().__init__(features, 1)
        self.centres = nn.Buffer(torch.zeros(count, features))

    def fit(self, frames: Tensor) -> None:
        from sklearn.cluster import MiniBatchKMeans

        count = len(self.centres)
        if len(frames) < count:
            raise auricle.InputError(
                f"{len(frames)} frames are too few for clusters={count}. Lower that, or add audio and fit_minutes."
            )
        means = MiniBatchKMeans(count, batch_size=10_000, max_no_improvement=30, n_init=3, random_state=0)
        self.centres.copy_(torch.from_numpy(np.asarray(means.fit(frames.numpy()).cluster_centers_)))

    def reduce(self, frames: Tensor) -> Tensor:
        return (2 * frames @ self.centres.T - self.centres.square().sum(1)).argmax(-1, keepdim=True).float()


class FrameHead(nn.Linear):
    """It guesses `Components`. A frame's loss is one minus the cosine."""

    def score(self, frames: Tensor, targets: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Each frame's loss, and other figures by name."""
        guesses = self(frames)[..., : targets.shape[-1]]  # a narrow teacher has fewer components
        cosines = (F.normalize(guesses.float(), dim=-1) * F.normalize(targets.float(), dim=-1)).sum(-1)
        return 1 - cosines, {}


class ClusterHead(nn.Linear):
    """It guesses `Clusters`, by the cosines between its output and a learnt vector for each."""

    def __init__(self, inputs: int, width: int, count: int, temperature: float) -> None:
        super().__init__(inputs, width)
        self.vectors = nn.Parameter(torch.randn(count, width))
        self.temperature = temperature

    def score(self, frames: Tensor, targets: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        cosines = F.normalize(self(frames), dim=-1) @ F.normalize(self.vectors, dim=-1).T
        logits = cosines.float() / self.temperature
        clusters = targets[..., 0].long()
        losses = F.cross_entropy(logits.flatten(0, 1), clusters.flatten(), reduction="none").view_as(clusters)
        return losses, {"accuracy": logits.argmax(-1) == clusters}


def divergences(logits: Tensor, teachers: Tensor) -> Tensor:
    """Each frame's KL divergence from a recogniser's distribution over the tokens."""
    ours = logits.float().log_softmax(-1)
    return F.kl_div(ours, teachers.log_softmax(-1), reduction="none", log_target=True).sum(-1)
