import sys

import pytest

from auricle import InputError
from experiments import does_it_pay as experiment
from support import ROOT, SAMPLES, results, rows, write_table
from support.processes import Started, read_metrics


@pytest.mark.slow
def test_the_table_holds_the_runs_results_and_a_second_call_trains_nothing(tmp_path, monkeypatch, capsys):
    def call(yaml, run, options):
        """Forked, to save seconds on each start."""
        recipe, name = yaml.split("/")
        command = [ROOT / "recipes" / recipe / "train.py", f"hparams/{name}.yaml", f"--output_folder={run}"]
        Started([*command, *options, "--num_threads=1", "--num_layers=1"]).finish()
        return 2.0 if recipe == "bestrq" else 1.0

    clips = [(SAMPLES / "valid" / row["file_name"], row["text"]) for row in rows(SAMPLES / "valid/metadata.csv")]
    for number, name in enumerate(("few", "valid", "test")):
        write_table(tmp_path / f"{name}.csv", [("wav", "text"), *clips[2 * number : 2 * number + 2]])
    monkeypatch.setattr(experiment, "call", call)
    monkeypatch.chdir(tmp_path)
    typed = f"{SAMPLES}/valid --labels few.csv --valid valid.csv --test test.csv"
    typed += " --methods bestrq25 --updates 2 --finetune_updates 2"
    monkeypatch.setattr(sys, "argv", ["", *typed.split()])
    experiment.main()
    table = capsys.readouterr().out
    for name, run, updates in (("bestrq25", "tuned", 2), ("bestrq25, from scratch", "scratch", 6)):
        folder = tmp_path / "results/pretraining/bestrq25_seed1" / run / "run"
        scores = results(folder)
        assert f"| {name} | {scores['valid']['cer']:.3f} | {scores['test']['cer']:.3f} |" in table
        assert read_metrics(folder, "train")[-1]["step"] == updates

    monkeypatch.setattr(experiment, "call", None)
    experiment.main()
    assert capsys.readouterr().out == table
    sys.argv[-1] = "1"
    with pytest.raises(InputError, match="another --folder"):
        experiment.main()


def test_a_run_is_timed_by_its_core_and_a_failure_shows_its_message(tmp_path, monkeypatch):
    script = "import sys, time\nwhile time.process_time() < 0.3: pass\ntime.sleep(1)\n"
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/train.py").write_text(script + "sys.exit('no such folder' if '--fail' in sys.argv else 0)")
    monkeypatch.setattr(experiment, "RECIPES", tmp_path)
    assert 0.25 < 60 * experiment.call("toy/tiny", tmp_path, []) < 1
    with pytest.raises(InputError, match="status 1:\nno such folder"):
        experiment.call("toy/tiny", tmp_path, ["--fail"])
