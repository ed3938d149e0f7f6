"""Whose file is it, and what text does it hold?"""

import csv
import random

import pytest
from speechbrain.dataio.dataio import load_data_csv

from auricle import Clip, InputError
from auricle.data import Manifest, read_label
from auricle.data.manifest_writing import write_manifests
from auricle.files import Outputs, assuming_encoding, read_text
from auricle.files.ownership import LEDGER


def fill(outputs, **files):
    with outputs.subfolder("export") as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


def texts(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("seed", range(20))
def test_no_sequence_of_writes_and_edits_loses_a_persons_text(tmp_path, seed):
    rng, theirs = random.Random(seed), {}
    for turn in range(25):
        name, outputs = rng.choice("abc"), Outputs(tmp_path, keep_aside=seed % 2 == 0)
        if rng.random() < 0.3:
            (path := tmp_path / "export" / name).parent.mkdir(exist_ok=True)
            theirs.pop(path.read_text() if path.exists() else None, None)
            path.write_text(f"person {turn}")
            theirs[f"person {turn}"] = name
            continue
        try:
            fill(outputs, **{name: f"ours {turn}"}) if turn % 2 else outputs.write_text(
                f"export/{name}", f"ours {turn}"
            )
            assert (tmp_path / "export" / name).read_text() == f"ours {turn}"
        except InputError:
            assert not outputs.keep_aside and (tmp_path / "export" / name).read_text() in theirs
        assert set(theirs) <= set(texts(tmp_path).values())


def test_a_folder_loses_only_our_own_outdated_files(tmp_path):
    fill(Outputs(tmp_path), a="1", old="1", edited="1")
    (tmp_path / "export/edited").write_text("mine")
    (tmp_path / "export/added").write_text("mine")
    fill(Outputs(tmp_path, overwrite=True), a="2")
    assert texts(tmp_path / "export") == {"a": "2", "edited": "mine", "added": "mine"}


def test_a_failed_write_and_a_torn_ledger_change_nothing(tmp_path):
    Outputs(tmp_path).write_text("a\nb.txt", "first")
    with pytest.raises(ZeroDivisionError), Outputs(tmp_path).file("a\nb.txt") as file:
        file.write(b"half" * (1 // 0))
    with open(tmp_path / LEDGER, "a") as ledger:
        ledger.write('\n["torn", "12')
    assert texts(tmp_path) == {"a\nb.txt": "first"}
    for text in ("second", "third"):
        Outputs(tmp_path).write_text("a\nb.txt", text)
    assert texts(tmp_path) == {"a\nb.txt": "third"}


SHORT = [
    "wa adi mó ωbvέ wóo",
    "bíní lémosáá olámbá",
    "ÉÉÉ ààà",
    "=1+1",
    "!Xóõ ǂʼAmkoe",
    "世界",
    "é",
    "a",
    "naïve café",
    "",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_and_unusual_texts_are_read_as_written(tmp_path, encoding):
    for number, text in enumerate(text for text in SHORT if text.encode(encoding, "ignore").decode(encoding) == text):
        (path := tmp_path / f"{number}.txt").write_bytes(text.encode(encoding))
        with assuming_encoding("cp1252" if encoding == "cp1252" else None):
            assert read_text(path, 1000) == text


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1251", "привет мир"), ("gbk", "你好世界"), ("shift_jis", "こんにちは")]
)
def test_another_code_page_is_read_once_it_is_named_and_unicode_beside_it_too(tmp_path, encoding, text):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    (tmp_path / "b.txt").write_bytes(text.encode())
    with assuming_encoding(encoding):
        assert read_text(tmp_path / "a.txt", 99) == read_text(tmp_path / "b.txt", 99) == text


def test_what_is_no_text_names_the_option(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\x81\x00\x00\x00\x8d")
    with pytest.raises(InputError, match="--encoding"):
        read_text(tmp_path / "a.txt", 99)


def test_formulas_in_a_manifest_are_text_and_every_reader_gets_them_back(tmp_path, caplog):
    said = ["=1+1", "-5 degrees", "@home", "+44", "plain", "=SUM(1,2)"]
    clips = [Clip(f"/d/{n}.wav", f"={n}", "train", 1.0, 0, 16000, {"wrd": text}) for n, text in enumerate(said)]
    write_manifests([*clips, Clip("/d/x.wav", source="=cmd").rejected("=bad", "x")], tmp_path, "/d")
    path = tmp_path / "train.csv"
    assert [row["wrd"].strip() for row in load_data_csv(str(path), {"data_root": "/d"}).values()] == said
    assert (
        [clip.labels["wrd"] for clip in Manifest(path, "/d")] == [text for _, text in read_label(path, "wrd")] == said
    )
    lines = path.read_text().splitlines() + (tmp_path / "rejected.csv").read_text().splitlines()
    assert [cell for row in csv.reader(lines) for cell in row if cell.startswith(tuple("=+-@"))] == []


def test_a_manifest_saved_by_a_spreadsheet_is_the_same(tmp_path):
    (path := tmp_path / "train.csv").write_text(
        "ID,duration,wav,start,stop\na,1,x.wav,0,8\nb,2,y.wav,0,16", "utf-8-sig"
    )
    assert [(clip.id, clip.stop) for clip in Manifest(path, "")] == [("a", 8), ("b", 16)]
