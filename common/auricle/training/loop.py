"""The one training loop."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from speechbrain import Stage

from auricle.data.batching import Epochs
from auricle.data.loader import Dataset
from auricle.data.plan import Update, busiest_load, plan_updates
from auricle.errors import GuardError, Interrupted
from auricle.files import write_text
from auricle.progress import progress_bar
from auricle.seeds import seed_globals
from auricle.training.feed import Feed
from auricle.training.gradients import Gradients, make_optimizer
from auricle.training.guards import LostData, ModelHarmed
from auricle.training.monitor import Monitor
from auricle.training.profiling import Profiler
from auricle.training.rehearsal import try_largest_micro_batch
from auricle.training.run_folder import RunFolder
from auricle.training.statistics import Totals
from auricle.training.warm_start import warm_start

log = logging.getLogger(__name__)


class TrainingLoop:
    """Update, log, validate, save. Every rank takes the same path, and state changes only between updates."""

    def __init__(self, brain: Any, train_set: Dataset, valid_set: Dataset | None) -> None:
        self.brain, self.valid_set, self.logger = brain, valid_set, brain.logger
        self.hparams = hparams = brain.hparams
        self.ranks, self.counter, self.checkpointer = brain.ranks, hparams.step_counter, brain.checkpointer
        budget = hparams.accumulation.limit(hparams.batching.micro_batch_seconds)
        self.epochs = Epochs(
            train_set.manifest.durations, replace(hparams.batching, micro_batch_seconds=budget), hparams.seed
        )
        self.feed = Feed(train_set, self.ranks, brain.stop, hparams.max_failed_share, hparams.seed)
        self.feed.rejected_folder = Path(hparams.manifest_folder)
        self.monitor = Monitor(self.ranks, hparams.guards)
        self.profiler = Profiler(hparams.profile_steps, Path(hparams.output_folder, "profile"), self.ranks.rank)
        brain.optimizer = make_optimizer(brain.opt_class, brain.modules)
        self.gradients = Gradients(
            brain.modules, brain.optimizer, self.ranks, hparams.max_grad_norm, brain.precision == "fp16"
        )
        self.checkpointer.add_recoverables(
            {"optimizer": brain.optimizer, "counter": self.counter, "monitor": self.monitor}
        )
        if self.gradients.scaler.is_enabled():
            self.checkpointer.add_recoverable("scaler", self.gradients.scaler, optional_load=True)
        self._saved: tuple[int, int] | None = None  # the step and validated step of the last checkpoint
        self._saved_at = time.monotonic()
        self._train_loss = math.nan

    def run(self) -> None:
        self._resume()
        try:
            self.brain.on_stage_start(Stage.TRAIN, self.counter.cursor.epoch + 1)
            if not self.counter.finished:
                self._describe(next(self._plan()))
                try_largest_micro_batch(self.brain, self.epochs, self.feed.dataset, self.gradients)
                self.gradients.connect()
            self._validate_and_save()  # a stop may have come between an update and its validation
            self._train()
        except ModelHarmed as error:
            healthy = self.ranks.on_main(self.checkpointer.fall_back_to_healthy)
            kept = f"The last healthy checkpoint is {healthy.path}." if healthy else "No healthy checkpoint was saved."
            raise GuardError(f"{error} {kept}") from None
        except (Interrupted, LostData):
            self.gradients.abandon()
            self._save(observe=False)
            raise

    def _resume(self) -> None:
        checkpoint = self.ranks.on_main(self.checkpointer.resume_point)
        if checkpoint is not None:
            groups = self.brain.optimizer.param_groups
            chosen = [{key: value for key, value in group.items() if key != "params"} for group in groups]
            self.checkpointer.load(checkpoint)
            for group, settings in zip(self.brain.optimizer.param_groups, chosen, strict=True):
                group.update(settings)  # or an accepted change of weight decay would be undone
            self._saved = self.counter.step, self.monitor.validated_step
            log.info("Resuming from step %d (%s).", self.counter.step, checkpoint.path)
        elif self.hparams.warm_start:
            listing = warm_start(self.brain.modules, self.hparams.warm_start)
            self.ranks.on_main(lambda: write_text(Path(self.hparams.output_folder, "warm_start.txt"), listing))
        if self.brain.average and (checkpoint is None or "average" not in checkpoint.paramfiles):
            self.brain.average.restart()
        self.counter.set_epoch_length(len(self.epochs))
        self.brain.step = self.counter.step
        self.logger.rewind(self.counter.step, self.monitor.validated_step)

    def _plan(self) -> Iterator[Update]:
        steps = range(self.counter.step + 1, self.counter.max_steps + 1)
        is_complete = self.hparams.accumulation.is_complete
        return plan_updates(self.epochs, is_complete, steps, self.counter.cursor, self.counter.max_epochs)

    def _size(self, update: Update) -> tuple[float, str]:
        if self.hparams.batching.example_seconds:
            return sum(len(each.rows) for each in update.micro_batches), "examples"
        return sum(each.seconds for each in update.micro_batches), "audio_seconds"

    def _describe(self, update: Update) -> None:
        count, ranks = len(update.micro_batches), self.ranks.count
        size, unit = self._size(update)
        log.info(
            "Training in %s on %d x %s. The next update has %.0f %s in %d micro-batches; an epoch has %d.",
            *(self.brain.precision, ranks, self.ranks.device.type),
            *(size, unit.replace("_", " "), count, len(self.epochs)),
        )
        if (load := busiest_load(update.micro_batches, ranks)) > 1.25:
            log.warning(
                "The busiest rank has %.1f times the mean load, and the others wait for it. For a new run, lower "
                "micro_batch_seconds, or set fixed_accumulation to a multiple of %d.",
                *(load, ranks),
            )

    def _train(self) -> None:
        counter = self.counter
        with (
            self.feed.prefetching(self._plan(), self.brain.num_workers) as updates,
            progress_bar("train", counter.max_steps, "step", self.ranks.is_main, initial=counter.step) as self._bar,
            closing(self.profiler),
        ):
            for update in updates:
                with self.profiler.watching(update.step):
                    scheduled = self._update(update)
                counter.step, counter.cursor = update.step, update.after
                if counter.max_epochs:
                    self._bar.total = min(
                        counter.max_steps, math.ceil(counter.step * counter.max_epochs / counter.epochs)
                    )
                self._bar.update()
                if counter.step % self.hparams.log_every == 0 or counter.finished:
                    self._log(scheduled)
                self._validate_and_save()
            self.brain.on_stage_end(Stage.TRAIN, self._train_loss, counter.cursor.epoch + 1)

    def _update(self, update: Update) -> dict[str, float]:
        """Make one update, and return the values that its schedules had."""
        brain, started, waited_before = self.brain, time.perf_counter(), self.feed.seconds_waited
        brain.step = update.step
        if not brain.modules.training:
            brain.modules.train()
        scheduled = {**(brain.on_step_start(update.step) or {}), "lr": self.hparams.lr_schedule(update.step)}
        totals, clips = Totals(), []
        self.gradients.start()
        for index, loaded, last in self.feed.rounds(update):
            seed_globals(self.hparams.seed, update.step, index or 0)
            compute = None if loaded.batch is None else partial(brain.compute_loss, loaded.batch, Stage.TRAIN)
            if (loss := self.gradients.accumulate(compute, last)) is not None:
                totals.add_loss(loss)
                clips.append((loss.total.detach(), loaded.ids))
            if len(update.micro_batches) > self.ranks.count:
                self._bar.set_postfix_str(f"micro-batch {len(clips)}", refresh=False)
                self._bar.update(0)
        outcome = self.gradients.apply(scheduled["lr"])

        if outcome.applied:
            if brain.average:
                brain.average.update()
            totals.add("grad_norm", outcome.grad_norm)
            self.monitor.on_device.merge(totals.sums)
            self.monitor.skipped_in_a_row = 0
        elif outcome.diverged:
            self._report_skip(update.step, clips)
        self.monitor.on_device.add("accumulation", len(update.micro_batches))
        self.monitor.on_device.add("skipped_share", not outcome.applied)
        seconds, waited = time.perf_counter() - started, self.feed.seconds_waited - waited_before
        self.monitor.time_update(*self._size(update), seconds, waited)
        return scheduled

    def _report_skip(self, step: int, clips: list[tuple[torch.Tensor, list[str]]]) -> None:
        seen = [each for part in self.ranks.gather([(float(total), ids) for total, ids in clips]) for each in part]
        culprits = [ids for total, ids in seen if not math.isfinite(total)]
        names = ", ".join(name for ids in culprits or [ids for _, ids in seen] for name in ids)
        log.warning(
            "Step %d is skipped: its %s is not finite. Clips: %s", step, "loss" if culprits else "gradient", names
        )
        self.monitor.skipped_in_a_row += 1
        if self.monitor.skipped_in_a_row >= self.hparams.max_nonfinite_updates:
            raise ModelHarmed(
                f"{self.monitor.skipped_in_a_row} updates in a row had a non-finite loss or gradient. Lower lr, set "
                "max_grad_norm, use bf16 or fp32 in place of fp16, or look at the clips named in train_log.txt."
            )

    def _log(self, scheduled: dict[str, float]) -> None:
        self.monitor.collect(self.counter.step)
        metrics = {"loss": math.nan, **self.monitor.take_window(), **scheduled, "epoch": self.counter.epochs}
        self._train_loss = metrics["loss"]
        self.logger.log(self.counter.step, "train", metrics)

    def _validate_and_save(self) -> None:
        step, monitor, hparams = self.counter.step, self.monitor, self.hparams
        intervals = (hparams.checkpoint_every, self.checkpointer.milestone_every)
        due = self.counter.finished or (step > 0 and any(every and step % every == 0 for every in intervals))
        wanted = self.counter.finished or self.brain.validates_at(step)
        if wanted and self.valid_set is not None and monitor.validated_step != step:
            valid = self.brain.evaluate(self.valid_set, Stage.VALID)
            monitor.validated_step, monitor.valid = step, valid or None
            if valid:
                self.logger.log(step, "valid", valid)
                if self.checkpointer.best_metric not in valid:
                    self._save()  # the error that follows must not cost the steps so far
                due |= self.ranks.on_main(lambda: self.checkpointer.would_be_best(valid)) and monitor.is_healthy(valid)
        if hparams.checkpoint_minutes:
            due |= self.ranks.any(time.monotonic() - self._saved_at >= 60 * hparams.checkpoint_minutes)[0]
        if due:
            self._save()
        if due or wanted:
            self.brain.refresh_report()

    def _save(self, observe: bool = True) -> None:
        step, monitor, started = self.counter.step, self.monitor, time.monotonic()
        self.brain.step = step
        if self._saved == (step, monitor.validated_step):
            return
        monitor.collect(step, observe)
        valid = monitor.valid if monitor.validated_step == step else None
        self.logger.sync()  # a checkpoint must not be ahead of the metrics on disk
        self.ranks.on_main(
            lambda: self.checkpointer.save(step, monitor.healthy and monitor.is_healthy(valid or {}), valid)
        )
        if self._saved is None:
            self.ranks.on_main(lambda: RunFolder(self.hparams.output_folder).update_record(saved=True))
        self._saved, self._saved_at = (step, monitor.validated_step), time.monotonic()
        self.brain.stop.seconds_to_save = 2 * (self._saved_at - started)
