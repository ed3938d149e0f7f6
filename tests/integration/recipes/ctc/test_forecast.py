"""`--mode=check` for a run that would first store frames for all its audio."""

import json

import pytest

from support import CTC, SAMPLES, start
from support.processes import read_metrics
from support.small_encoders import save_small


@pytest.mark.slow
def test_it_stores_a_sample_and_foresees_the_disk_and_the_epochs_of_all(tmp_path):
    encoder = save_small("w2v-bert", tmp_path / "encoder", hidden_size=512, num_hidden_layers=1)
    options = [f"--data_folder={SAMPLES}", f"--init_from={encoder}", "--encoder_layers=1", "--head_layers=[1]"]
    options += ["--head_blocks=1", "--head_width=16", "--lm=null", "--whole_minutes=0", "--max_steps=60"]
    run = tmp_path / "run"

    def stored_bytes():
        return next(run.glob("frames/*/vectors.f16")).stat().st_size

    start(CTC, run, *options, "--mode=check", yaml="hparams/best.yaml").finish(says="to start")
    facts = json.loads((run / "check.json").read_text())
    sampled = stored_bytes()
    start(CTC, run, *options, yaml="hparams/best.yaml").finish()
    assert sampled < stored_bytes() / 2
    assert facts["disk_bytes"] == pytest.approx(sum(each.stat().st_size for each in run.rglob("*")), rel=0.25)
    assert facts["epochs"] == pytest.approx(read_metrics(run, "train")[-1]["epoch"], rel=0.2)
