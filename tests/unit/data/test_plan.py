import numpy as np
import pytest

from auricle.data import Batching
from auricle.data.batching import Epochs
from auricle.data.plan import Cursor, busiest_load, deal, plan_updates
from auricle.training import Accumulation


def random_setting(seed):
    rng = np.random.default_rng(seed)
    durations = np.minimum(rng.lognormal(1, 0.8, rng.integers(1, 300)).round(rng.integers(1, 7)) + 0.1, 9.0)
    accumulation = Accumulation(rng.uniform(5, 90), int(rng.integers(1, 4)), ramp_steps=int(rng.choice([0, 5])))
    order, equalise = rng.choice(["random", "ascending", "descending"]), rng.choice(["crop", "pad"])
    batching = Batching(accumulation.limit(rng.uniform(3, 40)), int(rng.integers(1, 33)), order, equalise)
    return Epochs(durations, batching, seed), accumulation, int(rng.integers(1, 12))


@pytest.mark.parametrize("seed", range(40))
def test_each_example_comes_once_per_epoch_on_any_number_of_ranks(seed):
    epochs, accumulation, ranks = random_setting(seed)
    updates = list(plan_updates(epochs, accumulation.is_complete, range(1, 10**6), Cursor(), max_epochs=2))
    in_order = [micro_batch for update in updates for micro_batch in update.micro_batches]
    for epoch in (in_order[: len(epochs)], in_order[len(epochs) :]):
        assert sorted(np.concatenate([each.rows for each in epoch])) == list(range(len(epochs.durations)))
    for update in updates:
        hands = [deal(update.micro_batches, rank, ranks) for rank in range(ranks)]
        assert len({len(hand) for hand in hands}) == 1
        assert sorted(index for hand in hands for index in hand if index is not None) == list(
            range(len(update.micro_batches))
        )
        loads = [sum(update.micro_batches[index].seconds for index in hand if index is not None) for hand in hands]
        assert busiest_load(update.micro_batches, ranks) == pytest.approx(max(loads) / np.mean(loads))
    for rows, length, *_ in in_order:
        assert len(rows) == 1 or len(rows) * length <= epochs.batching.micro_batch_seconds + 1e-6
        durations = epochs.durations[rows]
        assert length <= durations.min() if epochs.batching.equalise == "crop" else length >= durations.max()


@pytest.mark.parametrize("seed", range(20))
def test_an_update_is_the_fewest_micro_batches_and_a_cursor_resumes_it(seed):
    epochs, accumulation, _ = random_setting(seed)
    updates = list(plan_updates(epochs, accumulation.is_complete, range(1, 30), Cursor()))
    for step, micro_batches, *_ in updates:
        seconds = [each.seconds for each in micro_batches]
        assert sum(seconds) >= accumulation.seconds_at(step) - 1e-6 and len(seconds) >= accumulation.min_accumulation
        assert sum(seconds[:-1]) < accumulation.seconds_at(step) or len(seconds) == accumulation.min_accumulation
    resumed = plan_updates(random_setting(seed)[0], accumulation.is_complete, range(12, 30), updates[10].after)
    for ours, theirs in zip(resumed, updates[11:], strict=True):
        assert [each.rows.tolist() for each in ours.micro_batches] == [
            each.rows.tolist() for each in theirs.micro_batches
        ]


@pytest.mark.parametrize("equalise", ["crop", "pad"])
@pytest.mark.parametrize(("sorting", "sign"), [("ascending", 1), ("descending", -1)])
def test_sorted_orders(sorting, sign, equalise):
    epochs = Epochs(np.random.default_rng(0).uniform(1, 9, 200), Batching(20, 8, sorting, equalise), 0)
    lengths = np.concatenate([epochs.durations[epochs.micro_batch(0, at).rows] for at in range(len(epochs))])
    assert (sign * np.diff(lengths) >= 0).all()


def test_few_shapes_lose_little_audio():
    durations = np.random.default_rng(0).uniform(2, 15.6, 50_000)
    epochs = Epochs(durations, Batching(64, equalise="crop"), 0)
    micro_batches = [epochs.micro_batch(epoch, at) for epoch in range(2) for at in range(len(epochs))]
    assert len({(len(each.rows), each.clip_seconds) for each in micro_batches}) <= 64
    assert sum(each.seconds for each in micro_batches) > 0.97 * 2 * durations.sum()
    assert max(each.seconds for each in epochs.largest()) == max(each.seconds for each in micro_batches)


def test_ramp_and_fixed_count():
    ramp = Accumulation(100, ramp_steps=10, ramp_from=0.2)
    assert [ramp.seconds_at(step) for step in (1, 6, 11, 99)] == pytest.approx([20, 60, 100, 100])
    assert ramp.limit(64) == 20
    assert [Accumulation(1, fixed=3).is_complete(1, count, 99) for count in (2, 3)] == [False, True]
