"""Every check, in the order in which they run. A new one is a line here."""

from collections.abc import Sequence
from functools import partial

from auricle.commands.doctor import attention, families, machine, ranks, recipes, shards, speed
from auricle.commands.doctor.cases import CASES
from auricle.commands.doctor.check import Check
from auricle.errors import InputError

# Those for all ranks come early, because the other ranks begin to wait for them at once.
CHECKS: dict[str, Check] = {
    "machine": Check(machine.describe, 45),
    "ranks": Check(ranks.meet_and_reduce, 120, on_all_ranks=True),
    "distributed": Check(ranks.train_together, 90, on_all_ranks=True),
    "fsdp": Check(ranks.train_sharded, 120, on_all_ranks=True),
    "shards": Check(shards.pack_and_train, 90),
    **{name: Check(partial(recipes.train_and_resume, name), 120) for name in CASES},
    "encoders": Check(families.against_transformers, 60),
    "attention": Check(attention.long_and_varied, 60),
    "speed": Check(speed.step_speed, 180),
    "base_run": Check(speed.base_run, 180),
    "compile": Check(partial(recipes.compile_and_train, "wav2vec"), 600),
    **{
        f"compile_{name}": Check(partial(recipes.compile_and_train, name), 600, by_default=False)
        for name in CASES
        if name != "wav2vec"
    },
}


def choose_checks(only: Sequence[str]) -> dict[str, Check]:
    """Names may also be joined by commas. With none, it is those that run by default."""
    names = {name for words in only for name in words.split(",")}
    if unknown := sorted(names - CHECKS.keys()):
        raise InputError(f"There is no check called '{unknown[0]}'. Choose from {', '.join(CHECKS)}.")
    return {name: check for name, check in CHECKS.items() if (name in names if names else check.by_default)}
