"""Real processes on Windows and macOS: training, a kill, resuming and transcribing."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import soundfile
import torch
from safetensors.torch import load

import auricle
from auricle.commands.doctor.cases import CASES
from auricle.commands.doctor.check import Visit
from auricle.commands.doctor.short_runs import ShortRuns, Stop, StopHalfway

ROOT = Path(__file__).resolve().parents[2]
OPTIONS = {"max_steps": 6, "checkpoint_every": 2, "log_every": 1, "dropout": 0.1, "remember_splits": False}
OPTIONS |= {"device": "cpu", "precision": "fp32", "num_threads": 1, "save_in_background": False}

# As users write it, with no guard for `__main__`. It stands still in step 3, to be killed there.
SCRIPT = """
import json, multiprocessing, os, sys, time
import auricle
from auricle.reporting import Logger

class Stall(Logger):
    def log(self, step, stage, metrics):
        if step == 3:
            print("\\nstalled", os.getpid(), *(each.pid for each in multiprocessing.active_children()), flush=True)
            time.sleep(600)

auricle.reporting.Stall = Stall
auricle.train("ctc", "hparams/smoke.yaml", extra_loggers="[!name:auricle.reporting.Stall ]", **json.loads(sys.argv[1]))
"""


def command(*words, status=0):
    done = subprocess.run([sys.executable, "-m", "auricle", *map(str, words)], capture_output=True, timeout=1800)
    output = (done.stdout + done.stderr).decode()
    assert done.returncode == status, output
    return output


def weights(run):
    return load((run / "export/model.safetensors").read_bytes())


def test_a_killed_run_resumes_exactly_and_transcribes(folder):
    data = shutil.copytree(ROOT / "sample_corpus/valid", folder / "данные")
    run = folder / "прогон 1"
    options = OPTIONS | {"data_folder": str(data), "output_folder": str(run)}
    (folder / "script.py").write_text(SCRIPT, "utf-8")
    words = [sys.executable, folder / "script.py", json.dumps(options | {"num_workers": 1})]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as first:
        try:
            printed = []
            for line in first.stdout:
                printed.append(line.decode(errors="replace"))
                if b"stalled" in line:
                    break
            assert "stalled" in printed[-1], "".join(printed)
            with pytest.raises(auricle.InputError, match="Another job is already using"):
                auricle.train("ctc", "hparams/smoke.yaml", **options)
            trainer, *loaders = (psutil.Process(int(pid)) for pid in printed[-1].split()[1:])
            trainer.kill()
        finally:
            first.kill()
    ended, alive = psutil.wait_procs(loaders, timeout=120)
    assert len(ended) == 1 and not alive

    output = command("ctc", "hparams/smoke.yaml", *(f"--{key}={value}" for key, value in options.items()))
    assert "Resuming from step 2" in output and str(run) in output
    unbroken = auricle.train("ctc", "hparams/smoke.yaml", **options | {"output_folder": folder / "unbroken"})
    torch.testing.assert_close(weights(run), weights(unbroken.folder), rtol=0, atol=0)
    shared = [(run / name).read_text("utf-8") for name in ("report.html", "export/README.md")]
    assert not any(folder.name in text for text in shared)

    (folder / "new").mkdir()
    recording = folder / "new/речь 語.flac"
    soundfile.write(recording, auricle.read_audio(min(data.glob("*.opus")), 16000), 16000)
    heard = json.loads(command("ctc", "transcribe", run, folder / "new/*.flac", "--format=jsonl").splitlines()[0])
    assert heard["file"].endswith(recording.name) and heard["text"] == auricle.load(run).transcribe(recording).text


@pytest.mark.slow
def test_the_doctor_passes(folder):
    command("doctor", "--minutes=60", f"--output={folder / 'doctor.json'}", "--only", "machine", "fsdp", "shards")
    rows = json.loads((folder / "doctor.json").read_bytes())["findings"]
    statuses = {(row["check"], row["status"]) for row in rows}
    assert statuses == {("machine", "passed"), ("fsdp", "skipped"), ("shards", "passed")}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", CASES)
def test_a_recipe_stops_resumes_exactly_and_exports(recipe, folder):
    runs = ShortRuns(recipe, Visit("cpu", 1, folder, folder))
    options = {**runs.with_dropout, "precision": "fp32"}
    unbroken = runs.train(folder / "unbroken", Stop, options)
    assert len(runs.train(folder / "run", StopHalfway, options)) == StopHalfway.step
    assert runs.train(folder / "run", None, options) == unbroken and len(unbroken) == Stop.step
    assert (folder / "run/export/README.md").exists()
