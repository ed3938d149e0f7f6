import sys

import pytest

from auricle import InputError
from experiments import does_it_pay as experiment
from support import ROOT, SAMPLES, results, rows, write_table
from support.processes import Started


def test_scratch_gets_the_time_of_each_pre_training():
    rows = experiment.starts(5, 30)
    for name in ("BEST-RQ", "wav2vec 2.0", "conformer, from scratch"):
        assert {row.minutes for row in rows if row.name == name} >= {5, 30}
    assert all((ROOT / "recipes/ctc/hparams" / f"{row.fine_tuning}.yaml").exists() for row in rows)


@pytest.mark.slow
def test_the_table_holds_the_runs_results_and_a_second_call_trains_nothing(tmp_path, monkeypatch, capsys):
    def call(yaml, run, options):
        """Forked, and with fewer timed micro-batches, to save seconds on each start."""
        recipe, name = yaml.split("/")
        command = [ROOT / "recipes" / recipe / "train.py", f"hparams/{name}.yaml", f"--output_folder={run}"]
        Started([*command, *options, "--num_threads=1", "--num_layers=1", "--check_micro_batches=1"]).finish()
        return 1.0

    clips = [(SAMPLES / "valid" / row["file_name"], row["text"]) for row in rows(SAMPLES / "valid/metadata.csv")]
    for number, name in enumerate(("few", "valid", "test")):
        write_table(tmp_path / f"{name}.csv", [("wav", "text"), *clips[2 * number : 2 * number + 2]])
    chosen = [row for row in experiment.starts(0.002, 1) if row.name == "BEST-RQ" and row.minutes < 1]
    monkeypatch.setattr(experiment, "starts", lambda *_: chosen)
    monkeypatch.setattr(experiment, "call", call)
    monkeypatch.chdir(tmp_path)
    typed = f"{SAMPLES}/valid --labels few.csv --valid valid.csv --test test.csv --jobs 1 --finetune_minutes 0.002"
    monkeypatch.setattr(sys, "argv", ["", *typed.split()])
    experiment.main()
    table = capsys.readouterr().out
    for seed in (1, 2):
        scores = results(tmp_path / f"results/pretraining/bestrq_tiny_0.002_seed{seed}/labels_few/run")
        assert f"| BEST-RQ | 0.002 | {seed} | {scores['valid']['cer']:.3f} | {scores['test']['cer']:.3f} |" in table

    monkeypatch.setattr(experiment, "call", None)
    experiment.main()
    assert capsys.readouterr().out == table
    sys.argv[-1] = "1"
    with pytest.raises(InputError, match="another --folder"):
        experiment.main()


def test_a_run_is_timed_by_its_core_and_a_failure_shows_its_message(tmp_path, monkeypatch):
    script = "import sys, time\ntime.sleep(1)\nwhile time.process_time() < 0.3: pass\n"
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/train.py").write_text(script + "sys.exit('no such folder' if '--fail' in sys.argv else 0)")
    monkeypatch.setattr(experiment, "RECIPES", tmp_path)
    assert 0.29 < 60 * experiment.call("toy/tiny", tmp_path, []) < 1
    with pytest.raises(InputError, match="status 1:\nno such folder"):
        experiment.call("toy/tiny", tmp_path, ["--fail"])
