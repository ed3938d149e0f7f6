"""Is pre-training helping? Train a small CTC head on frozen features of labelled audio, and score it.

A small recogniser that learns from the same audio with no pre-training at all is the mark to beat.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from auricle.data.probe_clips import probe_clips
from auricle.encoders import Masks, SpeechEncoder, encoder_of, new_convnet
from auricle.errors import AudioError, InputError
from auricle.nn.masking import SpanMask
from auricle.options import PretrainingOptions
from auricle.progress import progress_bar
from auricle.seeds import derive_rng, derive_seed, seed_globals
from auricle.text import Spelling, TextRules, Vocabulary, error_rates, frames_needed
from auricle.training.optim.heads import fit_head

log = logging.getLogger(__name__)

_HEAD_WIDTH = 128
_HEAD_KERNEL = 9
_FRAMES_PER_STEP = 1000
_BLANK_BIAS = 5.0  # or the head spends its few updates on learning that most frames are blanks
_SCRATCH_SIZES = {"hidden_size": 96, "num_hidden_layers": 3}
_SCRATCH_EFFORT = 3  # times the head's updates, as it has all to learn
_SCRATCH_MASKING = SpanMask(0.3, 4)


class NoLabels(InputError):
    """There is nothing for a probe to train on, or nothing to score it on."""


class Example(NamedTuple):
    wave: Tensor
    text: str


class Probe:
    """The head starts from the same weights and sees the same batches each time: only the features differ."""

    def __init__(self, hparams: Mapping[str, object], encoder: SpeechEncoder) -> None:
        options = PretrainingOptions(hparams)
        self.encoder = encoder
        self.layer = options.probe_layer
        self.steps = options.probe_steps
        if (self.layer or 0) > encoder.depth:
            raise InputError(f"probe_layer={self.layer}: the model has layers 0 to {encoder.depth}.")
        clips = probe_clips(hparams)
        rules = Spelling(clip.labels["wrd"] for clip in clips).apply(TextRules())
        self.examples: dict[str, list[Example]] = {"train": [], "valid": []}
        seconds_left = {"train": 60 * options.probe_minutes, "valid": 15 * options.probe_minutes, "test": 0}
        for clip in clips:
            text = rules(clip.labels["wrd"]) if seconds_left[clip.split] > 0 else ""
            if 0 < frames_needed(text) < encoder.count_frames(int(clip.duration * encoder.sample_rate)):
                with suppress(AudioError):
                    wave = encoder.prepare(clip.read(encoder.sample_rate))
                    self.examples[clip.split].append(Example(torch.from_numpy(wave), text))
                    seconds_left[clip.split] -= clip.duration
        if not all(self.examples.values()):
            raise NoLabels(
                f"probe_folder {options.probe_folder} needs clips of up to 40 s with transcripts, some to train on "
                "and some to score. Give a folder that the CTC recipe can read."
            )
        self.vocabulary = Vocabulary.of("".join(example.text for example in self.examples["train"]))
        log.info("The probe trains on %d clips and is scored on %d.", *map(len, self.examples.values()))

    def identity(self) -> str:
        """Probes that share it have the same clips and effort."""
        clips = [[(len(each.wave), each.text) for each in own] for own in self.examples.values()]
        return f"{derive_seed(self.steps, ascii(clips)):x}"

    @torch.no_grad()
    def character_error_rate(self, device: str, check_stop: Callable[[], None]) -> float:
        features = {split: list[Tensor]() for split in self.examples}
        for split, examples in self.examples.items():
            for example in progress_bar("Probing", len(examples), "clip", transient=True, iterable=examples):
                check_stop()
                frames = self.encoder(example.wave[None].to(device), layer=self.layer)[0]
                features[split].append(F.layer_norm(frames, frames.shape[1:]))

        seed_globals("probe")
        listen = nn.Conv1d(self.encoder.width, _HEAD_WIDTH, _HEAD_KERNEL, padding="same")
        spell = nn.Conv1d(_HEAD_WIDTH, len(self.vocabulary), 1)
        assert spell.bias is not None
        spell.bias[self.vocabulary.blank] += _BLANK_BIAS
        head = nn.Sequential(listen, nn.GELU(), spell).to(device)

        def logits_of(rows: Sequence[int]) -> Tensor:
            return head(pad_sequence([features["train"][row] for row in rows], batch_first=True).mT).mT

        counts = [len(each) for each in features["train"]]
        fit_head(head, self._losses(logits_of, counts, check_stop), self.steps, lr=3e-3)
        return self._error_rate(head(each.T).T for each in features["valid"])

    @torch.no_grad()
    def error_rate_from_scratch(self, device: str, check_stop: Callable[[], None]) -> float:
        """That of a small recogniser with random first weights, all of which learn from the probe's own clips."""
        seed_globals("probe")
        model = new_convnet(**_SCRATCH_SIZES, vocab_size=len(self.vocabulary)).to(device)
        model.lm_head.bias[self.vocabulary.blank] += _BLANK_BIAS
        encoder = encoder_of(model)
        waves = {
            split: [F.pad(each.wave, (0, max(0, encoder.shortest - len(each.wave)))) for each in examples]
            for split, examples in self.examples.items()
        }
        rng = derive_rng("probe", "masks")

        def logits_of(rows: Sequence[int]) -> Tensor:
            padded = pad_sequence([waves["train"][row] for row in rows], batch_first=True).to(device)
            lengths = torch.tensor([len(waves["train"][row]) for row in rows], device=device)
            spans = np.stack([_SCRATCH_MASKING(encoder.count_frames(padded.shape[1]), rng) for _ in rows])
            hidden = torch.from_numpy(spans).to(device)
            masks = Masks(hidden, hidden.new_zeros(len(rows), encoder.width))
            return encoder.head(encoder(padded, lengths, masks=masks))

        frames = [encoder.count_frames(len(wave)) for wave in waves["train"]]
        log.info("Training a small recogniser from scratch on the probe's clips, to compare with.")
        fit_head(model, self._losses(logits_of, frames, check_stop), _SCRATCH_EFFORT * self.steps, lr=5e-3)
        return self._error_rate(encoder.head(encoder(wave[None].to(device)))[0] for wave in waves["valid"])

    def _error_rate(self, logits: Iterable[Tensor]) -> float:
        """From [frames, tokens] for each scored clip."""
        guesses = [self.vocabulary.decode(each.argmax(-1).tolist()) for each in logits]
        return error_rates([example.text for example in self.examples["valid"]], guesses)["cer"]

    def _losses(
        self, logits_of: Callable[[Sequence[int]], Tensor], frames: list[int], check_stop: Callable[[], None]
    ) -> Callable[[], Tensor]:
        """`logits_of` gives [clips, frames, tokens] for some of the training clips, which have so many `frames`."""
        targets = [torch.tensor(self.vocabulary.encode(example.text)) for example in self.examples["train"]]
        clips = max(2, _FRAMES_PER_STEP * len(frames) // sum(frames))
        rng = derive_rng("probe")

        def next_loss() -> Tensor:
            check_stop()
            chosen = rng.integers(len(frames), size=clips).tolist()
            log_probs = logits_of(chosen).transpose(0, 1).log_softmax(-1)
            wanted = torch.cat([targets[row] for row in chosen]).to(log_probs.device)
            counts = [frames[row] for row in chosen], [len(targets[row]) for row in chosen]
            # The recogniser from scratch may have fewer frames than the encoder that the clips were chosen for.
            return F.ctc_loss(log_probs, wanted, *counts, zero_infinity=True)  # type: ignore[arg-type]

        return next_loss
