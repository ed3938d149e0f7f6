"""What a restart makes of settings that are spelt otherwise, added, or have a new default."""

import json
import sys
from contextlib import ExitStack

import pytest

import auricle
from auricle.config.command_line import load_settings
from auricle.config.tracking import Namespace, Tracked
from auricle.config.unread import unread_keys
from auricle.run.changes import compare_settings
from auricle.run.folder import Record
from auricle.run.restart import Restart
from auricle.runner.job import Job, Recipe
from auricle.training.speechbrain_hooks import uncalled_hooks
from support import CTC, WAV2VEC, released_recipe, settings

PART = "part: !new:parts.Old {size: !ref <size>}"


def job_of(recipe, yaml, run, brain=auricle.StepBrain, **typed):
    given = load_settings(str(yaml), recipe, [("output_folder", str(run)), *typed.items()])
    return Job(Recipe(brain, None, None), given, ExitStack())


def begin(job):
    Restart(job.run, job.settings, None, ()).write_down(Record())
    (job.run.path / "save/CKPT+00000001+00").mkdir(parents=True)


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """A user's own, with a run that began when `Old` took only `size`."""
    (folder := tmp_path / "recipe").mkdir()
    (folder / "parts.py").write_text(
        "class New:\n    def __init__(self, size, extra=(1, 2), gain=1.0): ...\nOld = New\n"
    )
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "parts", raising=False)
    (folder / "a.yaml").write_text(f"size: 3\n{PART}\n")
    begin(job_of(folder, folder / "a.yaml", tmp_path / "run"))
    return folder


class Declaring(auricle.StepBrain):
    added_keys = {"smoothing": 0.0}  # noqa: RUF012
    renamed_keys = {"size": "width"}  # noqa: RUF012


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("size: 3\npart: !new:parts.New {size: !ref <size>}", []),
        ("size: 3\npart: !new:parts.New [3, [1, 2]]", []),
        ("size: 3\ngain: 1\npart: !new:parts.Old {gain: !ref <gain>, size: !ref <size>}", []),
        ("size: 3\ngain: 2\npart: !new:parts.Old {gain: !ref <gain>, size: !ref <size>}", ["part"]),
        ("size: 3\npart: !new:builtins.dict {size: !ref <size>}", ["part"]),
        (f"size: 4\n{PART}", ["size"]),
        (f"size: 3\n{PART}\nnoise: 0.5", ["noise"]),
        (f"size: 3\n{PART}\nsmoothing: 0.0", []),
        (f"size: 3\n{PART}\nsmoothing: 0.1", ["smoothing"]),
        ("width: 3\npart: !new:parts.New {size: !ref <width>}", []),
        ("width: 4\npart: !new:parts.New {size: !ref <width>}", ["width", "part"]),
    ],
)
def test_settings_are_compared_by_what_they_mean(recipe, text, refused):
    (recipe / "a.yaml").write_text(text)
    changes, _ = compare_settings(job_of(recipe, recipe / "a.yaml", recipe.parent / "run", Declaring).begun(), ())
    assert [change.partition(":")[0] for change in changes] == refused


def test_a_yaml_from_before_a_key_was_added_gets_the_old_behaviour(tmp_path):
    (tmp_path / "a.yaml").write_text("width: 3")
    assert job_of(tmp_path, tmp_path / "a.yaml", tmp_path / "run", Declaring).settings["smoothing"] == 0.0


def test_a_begun_run_keeps_the_shipped_defaults_it_began_with(tmp_path, caplog):
    begin(job_of(CTC, "hparams/tiny.yaml", tmp_path, weight_decay="0.5"))
    earlier = {"lr: 2e-3": "lr: 0.007", "max_steps: 2000": "max_steps: 50", "log_every: 100": "log_every: 7"}
    yaml, record = tmp_path / "recipe/hparams/tiny.yaml", json.loads((tmp_path / "run.json").read_text())
    for now, then in earlier.items():  # as if an earlier release had begun it
        yaml.write_text(yaml.read_text().replace(now, then))
        record["settings"][then.partition(":")[0]] = json.loads(then.partition(":")[2])
    (tmp_path / "run.json").write_text(json.dumps(record))

    job = job_of(CTC, "hparams/tiny.yaml", tmp_path, weight_decay="0.5")
    assert [job.settings[key] for key in ("lr", "max_steps", "log_every")] == [0.007, 50, 100]
    assert "keeps what it began with: max_steps=50 (the default is 2000), lr=0.007" in caplog.text
    assert compare_settings(job.begun(), ()) == ([], [])
    # What was typed, then or now, and another YAML are the user's changes, and no new defaults.
    assert compare_settings(job_of(CTC, "hparams/tiny.yaml", tmp_path, lr="2e-3").begun(), ())[0] == [
        "lr: 0.007 -> 0.002",
        "weight_decay: 0.5 -> 0.01",
    ]
    assert "hidden_size: 128 -> 768" in compare_settings(job_of(CTC, "hparams/finetune.yaml", tmp_path).begun(), ())[0]


def test_the_releases_pretraining_run_keeps_its_micro_batches_now_that_they_default_to_auto(tmp_path):
    begin(job_of(released_recipe("wav2vec", 1, tmp_path / ".first/wav2vec"), "hparams/pretrain.yaml", tmp_path))
    job = job_of(WAV2VEC, "hparams/pretrain.yaml", tmp_path)
    assert (job.options.micro_batch_seconds, job.must_fit_micro_batches) == (64, False)
    assert compare_settings(job.begun(), ()) == ([], [])


@pytest.mark.parametrize(
    "read",
    [
        lambda hparams: hparams["a"],
        lambda hparams: hparams.get("a"),
        lambda hparams: (hparams | {"c": 1})["a"],
        lambda hparams: hparams.copy()["a"],
        lambda hparams: Namespace(hparams).a,
        lambda hparams: vars(Namespace(hparams))["a"],
    ],
)
def test_a_read_is_noted_however_it_is_made(read):
    hparams = Tracked({"a": 1, "b": 2})
    assert read(hparams) == 1 and hparams.read == {"a"}


@pytest.mark.parametrize("take_all", [dict, lambda hparams: {**hparams}, lambda hparams: dict(hparams.items())])
def test_handing_all_settings_on_reads_them_all(take_all):
    hparams = Tracked({"a": 1, "b": 2})
    assert take_all(hparams) == {"a": 1, "b": 2} and hparams.read == {"a", "b"}


@pytest.mark.parametrize(
    ("text", "message", "is_mistake"),
    [
        ("max_step: 5", "line 2: nothing reads the key 'max_step'. Did you mean max_steps?", True),
        ("epochs: 5", "'epochs'. Did you mean max_epochs?", True),
        ("batch_size: 8", "'batch_size'. Did you mean update_seconds?", True),
        ("widget: !new:builtins.dict", "nothing reads the key 'widget'", False),
        ("probe_steps: 5", "probe_steps has no effect with these settings", False),
        ("rate: 0.1\nlr: !ref <rate>", None, False),
        ("rate: &rate 0.1\nlr: *rate", None, False),
        ("prepared: !apply:os.getpid", None, False),
    ],
)
def test_keys_that_nothing_reads_are_named(tmp_path, text, message, is_mistake):
    (tmp_path / "mine.yaml").write_text(f"extends: tiny.yaml\n{text}\n")
    read = ["lr_schedule", "step_counter", "accumulation", "model"]
    found = unread_keys(settings(yaml=tmp_path / "mine.yaml"), read)
    assert [(message in each.message, each.is_mistake) for each in found] == ([(True, is_mistake)] if message else [])


@pytest.mark.parametrize(
    "remark", ["[see paper]", "[int => 1]", "[Hz]", "[1]", "[Smith | Jones]", "[list]", "[a, b]", "[]"]
)
def test_an_ordinary_comment_changes_nothing(tmp_path, remark):
    (tmp_path / "mine.yaml").write_text(f"extends: tiny.yaml\nlr: 0.5  # {remark}\nmine: 3  # {remark} too\n")
    given = settings("--mine=4", yaml=tmp_path / "mine.yaml")
    assert (given["lr"], given["mine"]) == (0.5, 4)
    with pytest.raises(auricle.InputError, match="lr must be a number >= 0"):
        settings("--lr=-1", yaml=tmp_path / "mine.yaml")


def test_every_hook_of_speechbrains_brain_is_either_called_or_named():
    import speechbrain

    called = {"compute_forward", "compute_objectives", "on_stage_start", "on_stage_end", "fit", "evaluate"}
    hooks = {name for name, value in vars(speechbrain.Brain).items() if callable(value) and name[0] != "_"}
    for hook in hooks - called - {"print_trainable_parameters"}:
        assert len(uncalled_hooks(type("Mine", (auricle.StepBrain,), {hook: lambda: None}))) == 1, hook
