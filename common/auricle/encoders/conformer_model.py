"""Wav2Vec2-BERT with a head of blocks. transformers has no such class."""

from transformers import Wav2Vec2BertConfig, Wav2Vec2BertForCTC

from auricle.encoders.block_head import BlockHead


class Wav2Vec2BertBlocksForCTC(Wav2Vec2BertForCTC):
    """It only holds the weights. `Conformer` runs it."""

    def __init__(self, config: Wav2Vec2BertConfig) -> None:
        super().__init__(config)
        self.lm_head = BlockHead(config)
        self.post_init()
