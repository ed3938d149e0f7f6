"""The one training loop."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice, pairwise
from pathlib import Path
from statistics import fmean

import torch
from speechbrain import Stage
from speechbrain.utils.checkpoints import Checkpoint

from auricle import devices
from auricle.data.loader import Dataset
from auricle.data.plan import Update, busiest_load, plan_updates
from auricle.data.sources.cache import AudioCache
from auricle.errors import GuardError, InputError, Interrupted
from auricle.progress import progress_bar
from auricle.run.folder import RunFolder
from auricle.seeds import seed_globals
from auricle.training.checkpoint.saver import Saver
from auricle.training.checkpoint.warm_start import warm_start
from auricle.training.feed import Feed
from auricle.training.guards import LostData, ModelHarmed
from auricle.training.method import Method, Phase
from auricle.training.monitor import Monitor
from auricle.training.parallel.gradients import Gradients, make_optimizer
from auricle.training.profiling import Profiler
from auricle.training.statistics import Totals
from auricle.training.trial import check_best_metric, try_largest_micro_batch

log = logging.getLogger(__name__)

LOOP_PARTS = ("optimizer", "counter", "monitor", "scaler")  # the names of its own state in checkpoints
_GOLDEN_RATIO = 0.618034  # any stretch of its multiples is spread evenly
_FEWEST_TIMED = 10
_UNTIMED = 2  # the first updates wait for the loader to start


class TrainingLoop:
    """Trains a Brain from its last checkpoint to the end: update, log, validate, save.

    Every rank takes the same path, and state changes only between updates.
    """

    def __init__(self, brain: Method, train_set: Dataset, valid_set: Dataset | None) -> None:
        self.brain = brain
        self.valid_set = valid_set
        self.ranks = brain.ranks
        self.options = options = brain.harness.options
        self.parts = parts = brain.harness.parts
        self.counter = parts.step_counter
        self.checkpointer = parts.checkpointer
        self.parallel = brain.harness.parallel
        self.epochs = train_set.epochs(parts.micro_batching(), options.seed)
        self.unlabelled = train_set.unlabelled_stream(self.epochs)
        self.feed = Feed(replace(train_set, cache=self._audio_cache(train_set)), brain, options.seed)
        self.monitor = Monitor(self.ranks, parts.guards)
        self.profiler = Profiler(options.profile_steps, Path(options.output_folder, "profile"), self.ranks.rank)
        brain.optimizer = make_optimizer(brain.opt_class, brain.modules)
        self.gradients = Gradients(self.parallel, brain.optimizer, options.max_grad_norm, brain.precision == "fp16")
        self.saver = Saver(self.checkpointer, self.ranks, self.parallel.is_sharded, options.save_in_background)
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
        self.brain.on_stage_start(Stage.TRAIN, self.counter.cursor.epoch + 1)
        self._try_out()
        self.brain.harness.when_ready()
        self.brain.logger.rewind(self.counter.step, self.monitor.validated_step)
        self.ranks.meet()
        try:
            self._validate_and_save()  # a stop may have come between an update and its validation
            self._train()
            self.saver.wait()
        except ModelHarmed as error:
            self.saver.wait()
            healthy = self.ranks.on_main(self.checkpointer.fall_back_to_healthy)
            kept = f"The last healthy checkpoint is {healthy.path}." if healthy else "No healthy checkpoint was saved."
            raise GuardError(f"{error} {kept}") from None
        except (Interrupted, LostData):
            self.gradients.abandon()
            self._save(observe=False)
            self.saver.wait()
            raise
        finally:
            self.saver.wait_alone()

    def time_updates(self, seconds: float) -> tuple[float, float]:
        """The mean seconds of an update in the first epoch, and in later ones. The weights are then spoilt.

        Updates are made for about so many seconds. The same ones then come again, and find their audio and their
        shapes in the caches.
        """
        self.counter.set_epoch_length(len(self.epochs))
        try_largest_micro_batch(self.brain, self.epochs, self.feed.dataset, self.gradients)
        self.parallel.connect()
        first = self._timed(self._spread_updates(), seconds)
        again = self._timed(islice(self._spread_updates(), len(first)), math.inf)
        later = fmean(again[_UNTIMED:])
        half = len(first) // 2
        return later * max(1.0, sum(first[half:]) / sum(again[half:])), later

    def updates_in_an_epoch(self) -> float:
        sample = list(islice(self._spread_updates(), _FEWEST_TIMED))
        labelled = sum(not each.is_unlabelled for update in sample for each in update.micro_batches)
        return len(self.epochs) * len(sample) / labelled

    def _spread_updates(self) -> Iterator[Update]:
        """With steps from all over the schedule, as late ones may train more of the model."""
        steps = (1 + int(self.counter.max_steps * (number * _GOLDEN_RATIO % 1)) for number in count())
        updates = plan_updates(self.epochs, self.parts.accumulation.is_complete, steps, self.counter.cursor)
        return map(self.unlabelled.joined, updates) if self.unlabelled else updates

    def _timed(self, updates: Iterator[Update], most_seconds: float) -> list[float]:
        with (
            self.feed.prefetching(updates, self.brain.num_workers) as loaded,
            progress_bar("Timing", None, "step", self.ranks.is_main, transient=True) as self._bar,
        ):
            times = [time.monotonic()]
            for update in loaded:
                self._update(update)
                self._bar.update()
                times.append(time.monotonic())
                if self.ranks.any(len(times) > _FEWEST_TIMED and times[-1] - times[0] > most_seconds)[0]:
                    break
        return [end - start for start, end in pairwise(times)]

    def _audio_cache(self, train_set: Dataset) -> AudioCache | None:
        """Each process that reads has its own, and they share the node's allowance."""
        on_node = min(int(self.options.audio_cache_gb * 1e9), devices.memory_of(torch.device("cpu"), 1) // 4)
        each = on_node // (self.ranks.count_on_node * max(1, self.brain.num_workers))
        unlabelled_seconds = self.unlabelled.epochs.durations.sum() if self.unlabelled else 0
        cache = AudioCache(each, train_set.manifest.durations.sum() + unlabelled_seconds)
        return cache if cache.share else None

    def _resume(self) -> None:
        brain = self.brain
        checkpoint = self.ranks.on_main(self.checkpointer.resume_point)
        if checkpoint is not None:
            self._load_keeping_optimizer_settings(checkpoint)
            self._saved = self.counter.step, self.monitor.validated_step
            log.info("Resuming from step %d (%s).", self.counter.step, checkpoint.path)
        elif self.options.warm_start:
            listing = warm_start(brain.modules, self.options.warm_start, self.checkpointer.left_out())
            self.ranks.on_main(lambda: brain.harness.outputs.write_text("warm_start.txt", listing))
        for name, hook in brain.harness.update_hooks.items():
            if checkpoint is None or name not in checkpoint.paramfiles:
                hook.restart()
        self.counter.set_epoch_length(len(self.epochs))
        brain.step = self.counter.step

    def _load_keeping_optimizer_settings(self, checkpoint: Checkpoint) -> None:
        """The checkpoint's own would undo an accepted change, such as one of weight decay."""
        optimizer = self.brain.optimizer
        chosen = [{key: value for key, value in group.items() if key != "params"} for group in optimizer.param_groups]
        self.checkpointer.load(checkpoint)
        for group, settings in zip(optimizer.param_groups, chosen, strict=True):
            group.update(settings)

    def _try_out(self) -> None:
        self.check_chosen_checkpoint()
        if not self.counter.finished:
            self._describe(next(self._plan()))
            log.info("Trying the largest micro-batch first. If the job is killed here, make micro-batches smaller.")
            try_largest_micro_batch(self.brain, self.epochs, self.feed.dataset, self.gradients)
        if self.valid_set is not None:
            check_best_metric(self.brain, self.valid_set, self.monitor.valid)
        self.ranks.meet()
        if not self.counter.finished:
            self.parallel.connect()

    def check_chosen_checkpoint(self) -> None:
        """The one that is to be tested and exported must come to exist, and then stay."""
        chosen = self.options.checkpoint
        if chosen == "best" and self.valid_set is None:
            log.warning("With nothing to validate on, checkpoint=best means the last.")
        if not isinstance(chosen, int):
            return
        self.checkpointer.kept_steps.add(chosen)
        if chosen < self.counter.step:
            self.ranks.on_main(lambda: self.checkpointer.choose(chosen))
        elif chosen > self.counter.step and not self._reaches(chosen):
            raise InputError(
                f"checkpoint={chosen}: the run ends before that step. Choose an earlier one, last or best."
            )

    def _reaches(self, step: int) -> bool:
        if step > self.counter.max_steps:
            return False
        return self.counter.max_epochs is None or any(update.step == step for update in self._plan())

    def _plan(self) -> Iterator[Update]:
        steps = range(self.counter.step + 1, self.counter.max_steps + 1)
        is_complete = self.parts.accumulation.is_complete
        updates = plan_updates(self.epochs, is_complete, steps, self.counter.cursor, self.counter.max_epochs)
        return map(self.unlabelled.joined, updates) if self.unlabelled else updates

    def _size(self, update: Update) -> tuple[float, str]:
        if self.parts.batching.example_seconds:
            return sum(len(each.rows) for each in update.micro_batches), "examples"
        return sum(each.seconds for each in update.micro_batches), "audio_seconds"

    def _describe(self, update: Update) -> None:
        micro_batches = len(update.micro_batches)
        ranks = self.ranks.count
        size, unit = self._size(update)
        log.info(
            "Training in %s on %d x %s. The next update has %.0f %s in %d micro-batches; an epoch has %d.",
            self.brain.precision,
            ranks,
            self.ranks.device.type,
            size,
            unit.replace("_", " "),
            micro_batches,
            len(self.epochs),
        )
        if (load := busiest_load(update.micro_batches, ranks)) > 1.25:
            log.warning(
                "The busiest rank has %.1f times the mean load, and the others wait for it. For a new run, use "
                "--micro_batch_seconds=auto, or set fixed_accumulation to a multiple of %d.",
                load,
                ranks,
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
                counter.step = update.step
                counter.cursor = update.after
                if counter.max_epochs:
                    steps_in_all_epochs = math.ceil(counter.step * counter.max_epochs / counter.epochs)
                    self._bar.total = min(counter.max_steps, steps_in_all_epochs)
                self._bar.update()
                if counter.step % self.options.log_every == 0 or counter.finished:
                    self._log(scheduled)
                self._validate_and_save()
            self.brain.on_stage_end(Stage.TRAIN, self._train_loss, counter.cursor.epoch + 1)

    def _update(self, update: Update) -> dict[str, float]:
        """Make one update, and return the values that its schedules had."""
        brain = self.brain
        started = time.perf_counter()
        waited_before = self.feed.seconds_waited
        brain.step = update.step
        brain.harness.phase = Phase.TRAIN
        if not brain.modules.training:
            brain.modules.train()
        scheduled = {**(brain.on_step_start(update.step) or {}), "lr": brain.learning_rate_at(update.step)}
        totals, clips = self._accumulate(update)
        outcome = self.gradients.apply(scheduled["lr"])

        if outcome.applied:
            for hook in brain.harness.update_hooks.values():
                hook.after_update(update.step)
            totals.add("grad_norm", outcome.grad_norm)
            self.monitor.on_device.merge(totals.sums)
            self.monitor.skipped_in_a_row = 0
        elif outcome.diverged:
            self._report_skip(update.step, clips)
        self.monitor.on_device.add("accumulation", len(update.micro_batches))
        self.monitor.on_device.add("skipped_share", not outcome.applied)
        seconds = time.perf_counter() - started
        waited = self.feed.seconds_waited - waited_before
        self.monitor.time_update(*self._size(update), seconds, waited)
        return scheduled

    def _accumulate(self, update: Update) -> tuple[Totals, list[tuple[torch.Tensor, list[str]]]]:
        """Sum this rank's gradients. Returns the sums of the metrics, and each micro-batch's loss and clips."""
        totals = Totals()
        clips = []
        brain = self.brain
        self.gradients.start()
        for index, loaded, last in self.feed.rounds(update):
            seed_globals(self.options.seed, update.step, index or 0)
            compute = None if loaded.batch is None else partial(brain.compute_loss, loaded.batch, Stage.TRAIN)
            if (loss := self.gradients.accumulate(compute, last)) is not None:
                totals.add_loss(loss)
                clips.append((loss.total.detach(), loaded.ids))
            if len(update.micro_batches) > self.ranks.count:
                self._bar.set_postfix_str(f"micro-batch {len(clips)}", refresh=False)
                self._bar.update(0)
        return totals, clips

    def _report_skip(self, step: int, clips: list[tuple[torch.Tensor, list[str]]]) -> None:
        own = [(float(total), ids) for total, ids in clips]
        of_all_ranks = list(chain.from_iterable(self.ranks.gather(own)))
        culprits = [ids for total, ids in of_all_ranks if not math.isfinite(total)]
        suspects = culprits or [ids for _, ids in of_all_ranks]
        what = "loss" if culprits else "gradient"
        log.warning("Step %d is skipped: its %s is not finite. Clips: %s", step, what, ", ".join(chain(*suspects)))
        self.monitor.skipped_in_a_row += 1
        if self.monitor.skipped_in_a_row >= self.options.max_nonfinite_updates:
            raise ModelHarmed(
                f"{self.monitor.skipped_in_a_row} updates in a row had a non-finite loss or gradient. Lower lr, set "
                "max_grad_norm, use bf16 or fp32 in place of fp16, or look at the clips named in train_log.txt."
            )

    def _log(self, scheduled: dict[str, float]) -> None:
        self.monitor.collect(self.counter.step)
        metrics = {"loss": math.nan, **self.monitor.take_window(), **scheduled, "epoch": self.counter.epochs}
        self._train_loss = metrics["loss"]
        self.brain.logger.log(self.counter.step, "train", metrics)

    def _validate_and_save(self) -> None:
        step = self.counter.step
        options = self.options
        intervals = (options.checkpoint_every, self.checkpointer.milestone_every)
        is_interval = step > 0 and any(every and step % every == 0 for every in intervals)
        saves = self.counter.finished or is_interval or step == options.checkpoint
        validates = self.counter.finished or self.brain.validates_at(step)
        if validates and self.valid_set is not None and self.monitor.validated_step != step:
            saves |= self._validate(self.valid_set)
        minutes = options.checkpoint_minutes or math.inf
        is_old = time.monotonic() - self._saved_at >= 60 * minutes
        is_due, is_writing = self.ranks.any(is_old, not self.saver.has_ended, in_update=not validates)
        if not is_writing:
            self.saver.wait()  # to hear of a failure now, and not at the next save
            self.brain.stop.seconds_to_save = 3 * self.saver.seconds  # one under way, the last one, and a margin
        if saves or is_due:
            self._save()
        if saves or is_due or validates:
            self.brain.refresh_report()
            self.ranks.meet()

    def _validate(self, dataset: Dataset) -> bool:
        """Returns whether these weights are the best so far."""
        step = self.counter.step
        monitor = self.monitor
        self.brain.harness.phase = Phase.SCORE if self.counter.finished else Phase.VALIDATE
        valid = self.brain.evaluate(dataset, Stage.VALID)
        monitor.validated_step = step
        monitor.valid = valid or None
        if not valid:
            return False
        self.brain.logger.log(step, "valid", valid)
        if self.checkpointer.best_metric not in valid:
            self._save()  # the error that follows must not cost the steps so far
        self.saver.wait()  # the best so far may be on its way to the disk
        return self.ranks.on_main(lambda: self.checkpointer.would_be_best(valid)) and monitor.is_healthy(valid)

    def _save(self, observe: bool = True) -> None:
        step = self.counter.step
        monitor = self.monitor
        self.brain.step = step
        if self._saved == (step, monitor.validated_step):
            return
        monitor.collect(step, observe)
        valid = monitor.valid if monitor.validated_step == step else None
        self.brain.logger.sync()  # a checkpoint must not be ahead of the metrics on disk
        self.saver.save(step, monitor.healthy and monitor.is_healthy(valid or {}), valid, self._note_first_save)
        self._saved = (step, monitor.validated_step)
        self._saved_at = time.monotonic()

    def _note_first_save(self) -> None:
        if not (run := RunFolder(self.options.output_folder)).record().get("saved"):
            run.update_record(saved=True)
