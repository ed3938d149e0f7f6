"""Encoder, any listener, projection and Llama decoder, on the sequence [audio][question][answer]."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

import auricle
from auricle.export import quiet_transformers
from auricle.nn import to_device
from auricle.training import digest

from ..midi import TICKS
from .encoders import Encoder
from .joint import JointScores
from .listener import Heard, Listener

Ids = Sequence[int]


class AudioLLM(nn.Module):
    def __init__(
        self,
        encoder: Encoder,
        decoder: Any,
        frame_stack: int,
        clock_seconds: float | None,
        listener: Listener | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.frame_stack = frame_stack
        self.clock_seconds = clock_seconds
        self.listener = listener
        self.projection = nn.Linear(frame_stack * (listener or encoder).width, decoder.config.hidden_size)
        self.dropout = nn.Dropout(0.0)
        self.encoder_is_frozen = False
        self.source_of_frozen: dict[str, str] = {}  # by part
        self.lora: dict[str, Any] | None = None  # peft's settings, if the decoder has an adapter
        self.compiled: Callable[[Tensor], Tensor] | None = None

    def train(self, mode: bool = True) -> "AudioLLM":
        super().train(mode)
        self.encoder.train(mode and not self.encoder_is_frozen)
        return self

    def left_to_sources(self) -> list[str]:
        """The frozen weights that checkpoints need not hold."""
        frozen = [name for name in self.state_dict() if name.partition(".")[0] in self.source_of_frozen]
        return [name for name in frozen if "lora_" not in name]

    def add_lora(self, settings: dict[str, Any]) -> None:
        peft = auricle.import_extra("peft", "llm")
        peft.inject_adapter_in_model(peft.LoraConfig(**settings), self.decoder)
        self.lora = settings

    @torch.no_grad()
    def merge_lora(self) -> None:
        """Leaves a plain decoder that computes the same."""
        for name, layer in list(self.decoder.named_modules()):
            if delta := getattr(layer, "get_delta_weight", None):
                layer.base_layer.weight = nn.Parameter(layer.base_layer.weight + delta("default"))
                self.decoder.set_submodule(name, layer.base_layer)
        self.decoder.requires_grad_()
        del self.decoder.peft_config
        self.lora = None

    def frozen_digest(self, part: str) -> str:
        """It notices a source that has changed."""
        weights = getattr(self, part).state_dict()
        return bytes(digest({name: weights[name] for name in weights if "lora_" not in name}).tolist()).hex()

    def listen(self, frames: list[Tensor]) -> Heard:
        """From the encoder's frames to those that the decoder reads."""
        return self.listener(frames) if self.listener else Heard(frames)

    def no_frames(self, clips: int) -> list[Tensor]:
        """For questions that are answered from their own text."""
        return [self.projection.weight.new_zeros(0, self.projection.in_features // self.frame_stack)] * clips

    def joint_scores(self, heard: Heard, weights: Sequence[float]) -> JointScores | None:
        """For `generate`, with CTC's weight in each clip's answer."""
        if heard.spelling is None or not any(weights):
            return None
        own = [row[: len(clip)] for row, clip in zip(heard.spelling, heard.frames, strict=True)]
        return JointScores(own, weights, self.decoder.config.bos_token_id, self.decoder.config.eos_token_id)

    def forward(self, frames: list[Tensor], questions: Sequence[Ids], answers: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """The logits and targets of the answers' tokens after the start, for all examples in one row.

        Padding comes only after an example's end, where causal attention never looks.
        """
        sequences = self._embed(
            frames, [[*question, *answer[:-1]] for question, answer in zip(questions, answers, strict=True)]
        )
        padded = pad_sequence(sequences, batch_first=True)
        hidden = (self.compiled or self.decode)(padded)
        ends = [row * padded.shape[1] + len(sequence) for row, sequence in enumerate(sequences)]
        places = [
            place for end, answer in zip(ends, answers, strict=True) for place in range(end - len(answer) + 1, end)
        ]
        targets = torch.tensor([token for answer in answers for token in answer[1:]])
        answering = hidden.flatten(0, 1).index_select(0, to_device(torch.tensor(places), hidden.device))
        return self.decoder.lm_head(answering).float(), to_device(targets, hidden.device)

    def log_probabilities(self, frames: Tensor, question: Ids, answers: Sequence[Ids]) -> Sequence[Tensor]:
        """Of each token, in several answers to one question about one clip."""
        logits, targets = self([frames] * len(answers), [question] * len(answers), answers)
        losses = F.cross_entropy(logits, targets, reduction="none").cpu()
        return (-losses).split([len(each) - 1 for each in answers])

    def decode(self, hidden: Tensor) -> Tensor:
        """Llama's layers. Its own `forward` waits for the device, to see whether the rows hold packed sequences."""
        llama = self.decoder.model
        if llama.config._attn_implementation != "sdpa":  # the one that is known to be causal with no mask
            return llama(inputs_embeds=hidden, use_cache=False).last_hidden_state
        rotations = llama.rotary_emb(hidden, torch.arange(hidden.shape[1], device=hidden.device)[None])
        for layer in llama.layers:
            hidden = layer(hidden, attention_mask=None, position_embeddings=rotations)
        return llama.norm(hidden)

    @torch.no_grad()
    def generate(
        self,
        frames: list[Tensor],
        questions: Sequence[Ids],
        limit: int,
        beam_size: int = 1,
        joint: JointScores | None = None,
        **sampling: Any,
    ) -> list[list[int]]:
        """Answers of at most `limit` tokens, with the end token if it came.

        With one beam and no `sampling`, they are greedy. Beams are ranked by their mean log probability a token.
        """
        from transformers import GenerationConfig

        start = self.decoder.config.bos_token_id
        end = self.decoder.config.eos_token_id
        prompts = self._embed(frames, [[*question, start] for question in questions])
        padded = pad_sequence(prompts, batch_first=True, padding_side="left")
        real = pad_sequence([prompt.new_ones(len(prompt)) for prompt in prompts], batch_first=True, padding_side="left")
        options = {"max_new_tokens": limit, "eos_token_id": end, "pad_token_id": end, "do_sample": bool(sampling)}
        with quiet_transformers():
            config = GenerationConfig(**options, **sampling, num_beams=beam_size, use_cache=True)
            given = {"inputs_embeds": padded, "attention_mask": real.long(), "generation_config": config}
            given["logits_processor"] = [joint] if joint else None
            rows = self.decoder.generate(**given, synced_gpus=False)  # the loop keeps sharded ranks in step
        return [row[: row.index(end) + 1] if end in row else row for row in rows.tolist()]

    def count_frames(self, seconds: float) -> int:
        return math.ceil((seconds * self.encoder.frames_per_second + 1) / self.frame_stack)

    def clock(self, seconds: Tensor) -> Tensor:
        """Sines and cosines of a time within the clip, in half of the decoder's channels."""
        assert self.clock_seconds is not None
        width = self.projection.out_features
        periods = torch.logspace(math.log10(8 / TICKS), math.log10(4 * self.clock_seconds), width // 4)
        angles = 2 * math.pi * seconds[:, None] / to_device(periods, seconds.device)
        return F.pad(torch.cat([angles.sin(), angles.cos()], 1), (0, width - 2 * len(periods)))

    def _embed(self, frames: list[Tensor], texts: Sequence[Ids]) -> list[Tensor]:
        stacked = [
            F.pad(clip, (0, 0, 0, -len(clip) % self.frame_stack)).reshape(-1, self.projection.in_features)
            for clip in frames
        ]
        audio = self.projection(self.dropout(torch.cat(stacked))).float()
        if self.clock_seconds and self.encoder.frames_per_second:
            places = torch.cat([torch.arange(len(clip), device=audio.device) for clip in stacked])
            audio = audio + self.clock((places + 0.5) * self.frame_stack / self.encoder.frames_per_second)
        ids = to_device(torch.tensor([token for text in texts for token in text]), audio.device)
        words = self.decoder.get_input_embeddings()(ids).split([len(text) for text in texts])
        return [torch.cat(parts) for parts in zip(audio.split([len(clip) for clip in stacked]), words, strict=True)]
