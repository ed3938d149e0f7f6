"""`--parallel=fsdp`, as real processes, against one rank that holds the whole model."""

import json
import subprocess

import pytest
import torch
import yaml
from safetensors.torch import load_file

from support import ROOT, SAMPLES, results, start
from support.processes import checkpoints, largest_difference, read_metrics
from support.small_runs import small_options

FSDP = "--parallel=fsdp"
_SCHEDULE = ["--max_steps=30", "--log_every=10", "--valid_every=15", "--checkpoint_every=15", "--num_workers=0"]
_NARROW = "--hidden_size=32 --feed_forward_size=32 --position_kernel=8 --length_buckets=2"
#: With two micro-batches in an update, a third rank has none. wav2vec's accumulation varies.
_HARD = {
    "wav2vec": f"{_NARROW} --target_size=16 --dropout=0.1 --layer_drop=0.5 --ema_decay=0.9 --max_grad_norm=0.1",
    "bestrq": "--max_steps=8 --layer_drop=0.3 --gradient_checkpointing=True "
    "--head_only_steps=3 --encoder_lr_share=0.5 --lr=1e-3",
    "hubert": "--max_steps=8 --layer_drop=0.3 --lr=1e-3",
    "ctc": f"{_NARROW} --layer_drop=0.3 --head_only_steps=3",
    "audio_llm": "--max_steps=8 --gradient_checkpointing=True",
}
_ADAMW = "--optimizer=!name:torch.optim.AdamW"


def run_of(recipe, folder, *options, **how):
    own = [*small_options(recipe, folder), *_HARD[recipe].split(), _ADAMW]
    return start(ROOT / "recipes" / recipe, folder, *_SCHEDULE, *own, *options, **how)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    runs = {}

    def finished(recipe):
        if recipe not in runs:
            runs[recipe] = tmp_path_factory.mktemp(recipe)
            run_of(recipe, runs[recipe]).finish()
        return runs[recipe]

    return finished


def assert_same_run(run, reference):
    assert largest_difference(run, reference) < 1e-4
    losses = [[line["loss"] for line in read_metrics(each)] for each in (run, reference)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    names = [sorted(path.name for path in (each / "export").iterdir()) for each in (run, reference)]
    assert names[0] == names[1]
    torch.testing.assert_close(
        *(load_file(each / "export/model.safetensors") for each in (run, reference)), atol=1e-4, rtol=0
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "ranks", "nodes"),
    [("wav2vec", 2, 1), ("bestrq", 4, 2), ("hubert", 2, 1), ("ctc", 3, 1), ("audio_llm", 2, 1)],
)
def test_sharded_ranks_train_and_export_as_one_does(tmp_path, alone, recipe, ranks, nodes):
    run_of(recipe, tmp_path, FSDP, ranks=ranks, nodes=nodes).finish(says="sharded over", seconds=120)
    assert_same_run(tmp_path, alone(recipe))
    last = checkpoints(tmp_path)[-1]
    assert yaml.safe_load((last / "CKPT.yaml").read_text())["format_version"] == 2
    checked = subprocess.run(["sha256sum", "--check", "SHA256SUMS"], cwd=last, capture_output=True, check=True)
    assert checked.stdout.count(b".distcp: OK") == ranks


@pytest.mark.slow
def test_a_run_carries_on_with_other_ranks_and_the_other_strategy(tmp_path, alone):
    whole = "--schedule_steps=30"
    run_of("wav2vec", tmp_path, whole, "--max_steps=10").finish()
    run_of("wav2vec", tmp_path, whole, "--max_steps=15", FSDP, ranks=2).finish(says="parallel: ddp -> fsdp")
    run_of("wav2vec", tmp_path, whole, "--max_steps=20", FSDP, ranks=3).finish(says="Resuming from step 15")
    run_of("wav2vec", tmp_path, whole, ranks=2).finish(says="Resuming from step 20")
    assert largest_difference(tmp_path, alone("wav2vec")) < 1e-4
    assert yaml.safe_load((checkpoints(tmp_path)[-1] / "CKPT.yaml").read_text())["format_version"] == 1


@pytest.mark.slow
def test_the_probe_a_warm_start_sizing_and_bf16_work_on_shards(tmp_path, alone):
    options = [f"--probe_folder={SAMPLES / 'valid'}", "--probe_steps=5", "--probe_minutes=0.3", "--max_steps=2"]
    options += [f"--warm_start={alone('wav2vec')}", "--micro_batch_seconds=auto", "--precision=bf16"]
    run_of("wav2vec", tmp_path / "fsdp", *options, FSDP, ranks=2).finish()
    run_of("wav2vec", tmp_path / "ddp", *options, ranks=2).finish()
    assert results(tmp_path / "fsdp")["valid"] == pytest.approx(results(tmp_path / "ddp")["valid"], rel=0.02)
    assert "probe_cer" in results(tmp_path / "fsdp")["valid"]


@pytest.mark.slow
def test_the_preflight_check_rehearses_on_shards(tmp_path):
    run_of("wav2vec", tmp_path, FSDP, "--mode=check", "--check_cleaning_minutes=0", ranks=2).finish(says="sharded over")
    assert json.loads((tmp_path / "check.json").read_text())["seconds_per_update"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "option", "says"),
    [
        ("bestrq", "--seed=1", "Muon may need them whole"),
        ("wav2vec", "--compile=True", "does not work with compile"),
        ("diffusion", "--seed=1", "layers_to_shard"),
        ("ctc", f"--unlabelled_folder={SAMPLES / 'train'}", "Self-training"),
    ],
)
def test_what_cannot_be_sharded_is_refused_at_the_start(tmp_path, recipe, option, says):
    start(ROOT / "recipes" / recipe, tmp_path, *small_options(recipe, tmp_path), FSDP, option).finish(2, says)
    assert not checkpoints(tmp_path)
