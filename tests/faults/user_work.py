"""The drill's faults in which a person's files, edits or mistakes meet a run. None may be lost or ignored."""

import csv
import os
import shutil
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path

from faults.training import UPDATE, DoesNotApply, Drill, expect, status_of, stop_by_signal
from support.processes import Injection, Started, checkpoints, die

_MINE = "written by a person"
_SOUND = Path(__file__).resolve().parents[2] / "sample_corpus/valid"
#: By recipe: its command over users' files, an option that says where it writes, and a file that it writes there.
_COMMANDS = {
    "wav2vec": ("extract_features.py", "--output_folder={}", "a.opus.npy"),
    "ctc": ("transcribe.py", "--output_folder={}", "a.opus.txt"),
    "classifier": ("predict.py", "--output_folder={}", "detections.csv"),
    "diffusion": ("score.py", "--output={}/scores.csv", "scores.csv"),
}


def _write(path: Path, text: str = _MINE) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def _contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name[0] != "."}


def _with_yaml(drill: Drill, text: str) -> Drill:
    """The same command, through a user's YAML that extends the recipe's."""
    script, yaml, *options = drill.command
    mine = _write(drill.new_run() / "mine.yaml", f"extends: {Path(yaml).name}\n{text}\n")
    return drill.with_command([script, str(mine), *options])


def _with_own_recipe(drill: Drill) -> tuple[Drill, Path]:
    script, *rest = drill.command
    copy = shutil.copytree(Path(script).parent, drill.new_run() / "recipe", ignore=shutil.ignore_patterns("results"))
    return drill.with_command([str(copy / "train.py"), *rest]), copy


def _own_audio(drill: Drill) -> Path:
    """A copy of the data that may be spoilt."""
    given = [word.partition("=")[2] for word in drill.command if word.startswith("--data_folder=")]
    if not given or not any(Path(given[-1]).rglob("*.opus")):
        raise DoesNotApply("its data is not the sample corpus")
    return shutil.copytree(given[-1], drill.new_run() / "data")


def project_folder(drill: Drill) -> str:
    project = drill.new_run()
    for name in ("export/thesis.txt", "recipe/train.py", "manifests/train.csv"):
        _write(project / name)
    before = _contents(project)
    drill.start(project).finish(2, "is not a run")
    expect(_contents(project) == before and len(os.listdir(project)) == 3, "the folder was changed")
    drill.start(project, "--overwrite", "--mode=prepare").finish()
    expect((project / "export/thesis.txt").read_text() == _MINE, "--overwrite took a file that was not in the way")
    return "refused, and untouched"


def second_export(drill: Drill) -> str:
    run, elsewhere = drill.stopped_run(), drill.new_run()
    (run / "export").symlink_to(elsewhere)
    drill.start(run, "--mode=export").finish()
    added = [_write(elsewhere / name) for name in (".git/HEAD", "lm.arpa")]
    card = _write(elsewhere / "README.md")
    drill.start(run).finish(2, "README.md was edited")
    expect(card.read_text() == _MINE, "the edited card was replaced")
    drill.start(run, "--overwrite").finish()
    expect((run / "export").is_symlink() and all(path.read_text() == _MINE for path in added), "added files are lost")
    return f"link and added files kept; an edit needs --overwrite; {drill.carry_on(run)}"


def results_of_a_command(drill: Drill) -> str:
    recipe = Path(drill.command[0]).parent
    if recipe.name not in _COMMANDS:
        raise DoesNotApply("the drill knows no such command of this recipe")
    (script, option, name), folder = _COMMANDS[recipe.name], drill.new_run()
    sound = shutil.copy(min(_SOUND.glob("*.opus")), folder / "a.opus")
    command = [recipe / script, drill.unbroken / "export", sound, option.format(folder), "--num_threads=1"]
    for _ in range(2):
        Started(command).finish()
    corrected = _write(folder / name)
    if name.endswith(".csv"):  # a table of many recordings
        Started(command).finish(2, "--overwrite")
    else:
        Started(command).finish(says="left as they are")
    expect(corrected.read_text() == _MINE, "the corrected file was replaced")
    Started([*command, "--overwrite"]).finish()
    expect(corrected.read_bytes() != _MINE.encode(), "--overwrite did not replace it")
    return "its own are replaced, and an edited one only with --overwrite"


def forgotten_milestones(drill: Drill) -> str:
    run, keeping = drill.new_run(), "--keep_checkpoints=1"
    drill.start(run, keeping, "--milestone_every=2", prepare=Injection(UPDATE, [4], die)).killed()
    drill.start(run, keeping, prepare=Injection(UPDATE, [5], die)).killed()
    drill.start(run, keeping, "--milestone_every=5").finish()
    steps = {int(path.name.split("+")[1]) for path in checkpoints(run)}
    expect(steps >= {2, 4, 6, 10} and not steps & {3, 9}, f"it has the steps {sorted(steps)}")
    return "kept, also under another interval"


def _fail_in_trial(*_: object) -> None:
    raise MemoryError


def failed_start(drill: Drill) -> str:
    run = drill.stopped_run()
    before, changes = _contents(run), ["--accept_changes=True", "--seed=7", "--valid_share=0.3"]
    fault = Injection("auricle.training.brain.StepBrain.compute_loss", [1], _fail_in_trial)
    drill.start(run, *changes, prepare=fault).finish(2, "Out of memory")
    drill.start(run, *changes, "--mode=prepare").finish()
    expect(_contents(run) == before, "the run's files were changed")
    return f"record and manifests as they were; {drill.carry_on(run)}"


def edited_recipe(drill: Drill) -> str:
    own, recipe = _with_own_recipe(drill)
    run, first = own.stopped_run(), (recipe / "train.py").read_text()
    _write(recipe / "train.py", f"{first}# {_MINE}\n")
    outcome = own.carry_on(run, "train.py (+1 -0 lines)")
    kept = [(run / name / "train.py").read_text() for name in ("recipe", "recipe-2")]
    expect(kept == [first, f"{first}# {_MINE}\n"], "a version is missing")
    return f"named, both versions kept; {outcome}"


def source_model_gone(drill: Drill) -> str:
    if Path(drill.command[0]).parent.name in ("classifier", "rewrite"):
        raise DoesNotApply("it does not start from its own export")
    source = shutil.copytree(drill.unbroken / "export", drill.new_run() / "source")
    continued = Drill([*drill.command, f"--init_from={source}"], drill.folder, drill.kills, drill.ranks)
    run, _ = continued.stopped_run(), continued.unbroken
    shutil.rmtree(source)
    return continued.carry_on(run)


def _kill_loaders(*_: object) -> None:
    import multiprocessing

    for child in multiprocessing.active_children():
        child.kill()


def killed_loader(drill: Drill) -> str:
    drill.start(run := drill.new_run(), prepare=Injection(UPDATE, [2], _kill_loaders)).finish(75, "loader process")
    expect(status_of(run) == "interrupted" and checkpoints(run), "it did not save and say so")
    return f"exit 75, then {drill.carry_on(run, 'Resuming')}"


def unread_keys(drill: Drill) -> str:
    _with_yaml(drill, "learning_rate: 0.1").start(drill.new_run()).finish(2, "'learning_rate'. Did you mean lr?")
    run = drill.new_run()
    _with_yaml(drill, "colleague: Ana").start(run, "--max_steps=1").finish(says="nothing reads the key 'colleague'")
    expect("colleague" in (run / "report.html").read_text().partition("<h2>")[0], "the report does not warn of it")
    return "refused with the real key; any other is in the log and the report"


def remarks_in_brackets(drill: Drill) -> str:
    text = "seed: 1  # [see paper]\nkeep_checkpoints: 3  # [int => 1]\nmax_failed_share: 0.2  # [model] default"
    remarked = _with_yaml(drill, text)
    return remarked.carry_on(remarked.new_run())


def unusable_table(drill: Drill) -> str:
    data = _own_audio(drill)
    table = _write(drill.new_run() / "held_out.csv", "wav,text,voice\nnowhere.wav,hello,a\n")
    drill.start(drill.new_run(), f"--data_folder={data}", f"--valid_csv={table}").finish(2, "has no usable row")
    return "exit 2, with the reason"


def replaced_audio(drill: Drill) -> str:
    import soundfile

    data = _own_audio(drill)
    victim = min(data.rglob("*.opus"))
    wave, rate = soundfile.read(victim)
    soundfile.write(victim, wave, rate, format="WAV")
    own = drill.with_command([*drill.command, f"--data_folder={data}"])
    run = own.stopped_run()
    soundfile.write(victim, wave[::-1], rate, format="WAV")  # of the same size and length
    own.start(run).finish(2, f"1 recordings were replaced ({victim.name})")
    soundfile.write(victim, wave, rate, format="WAV")
    own.start(run).finish(says="Resuming")
    return "refused by name; put back, it carried on"


def lost_manifests(drill: Drill) -> str:
    run = drill.stopped_run()
    _write(run / "manifests/train.csv", "")
    drill.start(run).finish(2, "train.csv cannot be used (it is empty)")
    shutil.rmtree(run / "manifests")
    return f"one message; written anew, compared, and {drill.carry_on(run, 'manifests were deleted')}"


def uncalled_hook(drill: Drill) -> str:
    own, recipe = _with_own_recipe(drill)
    source = (recipe / "train.py").read_text()
    hook = "    def on_fit_batch_end(self, *arguments):\n        pass\n\n    def compute_forward("
    _write(recipe / "train.py", source.replace("    def compute_forward(", hook))
    own.start(run := drill.new_run()).finish(2, "on_fit_batch_end is never called. In its place, use")
    expect(not (run / "manifests").exists(), "it was not refused at once")
    return "refused at once, with what to use"


def wrong_input(drill: Drill) -> str:
    script = drill.command[0]
    bare = _write(drill.new_run() / "bare.yaml", "lr: 0.1\n")
    Started([script, bare, f"--output_folder={drill.new_run()}"]).finish(2, "extends:")
    drill.start(drill.new_run(), "--optimizer=adam").finish(2, "!name:")
    drill.start(drill.folder / ("x" * 300)).finish(2, "too long")
    for option, message in (("--best_metric=acuracy", "must be one of"), ("--checkpoint=999", "ends before")):
        drill.start(run := drill.new_run(), option).finish(2, message)
        expect(not checkpoints(run), f"{option} showed only after training")
    return "one message each, before any update"


def formula_in_a_name(drill: Drill) -> str:
    from speechbrain.dataio.dataio import load_data_csv

    data, run = _own_audio(drill), drill.new_run()
    clips = sorted(data.rglob("*.opus"))[:3]
    rows = [f"=1+{number},{clip},=1+1,{number}" for number, clip in enumerate(clips)]
    table = _write(data / "own.csv", "\n".join(["ID,wav,text,voice", *rows]))
    drill.start(run, f"--data_folder={data}", f"--train_csv={table}", "--mode=prepare").finish()
    manifests = [run / "manifests" / f"{name}.csv" for name in ("train", "valid", "test", "rejected")]
    cells = [cell for path in manifests for row in csv.reader(path.read_text().splitlines()) for cell in row]
    expect(not any(cell.startswith("=") for cell in cells), "a cell is a formula")
    names = [name for path in manifests[:3] for name in load_data_csv(str(path), {"data_root": str(data)})]
    expect({name[:4] for name in names} == {"=1+0", "=1+1", "=1+2"}, f"SpeechBrain reads {names}")
    return "text in a spreadsheet, and unchanged for SpeechBrain"


def respelt_settings(drill: Drill) -> str:
    run = drill.stopped_run()
    counter = "step_counter: !new:auricle.training.StepCounter [!ref <max_steps>, null]"
    _with_yaml(drill, f"{counter}\nlabel_smoothing: 0.1").start(run).finish(2, "label_smoothing: not there when")
    return f"a new key is refused; another spelling is {_with_yaml(drill, counter).carry_on(run)}"


USER_WORK: dict[str, Callable[[Drill], str]] = {
    "output_folder is a project folder": project_folder,
    "export/ is a link, with added and edited files": second_export,
    "a command's results were corrected by hand": results_of_a_command,
    "a restart leaves out milestone_every": forgotten_milestones,
    "a failed start, and prepare, on a begun run": failed_start,
    "the recipe's source is edited": edited_recipe,
    "init_from is deleted": source_model_gone,
    "a loader process is killed": killed_loader,
    "SIGHUP": partial(stop_by_signal, signal.SIGHUP, UPDATE, 5),
    "keys that nothing reads": unread_keys,
    "remarks in brackets": remarks_in_brackets,
    "valid_csv has no usable row": unusable_table,
    "audio is replaced in place": replaced_audio,
    "manifests are emptied, then deleted": lost_manifests,
    "a SpeechBrain hook that is never called": uncalled_hook,
    "wrong optimizer, YAML, name, best_metric and checkpoint": wrong_input,
    "a formula in the user's table": formula_in_a_name,
    "settings are spelt anew, or gain a key": respelt_settings,
}
