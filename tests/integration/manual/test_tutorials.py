"""The tutorials' own commands, the notebook and the demo, at a small size."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pympi
import pytest

import auricle
from support import MACHINE, ROOT, SAMPLES, results, rows
from support.processes import Started
from support.small_encoders import save_small

TWO_UPDATES = ["--max_steps=2", "--update_seconds=4", "--micro_batch_seconds=4", *MACHINE]
RECOGNISER = ["--head_layers=[1,2]", "--encoder_layers=2", "--head_width=16", "--beam_size=2", "--word_bonus=0"]
RECOGNISER += ["--lm_weight=0.5", "--whole_minutes=0.1"]


def commands_of(page):
    """The words after `auricle`, for each command of its shell blocks."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    commands = [shlex.split(line) for block in blocks for line in block.replace("\\\n", "").splitlines()]
    assert {words[0] for words in commands} == {"auricle"}
    return [words[1:] for words in commands]


def with_encoder(words, encoder):
    return [re.sub(r"(openai|facebook)/[\w.-]+", encoder, word) for word in words]


def run_auricle(words):
    Path("command.py").write_text("from auricle.cli import main\nmain()\n")
    return Started(["command.py", *words]).finish().output


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_small("whisper", tmp_path / "encoder")


def made_small(words, encoder):
    words = with_encoder(words, encoder)
    if words[0] == "bestrq":
        return [*words, *TWO_UPDATES, "--probe_steps=2", "--codebook_size=16", "--crop_seconds=2"]
    if "hparams/best.yaml" in words:
        start = [] if "--init_from=runs/encoder" in words else [f"--init_from={encoder}"]
        folds = ["--folds=2"] if "crossval" in words else []
        return [*words, *start, *folds, *TWO_UPDATES, *RECOGNISER]
    return words


def correct_a_draft(recording, text):
    draft = pympi.Eaf(f"drafts/{Path(recording).stem}.eaf")
    start, end, _ = draft.get_annotation_data_for_tier("draft")[0]
    draft.remove_all_annotations_from_tier("draft", clean=False)
    draft.add_annotation("draft", start, end, text)
    Path("transcribed/corrected").mkdir()
    draft.to_file("transcribed/corrected/mine.eaf")


@pytest.mark.slow
def test_the_speech_tutorial_leads_from_recordings_to_corrected_drafts(encoder, tmp_path):
    encoder = save_small("w2v-bert", tmp_path / "conformer")
    shutil.copytree(SAMPLES / "valid", "transcribed")
    Path("recordings").mkdir()
    untranscribed = rows(SAMPLES / "test/metadata.csv")[:6]
    for row in untranscribed:
        shutil.copy(SAMPLES / "test" / row["file_name"], "recordings")

    printed = ""
    for words in commands_of("tutorial.md"):
        if "--output_folder=runs/second" in words:
            correct_a_draft(untranscribed[0]["file_name"], "a correction")
        printed += run_auricle(made_small(words, encoder))

    assert Path("runs/first/report.html").exists() and Path("runs/first/language_models").is_dir()
    assert "As transcribe hears them" in printed and "runs/second against runs/first" in printed
    assert json.loads(Path("runs/cited/crossval.json").read_text())["folds"] == 2
    first, second = (
        {row["wrd"] for split in ("train", "valid", "test") for row in rows(f"runs/{run}/manifests/{split}.csv")}
        for run in ("first", "second")
    )
    assert second == first | {"a correction"}
    assert results(Path("runs/large"))["step"] == 2


@pytest.mark.slow
def test_the_notebook_runs_in_a_real_kernel(encoder, kernel):
    cells = json.loads((ROOT / "docs/notebook.ipynb").read_text())["cells"]
    settings, *others = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    Path("docs").mkdir()
    Path("sample_corpus").symlink_to(SAMPLES)
    small = {"init_from": encoder, "encoder_layers": 2, "head_width": 16, "max_steps": 2, "max_eval_batches": 1}
    small |= {"beam_size": 2, "lm_weight": 0.5, "word_bonus": 0, "num_threads": 1, "device": "cpu"}

    ran = [kernel(code) for code in ["%cd docs", settings, f"OPTIONS = {small}", *others]]
    assert [ending for ending, _ in ran] == ["ok"] * len(ran)
    cer = results(Path("docs/results/notebook"))["test"]["cer"]
    assert f"Test CER {cer:.3f}, between" in "".join(printed for _, printed in ran)


@pytest.mark.slow
@pytest.mark.parametrize("has_transcripts", [True, False])
def test_the_demo_ends_with_a_report_and_a_command_that_works(encoder, has_transcripts):
    shutil.copytree(SAMPLES / "valid", "my audio")
    if not has_transcripts:
        Path("my audio/metadata.csv").unlink()
    command = [ROOT / "tools/demo.py", "--data_folder=my audio", "--pretrain", *TWO_UPDATES]
    printed = Started(command).finish().output

    report, next_command = re.search(r"Open the report: +(.*)\n.*\n +(.*)", printed).groups()
    assert Path(report).exists() and ("heard:" in printed) == has_transcripts
    run_auricle(shlex.split(next_command)[1:])
    abilities = auricle.load(Path(report).parent).abilities
    assert ("transcribe" in abilities) == has_transcripts
