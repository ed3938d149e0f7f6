"""Files and their names, with the same results on every system."""

import hashlib
import stat
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile

import auricle
from auricle.commands.copy import copy_recipe
from auricle.data.annotations.elan import read_elan
from auricle.data.folders import find_files
from auricle.data.manifest import Manifest, portable_path, real_path
from auricle.data.sources.libsndfile import open_with_libsndfile
from auricle.files import Outputs, staged_folder, write_text
from auricle.files.privacy import last_names
from auricle.systems import peak_resident_bytes, portable_name
from auricle.training.checkpoint.checksums import write_checksums

ROOT = Path(__file__).resolve().parents[2]
WAVE = np.linspace(-0.5, 0.5, 1600, dtype=np.float32)


def test_a_folder_with_a_read_only_file_is_written_and_replaced(folder):
    for text in ("old", "new"):
        with staged_folder(folder / "model") as staging:
            (staging / "weights").write_text(text)
            (staging / "weights").chmod(stat.S_IREAD)
    assert (folder / "model/weights").read_text() == "new"
    assert [path.name for path in folder.iterdir()] == ["model"]


def test_a_file_is_replaced_though_someone_reads_it_for_a_moment(folder):
    write_text(folder / "status.json", "old")
    reader = (folder / "status.json").open()
    threading.Timer(0.2, reader.close).start()
    write_text(folder / "status.json", "new\n")
    assert (folder / "status.json").read_bytes() == b"new\n"


def test_a_manifest_that_was_read_can_be_written_anew(folder):
    outputs = Outputs(folder)
    for name in ("first", "second"):
        with outputs.subfolder("manifests") as staging:
            (staging / "train.csv").write_bytes(f"ID,duration,wav\r\n{name},1,$data_root/a/b.wav\r\n".encode())
            (staging / "more").mkdir()
            (staging / "more/note").write_text(name)
        manifest = Manifest(folder / "manifests/train.csv", str(folder))
        assert (manifest[0].id, manifest[0].path) == (name, str(folder / "a" / "b.wav"))
    assert outputs.holds_own("manifests/more/note")


def test_a_recording_in_a_shard_keeps_its_name_and_is_read(folder):
    soundfile.write(folder / "речь.wav", WAVE, 16000, "FLOAT")
    with open_with_libsndfile(str(folder / "речь.wav")).sound as sound:
        assert sound.frames == len(WAVE)
    (folder / "shards").mkdir()
    with tarfile.open(folder / "shards/0.tar", "w") as tar:
        tar.add(folder / "речь.wav", "a/b.wav")
    with tarfile.open(folder / "shards/0.tar") as tar:
        member = tar.getmember("a/b.wav")
    stored = f"$data_root/shards/0.tar::{member.offset_data}+{member.size}/a/b.wav"
    assert portable_path(real_path(stored, str(folder)), str(folder)) == stored
    assert np.array_equal(auricle.read_audio(real_path(stored, str(folder)), 16000), WAVE)


def test_outputs_are_named_with_slashes_and_a_star_finds_files(folder):
    (folder / "site [1]").mkdir()
    for name in ("a.wav", "b.wav", "c.mp3"):
        (folder / "site [1]" / name).touch()
    assert [name for _, name in find_files([str(folder)])] == ["site [1]/a.wav", "site [1]/b.wav", "site [1]/c.mp3"]
    assert [name for _, name in find_files([str(folder / "site [1]/*.wav")])] == ["a.wav", "b.wav"]


def test_checksums_are_the_same_bytes(folder):
    names = ["CKPT.yaml", "Zeta.ckpt", "alpha.ckpt", "shards/.metadata"]
    (folder / "shards").mkdir()
    for name in names:
        (folder / name).touch()
    write_checksums(folder, {})
    assert (folder / "SHA256SUMS").read_bytes().decode() == "".join(
        f"{hashlib.sha256().hexdigest()}  {name}\n" for name in names
    )


@pytest.mark.parametrize("head", ["file:///", "file://", "file:/", "file:"])
def test_a_drive_letter_in_elans_url_begins_the_path(folder, head):
    media = f'<MEDIA_DESCRIPTOR MEDIA_URL="{head}D:/Field%20work/a.wav" MIME_TYPE="audio/x-wav"/>'
    (folder / "a.eaf").write_text(f"<ANNOTATION_DOCUMENT><HEADER>{media}</HEADER></ANNOTATION_DOCUMENT>")
    assert "D:/Field work/a.wav" in read_elan(folder / "a.eaf").media[0].names


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        (r"From C:\Users\Ana Lima\field work\a b.wav and D:\x\c.wav.", "From a b.wav and c.wav."),
        (r"'C:\\Users\\Ana\\model' or E:/Ana/a.wav", "'model' or a.wav"),
        (r"\\server\Ana\a.wav and/or more", "a.wav and/or more"),
        (r"a:/i/ is \n, and 3:\4", r"a:/i/ is \n, and 3:\4"),
    ],
)
def test_windows_paths_are_cut_to_their_last_names(text, shared):
    assert last_names(text) == shared


def test_names_that_windows_reserves_are_avoided(folder):
    names = ["aux", "NUL.json", "com1", "a:b?", "end.", "auxiliary", "речь"]
    assert list(map(portable_name, names)) == ["_aux", "_NUL.json", "_com1", "a_b_", "end_", "auxiliary", "речь"]
    with pytest.raises(auricle.InputError, match="Windows allows no folder called 'con'"):
        copy_recipe("ctc", folder / "copy", "con")
    shipped = [path for top in ("common", "recipes", "docs", "sample_corpus") for path in (ROOT / top).rglob("*")]
    assert [path for path in shipped if portable_name(path.name) != path.name] == []


def test_the_peak_of_memory_is_in_bytes():
    block = np.ones(2**27, np.uint8)
    assert block.nbytes < peak_resident_bytes() < 2**36
