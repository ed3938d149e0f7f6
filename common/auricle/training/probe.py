"""Is pre-training helping? Train a small CTC head on frozen features of labelled audio, and score it."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.data.probe_clips import probe_clips
from auricle.encoders import SpeechEncoder
from auricle.errors import AudioError, InputError
from auricle.options import PretrainingOptions
from auricle.progress import progress_bar
from auricle.seeds import derive_rng, seed_globals
from auricle.text import Spelling, TextRules, Vocabulary, error_rates, frames_needed
from auricle.training.optim.heads import fit_head

log = logging.getLogger(__name__)

_HEAD_WIDTH = 128
_HEAD_KERNEL = 9
_FRAMES_PER_STEP = 1000
_BLANK_BIAS = 5.0  # or the head spends its few updates on learning that most frames are blanks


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
        fit_head(head, self._losses(head, features["train"], check_stop), self.steps, lr=3e-3)
        guesses = [self.vocabulary.decode(head(frames.T).argmax(0).tolist()) for frames in features["valid"]]
        return error_rates([example.text for example in self.examples["valid"]], guesses)["cer"]

    def _losses(self, head: nn.Module, features: list[Tensor], check_stop: Callable[[], None]) -> Callable[[], Tensor]:
        targets = [torch.tensor(self.vocabulary.encode(example.text)) for example in self.examples["train"]]
        clips = max(2, _FRAMES_PER_STEP * len(features) // sum(map(len, features)))
        rng = derive_rng("probe")

        def next_loss() -> Tensor:
            check_stop()
            chosen = rng.integers(len(features), size=clips)
            padded = nn.utils.rnn.pad_sequence([features[i] for i in chosen], batch_first=True)
            log_probs = head(padded.mT).permute(2, 0, 1).log_softmax(-1)
            frames, letters = ([len(each[i]) for i in chosen] for each in (features, targets))
            wanted = torch.cat([targets[i] for i in chosen]).to(padded.device)
            return F.ctc_loss(log_probs, wanted, frames, letters)  # type: ignore[arg-type]

        return next_loss
