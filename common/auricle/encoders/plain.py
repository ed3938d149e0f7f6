"""transformers' own forward pass, for models that no fast path is tested to match."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

import torch
import torch.nn.functional as F
from torch import Tensor

from auricle.encoders.blocks import Masks, masked
from auricle.errors import InputError
from auricle.export.pretrained import Pretrained
from auricle.nn.functional import overriding

Pass = Callable[[Tensor, int | None, Masks | None], Tensor]
HOOKED = threading.RLock()  # held while a model has the hooks of one pass, which would hear another thread's too


def clip_by_clip(
    run: Pass, waves: Tensor, lengths: Tensor | None, layer: int | None, masks: Masks | None, count_frames: Callable
) -> Tensor:
    """Many of its layers let padding through, whatever mask they get, so it is never shown any."""
    if lengths is None:
        return run(waves, layer, masks)
    total = count_frames(waves.shape[1])
    clips = []
    for row, length in enumerate(lengths.tolist()):
        own = masks and Masks(masks.frames[row : row + 1], masks.channels[row : row + 1])
        frames = run(waves[row : row + 1, :length], layer, own)
        clips.append(F.pad(frames, (0, 0, 0, total - frames.shape[1])))
    return torch.cat(clips)


def forward(body: Pretrained, inputs: Tensor, layer: int | None, masks: Masks | None, drops_layers: bool) -> Tensor:
    """Hooks put the masks in before the Transformer, and take an inner layer's frames out."""
    layers = body.encoder.layers
    reduction = subsampling(body.config)
    is_inner = layer is not None and layer < len(layers)
    taken = []
    if is_inner and reduction > 1:
        raise InputError("This model's adapter changes the frame rate, so only its output can be used. Name no layer.")

    def hide(_: object, arguments: tuple) -> tuple:
        hidden, *others = arguments
        return (masked(hidden, masks and _fitted(masks, hidden, reduction), body), *others)

    with HOOKED, ExitStack() as undo:
        undo.enter_context(overriding(body.config, apply_spec_augment=False))
        if is_inner or not drops_layers:
            undo.enter_context(overriding(body.config, layerdrop=0.0))
        if getattr(body, "adapter", None) is not None:
            undo.enter_context(overriding(body.adapter, layerdrop=0.0))  # or the number of frames would be random
        for module in body.modules():
            if isinstance(module, torch.nn.BatchNorm1d):
                module.eval()  # one clip is too little for new statistics
        undo.enter_context(body.encoder.register_forward_pre_hook(hide))
        if is_inner:
            undo.enter_context(layers[layer].register_forward_pre_hook(lambda _, given: taken.append(given[0])))
        output = body(inputs).last_hidden_state
    return taken[0] if is_inner else output


def subsampling(config: Pretrained) -> int:
    """How many of the Transformer's frames make one of the output's. `add_adapter` appends strided layers."""
    return config.adapter_stride**config.num_adapter_layers if getattr(config, "add_adapter", False) else 1


def _fitted(masks: Masks, hidden: Tensor, reduction: int) -> Masks:
    """Masks are drawn for the output, which an adapter makes shorter and perhaps narrower."""
    frames = masks.frames.repeat_interleave(reduction, dim=1)
    (_, length, width) = hidden.shape
    return Masks(
        F.pad(frames, (0, length - frames.shape[1])), F.pad(masks.channels, (0, width - masks.channels.shape[1]))
    )
