#!/usr/bin/env python3
"""Pre-train wav2vec 2.0 on a folder of audio.

python recipes/wav2vec/train.py hparams/pretrain.yaml --data_folder=/my/audio
"""

from typing import Any, cast

import torch
from speechbrain import Stage

import auricle
from auricle.data import augment, crop, scan_in_pieces
from auricle.encoders import Wav2Vec2, encoder_of, normalises
from auricle.training import PretrainingBrain
from wav2vec.loss import Predictions, predict, score
from wav2vec.masking import MIN_FRAMES


class Pretrain(PretrainingBrain):
    method = "wav2vec 2.0"
    encoder: Wav2Vec2

    def setup(self) -> None:
        self.model = self.modules["model"]
        self.encoder = cast(Wav2Vec2, self.speech_encoder(self.model, normalises(vars(self.hparams))))
        self.score = self.compiled(score)
        # A tensor, or torch.compile would compile again for each value.
        self.temperature = torch.ones((), device=self.device)

    def on_step_start(self, step: int) -> dict[str, float]:
        temperature = self.hparams.gumbel_temperature(step)
        self.temperature.fill_(temperature)
        return {"temperature": temperature}

    def compute_forward(self, batch: Any, stage: Stage) -> Predictions:
        return predict(self.encoder.stages, batch.sig.data, batch.masked.data, self.hparams.feature_grad_scale)

    def compute_objectives(self, predictions: Predictions, batch: Any, stage: Stage) -> auricle.Loss:
        terms = self.score(
            self.model, predictions.context, predictions.features, batch.distractors.data, self.temperature
        )
        per_frame = (
            terms.contrastive_loss
            + self.hparams.diversity_weight * terms.diversity_loss
            + self.hparams.feature_penalty_weight * predictions.feature_penalty
        )
        masked = batch.masked.data.numel()
        stats: dict[str, Any] = {name: mean * masked for name, mean in terms._asdict().items()}
        stats["feature_penalty"] = predictions.feature_penalty * masked
        stats["masked_share"] = (masked, len(batch) * predictions.frames)
        return auricle.Loss(per_frame * masked, masked, stats)

    def summarise(self, stage: Stage, metrics: dict[str, float], records: list[Any]) -> dict[str, float]:
        config = self.model.config
        codes = config.num_codevector_groups * config.num_codevectors_per_group
        use = {"codes": codes, "perplexity": metrics["perplexity"], "share in use": metrics["perplexity"] / codes}
        self.log_table(f"Codebook use ({self.split_of(stage)})", [use])
        return super().summarise(stage, metrics, records)


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    encoder = encoder_of(hparams["model"], normalises(hparams))
    if encoder.count_frames(round(hparams["min_duration"] * encoder.sample_rate)) < MIN_FRAMES:
        raise auricle.InputError(f"A clip needs {MIN_FRAMES} frames to be masked. Raise min_duration to 0.1 or more.")

    def example(clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        wave = augment(clip.read(encoder.sample_rate), hparams["augment"] if draw.training else None)
        wave = crop(wave, round(draw.seconds * encoder.sample_rate), draw.rng)
        masked, distractors = hparams["masking"](encoder.count_frames(len(wave)), draw.rng)
        return {"sig": encoder.prepare(wave), "masked": masked, "distractors": distractors}

    return auricle.load_datasets(hparams, example)


if __name__ == "__main__":
    auricle.main(Pretrain, scan_in_pieces, dataio_prepare)
