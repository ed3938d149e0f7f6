#!/usr/bin/env python3
"""Train a multi-head, multi-label sound classifier.

python recipes/classifier/train.py hparams/classifier.yaml --data_folder=/my/labelled
"""

from pathlib import Path
from typing import Any

import torch
from speechbrain import Stage

import auricle
from auricle.data import data_sets, mix
from auricle.reporting import Finding, Verdict
from classifier.calls.fitting import save_frame_heads
from classifier.data.augment import join_neighbours
from classifier.data.prepare import SET_KEYS, prepare
from classifier.export import check_export, eval_peak, export_classifier
from classifier.frozen.embedded import EmbeddedClips, Rows
from classifier.frozen.known import licence_of
from classifier.frozen.store import Store
from classifier.network.frontend import set_peak
from classifier.network.loss import masked_mean
from classifier.network.model import HeadsOnFrozen
from classifier.scoring.report import Summary, too_few_held_out
from classifier.scoring.verdict import judge_detector
from classifier.targets import Targets


class Classify(auricle.StepBrain):
    def setup(self) -> None:
        self.classifier = self.modules["model"]
        self.heads = self.hparams.heads
        self.model = self.compiled(self.classifier)
        self.is_frozen = isinstance(self.classifier, HeadsOnFrozen)
        self.sizes = [len(head.classes) for head in self.heads]
        self.doubts: list[str] = []
        if self.is_frozen and self.hparams.parallel == "fsdp":
            raise auricle.InputError("Heads on a frozen model have nothing to shard. Leave parallel=fsdp out.")

    def before_reading(self, datasets: dict[str, auricle.Dataset]) -> None:
        self.doubts = too_few_held_out(datasets, self.heads[0])
        for doubt in self.doubts:
            auricle.log.warning(doubt)
        if self.hparams.this_run.trains:
            check_export(self.classifier, self.hparams)
        if self.is_frozen:
            self.hparams.embedded_clips.rows = self.ranks.on_main(lambda: self._embed(datasets))

    def _embed(self, datasets: dict[str, auricle.Dataset]) -> Rows:
        with self.stop.at_once():  # the store saves as it goes
            return self.hparams.embedded_clips.embed(datasets.values())

    def before_training(self, train_set: auricle.Dataset, valid_set: auricle.Dataset | None) -> None:
        if self.is_frozen:
            self.classifier.standardise_by(self.hparams.embedded_clips.typical(train_set))

    def before_scoring(self, datasets: dict[str, auricle.Dataset]) -> bool:
        if self.hparams.this_run.trains:
            self.ranks.on_main(lambda: save_frame_heads(self.outputs, self.hparams, datasets, self.classifier.design))
        return False

    def compute_forward(self, batch: Any, stage: Stage) -> list[torch.Tensor]:
        if self.is_frozen:
            return self.model(batch.embedding.data).logits
        if stage != Stage.TRAIN:
            return self.model(set_peak(batch.sig.data, eval_peak(self.classifier, self.hparams))).logits
        waves = join_neighbours(set_peak(batch.sig.data, batch.peak.data[:, 0]), batch.mixed.data)
        hidden = batch.hidden_frames.data[:, :, None] | batch.hidden_bands.data[:, None, :]
        return self.model(waves, batch.band_gain.data, hidden).logits

    def compute_objectives(self, logits: list[torch.Tensor], batch: Any, stage: Stage) -> auricle.Loss:
        present = batch.present.data
        annotated = batch.annotated.data
        if stage == Stage.TRAIN and not self.is_frozen:
            present, annotated = (join_neighbours(each, batch.mixed.data) for each in (present, annotated))
        per_head = zip(logits, present.float().split(self.sizes, 1), annotated.split(self.sizes, 1), strict=True)
        losses = [masked_mean(self.hparams.loss(scores, targets), mask) for scores, targets, mask in per_head]
        per_clip = torch.stack(losses, dim=1)
        stats = {f"{head.name}_loss": loss for head, loss in zip(self.heads, per_clip.sum(0), strict=True)}
        total = torch.stack([head.weight * loss for head, loss in zip(self.heads, stats.values(), strict=True)]).sum()
        records = []
        if stage != Stage.TRAIN:
            parts = (each.cpu().numpy() for each in (torch.cat(logits, dim=1), present, annotated))
            records = list(zip(batch.clip, per_clip.tolist(), *parts, strict=True))
        return auricle.Loss(total, len(batch), stats, records)

    def summarise(self, stage: Stage, metrics: dict[str, float], records: list[Any]) -> dict[str, float]:
        summary = Summary(self, self.split_of(stage), records, self.classifier.design)
        summary.write_classes()
        summary.show_errors()
        return metrics | summary.metrics

    def judge(self, usual: Verdict, valid: list[dict[str, Any]]) -> Verdict:
        found = judge_detector(usual, valid, self.hparams)
        kind = Finding if self.is_frozen else Verdict  # heads train in seconds, so their speed is no concern
        return kind(found.word, " ".join([found.reason, *self.doubts]))

    def export(self, folder: Path) -> None:
        export_classifier(self.classifier, self.hparams, self.step, self.outputs, folder)

    def card_entries(self) -> dict[str, object]:
        return {"pipeline_tag": "audio-classification", "license": licence_of(self.classifier.design.get("origin"))}


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    model = hparams["modules"]["model"]
    sets = hparams["data_sets"] = data_sets(hparams, SET_KEYS)
    targets = Targets(hparams["heads"], sets, Path(hparams["manifest_folder"]))

    if isinstance(model, HeadsOnFrozen):
        embedded = hparams["embedded_clips"] = EmbeddedClips(Store(model.frozen, hparams["channel"]))

        def inputs(clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
            return {"embedding": embedded(clip, draw)}
    else:
        mel = hparams["mel"] if model.mel is None else model.mel
        read_window = hparams["window_reader"].suited_to(model.design["sample_rate"], model.design["window_seconds"])

        def inputs(clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
            wave = read_window(clip, draw)
            if not draw.training:
                return {"sig": wave}
            return {"sig": wave, **hparams["augmentation"].draw(mel.count_frames(len(wave)), mel.bands, draw.rng)}

    def example(clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        return inputs(clip, draw) | targets(clip) | ({} if draw.training else {"clip": clip})

    return mix(auricle.load_datasets(hparams, example), sets)


if __name__ == "__main__":
    auricle.main(Classify, prepare, dataio_prepare)
