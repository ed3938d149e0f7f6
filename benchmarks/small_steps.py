"""Time a training step of best.yaml's head and of hubert's student, beside the same models in plain torch."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import Wav2Vec2BertConfig

import auricle
from auricle import devices
from auricle.commands.doctor.speed import matrix_rate
from auricle.config.command_line import load_settings
from auricle.encoders import Masks, encoder_of
from auricle.encoders.block_head import BlockHead, ConvBlock
from auricle.encoders.convnet import new_convnet
from auricle.nn.functional import overriding
from auricle.shipped import find_recipe
from benchmarks import turns

_SHAPES = ((8, 150), (6, 200), (4, 300), (2, 600))  # clips and frames: each is 24 s, as in both recipes
_TOKENS = 34


class Model(NamedTuple):
    weights: nn.Module
    first_layer: nn.Linear
    make_loss: Callable[[int, int], Callable[[], Tensor]]  # on a batch of so many clips and frames


def plain_block(block: ConvBlock, hidden: Tensor, valid: Tensor | None, rate: float) -> Tensor:
    gated = F.glu(block.gate(block.norms[0](hidden)))
    if valid is not None:
        gated = gated * valid[..., None]
    taps = block.depthwise.weight
    heard = F.conv1d(gated.mT, taps, block.depthwise.bias, padding=taps.shape[2] // 2, groups=len(taps)).mT
    hidden = hidden + F.dropout(block.mix(F.silu(block.norms[1](heard))), rate)
    return hidden + F.dropout(block.narrow(F.silu(block.widen(block.norms[2](hidden)))), rate)


def head(device: torch.device) -> Model:
    size = _values("ctc", "best")
    entries = {"ctc_head_blocks": size["head_blocks"], "ctc_head_width": size["head_width"]}
    entries |= {"ctc_head_layers": size["head_layers"], "final_dropout": size["head_dropout"]}
    model = BlockHead(Wav2Vec2BertConfig(vocab_size=_TOKENS, **entries)).to(device)

    def make_loss(clips: int, frames: int) -> Callable[[], Tensor]:
        stored = torch.randn(clips, frames, model.narrow.in_features, device=device)
        masks = Masks(stored[..., 0] > 0.3, stored[:, 0] > 0.5)
        valid = torch.ones_like(masks.frames)
        tokens = torch.randint(1, _TOKENS, (clips, frames // 5), device=device)

        def loss() -> Tensor:
            scores = model(stored, valid, masks).float().log_softmax(-1).transpose(0, 1)
            return F.ctc_loss(scores, tokens, [frames] * clips, [frames // 5] * clips)  # type: ignore[arg-type]

        return loss

    return Model(model, model.narrow, make_loss)


def student(device: torch.device) -> Model:
    size = _values("hubert", "small")
    encoder = encoder_of(new_convnet(size["hidden_size"], size["num_layers"], hidden_dropout=size["dropout"]))
    guess = nn.Linear(encoder.width, size["target_width"])
    weights = nn.ModuleList([encoder.model, guess]).to(device).train()

    def make_loss(clips: int, frames: int) -> Callable[[], Tensor]:
        waves = torch.randn(clips, encoder.shortest + (frames - 1) * encoder.hop, device=device)
        targets = torch.randn(clips, frames, guess.out_features, device=device)
        return lambda: -F.cosine_similarity(guess(encoder(waves)).float(), targets, dim=-1).mean()

    return Model(weights, encoder.body.projection, make_loss)


def _values(recipe: str, yaml: str) -> dict[str, Any]:
    return load_settings(f"hparams/{yaml}.yaml", find_recipe(recipe), []).values()


def compare(model: Model, precision: str, device: torch.device, rounds: int) -> dict[str, float]:
    """The seconds of a step: forward, backward and AdamW."""
    optimizer = torch.optim.AdamW(model.weights.parameters(), 1e-5, fused=True)
    losses = [model.make_loss(*shape) for shape in _SHAPES]

    def steps() -> None:
        for loss in losses:
            with devices.autocast(precision, device):
                total = loss()
            total.backward()
            optimizer.step()
            optimizer.zero_grad()

    def plain_steps() -> None:
        with ExitStack() as undo:
            for block in model.weights.modules():
                if isinstance(block, ConvBlock):
                    undo.enter_context(overriding(block, forward=partial(plain_block, block)))
            steps()

    seconds = turns.take_turns({"auricle": steps, "plain": plain_steps}, rounds, device)
    return {name: each / len(losses) for name, each in seconds.items()}


def flops_per_step(model: Model) -> float:
    """Of the linear layers: forward, and twice that backward. The model's input needs no gradient."""
    weights = sum(each.weight.numel() for each in model.weights.modules() if isinstance(each, nn.Linear))
    clips, frames = _SHAPES[0]
    return clips * frames * (6 * weights - 2 * model.first_layer.weight.numel())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    turns.add_options(parser, rounds=5)
    options = parser.parse_args()
    device = turns.set_up(options)
    print("| step | precision | ms | plain torch's ms | times as fast | share of the matrix rate |")
    print("|---|---|---|---|---|---|")
    for precision in dict.fromkeys([devices.choose_precision("auto", device), "fp32"]):
        rate = matrix_rate(device, precision)
        for name, build in (("best.yaml's head", head), ("hubert's student", student)):
            model = build(device)
            ours, theirs = compare(model, precision, device, options.rounds).values()
            share = flops_per_step(model) / ours / rate
            print(
                f"| {name} | {precision} | {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.2f} | {share:.0%} |"
            )


if __name__ == "__main__":
    auricle.run_script(main)
