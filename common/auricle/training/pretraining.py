"""What every pre-training recipe has besides its method: a probe, and a verdict that rests on it."""

import logging
import math
import time
from pathlib import Path
from typing import Any

from speechbrain import Stage

from auricle.data.loader import Dataset
from auricle.encoders import SpeechEncoder, encoder_of
from auricle.errors import InputError
from auricle.options import PretrainingOptions
from auricle.reporting.verdict import Lines, Verdict, judge_probe
from auricle.training.brain import StepBrain
from auricle.training.method import Metrics
from auricle.training.parallel.choice import Stacks
from auricle.training.probe import NoLabels, Probe

log = logging.getLogger(__name__)

_MOST_CLIPS_TO_SEARCH = 10**6


class PretrainingBrain(StepBrain):
    """Its `setup` must set `self.encoder`. The YAML must have the `probe_` keys."""

    free_keys = frozenset(key for key in PretrainingOptions.__annotations__ if key.startswith("probe_"))
    data_keys = frozenset({"eval_crop_seconds"})
    method = "A speech encoder"  # the model card's name for it

    encoder: SpeechEncoder
    _has_probe = False
    _cer_at_start: float | None = None
    _cer_from_scratch: float
    _seconds_to_probe = 0.0

    def before_reading(self, datasets: dict[str, Dataset]) -> None:
        folder = self._probe_options.probe_folder
        if folder == "auto" and (self.harness.options.mode != "train" or "valid" not in datasets):
            return
        if folder == "auto" and sum(len(each.manifest) for each in datasets.values()) > _MOST_CLIPS_TO_SEARCH:
            log.info("The data is too large to search for transcripts at each start. For a probe, give --probe_folder.")
            return
        self._has_probe = bool(folder) and self.ranks.on_main(self._load_probe)

    def before_training(self, train_set: Dataset, valid_set: Dataset | None) -> None:
        if self._has_probe and valid_set is None:
            raise InputError("The probe reports with validation, and nothing is held out. Give --valid_csv.")
        if self._has_probe:  # no checkpoint is loaded yet, so a restart finds the same
            started = time.monotonic()
            self._cer_at_start = self.with_whole_model(self._measure)
            self._seconds_to_probe = time.monotonic() - started
            self._cer_from_scratch = self._error_rate_from_scratch()

    def _error_rate_from_scratch(self) -> float:
        """It takes a minute, so the run keeps it for as long as the probe stays the same."""
        probe = self.ranks.on_main(lambda: self._probe.identity())

        def measure() -> dict[str, Any]:
            rate = self.ranks.on_main(lambda: self._probe.error_rate_from_scratch(self.device, self.stop.check))
            return {"probe": probe, "cer": rate}

        kept = self.harness.parts.this_run.began_with("from_scratch", measure)
        return (kept if kept["probe"] == probe else measure())["cer"]

    def seconds_to_finish(self, datasets: dict[str, Dataset]) -> float:
        """The probes after the first."""
        return self._seconds_to_probe * math.ceil(self.harness.options.max_steps / self._updates_between_probes)

    def layers_to_shard(self) -> Stacks:
        return [self.encoder.layers_to_shard()]

    def validates_at(self, step: int) -> bool:
        return super().validates_at(step) or self._probes_at(step)

    def evaluate(self, dataset: Dataset, stage: Stage = Stage.TEST) -> Metrics:
        self._probed = self._probe_now() if stage == Stage.VALID and self._probes_at(self.step) else {}
        return super().evaluate(dataset, stage)

    def summarise(self, stage: Stage, metrics: Metrics, records: list[Any]) -> Metrics:
        return metrics | self._probed

    def judge(self, usual: Verdict, valid: Lines) -> Verdict:
        start = "the model it started from" if self.harness.options.init_from else "the same model untrained"
        return judge_probe(usual, valid, start)

    def export(self, folder: Path) -> None:
        encoder = self.encoder
        source = self.harness.options.init_from
        origin = f"continued from `{source}`" if source else "from random weights"
        is_transformers_own = type(encoder.model).__module__.startswith("transformers.")
        loader = "`AutoModel` and `AutoFeatureExtractor`" if is_transformers_own else "`auricle.load`"
        card = (
            f"# {self.method}, pre-trained with Auricle\n\nTrained for {self.step} updates, {origin}. It takes mono "
            f"audio at {encoder.sample_rate} Hz and gives {encoder.sample_rate / encoder.hop:g} frames a second. It "
            f"has no head for any task: fine-tune it, or load it with {loader} to get features."
        )
        encoder.save(folder, card)

    def card_entries(self) -> dict[str, object]:
        return {"pipeline_tag": "feature-extraction"}

    @property
    def _probe_options(self) -> PretrainingOptions:
        return PretrainingOptions(vars(self.hparams))

    def _load_probe(self) -> bool:
        try:
            # An encoder of its own, which is never compiled.
            self._probe = Probe(vars(self.hparams), encoder_of(self.encoder.model, self.encoder.normalises))
        except NoLabels:
            if self._probe_options.probe_folder != "auto":
                raise
            log.info("Too few clips have transcripts to measure whether pre-training helps. See --probe_folder.")
            return False
        return True

    @property
    def _updates_between_probes(self) -> int:
        options = self.harness.options
        return self._probe_options.probe_every or options.valid_every or options.max_steps or 1

    def _probes_at(self, step: int) -> bool:
        is_due = step % self._updates_between_probes == 0 or step >= self.harness.options.max_steps
        return self._has_probe and is_due

    def _probe_now(self) -> Metrics:
        if self._cer_at_start is None:
            return {"probe_cer": self.with_whole_model(self._measure)}
        is_as_built = self.step == 0 and not self.harness.options.warm_start
        now = self._cer_at_start if is_as_built else self.with_whole_model(self._measure)
        return {
            "probe_cer": now,
            "probe_cer_at_start": self._cer_at_start,
            "probe_cer_from_scratch": self._cer_from_scratch,
        }

    def _measure(self) -> float:
        self.modules.eval()
        return self._probe.character_error_rate(self.device, self.stop.check)
