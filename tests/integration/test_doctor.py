"""`auricle doctor`. Its benchmark and its compile check take minutes, and are left to the command itself."""

import json
import os
import signal
import time
from functools import partial

import pytest
from torch.distributed import TCPStore

from auricle.commands.doctor.cases import CASES
from auricle.commands.doctor.check import Check, Finding, Visit
from auricle.commands.doctor.families import against_transformers
from auricle.commands.doctor.report import Report
from auricle.commands.doctor.runner import Runner
from auricle.commands.doctor.short_runs import STEPS, compare
from auricle.encoders import SpeechEncoder, whisper
from auricle.shipped import SHIPPED_YAMLS
from support import ROOT, set_environment
from support.processes import Started


def doctor(folder, *options, **how):
    command = [ROOT / "common/auricle/__main__.py", "doctor", f"--output={folder}/doctor.json", "--num_threads=1"]
    return Started([*command, "--device=cpu", *options], **how)


def findings(folder):
    report = json.loads((folder / "doctor.json").read_text())
    return report["status"], {f"{row['check']} {row['subject']}".strip(): row for row in report["findings"]}


def test_every_recipe_has_a_case():
    assert CASES.keys() == SHIPPED_YAMLS.keys()


@pytest.mark.slow
def test_it_trains_stops_and_resumes_a_recipe(tmp_path):
    doctor(tmp_path, "--only", "machine,ranks", "ctc").finish(says="ctc: resume")
    status, rows = findings(tmp_path)
    assert status == "passed" and rows["ranks"]["status"] == "skipped"
    assert rows["machine auto"]["facts"]["device"] == "cpu"
    assert len(rows["ctc fp32"]["facts"]["curve"]) == STEPS and rows["ctc resume"]["facts"]["loss"] == 0


def test_it_passes_every_family_and_finds_a_wrong_fast_path(tmp_path, monkeypatch):
    def statuses():
        return {row.subject: row.status for row in against_transformers(Visit("cpu", 1, tmp_path, tmp_path))}

    assert statuses() == dict.fromkeys(SpeechEncoder.families, "passed")
    monkeypatch.setattr(whisper, "self_attention", lambda block, queries, *_: queries)
    assert statuses()["whisper"] == "failed"


@pytest.mark.slow
def test_two_ranks_meet_add_up_and_share_a_model(tmp_path):
    store = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)  # torchrun's agent holds it
    torchrun = {"MASTER_PORT": str(store.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    doctor(tmp_path, "--only", "ranks,fsdp", ranks=2, prepare=partial(set_environment, torchrun)).finish()
    status, rows = findings(tmp_path)
    assert status == "passed" and rows["ranks all-reduce"]["facts"]["bus_bytes_per_second"] > 0
    assert rows["fsdp wav2vec"]["status"] == "passed"


@pytest.mark.slow
def test_one_rank_tries_shards_of_data_and_of_a_model(tmp_path):
    doctor(tmp_path, "--only", "fsdp,shards").finish()
    assert {name: row["status"] for name, row in findings(tmp_path)[1].items()} == dict.fromkeys(
        ["fsdp wav2vec", "shards pack", "shards train"], "passed"
    )


def test_an_unknown_check_is_refused(tmp_path):
    doctor(tmp_path, "--only", "gpu").finish(2, "no check called 'gpu'")


def raises(visit):
    yield Finding("first", "passed", "")
    raise RuntimeError("no driver")


def crashes(visit):
    yield os.kill(os.getpid(), signal.SIGKILL)


def hangs(visit):
    yield time.sleep(60)


def sees_the_file(visit):
    yield Finding("", "passed", json.loads((visit.shared / "doctor.json").read_text())["findings"][1]["text"])


@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_no_failure_stops_the_other_checks_and_the_file_grows_as_they_go(tmp_path):
    report = Report(tmp_path / "doctor.json")
    checks = {
        each.__name__: Check(each, 1 if each is hangs else 60) for each in (raises, crashes, hangs, sees_the_file)
    }
    Runner(report).run(checks)
    assert report.end().startswith("2 passed, 3 failed")
    status, rows = findings(tmp_path)
    assert status == "failed" and rows["sees_the_file"]["text"] == "RuntimeError: no driver"
    assert "killed" in rows["crashes"]["text"] and "did not end within 1 s" in rows["hangs"]["text"]


def test_a_failed_check_gives_a_status_that_is_not_zero(tmp_path):
    assert doctor(tmp_path, "--only", "machine", "--device=cuda:99").finish(None, "FAILED").statuses != [0]


@pytest.mark.parametrize(
    ("loss", "norm", "steps", "precision", "status"),
    [
        (1.001, 1.0, STEPS, "fp32", "passed"),
        (1.01, 1.0, STEPS, "fp32", "failed"),
        (1.01, 1.0, STEPS, "bf16", "passed"),
        (1.0, 2.0, STEPS, "bf16", "failed"),
        (1.0, 1.0, STEPS - 1, "bf16", "failed"),
        (1.0, 1.0, STEPS - 1, "fp16", "passed"),
    ],
)
def test_a_curve_is_held_against_the_reference(loss, norm, steps, precision, status):
    reference = dict.fromkeys(range(STEPS), (1.0, 1.0))
    assert compare("", dict.fromkeys(range(steps), (loss, norm)), reference, "", precision).status == status
