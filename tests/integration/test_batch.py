"""What the commands that take many files do with their output folder, and with the names of the user's folders."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from praatio import textgrid

import auricle
from auricle.data import Manifest, Table
from auricle.data.manifest_writing import write_manifests
from auricle.files import Outputs
from auricle.inference import TimedWord, Transcript
from ctc.formats import format_transcript
from support import CLASSIFIER, CTC, IN_PROCESS, SAMPLES, rows, speech_table, write_audio
from support.processes import Started

MARK = "Ana Lima's village"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A recogniser and a classifier, made from files under a folder with a telling name."""
    home = tmp_path_factory.mktemp("batch") / MARK
    table = speech_table(home / "data", [{"label": "ab"[number % 2]} for number in range(8)])
    table.write_text(table.read_text() + "lost/9.wav,one,a\n")
    (home / "text.txt").write_text("one neo\n")
    write_audio(home / "raw/long.wav", 3)
    shared = {"data_folder": home / "data", "max_steps": 1, **IN_PROCESS}
    auricle.train("ctc", "hparams/tiny.yaml", output_folder=home / "base", **shared)
    more = {"init_from": home / "base/export", "unlabelled_folder": home / "raw", "train_only": "lora"}
    more["freeze_convolutions"] = "auto"
    auricle.train(
        "ctc", "hparams/tiny.yaml", output_folder=home / "ctc", lm="auto", lm_text=home / "text.txt", **more, **shared
    )
    small = {"window_seconds": 1, "cnn_channels": [8], "batch_size": 4, "micro_batch_size": 4}
    shared.pop("conv_channels")
    auricle.train("classifier", "hparams/tiny.yaml", output_folder=home / "classifier", **shared, **small)
    return home


def transcribe(home, *arguments, status=0):
    return Started([CTC / "transcribe.py", home / "base", *arguments, "--format=eaf"]).finish(status).output


def predict(home, *arguments):
    return Started([CLASSIFIER / "predict.py", home / "classifier", *arguments, "--threshold=0"])


def test_edited_outputs_stay_and_the_rest_is_done(home, tmp_path):
    for name in "abc":
        write_audio(tmp_path / f"f1/{name}.wav")
    out = tmp_path / "out"
    transcribe(home, tmp_path / "f1", f"--output_folder={out}")
    (out / "a.eaf").write_text("corrected")
    (out / "b.eaf").unlink()
    (tmp_path / "broken.eaf").write_text("<ANNOTATION")
    written = (out / "c.eaf").stat().st_mtime_ns
    output = transcribe(home, tmp_path / "broken.eaf", tmp_path / "f1", f"--output_folder={out}", status=2)
    assert "broken.eaf is skipped" in output and "1 outputs were edited" in output and "--overwrite" not in output
    assert (out / "a.eaf").read_text() == "corrected" and (out / "b.eaf").exists()
    assert (out / "c.eaf").stat().st_mtime_ns == written


def test_a_namesake_replaces_nothing_and_a_moved_recording_keeps_its_output(home, tmp_path):
    out = f"--output_folder={tmp_path / 'out'}"
    for folder, seconds in (("f1", 1), ("f2", 2), ("f2", 2)):
        transcribe(home, write_audio(tmp_path / folder / "a.wav", seconds).parent, out)
    assert (
        "../f1/a.wav" in (tmp_path / "out/a.eaf").read_text() and "f2/a.wav" in (tmp_path / "out/f2/a.eaf").read_text()
    )
    transcribe(home, shutil.move(tmp_path / "f1", tmp_path / "f3"), out)
    assert "../f3/a.wav" in (tmp_path / "out/a.eaf").read_text() and len([*tmp_path.rglob("*.eaf")]) == 2
    last = json.loads((tmp_path / "out/.auricle-sources").read_text().splitlines()[-1])
    assert (last["output"], last["source"]) == ("a.eaf", "../f3/a.wav")


@pytest.mark.slow
def test_commands_at_once_and_in_turn_all_keep_their_rows(home, tmp_path):
    folders = [write_audio(tmp_path / f"f{n}/{name}.wav").parent for n in range(3) for name in "abcdef"][::6]
    out = f"--output_folder={tmp_path / 'out'}"
    for command in [predict(home, folder, out) for folder in (folders[0], folders[0], folders[1])]:
        command.finish()
    predict(home, folders[2], out).finish()
    with open(tmp_path / "out/detections.csv", encoding="utf-8-sig") as file:
        lines = file.read().splitlines()[1:]
    assert len(set(lines)) == len(lines) == 3 * 6 * 2
    predict(home, folders[2], out, "--overlap=0.5").finish(2, "has the results of 12 other files")


def test_a_textgrid_ends_with_its_recording(tmp_path):
    (tmp_path / "a.TextGrid").write_text(
        format_transcript("textgrid", Transcript("a.wav", [TimedWord("o", 0.4, 0.58, 1)], " ", 0.590875))
    )
    assert textgrid.openTextgrid(tmp_path / "a.TextGrid", False).getTier("draft").entries[0].end == 0.59


def test_nothing_to_be_shared_names_the_users_folders(home):
    out = home / "shared"
    for kind in ("eaf", "jsonl"):
        Started(
            [CTC / "transcribe.py", home / "ctc", home / "raw", f"--format={kind}", f"--output_folder={out}"]
        ).finish()
    for kind in ("csv", "raven"):
        predict(home, home / "raw", f"--format={kind}", f"--output_folder={out}").finish()
    search = [CLASSIFIER / "search.py", home / "classifier", home / "data", "--label=a", "--count=2"]
    Started([*search, f"--output={out / 'review.html'}", f"--embedding_folder={home / 'store'}"]).finish()
    files = [*out.rglob("*"), *home.glob("*/export/**/*"), *home.glob("*/report.html")]
    assert len(files) > 30
    assert [path for path in files if path.is_file() and b"Lima" in path.read_bytes()] == []
    assert auricle.load(shutil.copytree(home / "ctc/export", home / "elsewhere/export")).transcribe(
        home / "raw/long.wav"
    )


def test_threads_share_a_model(home):
    model, clips = auricle.load(home / "base"), sorted(SAMPLES.glob("valid/*.opus"))[:12]

    def text_of(clip):
        return model.transcribe(clip, beam_size=20).text

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(text_of, clips * 3)) == list(map(text_of, clips)) * 3


CELLS = ["-b.wav", "-ka ta", "=1+1, x", "'-quoted", "'plain", '@a "b"', " +lead"]


def test_tables_and_manifests_are_safe_and_read_back_exactly(tmp_path):
    Outputs(tmp_path).write_csv("a.csv", ["wav", "=text"], [["a", cell] for cell in CELLS[:-1]])
    assert [cells["=text"] for _, cells in Table(tmp_path / "a.csv", ["wav"])] == CELLS[:-1]
    clips = [auricle.Clip("/a.wav", cell, "train", 1.0, 0, 1, {"=text": cell}) for cell in CELLS]
    write_manifests(clips, tmp_path, "/")
    assert [(clip.id, clip.labels["=text"]) for clip in Manifest(tmp_path / "train.csv", "/")] == [
        *zip(CELLS, CELLS, strict=True)
    ]
    for name in ("a.csv", "train.csv"):
        assert not any(cell[0] in "=+-@" for row in rows(tmp_path / name) for cell in (*row, *row.values()))


def test_pack_deletes_only_its_own_leftovers(home, tmp_path):
    for name in (".interview-2024.wav.partial", ".train-000000.tar.77.partial"):
        (tmp_path / name).touch()
    from auricle.commands.pack.command import pack

    pack([str(home / "data"), str(tmp_path)])
    assert [name for name in os.listdir(tmp_path) if name.endswith(".partial")] == [".interview-2024.wav.partial"]
