"""A ConvNet's config and weights, in the form that transformers saves and loads. `ConvNet` runs them."""

import torch
from torch import nn
from transformers import PretrainedConfig, PreTrainedModel

from auricle.encoders.block_head import ConvBlock
from auricle.encoders.convnet import BANDS, MODEL_TYPE, STACK


class ConvNetConfig(PretrainedConfig):
    model_type = MODEL_TYPE

    def __init__(
        self,
        hidden_size: int = 256,
        num_hidden_layers: int = 6,
        hidden_dropout: float = 0.0,
        layerdrop: float = 0.0,
        vocab_size: int | None = None,
        pad_token_id: int | None = None,
        **more: object,
    ) -> None:
        super().__init__(**more)
        self.hidden_size = hidden_size
        self.num_hidden_layers = num_hidden_layers
        self.hidden_dropout = hidden_dropout
        self.layerdrop = layerdrop
        self.vocab_size = vocab_size
        self.pad_token_id = pad_token_id
        self.do_stable_layer_norm = True  # wav2vec 2.0's name for a norm before each block, and one after the last


class _Weights(PreTrainedModel):
    config_class = ConvNetConfig
    base_model_prefix = "convnet"

    def _init_weights(self, module: nn.Module) -> None:
        """torch's own first weights."""
        if isinstance(module, nn.Linear | nn.Conv1d | nn.LayerNorm):
            module.reset_parameters()


class ConvNetModel(_Weights):
    def __init__(self, config: ConvNetConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.projection = nn.Linear(STACK * BANDS, width)
        self.masked_spec_embed = nn.Parameter(torch.rand(width) - 0.5)
        layers = nn.ModuleList(ConvBlock(width) for _ in range(config.num_hidden_layers))
        self.encoder = nn.ModuleDict({"layers": layers, "layer_norm": nn.LayerNorm(width)})
        self.post_init()


class ConvNetForCTC(_Weights):
    def __init__(self, config: ConvNetConfig) -> None:
        super().__init__(config)
        assert config.vocab_size
        self.convnet = ConvNetModel(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size)
        self.post_init()
