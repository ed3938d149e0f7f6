#!/usr/bin/env python3
"""Train an audio encoder and a Llama decoder to answer questions about speech, sounds and music.

python recipes/audio_llm/train.py hparams/recognition.yaml --data_folder=/my/LibriSpeech
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from speechbrain import Stage

import auricle
from audio_llm_build import KIND, describe
from audio_llm_examples import Examples
from audio_llm_metrics import score_answers
from audio_llm_prepare import SET_KEYS, prepare
from auricle.data import ListBatch, data_sets, mix, read_label
from auricle.encoders import merged_weights
from auricle.export import save_export
from auricle.nn import recomputed
from auricle.training import TrainedOnly


class Answer(auricle.StepBrain):
    free_keys = frozenset({"train_sample_size", "valid_sample_size", "cache_folder"})
    data_keys = frozenset({"datasets", "shuffle_audio", "normalise_captions", *SET_KEYS})

    def setup(self) -> None:
        hparams = self.hparams
        self.model, self.tokens = self.modules["model"], hparams.tokens
        self.train_sample: auricle.Dataset | None = None
        self.scoring = ""
        self.check_lengths()
        if left_out := self.model.left_to_sources():
            sources = sorted(set(self.model.source_of_frozen.values()))
            self.checkpointer.add_recoverable("model", TrainedOnly(self.model, left_out, sources))
        for package in ("sacrebleu", "mir_eval"):  # not only at the first validation
            auricle.import_extra(package, "llm")
        self.model.compiled = self.compiled(self.model.decode)
        if hparams.gradient_checkpointing:
            self.model.encoder.gradient_checkpointing = True
            for layer in self.model.decoder.model.layers:
                layer.forward = partial(recomputed, True, layer.forward)

    def layers_to_shard(self) -> list[list[torch.nn.Module]]:
        encoder = [] if self.hparams.cache else self.model.encoder.layers_to_shard()  # the cache encodes in fp32
        return [encoder, list(self.model.decoder.model.layers)]

    def before_training(self, train_set: auricle.Dataset, valid_set: auricle.Dataset | None) -> None:
        if self.hparams.train_sample_size:
            self.train_sample = train_set.sample(self.hparams.train_sample_size)

    def check_lengths(self) -> None:
        hparams, model = self.hparams, self.model
        seconds = max(hparams.clip_seconds, hparams.piano_seconds if model.clock_seconds else 0)
        if seconds > model.encoder.max_seconds:
            raise auricle.InputError(f"This encoder hears {model.encoder.max_seconds:g} s at most. Lower clip_seconds.")
        needed = model.count_frames(seconds) + hparams.max_question_tokens + hparams.max_answer_tokens
        if needed > (context := model.decoder.config.max_position_embeddings):
            raise auricle.InputError(
                f"{seconds:g} s of audio, a question and an answer can take {needed} positions, and the decoder has "
                f"{context}. Raise frame_stack or context, or lower clip_seconds or max_answer_tokens."
            )

    def compute_forward(self, batch: Any, stage: Stage) -> list[torch.Tensor]:
        if self.hparams.cache is not None:
            return list(map(self.hparams.cache.frames, batch.audio, batch.cache_key))
        return self.model.encoder(batch.audio)

    def compute_objectives(self, frames: list[torch.Tensor], batch: Any, stage: Stage) -> auricle.Loss:
        logits, targets = self.model(frames, batch.question, batch.answer)
        stats: dict[str, Any] = {"token_accuracy": (logits.argmax(1) == targets).sum()}
        records = []
        if stage != Stage.TRAIN:
            answers = self.model.generate(frames, batch.question, self.hparams.max_answer_tokens)
            stats["unfinished_share"] = (sum(ids[-1] != self.tokens.end for ids in answers), len(answers))
            for facts, ids in zip(batch.facts, answers, strict=True):
                said = " ".join(self.tokens.pieces(ids)) if facts["task"] == "piano" else self.tokens.decode(ids)
                records.append(facts | {"answer": said})
        return auricle.Loss(F.cross_entropy(logits, targets, reduction="sum"), len(targets), stats, records)

    def evaluate(self, dataset: auricle.Dataset, stage: Stage = Stage.TEST) -> dict[str, float]:
        """Validation also scores a fixed part of the training set, which shows overfitting."""
        seen = {}
        if stage == Stage.VALID and self.train_sample is not None:
            self.scoring = "train"
            seen = {f"train_{name}": value for name, value in super().evaluate(self.train_sample, stage).items()}
        self.scoring = stage.name.lower()
        count = self.hparams.valid_sample_size if stage == Stage.VALID else None
        return super().evaluate(dataset.sample(count), stage) | seen

    def summarise(self, stage: Stage, metrics: dict[str, float], records: list[Any]) -> dict[str, float]:
        for name in ["", *(sorted({each["set"] for each in records}) if self.hparams.datasets else [])]:
            chosen = [each for each in records if name in ("", each["set"])]  # "" is all sets together
            scores = score_answers(chosen, self.tokens.spelling)
            metrics |= {f"{name}/{key}".lstrip("/").lower(): value for key, value in scores.items()}
        rows = [{key: each[key] for key in ("id", "question", "references", "answer")} for each in records]
        lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        self.outputs.write_text(f"answers_{self.scoring}.jsonl", lines)
        if self.scoring != "train":
            sample = rows[:: max(1, len(rows) // 20)]
            self.log_table(f"Answers ({self.scoring})", (row | {"references": row["references"][0]} for row in sample))
        return metrics

    def export(self, folder: Path) -> None:
        manifest, questions = Path(self.hparams.manifest_folder, "train.csv"), dict[str, str]()
        for _, task, asked in read_label(manifest, "task", "questions"):
            questions |= dict.fromkeys(json.loads(asked), task) if len(questions) < 100 or task == "piano" else {}
        limits = {key: getattr(self.hparams, key) for key in ("clip_seconds", "piano_seconds", "max_answer_tokens")}
        card = (
            f"# An audio LLM, trained with Auricle\n\nUpdates: {self.step}. Tasks: "
            f"{', '.join(sorted(set(questions.values())))}. Use it with `ask.py` of the audio_llm recipe. "
            "`config.json` lists questions that it was trained on."
        )
        save_export(
            folder, KIND, merged_weights(self.model), describe(self.model) | limits | {"questions": questions}, card
        )
        self.tokens.save(folder)

    def card_entries(self) -> dict[str, object]:
        return {"pipeline_tag": "audio-text-to-text"}


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    examples, sets = Examples(hparams), data_sets(hparams, SET_KEYS)
    datasets = auricle.load_datasets(hparams, examples, ListBatch)
    if hparams["shuffle_audio"]:
        for split in datasets.keys() - {"train"}:
            examples.shuffle_audio(datasets[split])
    return mix(datasets, sets)


if __name__ == "__main__":
    auricle.main(Answer, prepare, dataio_prepare)
