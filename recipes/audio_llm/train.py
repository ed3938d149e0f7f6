#!/usr/bin/env python3
"""Train an audio encoder and a Llama decoder to answer questions about speech, sounds and music.

python recipes/audio_llm/train.py hparams/recognition.yaml --data_folder=/my/LibriSpeech
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from speechbrain import Stage

import auricle
from audio_llm.data.examples import Examples, with_and_without_audio, with_shuffled_audio
from audio_llm.data.prepare import SET_KEYS, prepare
from audio_llm.export import export_model
from audio_llm.network.encoders import own_export
from audio_llm.network.listener import Heard
from audio_llm.scoring.metrics import Record, Spell
from audio_llm.scoring.report import answer_cards, baseline_rows
from audio_llm.scoring.scores import Scores
from audio_llm.scoring.verdict import judge_listening
from audio_llm.tasks import TRANSCRIBING
from audio_llm.translation import Memory, Translator, is_read
from auricle.data import ListBatch, data_sets, mix
from auricle.nn import recomputed
from auricle.reporting import Verdict, save_sounds
from auricle.text import Spelling, TextRules
from auricle.training import TrainedOnly

_CLIPS_FOR_STATISTICS = 200


class Answer(auricle.StepBrain):
    def setup(self) -> None:
        hparams = self.hparams
        self.model = self.modules["model"]
        self.tokens = hparams.tokens
        self.train_sample: auricle.Dataset | None = None
        self.scoring = ""
        self.beam_size = 1
        self.shuffled_records: list[Any] = []
        self.stores_outputs = hparams.cache is not None and hparams.cache.is_filled_ahead
        self.translator: Translator | None = None
        if hparams.translate_from == "transcript":
            memory = Memory.of_run(hparams.this_run, hparams.init_from)
            self.translator = Translator(self.model, self.tokens, memory, hparams.max_answer_tokens)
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
        if self.translator:
            raise auricle.InputError("With translate_from=transcript, ranks take different paths. Use --parallel=ddp.")
        encoder = (
            [] if self.hparams.cache is not None else self.model.encoder.layers_to_shard()
        )  # the cache encodes in fp32
        return [encoder, list(self.model.decoder.model.layers)]

    def before_reading(self, datasets: dict[str, auricle.Dataset]) -> None:
        if self.hparams.cache is not None:
            used = [each for split, each in datasets.items() if split != "train" or self.hparams.this_run.trains]
            self.hparams.cache.fill(self, used)

    def before_training(self, train_set: auricle.Dataset, valid_set: auricle.Dataset | None) -> None:
        hparams = self.hparams
        if hparams.train_sample_size:
            self.train_sample = train_set.sample(hparams.train_sample_size)
        if self.model.listener and not (hparams.this_run.has_begun or own_export(hparams.init_from)):
            sample = self.collect_records(train_set.sample(_CLIPS_FOR_STATISTICS), self.some_frames, "statistics")
            self.model.listener.head.standardise_by(torch.cat(sample))

    def some_frames(self, batch: Any) -> list[torch.Tensor]:
        return [clip[:: 1 + len(clip) // 200].float().cpu() for clip in self.encode(batch)]

    def validates_at(self, step: int) -> bool:
        return (self.hparams.validate_at_start and step == 0) or super().validates_at(step)

    def before_scoring(self, datasets: dict[str, auricle.Dataset]) -> bool:
        """Validation in training is greedy, which is faster, so beams outdate it."""
        hparams = self.hparams
        if self.step == 0 and hparams.checkpoint == "best" and hparams.mode == "train" and hparams.max_steps:
            auricle.log.warning(
                "No validation beat that of step 0 in %s, so the model from before the training is tested and "
                "exported. Train for longer, or add --checkpoint=last.",
                hparams.best_metric,
            )
        self.beam_size = hparams.beam_size
        return self.beam_size > 1

    def check_lengths(self) -> None:
        hparams = self.hparams
        model = self.model
        seconds = max(hparams.clip_seconds, hparams.piano_seconds if model.clock_seconds else 0)
        if seconds > model.encoder.max_seconds:
            raise auricle.InputError(f"This encoder hears {model.encoder.max_seconds:g} s at most. Lower clip_seconds.")
        needed = model.count_frames(seconds) + hparams.max_question_tokens + hparams.max_answer_tokens
        if needed > (context := model.decoder.config.max_position_embeddings):
            raise auricle.InputError(
                f"{seconds:g} s of audio, a question and an answer can take {needed} positions, and the decoder has "
                f"{context}. Raise frame_stack or context, or lower clip_seconds or max_answer_tokens."
            )

    def encode(self, batch: Any) -> list[torch.Tensor]:
        if self.hparams.cache is not None:
            return list(map(self.hparams.cache.frames, batch.audio, batch.cache_key))
        return self.model.encoder(batch.audio)

    def compute_loss(self, batch: Any, stage: Stage) -> auricle.Loss:
        first, *rest = map(partial(super().compute_loss, stage=stage), with_and_without_audio(batch))
        return sum(rest, first)

    def compute_forward(self, batch: Any, stage: Stage) -> Heard:
        if batch.audio[0] is None:
            return Heard(self.model.no_frames(len(batch)))
        return self.model.listen(self.encode(batch))

    def compute_objectives(self, heard: Heard, batch: Any, stage: Stage) -> auricle.Loss:
        tasks = [facts["task"] for facts in batch.facts]
        frames = [clip[:0] if self.reads(task) else clip for clip, task in zip(heard.frames, tasks, strict=True)]
        logits, targets = self.model(frames, batch.question, batch.answer)
        total = F.cross_entropy(logits, targets, reduction="sum")
        stats: dict[str, Any] = {"token_accuracy": (logits.argmax(1) == targets).sum()}
        if heard.spelling is not None:
            spoken = [
                ids[1:-1] if task == TRANSCRIBING else None for ids, task in zip(batch.answer, tasks, strict=True)
            ]
            ctc_loss = self.model.listener.loss(heard, spoken)
            total = total + self.hparams.ctc_loss_weight * ctc_loss
            stats["ctc_loss"] = ctc_loss.detach()
        records = []
        if stage != Stage.TRAIN:
            answers = self.generate(heard, batch.question, tasks)
            stats["unfinished_share"] = (sum(ids[-1] != self.tokens.end for ids in answers), len(answers))
            records = list(map(self.record, batch.facts, answers, batch.question, batch.later_windows))
        return auricle.Loss(total, len(targets), stats, records)

    def reads(self, task: str) -> bool:
        return is_read(task, self.hparams.translate_from)

    def generate(self, heard: Heard, questions: list[list[int]], tasks: list[str]) -> list[list[int]]:
        """For a task that `reads`, it gives the transcript."""
        if self.translator:
            transcribing = self.tokens.encode(self.translator.memory.transcribing)
            questions = [transcribing if self.reads(task) else own for own, task in zip(questions, tasks, strict=True)]
        weights = [self.hparams.ctc_weight * (task == TRANSCRIBING or self.reads(task)) for task in tasks]
        joint = self.model.joint_scores(heard, weights)
        return self.model.generate(heard.frames, questions, self.hparams.max_answer_tokens, self.beam_size, joint)

    def record(self, facts: Record, ids: list[int], question: list[int], later: list[np.ndarray]) -> Record:
        """`later` has the other windows of a held-out clip that is too long to be heard at once."""
        task = facts["task"]
        said = [" ".join(self.tokens.pieces(ids)) if task == "piano" else self.tokens.decode(ids)]
        for wave in later:
            heard = self.model.listen(self.model.encoder([torch.from_numpy(wave).to(self.device)]))
            said += map(self.tokens.decode, self.generate(heard, [question], [task]))
        if self.translator and self.reads(task):
            return facts | self.translator.for_scores(said)
        return facts | {"answer": " ".join(said)}

    def evaluate(self, dataset: auricle.Dataset, stage: Stage = Stage.TEST) -> dict[str, float]:
        """Two more passes come first. Training examples show overfitting, and shuffled audio a model that guesses."""
        hparams = self.hparams
        seen = {}
        if stage == Stage.VALID and self.train_sample is not None:
            self.scoring = "train"
            seen = {f"train_{name}": value for name, value in super().evaluate(self.train_sample, stage).items()}
        dataset = dataset.sample(hparams.valid_sample_size if stage == Stage.VALID else None)
        self.shuffled_records = []
        if hparams.shuffled_control and not hparams.shuffle_audio:
            self.scoring = "shuffled"
            super().evaluate(with_shuffled_audio(dataset, vars(hparams)), stage)
        self.scoring = self.split_of(stage)
        return super().evaluate(dataset, stage) | seen

    def summarise(self, stage: Stage, metrics: dict[str, float], records: list[Any]) -> dict[str, float]:
        if self.scoring == "shuffled":
            self.shuffled_records = records
            return metrics
        rows = [{key: each[key] for key in ("id", "task", "question", "references", "answer")} for each in records]
        lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        self.outputs.write_text(f"answers_{self.scoring}.jsonl", lines)
        scores = Scores(records, self.spelling(records), names_sets=bool(self.hparams.datasets))
        if self.scoring == "train":
            return metrics | scores.of_answers()
        scores.add_control(self.shuffled_records)
        self.log_table(f"Against guessing ({self.scoring})", baseline_rows(scores))
        save_sounds(self.outputs, f"Answers ({self.scoring})", self.step, answer_cards(scores.groups.values()))
        return metrics | scores.of_answers() | scores.of_baselines()

    def spelling(self, records: list[Any]) -> Spell:
        """How references and answers are written for scoring. No letter of the references is lost."""
        if not self.hparams.exact_text:
            return Spell(self.tokens.spelling)
        references = (text for each in records if each["task"] != "piano" for text in each["references"])
        return Spell(rules=Spelling(references).apply(TextRules()))

    def judge(self, usual: Verdict, valid: list[dict[str, Any]]) -> Verdict:
        return judge_listening(usual, valid)

    def export(self, folder: Path) -> None:
        export_model(self.model, self.hparams, self.step, folder, self.translator.memory if self.translator else None)

    def card_entries(self) -> dict[str, object]:
        return {"pipeline_tag": "audio-text-to-text"}


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    datasets = auricle.load_datasets(hparams, Examples(hparams), ListBatch)
    if hparams["shuffle_audio"]:
        for split in datasets.keys() - {"train"}:
            datasets[split] = with_shuffled_audio(datasets[split], hparams)
    return mix(datasets, data_sets(hparams, SET_KEYS))


if __name__ == "__main__":
    auricle.main(Answer, prepare, dataio_prepare)
