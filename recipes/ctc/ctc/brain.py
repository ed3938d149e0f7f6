"""What a recogniser has besides its method: self-training, a language model, scores, a verdict and an export."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from speechbrain import Stage

import auricle
from auricle.export import require_onnx
from auricle.inference import make_decoder
from auricle.reporting import Verdict
from auricle.text import Word
from auricle.training import TrainedOnly

from .drafts import write_drafts
from .export import export_recogniser
from .language_model import check_language_model, choose_search, stored_search
from .scores import Hypothesis, score_split
from .teacher import Teacher
from .tuning import choose_trained_weights

UNUSABLE_CER = 0.7  # with so many errors, a falling rate is no good news yet


class RecognitionBrain(auricle.StepBrain):
    """`setup` gives it an `encoder` and a `vocabulary`. Its `compute_forward` must return [clips, frames, tokens]."""

    def setup(self) -> None:
        hparams = self.hparams
        self.model = self.modules["model"]
        self.vocabulary = hparams.alphabet.vocabulary
        self.encoder = self.speech_encoder(self.model, hparams.normalise)
        if left_out := choose_trained_weights(self.encoder, hparams):
            self.checkpointer.add_recoverable("model", TrainedOnly(self.model, left_out, [hparams.init_from]))
        if hparams.export_onnx:
            require_onnx(self.model)
        is_self_trained = hparams.unlabelled_folder and hparams.this_run.trains
        self.teacher = Teacher(self.encoder, hparams) if is_self_trained else None
        if self.teacher:
            self.checkpointer.add_recoverable("teacher", self.teacher.average, optional_load=True)
        self.search = stored_search(hparams)
        self.decode: Callable[[np.ndarray], list[Word]] | None = None

    def layers_to_shard(self) -> list[list[torch.nn.Module]]:
        if self.teacher:
            raise auricle.InputError("Self-training keeps a whole second model as its teacher. Use --parallel=ddp.")
        return [self.encoder.layers_to_shard()]

    def before_reading(self, datasets: dict[str, auricle.Dataset]) -> None:
        if self.search is None:
            self.ranks.on_main(lambda: check_language_model(self.hparams, can_tune="valid" in datasets))

    def on_step_start(self, step: int) -> None:
        if self.teacher:
            self.teacher.follow(step)

    def compute_loss(self, batch: Any, stage: Stage) -> auricle.Loss:
        """Unlabelled clips are learnt from by the teacher's transcripts."""
        if not (self.teacher and hasattr(batch, "clean")):
            return super().compute_loss(batch, stage)
        with self.autocast():
            return self.teacher.loss(self.compute_forward(batch, stage), batch)

    def transcribe(self, logits: torch.Tensor, batch: Any) -> list[Hypothesis]:
        heard = []
        for clip, text, frames in zip(batch.clip, batch.text, unpadded(logits, batch), strict=True):
            greedy = self.vocabulary.decode(frames.argmax(-1).tolist())
            with_model = self.best_text(frames) if self.decode else None
            heard.append(Hypothesis(clip.id, clip.labels.get("speaker", ""), text, greedy, with_model))
        return heard

    def listen(self, batch: Any) -> list[np.ndarray]:
        return unpadded(self.compute_forward(batch, Stage.VALID).log_softmax(-1), batch)

    def best_text(self, frames: np.ndarray) -> str:
        words = self.decode(frames) if self.decode else self.vocabulary.words(frames.argmax(-1).tolist())
        return self.vocabulary.separator.join(word.text for word in words)

    def before_scoring(self, datasets: dict[str, auricle.Dataset]) -> bool:
        if self.search is None and self.hparams.lm not in (None, "off"):
            self.search = choose_search(self, datasets.get("valid"), self.listen)
        if self.search:
            self.decode = make_decoder(self.vocabulary, self.search)
        if self.teacher and self.hparams.machine_transcripts:
            write_drafts(self, datasets["unlabelled"], self.listen, self.best_text)
        return True  # the intervals and files must be those of the chosen weights

    def summarise(self, stage: Stage, metrics: dict[str, float], records: list[Any]) -> dict[str, float]:
        scores = score_split(self, self.split_of(stage), records)
        if stage == Stage.TEST and "cer" in scores:
            cer, wer = (scores.get(f"{name}_lm", scores[name]) for name in ("cer", "wer"))
            clips = self.describe_split(self.split_of(stage))
            auricle.log.info(f"On {clips}, {cer:.1%} of the characters and {wer:.1%} of the words are wrong.")
        return metrics | scores

    def judge(self, usual: Verdict, valid: list[dict[str, Any]]) -> Verdict:
        best = min((line["cer"] for line in valid if line.get("cer") is not None), default=0.0)
        if best < UNUSABLE_CER or usual.word not in ("learning", "unmeasured"):
            return usual
        other_cure = (
            "check the transcripts" if self.hparams.init_from else "start from a trained model, as laptop.yaml does"
        )
        advice = f"Train for longer, or {other_cure}."
        return Verdict("not usable", f"{usual.reason} At best, {best:.0%} of the characters are wrong. {advice}")

    def export(self, folder: Path) -> None:
        export_recogniser(self.encoder, self.hparams, self.step, folder, self.search)

    def card_entries(self) -> dict[str, object]:
        metrics = ["wer", "cer", "wer_lm", "cer_lm"] if self.search and self.search.lm else ["wer", "cer"]
        task = {"pipeline_tag": "automatic-speech-recognition", "metrics": metrics}
        library = {} if self.encoder.has_ctc_class else {"library_name": "auricle"}
        language = self.hparams.target_lang and self.hparams.target_lang.partition("-")[0]  # MMS may add a script
        return task | library | {"language": language}


def unpadded(scores: torch.Tensor, batch: Any) -> list[np.ndarray]:
    return [clip[: lengths.frames] for clip, lengths in zip(scores.cpu().numpy(), batch.lengths, strict=True)]
