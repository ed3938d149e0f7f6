"""What the `parallel` key means for a job, and what it cannot go with."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import nn

from auricle.errors import InputError
from auricle.options import Options
from auricle.training.parallel.ranks import Ranks
from auricle.training.parallel.strategy import Parallel

log = logging.getLogger(__name__)

Stacks = Sequence[Sequence[nn.Module]]
#: These treat each number of a weight apart, so a rank can step its slice alone.
_ELEMENTWISE = ("AdamW", "Adam", "SGD", "NAdam", "RAdam", "Adamax", "Adagrad", "Adadelta", "RMSprop")


def will_shard(options: Options, ranks: Ranks) -> bool:
    return options.parallel == "fsdp" and ranks.are_launched


def choose_parallel(
    options: Options, modules: nn.Module, ranks: Ranks, precision: str, stacks: Callable[[], Stacks], optimizer: object
) -> Parallel:
    if options.parallel != "fsdp" or not (ranks.are_launched or options.mode == "train"):
        return Parallel(modules, ranks)
    layers = stacks()
    _check(options, layers, optimizer)  # also alone, so that a trial on a login node shows it
    if ranks.count_on_node == 1:
        log.warning("parallel=fsdp saves no memory with one rank on a node. Start several, with torchrun.")
    if not will_shard(options, ranks):
        return Parallel(modules, ranks)
    from auricle.training.parallel.sharded import Sharded

    return Sharded(modules, ranks, layers, precision)


def _check(options: Options, stacks: Stacks, optimizer: object) -> None:
    if not stacks:
        raise InputError(
            "parallel=fsdp needs a Brain with `layers_to_shard`, as wav2vec, bestrq, ctc and audio_llm have. "
            "Use --parallel=ddp."
        )
    if options.compile:
        raise InputError("parallel=fsdp does not work with compile. Set --compile=False, or use --parallel=ddp.")
    if options.precision == "fp16":
        raise InputError("parallel=fsdp does not work with fp16's loss scale. Use bf16 or fp32, or --parallel=ddp.")
    kind = getattr(optimizer, "func", optimizer)
    if not any(kind is getattr(torch.optim, name) for name in _ELEMENTWISE):
        raise InputError(
            f"parallel=fsdp leaves each rank a slice of each matrix, and {getattr(kind, '__name__', kind)} may need "
            f"them whole. Use --parallel=ddp, or --optimizer='!name:torch.optim.AdamW'. These work too: "
            f"{', '.join(_ELEMENTWISE[1:])}."
        )
