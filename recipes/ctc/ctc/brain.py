"""What a recogniser has besides its method: self-training, a language model, scores, a verdict and an export."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from speechbrain import Stage

import auricle
from auricle.export import require_onnx
from auricle.files import read_json
from auricle.inference import ClipLengths, InferenceOptions, Recognition, Search, make_decoder
from auricle.reporting import Verdict
from auricle.text import Word
from auricle.training import TrainedOnly

from . import stages
from .drafts import write_drafts
from .examples import Examples
from .export import export_recogniser
from .language_model import check_language_model, choose_search, stored_search
from .review import Checked, check_training, write_review
from .scores import Hypothesis, score_split
from .stored_frames import StoredFrames
from .teacher import Teacher
from .tuning import choose_trained_weights
from .whole import WholeScores, WholeTest

UNUSABLE_CER = 0.7  # with so many errors, a falling rate is no good news yet
_CLIPS_FOR_THE_DETECTOR = 50
_SECONDS_TO_TUNE_A_MINUTE = 3.0  # of validation audio, for the language models
_EXPORTED_BYTES_A_SECOND = 2e8


class RecognitionBrain(auricle.StepBrain):
    """`setup` gives it an `encoder` and a `vocabulary`. Its `compute_forward` must return [clips, frames, tokens]."""

    @classmethod
    def steps_for(cls, hparams: Mapping[str, Any], hours: float) -> int:
        return stages.steps_for(hparams, hours)

    def setup(self) -> None:
        hparams = self.hparams
        self.model = self.modules["model"]
        self.vocabulary = hparams.alphabet.vocabulary
        self.encoder = self.speech_encoder(self.model, hparams.normalise)
        self.stores_outputs = bool(hparams.head_blocks)
        self.top_share = 0.0
        if hparams.head_blocks:  # a run may move from a GPU to a CPU
            plan = hparams.this_run.began_with("stages", lambda: {"top_share": stages.top_share(vars(hparams))})
            self.top_share = plan["top_share"]
        if left_out := choose_trained_weights(self.encoder, hparams, self.top_share > 0):
            self.checkpointer.add_recoverable("model", TrainedOnly(self.model, left_out, [hparams.init_from]))
        if hparams.export_onnx:
            require_onnx(self.model)
        is_self_trained = hparams.unlabelled_folder and hparams.this_run.trains
        self.teacher = Teacher(self.encoder, hparams) if is_self_trained else None
        if self.teacher:
            self.add_update_hook("teacher", self.teacher)
        self.search = stored_search(hparams)
        self.decode: Callable[[np.ndarray], list[Word]] | None = None
        self.lengths = self._stored_lengths()
        self.store: StoredFrames | None = None
        self.whole: WholeScores | None = None
        self.scored_sets: dict[str, auricle.Dataset] = {}
        self.checked: list[Checked] = []  # training clips

    def _stored_lengths(self) -> ClipLengths:
        run = self.hparams.this_run
        if run.trains or run.has_begun:
            return ClipLengths(**read_json(run.folder / "clip_lengths.json"))
        return ClipLengths.of_model(self.hparams.init_from)

    def layers_to_shard(self) -> list[list[torch.nn.Module]]:
        if self.teacher:
            raise auricle.InputError("Self-training keeps a whole second model as its teacher. Use --parallel=ddp.")
        return [self.encoder.layers_to_shard()]

    def before_reading(self, datasets: dict[str, auricle.Dataset]) -> None:
        if self.search is None:
            self.ranks.on_main(lambda: check_language_model(self.hparams, can_tune="valid" in datasets))
        if self.hparams.head_blocks:
            self.store = StoredFrames(self.encoder, self.hparams, self.precision)
            used = [each for split, each in datasets.items() if split != "train" or self.hparams.this_run.trains]
            self.store.store_all(self.ranks, (clip for each in used for clip in each.manifest), self.stop.check)
            for dataset in used:
                assert isinstance(dataset.example, Examples)
                dataset.example.store = self.store

    def before_training(self, train_set: auricle.Dataset, valid_set: auricle.Dataset | None) -> None:
        hparams = self.hparams

        def measure() -> dict[str, Any]:
            joined_seconds = min(hparams.join_seconds, hparams.micro_batch_seconds) if hparams.join_share else 0.0
            sample = train_set.sample(_CLIPS_FOR_THE_DETECTOR).manifest
            return asdict(ClipLengths.measure(train_set.manifest.durations, sample, joined_seconds))

        self.lengths = ClipLengths(**hparams.this_run.began_with("clip_lengths", lambda: self.ranks.on_main(measure)))
        if self.lengths.is_speech is False:
            auricle.log.warning(
                "The speech detector misses many training clips, so this model will hear recordings in plain windows."
            )
        if self.store is not None and not (hparams.alphabet.from_source or hparams.this_run.has_begun):
            self.store.standardise_head(train_set)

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
            speaker, language = (clip.labels.get(name, "") for name in ("speaker", "language"))
            heard.append(Hypothesis(clip.id, speaker, text, greedy, with_model, language))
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
        self.whole = self.with_whole_model(lambda: self.whole_test(datasets).take(self))
        if self.hparams.this_run.trains:
            self.checked = check_training(self, datasets["train"], self.listen, self.hparams.check_minutes)
        self.scored_sets = datasets
        return True  # the intervals and files must be those of the chosen weights

    def whole_test(self, datasets: dict[str, auricle.Dataset]) -> WholeTest:
        """With the language model, once there is one: its figure is for what `transcribe` writes."""
        options = InferenceOptions(str(self.ranks.device), self.precision)
        recognition = Recognition(self.encoder, self.vocabulary, self.lengths, options)
        decode = self.decode or make_decoder(self.vocabulary, Search())
        return WholeTest(datasets, self.hparams.whole_minutes, recognition, decode, self.hparams.alphabet.rules)

    def seconds_to_finish(self, datasets: dict[str, auricle.Dataset]) -> float:
        hparams = self.hparams
        seconds = sum(weight.nbytes for weight in self.model.parameters()) / _EXPORTED_BYTES_A_SECOND
        if hparams.lm not in (None, "off") and "valid" in datasets:
            minutes = min(hparams.lm_tuning_minutes, datasets["valid"].manifest.durations.sum() / 60)
            seconds += _SECONDS_TO_TUNE_A_MINUTE * minutes
        checked = min(60 * hparams.check_minutes, float(datasets["train"].manifest.durations.sum()))
        also_heard = checked if self.store is None else 0.0  # stored frames make that check quick
        return seconds + self.with_whole_model(lambda: self.whole_test(datasets).foreseen_seconds(also_heard))

    def summarise(self, stage: Stage, metrics: dict[str, float], records: list[Any]) -> dict[str, float]:
        scores = score_split(self, self.split_of(stage), records)
        if stage == Stage.TEST and "cer" in scores:
            cer, wer = (scores.get(f"{name}_lm", scores[name]) for name in ("cer", "wer"))
            clips = self.describe_split(self.split_of(stage))
            auricle.log.info(f"On {clips}, {cer:.1%} of the characters and {wer:.1%} of the words are wrong.")
        if self.whole and self.whole.split == self.split_of(stage):
            auricle.log.info(self.whole.summary)
            metrics = self.whole.rates | metrics
        if self.split_of(stage) == next((split for split in ("test", "valid") if split in self.scored_sets), None):
            write_review(self, self.split_of(stage), self.scored_sets, records, metrics | scores, self.checked)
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
        self.lengths.save(folder)

    def card_entries(self) -> dict[str, object]:
        metrics = ["wer", "cer", "wer_lm", "cer_lm"] if self.search and self.search.lm else ["wer", "cer"]
        metrics = ["wer_whole", "cer_whole", *metrics]
        task = {"pipeline_tag": "automatic-speech-recognition", "metrics": metrics}
        library = {} if self.encoder.has_ctc_class else {"library_name": "auricle"}
        language = self.hparams.target_lang and self.hparams.target_lang.partition("-")[0]  # MMS may add a script
        return task | library | {"language": language}


def unpadded(scores: torch.Tensor, batch: Any) -> list[np.ndarray]:
    return [clip[: lengths.frames] for clip, lengths in zip(scores.cpu().numpy(), batch.lengths, strict=True)]
