"""The class that a recipe subclasses: SpeechBrain's vocabulary, on Auricle's loop."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from types import MappingProxyType
from typing import Any, Generic, TypeVar, cast

import numpy as np
import speechbrain
from speechbrain import Stage
from speechbrain.utils.checkpoints import Checkpoint

from auricle import devices
from auricle.config.tracking import Namespace
from auricle.data.clip import TRAINED_ON
from auricle.data.loader import Batch, Dataset
from auricle.data.speakers import UNKNOWN, describe_speakers
from auricle.encoders import SpeechEncoder, encoder_of
from auricle.encoders.choice import Normalises
from auricle.errors import InputError
from auricle.export.pretrained import Pretrained
from auricle.files.atomic import read_json
from auricle.files.ownership import Outputs
from auricle.nn.compiling import compiled_for_training
from auricle.options import Options
from auricle.reporting.artifacts import save_image, save_table
from auricle.reporting.loggers import Logger
from auricle.reporting.report import write_report
from auricle.reporting.summaries import describe_parameters
from auricle.reporting.verdict import Lines, Verdict
from auricle.run.signals import StopRequest
from auricle.training.evaluation import collect, evaluate
from auricle.training.loop import LOOP_PARTS, TrainingLoop
from auricle.training.method import Harness, Metrics, Phase
from auricle.training.optim.averaging import WeightAverage
from auricle.training.parallel.choice import Stacks, choose_parallel, will_shard
from auricle.training.parallel.strategy import Parallel
from auricle.training.parts import Parts
from auricle.training.statistics import Loss
from auricle.training.update_hook import UpdateHook

log = logging.getLogger(__name__)

T = TypeVar("T")


class _FromHarness(Generic[T]):
    """Unlike a property, it gives way to a recipe's own attribute of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, brain: "StepBrain | None", owner: type) -> T:
        return cast(T, self if brain is None else getattr(brain.harness, self.name))


class StepBrain(speechbrain.Brain):
    """Write `compute_forward`, `compute_objectives` and `export`. The other hooks are optional.

    `self.phase` says what is going on. `self.step` is the number of the update being made, counted from 1. In
    evaluation it is that of the last one made, and in the trial 0. `self.outputs` writes into the run folder.
    """

    #: The recipe's own keys that may differ between restarts, because they do not touch the weights.
    #: `{free}` at the end of a key's comment says the same.
    free_keys: frozenset[str] = frozenset()
    #: Its keys that only say which data to read. Evaluation may change them, and takes all others from the run.
    #: `{data}` says the same.
    data_keys: frozenset[str] = frozenset()
    #: Keys that older runs and YAMLs lack, each with the value that does what the recipe did before it had that key.
    #: `history.yaml` can hold these, and the next.
    added_keys: Mapping[str, object] = MappingProxyType({})
    #: Today's name for each key that older runs know by another.
    renamed_keys: Mapping[str, str] = MappingProxyType({})

    #: Set it in `setup` if `before_reading` fills an `OutputStore` with every clip. `mode=check` then takes a sample.
    stores_outputs = False

    phase = _FromHarness[Phase]()
    outputs = _FromHarness[Outputs]()

    def __init__(self, hparams: dict[str, Any], stop: StopRequest | None = None) -> None:
        namespace = Namespace(hparams)
        options = Options(vars(namespace))
        parts = Parts(vars(namespace))
        run_options = {"device": str(parts.ranks.device)}
        stays_on_host = will_shard(options, parts.ranks)  # the whole model may not fit the device
        super().__init__({} if stays_on_host else parts.modules, parts.optimizer, None, run_options, parts.checkpointer)
        self.modules.update(parts.modules if stays_on_host else {})
        self.hparams = namespace
        self.ranks = parts.ranks
        self.stop = stop or StopRequest()
        self.precision = devices.choose_precision(options.precision, self.ranks.device)
        self.num_workers = devices.choose_workers(options.num_workers, self.ranks.device, self.ranks.count_on_node)
        self.checkpointer.add_recoverables(dict(self.modules))
        self.logger = Logger()
        results = vars(namespace).get("results_folder") or options.output_folder  # a Brain built by hand has none
        self.harness = Harness(options, parts, Outputs(results, keep_aside=True), Parallel(self.modules, self.ranks))
        self.setup()
        self.harness.parallel = choose_parallel(
            options, self.modules, self.ranks, self.precision, self.layers_to_shard, parts.optimizer
        )
        self.average: WeightAverage | None = None
        if options.ema_decay:  # after `setup`, which may freeze weights
            self.average = WeightAverage(self.modules, options.ema_decay, options.ema_warm_up)
            self.add_update_hook("average", self.average)

    @classmethod
    def steps_for(cls, hparams: Mapping[str, Any], hours: float) -> int:
        """What `max_steps: auto` means for so much training audio. It gets the plain settings and the `ranks`."""
        raise InputError("This recipe cannot choose max_steps. Give a number, or --fit_schedule with --max_minutes.")

    def setup(self) -> None:
        """Called once, with the modules on their device and before any checkpoint is loaded.

        With `parallel: fsdp` they are still whole, and on the host.
        """

    def layers_to_shard(self) -> Stacks:
        """For `parallel: fsdp`: the model's stacks of layers, each in the order in which it runs.

        A layer's weights can then be used only by calling it, or through `auricle.nn.in_layer`. Those of the whole
        model can be used only in the two `compute_` methods, `collect_records`, `export` and `with_whole_model`.
        """
        return []

    def before_reading(self, datasets: dict[str, Dataset]) -> None:
        """Called once, before any example is read. An export reads none."""

    def before_training(self, train_set: Dataset, valid_set: Dataset | None) -> None:
        """Called once after that, if the job trains. Refuse here what would spoil the run later."""

    def before_scoring(self, datasets: dict[str, Dataset]) -> bool:
        """Called once the chosen weights are loaded, before they are tested and exported. Tune on validation here.

        Return True to have the validation split scored again for the results.
        """
        return False

    def seconds_to_finish(self, datasets: dict[str, Dataset]) -> float:
        """For `fit_schedule` and `mode=check`: the time that `before_scoring` and the export will take."""
        return 0.0

    def on_step_start(self, step: int) -> Metrics | None:
        """Called before each update, and before the trial. Set schedules here; what it returns is logged."""

    def add_update_hook(self, name: str, hook: UpdateHook) -> None:
        """For `setup`: have `hook` called after each update, and its state kept in checkpoints under that name."""
        if name in self.checkpointer.recoverables or name in LOOP_PARTS:
            raise InputError(f"Checkpoints already have a part called '{name}'. Give the update hook another name.")
        self.harness.update_hooks[name] = hook
        self.checkpointer.add_recoverable(name, hook, optional_load=True)

    def learning_rate_at(self, step: int) -> float:
        """The rate of that update. By default, the YAML's `lr_schedule` decides."""
        return self.harness.parts.lr_schedule(step)

    def compute_forward(self, batch: Batch, stage: Stage) -> Any:
        """The batch is already on the device."""
        raise NotImplementedError

    def compute_objectives(self, predictions: Any, batch: Batch, stage: Stage) -> Loss:
        """The micro-batch's loss, as a sum and the count of what was summed."""
        raise NotImplementedError

    def validates_at(self, step: int) -> bool:
        """Whether to validate after `step` updates. The last step always is."""
        every = self.harness.options.valid_every
        return step > 0 and every > 0 and step % every == 0

    def summarise(self, stage: Stage, metrics: Metrics, records: list[Any]) -> Metrics:
        """The metrics of a whole validation or test, given its means and records. Runs on the main rank only."""
        return metrics

    def judge(self, usual: Verdict, valid: Lines) -> Verdict:
        """The report's verdict, given the one that the trend of `best_metric` earns, and all validations so far."""
        return usual

    def export(self, folder: Path) -> None:
        """Write the model for use elsewhere into an empty folder. Runs on the main rank only."""

    def card_entries(self) -> Mapping[str, object] | None:
        """For the hub's header of the export's README.md. Unless it is None, that card is completed.

        It gains the sources and their licences, the data's size, the command, and the scores named in `metrics`.
        """
        return None

    def split_of(self, stage: Stage) -> str:
        """The split that is being scored: valid, test, or in an evaluation `trained_on`. For names of files."""
        return self.harness.scored_split or stage.name.lower()

    def speakers_of(self, split: str) -> str:
        """Whose voices a held-out split has: "new speakers", "known speakers" or "unknown"."""
        summary = read_json(Path(self.harness.options.manifest_folder, "summary.json"))
        return summary.get("speakers", {}).get(split, UNKNOWN)

    def describe_split(self, split: str) -> str:
        """For a line that gives a score, as in "the test clips (new speakers)"."""
        if split == TRAINED_ON:
            return "the clips that the model was trained on"
        return f"the {split} clips ({describe_speakers(self.speakers_of(split))})"

    def log_image(self, name: str, pixels: np.ndarray) -> None:
        """Show a uint8 picture, grey or [height, width, 3], in the report and the trackers. For `summarise`."""
        save_image(self.harness.outputs, name, self.step, pixels)
        self.logger.log_image(self.step, name, pixels)

    def log_table(self, name: str, rows: Iterable[Mapping[str, object]]) -> None:
        """Show the first 100 rows, each a dictionary of texts and numbers, in the report. For `summarise`."""
        save_table(self.harness.outputs, name, self.step, rows)

    def compiled(self, function: Callable) -> Callable:
        """`function`, which trains through `torch.compile` if the run asks. Weights keep their names either way."""
        return compiled_for_training(function) if self.harness.options.compile else function

    def speech_encoder(self, model: Pretrained, normalises: Normalises = None) -> SpeechEncoder:
        """The encoder of a model's family, set up as this run asks. In the trial it drops no layers."""
        encoder = encoder_of(model, normalises)
        encoder.compile_with(self.compiled)
        encoder.gradient_checkpointing = self.harness.options.gradient_checkpointing
        encoder.drops_layers = lambda: self.harness.phase is not Phase.TRIAL
        return encoder

    def autocast(self) -> AbstractContextManager[object]:
        """The block in which the two `compute_` methods run: it has the run's precision."""
        return devices.autocast(self.precision, self.ranks.device)

    def compute_loss(self, batch: Batch, stage: Stage) -> Loss:
        with self.autocast():
            loss = self.compute_objectives(self.compute_forward(batch, stage), batch, stage)
        if not isinstance(loss, Loss):
            raise TypeError("compute_objectives must return auricle.Loss(total, count), with a summed total.")
        return loss

    def fit(self, train_set: Dataset, valid_set: Dataset | None = None) -> None:
        """Train from the last checkpoint, or the start, to the end of the step counter."""
        log.info(describe_parameters(self.modules))
        TrainingLoop(self, train_set, valid_set).run()

    def evaluate(self, dataset: Dataset, stage: Stage = Stage.TEST) -> Metrics:
        """Score the present weights on a split, each example once."""
        with self.averaged():
            return evaluate(self, dataset, stage)

    def collect_records(self, dataset: Dataset, work: Callable[[Batch], Iterable[T]], name: str) -> list[T]:
        """What `work` gives for each micro-batch, run as in an evaluation. Every rank must call it."""

        def in_precision(batch: Batch) -> list[T]:
            with self.autocast():
                return list(work(batch))

        self.modules.eval()
        with self.averaged():
            return collect(self, dataset, in_precision, name)

    def with_whole_model(self, work: Callable[[], T]) -> T:
        """Run `work` on the main rank, with the weights that evaluation has. Every rank must call it."""
        with self.averaged(), self.harness.parallel.whole_on_main(self.ranks.device):
            return self.ranks.on_main(work)

    def averaged(self) -> AbstractContextManager[None]:
        """The block in which evaluation and export run: with `ema_decay`, the modules have the averaged weights."""
        return self.average.in_place() if self.average else nullcontext()

    def load_weights(self, checkpoint: Checkpoint) -> None:
        """The modules and their average, without the state of the loop."""
        self.checkpointer.load(checkpoint, only=[*self.modules, *(["average"] if self.average else [])])
        if self.average and "average" not in checkpoint.paramfiles:
            self.average.restart()
        self.step = checkpoint.meta["step"]

    @contextmanager
    def rehearsing(self, batches: int | None) -> Iterator[None]:
        """In this block an evaluation scores so many micro-batches at most, and what it writes is thrown away."""
        values = vars(self.hparams)
        harness = self.harness
        replaced = {key: values.get(key) for key in ("results_folder", "max_eval_batches")}
        before = replaced, harness.outputs, harness.keeps_rejections, self.logger
        with tempfile.TemporaryDirectory() as scratch:
            values.update(results_folder=scratch, max_eval_batches=batches or harness.options.max_eval_batches)
            harness.outputs = Outputs(scratch, overwrite=True)
            harness.keeps_rejections = False
            self.logger = Logger()
            try:
                yield
            finally:
                settings, harness.outputs, harness.keeps_rejections, self.logger = before
                values.update(settings)

    def refresh_report(self) -> None:
        options = self.harness.options
        guards = self.harness.parts.guards
        alarms = {guard.verdict: guard.complaint() for guard in guards if guard.has_lost_patience}
        if self.ranks.is_main:
            write_report(self.harness.outputs, alarms, options.best_metric, options.best_is, self.judge)

    def print_trainable_parameters(self) -> None:
        """`fit` prints the overview, once `setup` has frozen what it freezes."""
