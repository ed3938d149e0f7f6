"""What only Windows has: drives, and files that cannot be replaced while they are open."""

import os
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from auricle import systems
from auricle.data.annotations.elan import read_elan
from auricle.data.annotations.elan_drafts import link_recording
from auricle.data.folders import find_files
from auricle.files import write_text
from auricle.run.signals import StopRequest


def test_a_file_that_stays_open_is_named_and_left_whole(folder, monkeypatch):
    monkeypatch.setattr(systems, "_PAUSES", (0.01,))
    write_text(folder / "scores.csv", "old")
    with (folder / "scores.csv").open(), pytest.raises(PermissionError, match="such as Excel") as refusal:
        write_text(folder / "scores.csv", "new")
    assert refusal.value.filename == str(folder / "scores.csv")
    assert [path.read_text() for path in folder.iterdir()] == ["old"]


def test_a_draft_links_a_recording_on_another_drive(folder):
    root = ElementTree.fromstring("<ANNOTATION_DOCUMENT><HEADER/></ANNOTATION_DOCUMENT>")
    link_recording(root, r"Q:\Field work\a.wav", folder)
    assert root[0][0].attrib == {"MEDIA_URL": "file:///Q:/Field work/a.wav", "MIME_TYPE": "audio/x-wav"}
    ElementTree.ElementTree(root).write(folder / "a.eaf")
    assert Path(read_elan(folder / "a.eaf").media[0].names[0]) == Path(r"Q:\Field work\a.wav")


def test_namesakes_on_two_drives_get_a_name_each():
    assert [name for _, name in find_files([r"P:\day\a.wav", r"Q:\day\a.wav"])] == ["P/day/a.wav", "Q/day/a.wav"]


def test_ctrl_break_asks_for_a_stop():
    stop = StopRequest()
    with stop.listening():
        signal.raise_signal(signal.SIGBREAK)
    assert stop.reason == "SIGBREAK"


def test_a_missing_file_is_told_from_a_path_that_is_too_long():
    assert systems.is_past_path_limit(FileNotFoundError(2, "No such file", os.path.join("C:\\", *["folder"] * 40)))
    assert not systems.is_past_path_limit(FileNotFoundError(2, "No such file", r"C:\folder"))
