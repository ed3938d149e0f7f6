"""What is tried before the first update, so that a run that would fail does so in its first minute."""

from functools import partial

import torch
from speechbrain import Stage

from auricle.data.batching import Epochs
from auricle.data.loader import Batch, Dataset, Task
from auricle.errors import InputError
from auricle.training.evaluation import held_out_batches, score_alike
from auricle.training.method import Method, Metrics, Phase
from auricle.training.parallel.gradients import Gradients


def try_largest_micro_batch(brain: Method, epochs: Epochs, dataset: Dataset, gradients: Gradients) -> None:
    """So that memory runs out now, if it ever will. It leaves no trace in the weights."""
    step = brain.step
    brain.step = 0
    brain.harness.phase = Phase.TRIAL
    brain.modules.train()
    gradients.start()
    brain.on_step_start(0)
    parallel = gradients.parallel
    copies = _copies_of_weights(brain, gradients)
    trainable = [parameter for parameter in brain.modules.parameters() if parameter.requires_grad]
    unlabelled = dataset.unlabelled_stream(epochs)
    try:
        _memory_to_come = [torch.empty_like(parameter) for parameter in copies * trainable]
        for micro_batch in epochs.largest() + (unlabelled.largest() if unlabelled else []):
            batch = dataset[Task(micro_batch, ("trial",), training=True)].batch
            parallel.backward(partial(_loss_of, brain, batch), lambda total: total, last=True)
    finally:
        brain.step = step
        gradients.abandon()


def _loss_of(brain: Method, batch: Batch) -> torch.Tensor | None:
    return None if batch is None else brain.compute_loss(batch.to(brain.ranks.device), Stage.TRAIN).total


def check_best_metric(brain: Method, valid_set: Dataset, last: Metrics | None) -> None:
    """Refuse a name that validation will not give. `last` is the run's latest validation, if it has had one."""
    wanted = brain.harness.parts.checkpointer.best_metric
    if wanted == "loss" or wanted in (last or ()):
        return
    brain.harness.phase = Phase.VALIDATE
    if brain.ranks.any(wanted in _statistics_of_one_batch(brain, valid_set))[0]:
        return
    # A metric of one data set among several may need more than the first batch.
    for batches in (1, None):
        with brain.rehearsing(batches):
            found = brain.evaluate(valid_set, Stage.VALID)
        if wanted in found:
            return
    if found:
        raise InputError(f"best_metric must be one of {', '.join(found)}, not '{wanted}'.")


def _statistics_of_one_batch(brain: Method, dataset: Dataset) -> list[str]:
    """These need no `summarise`, which may be slow."""
    first = held_out_batches(brain.harness.parts, dataset).micro_batch(0, 0)
    batch = dataset[Task(first, (), training=False)].batch
    brain.modules.eval()
    brain.on_stage_start(Stage.VALID, 1)  # the recipe's objective may count on it
    loss = score_alike(brain, batch)
    return list(loss.stats) if loss else []


def _copies_of_weights(brain: Method, gradients: Gradients) -> int:
    """How many more tensors of each trained weight's size a real update holds than the trial does."""
    earlier_gradients = 1
    adams_moments = 0 if gradients.optimizer.state else 2
    ddp_buckets = 1 if brain.ranks.count > 1 and not gradients.parallel.is_sharded else 0
    saves_from_same_memory = brain.harness.options.save_in_background and brain.ranks.device.type == "cpu"
    save_under_way = 3 if saves_from_same_memory else 0
    return earlier_gradients + adams_moments + ddp_buckets + save_under_way
