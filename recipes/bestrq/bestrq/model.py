"""Building the encoder, new or from someone's weights, and what BEST-RQ adds to it."""

from typing import Any

from torch import Tensor, nn

import auricle
from auricle.encoders import encoder_of, load_encoder, new_conformer

from .targets import RandomQuantiser

_SPECTRUM_HOP = 160  # samples


def build_model(init_from: str | None, sizes: dict[str, Any], training: dict[str, Any], layers: int | None) -> Any:
    """`sizes` and `training` are entries of transformers' configs. The sizes only matter with no `init_from`."""
    # Any mask probability above 0 makes transformers create the mask embedding. Our masks do not read it.
    config: dict[str, Any] = training | {"mask_time_prob": 0.05}
    if init_from is None:
        from transformers import Wav2Vec2BertModel

        encoder = encoder_of(new_conformer(Wav2Vec2BertModel, sizes, **config))
    else:
        encoder = load_encoder(init_from, **config)
        auricle.log.info("The model's sizes are those of %s, not those in the YAML.", init_from)
    if layers is not None:
        encoder.keep_layers(layers, resets_norm=False)
    return encoder.model


class Head(nn.Module):
    """The quantiser, and the layer that guesses its codes. Checkpoints hold them, and the export does not."""

    def __init__(self, model: Any, codebooks: int, codebook_size: int, code_width: int, cepstra: int | None) -> None:
        super().__init__()
        encoder = encoder_of(model)
        stack, left_over = divmod(encoder.hop, _SPECTRUM_HOP)
        if left_over:
            raise auricle.InputError(
                f"This encoder gives a frame every {encoder.hop} samples, and BEST-RQ needs a multiple of "
                f"{_SPECTRUM_HOP}. Choose another init_from."
            )
        self.codebooks = codebooks
        self.quantiser = RandomQuantiser(stack, codebooks, codebook_size, code_width, cepstra)
        self.guess = nn.Linear(encoder.width, codebooks * codebook_size)

    def forward(self, frames: Tensor) -> Tensor:
        """[frames, codebooks, codes]"""
        return self.guess(frames).unflatten(1, (self.codebooks, -1))
