import math
from functools import partial

import pytest
import torch
from transformers import get_cosine_schedule_with_warmup, get_linear_schedule_with_warmup

from auricle import Loss
from auricle.errors import GuardError
from auricle.reporting.loggers import MetricsFile
from auricle.training import CollapseGuard, GumbelTemperature, LearningRateSchedule, Ranks, StallGuard
from auricle.training.guards import ReadFailures
from auricle.training.parallel.gradients import Gradients, make_optimizer
from auricle.training.parallel.strategy import Parallel
from support.processes import read_metrics


@pytest.mark.parametrize(
    ("decay", "reference"), [("linear", get_linear_schedule_with_warmup), ("cosine", get_cosine_schedule_with_warmup)]
)
def test_schedules_match_transformers_without_a_zero_rate(decay, reference):
    theirs = reference(torch.optim.SGD([torch.zeros(1)], lr=1.0), 10, 100).lr_lambdas[0]
    ours = LearningRateSchedule(1.0, 100, 0.1, decay=decay)
    assert [ours(step) for step in range(1, 101)] == pytest.approx(
        [*map(theirs, range(1, 11)), *map(theirs, range(10, 100))]
    )
    assert ours(500) == ours(100) > 0


def test_three_stages_constant_and_the_temperature():
    stages = LearningRateSchedule(2.0, 100, 0.1, 0.4, "exponential", 0.04)
    assert [stages(step) for step in (5, 10, 50, 76)] == pytest.approx([1, 2, 2, 0.4])
    assert LearningRateSchedule(2.0, 100, 0.1, decay="constant")(100) == 2
    assert [GumbelTemperature()(step) for step in (1, 100_001, 400_000)] == pytest.approx(
        [2, 2 * math.exp(-0.5), 0.5], rel=1e-5
    )
    assert GumbelTemperature(decay=None, steps=100)(51) == pytest.approx(1)


def linear_problem(**options):
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 1)
    optimizer = make_optimizer(partial(torch.optim.SGD, weight_decay=0.5), model)
    gradients = Gradients(Parallel(model, Ranks("cpu")), optimizer, **options)
    return model, gradients, torch.randn(7, 3)


@pytest.mark.parametrize("max_norm", [None, -1, 0.01])
@pytest.mark.parametrize("scale_loss", [False, True])
def test_uneven_micro_batches_equal_one_large_batch(max_norm, scale_loss):
    model, gradients, x = linear_problem(max_norm=max_norm, scale_loss=scale_loss)
    weight, bias = (p.detach().clone() for p in model.parameters())
    grads = torch.autograd.grad(model(x).square().mean(), list(model.parameters()))
    norm = float(torch.nn.utils.get_total_norm(grads))
    clipped = [grad * (0.01 / norm if max_norm == 0.01 else 1) for grad in grads]

    gradients.start()
    for part in x.split([1, 6]):
        gradients.accumulate(lambda part=part: Loss(model(part).square().sum(), len(part)), last=len(part) == 6)
    assert gradients.apply(0.1).grad_norm == pytest.approx(norm)
    torch.testing.assert_close(model.weight, weight - 0.1 * (clipped[0] + 0.5 * weight))
    torch.testing.assert_close(model.bias, bias - 0.1 * clipped[1])  # clipped with the weights, and not decayed


def test_an_fp16_overflow_lowers_the_scale_and_is_no_divergence():
    model, gradients, x = linear_problem(scale_loss=True)
    outcomes = []
    for _ in range(6):
        gradients.start()
        gradients.accumulate(lambda: Loss((model(x).half().float() * 3000).sum(), 7), last=True)
        outcome = gradients.apply(0.0)
        assert not outcome.diverged
        outcomes.append(outcome.applied)
    assert outcomes == [False] * 3 + [True] * 3  # 3000 x 16 is the first to fit in fp16


def test_guards_wait_for_their_patience_and_forget(caplog):
    collapse, stall = CollapseGuard(30), StallGuard(30, "loss", 4.615)
    for step, bad in zip(range(10, 60, 10), [True, True, False, True, True], strict=True):
        collapse.observe(step - 9, step, {"perplexity": 2.1 if bad else 40})
        stall.observe(step - 9, step, {"loss": 4.61 if bad else 4.2})
    assert not caplog.text
    stall.observe(51, 60, {"loss": 4.62})
    assert "Stalled" in caplog.text
    with pytest.raises(GuardError, match="since step 31"):
        collapse.observe(51, 60, {"perplexity": 2.0})


def test_one_bad_file_never_stops_a_run_and_a_lost_mount_does():
    failures = ReadFailures(0.2)
    for _ in range(100):
        failures.observe(4, ["long.wav"] * 2)
    with pytest.raises(GuardError, match="max_failed_share"):
        failures.observe(4, ["a.wav", "b.wav", "c.wav", "d.wav"])


def test_metrics_are_rewound_to_the_checkpoint(tmp_path):
    file = MetricsFile(tmp_path / "metrics.jsonl")
    for step, stage in [(2, "train"), (2, "valid"), (4, "train"), (4, "valid"), (6, "train"), (2, "test")]:
        file.log(step, stage, {"loss": math.nan})
    file.path.write_text(file.path.read_text() + '{"step": 7, "sta')
    file.rewind(4, validated_step=2)
    assert [tuple(line.values()) for line in read_metrics(tmp_path)] == [
        (2, "train", None),
        (2, "valid", None),
        (4, "train", None),
    ]


def test_loss_scaling_survives_an_update_with_no_micro_batch():
    model = torch.nn.Linear(1, 1)
    gradients = Gradients(Parallel(model, Ranks("cpu")), torch.optim.SGD(model.parameters()), scale_loss=True)
    applied = []
    for compute in (None, lambda: Loss(model(torch.ones(1)).sum(), 1)):
        gradients.start()
        gradients.accumulate(compute, last=True)
        applied.append(gradients.apply(0.1).applied)
    assert applied == [False, True]
