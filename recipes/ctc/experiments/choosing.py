#!/usr/bin/env python3
"""Which clips are most worth transcribing? A pool's own transcripts stand in for a person's answers.

python recipes/ctc/experiments/choosing.py 1h.csv valid.csv

A small head on Whisper's frozen encoder learns from ten random minutes. Each way of choosing adds ten more, and a new
head learns from the twenty. The tables need the columns wav, text and speaker.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
import torch
from torch import nn

import auricle
from auricle.text import Vocabulary, error_rates
from auricle.training import fit_head
from ctc.spread import Candidate, spread

SECONDS = 600
STEPS = 500
BATCH = 12


class Example(NamedTuple):
    frames: torch.Tensor  # two of the encoder's side by side
    text: str
    speaker: str

    @property
    def seconds(self) -> float:
        return len(self.frames) / 25


def read_examples(table: Path, encoder: auricle.Model) -> list[Example]:
    rows = pandas.read_csv(table, keep_default_na=False)
    embedded: list[np.ndarray] = encoder.embed([table.parent / wav for wav in rows.wav], layer=3)
    examples: list[Example] = []
    for row, frames in zip(rows.itertuples(), embedded, strict=True):
        normalised = nn.functional.instance_norm(torch.from_numpy(frames).T[None])[0].T
        examples.append(
            Example(normalised[: len(frames) // 2 * 2].reshape(len(frames) // 2, -1), row.text, row.speaker)
        )
    return examples


def listen(head: nn.Module, batch: list[Example]) -> torch.Tensor:
    """[clips, tokens, frames]"""
    return head(nn.utils.rnn.pad_sequence([each.frames for each in batch], batch_first=True).mT).log_softmax(1)


def train(examples: list[Example], vocabulary: Vocabulary, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    layers = [nn.Conv1d(examples[0].frames.shape[1], 128, 1), nn.GELU(), nn.Dropout(0.25)]
    layers += [nn.Conv1d(128, 128, 5, padding=2), nn.GELU(), nn.Dropout(0.25), nn.Conv1d(128, len(vocabulary), 1)]
    head = nn.Sequential(*layers)

    def next_loss() -> torch.Tensor:
        batch = [examples[at] for at in torch.randperm(len(examples))[:BATCH]]
        targets = torch.tensor([token for each in batch for token in vocabulary.encode(each.text)])
        frames, letters = torch.tensor([(len(each.frames), len(each.text)) for each in batch]).T
        scores = listen(head, batch).permute(2, 0, 1)
        return nn.functional.ctc_loss(scores, targets, frames, letters, zero_infinity=True)

    fit_head(head, next_loss, STEPS, lr=4e-3)
    return head.eval().requires_grad_(False)


def confidence(head: nn.Module, example: Example) -> float:
    """The mean probability of the characters that it writes."""
    scores, tokens = listen(head, [example])[0].max(0)
    return float(scores[tokens != 0].exp().mean().nan_to_num())


def first_minutes(examples: list[Example]) -> list[Example]:
    return examples[: np.cumsum([each.seconds for each in examples]).searchsorted(SECONDS) + 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pool", type=Path)
    parser.add_argument("valid", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    encoder = auricle.load("openai/whisper-tiny", num_threads=1)
    examples = read_examples(options.pool, encoder)
    valid = read_examples(options.valid, encoder)
    vocabulary = Vocabulary.of("".join(each.text for each in examples))

    def error_rate(head: nn.Module) -> float:
        guesses = [vocabulary.decode(listen(head, [each])[0].argmax(0).tolist()) for each in valid]
        return error_rates([each.text for each in valid], guesses)["cer"]

    rates = []
    for seed in range(options.seeds):
        shuffled = [examples[at] for at in np.random.default_rng(seed).permutation(len(examples))]
        known = first_minutes(shuffled)
        pool = shuffled[len(known) :]
        head = train(known, vocabulary, seed)
        candidates = [Candidate("", each.speaker, each.seconds) for each in pool]
        choices = {
            "random": first_minutes(pool),
            "least confident": first_minutes(sorted(pool, key=lambda each: confidence(head, each))),
            "spread over speakers": [pool[at] for at in spread(candidates, SECONDS)],
        }
        rates.append({"none": error_rate(head)})
        rates[-1] |= {name: error_rate(train(known + more, vocabulary, seed)) for name, more in choices.items()}
    print(pandas.DataFrame(rates).round(4).to_string())
    print(pandas.DataFrame(rates).mean().round(4).to_string())


if __name__ == "__main__":
    auricle.run_script(main)
