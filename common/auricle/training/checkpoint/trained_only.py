"""Checkpoints without the frozen weights that a source gives again at each start."""

from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor, nn

from auricle.nn.digests import digest

_DIGEST = "frozen_digest"


class TrainedOnly:
    """A recoverable in a module's place. A digest stands in for what is `left_out`, and notices another source."""

    def __init__(self, module: nn.Module, left_out: Iterable[str], sources: Sequence[str]) -> None:
        self.module = module
        self.left_out = set(left_out)
        self.sources = list(sources)
        self.digest = digest(self._frozen())

    def state_dict(self) -> dict[str, Tensor]:
        state = self.module.state_dict()
        return {name: state[name] for name in state if name not in self.left_out} | {_DIGEST: self.digest}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if not state[_DIGEST].equal(self.digest):
            sources = " and ".join(self.sources)
            raise ValueError(f"the frozen weights that {sources} gives now are not those that it was trained with")
        self.module.load_state_dict({name: state[name] for name in state if name != _DIGEST} | self._frozen())

    def _frozen(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.module.state_dict().items() if name in self.left_out}
