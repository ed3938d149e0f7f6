"""Input that is too deep, too large or unsafe is refused quickly, by name."""

import os
import pickle
import shutil
import subprocess
import sys

import pytest

import auricle
from auricle import InputError
from auricle.data.annotations import read_document
from auricle.data.listings.webdataset import read_index
from auricle.files import assuming_encoding, read_lines
from auricle.files.privacy import last_names
from auricle.training.checkpoint.states import read_state
from support import ROOT, scanned, settings

DOUBLING = {
    "aliases": "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
    "references": "a0: x\n" + "".join(f"a{n + 1}: !ref <a{n}>/<a{n}>\n" for n in range(40)),
    "lists": "a: " + "[" * 400 + "]" * 400,
}


@pytest.mark.parametrize("text", DOUBLING.values(), ids=DOUBLING)
def test_a_yaml_past_the_limits(tmp_path, text):
    (tmp_path / "a.yaml").write_text(f"extends: tiny.yaml\n{text}")
    with pytest.raises(InputError, match=r"a\.yaml.* the limit of"):
        settings(yaml=tmp_path / "a.yaml")


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_json_and_xml(tmp_path, depth):
    deep = '{"a":' * depth + "1" + "}" * depth
    for name in ("config.json", "model.json"):
        (folder := tmp_path / name[:-5]).mkdir()
        (folder / "model.onnx").touch() if name == "model.json" else None
        (folder / name).write_text(deep)
        with pytest.raises(InputError, match=f"{name} is nested deeper than the limit"):
            auricle.load(folder)
    (tmp_path / "a.index").write_text(deep)
    assert read_index(tmp_path / "a.tar") is None  # the tar says the same
    (tmp_path / "a.eaf").write_text(
        f"<ANNOTATION_DOCUMENT><HEADER/>{'<a>' * depth}{'</a>' * depth}</ANNOTATION_DOCUMENT>"
    )
    with pytest.raises(InputError, match=r"a\.eaf is nested deeper"):
        read_document(tmp_path / "a.eaf")


def test_a_table_of_8_gib(tmp_path):
    (tmp_path / "train.csv").write_text("wav,text\n")
    os.truncate(tmp_path / "train.csv", 2**33)
    for option in (f"--train_csv={tmp_path / 'train.csv'}", f"--data_folder={tmp_path}"):
        with pytest.raises(InputError, match=r"train\.csv is larger than the limit"):
            scanned(option)


def test_a_code_page_is_never_guessed(tmp_path):
    text = "wav,text\n" + "a.wav,plain\n" * 9000 + "b.wav,Dziękuję mały książę\n"
    (tmp_path / "a.csv").write_text(text, "cp1250")
    with pytest.raises(InputError, match=r'a\.csv, line 9002 .*"CSV UTF-8".*--encoding'):
        list(read_lines(tmp_path / "a.csv"))
    for encoding in ("cp1250", "utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "a.csv").write_text(text, encoding, newline="\r\n")
        with assuming_encoding("cp1250"):
            assert "".join(read_lines(tmp_path / "a.csv")) == text


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_checkpoints_metadata_runs_no_code(tmp_path):
    (stored,) = ROOT.glob("tests/**/format-2/wav2vec/run/save/CKPT*")
    checkpoint = shutil.copytree(stored, tmp_path / "checkpoint")
    assert not any(tensor.is_meta for tensor in read_state(checkpoint / "model.ckpt").values())
    (checkpoint / "shards/.metadata").write_bytes(pickle.dumps(Payload(str(tmp_path / "ran"))))
    with pytest.raises(InputError, match="could run code"):
        read_state(checkpoint / "model.ckpt")
    assert not (tmp_path / "ran").exists()


def test_telemetry_is_off_unless_the_user_chose():
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    code = "import auricle, os; print(os.environ['ORT_DISABLE_TELEMETRY'], os.environ['HF_HUB_DISABLE_TELEMETRY'])"
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment | {"ORT_DISABLE_TELEMETRY": "0"})
    assert printed.split() == [b"0", b"1"]


def test_whole_paths_are_cut_to_their_last_names(tmp_path):
    (folder := tmp_path / "Ana Lima/field work").mkdir(parents=True)
    text = f"From `{folder}/model`, {folder}/gone/a b.wav and {folder}/ in /kx'a/ or https://a.org/b/c"
    assert last_names(text) == "From `model`, a b.wav and field work/ in /kx'a/ or https://a.org/b/c"
