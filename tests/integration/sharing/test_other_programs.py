"""ELAN's recogniser protocol, and sherpa-onnx. ELAN itself is not run."""

import html
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest
import soundfile
import torch
from pympi import Eaf

import auricle
from auricle import InputError
from auricle.commands.elan import command, recogniser
from auricle.inference.portable import save_recogniser_onnx


@pytest.fixture(scope="module")
def extension(export, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ELAN 7 extensions")
    command.elan([str(export), f"--extensions={folder}", "--name=עברית <1>", "--num_threads=1"])
    (installed,) = folder.iterdir()
    return installed


def call(extension, **parameters):
    """As ELAN does: the command is split at spaces, and starts in the extension's folder."""
    form = ElementTree.parse(extension / "recogniser.cmdi").find(".//{*}RECOGNIZER")
    declared, *fields = form
    lines = (f'<param name="{each.text}">{html.escape(str(parameters.get(each.text, "")))}</param>' for each in fields)
    given = "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', "<PARAM>", *lines, "</PARAM>"])
    assert declared.get("info") == "Auricle: עברית <1>"
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    return subprocess.run(declared.get("runLinux").split(), input=given, cwd=extension, **how).stdout.splitlines()


def read_tier(path):
    tier = ElementTree.parse(path).getroot()
    return tier.get("columns"), [
        (float(span.get("start")), float(span.get("end")), span.findtext("v")) for span in tier
    ]


@pytest.mark.slow
def test_a_whole_recording_becomes_tiers_whose_corrections_train(extension, export, talk, tmp_path, learnt_from):
    outputs = {"output_tier": tmp_path / "out & 1.xml", "output_words": tmp_path / "words.xml"}
    printed = call(extension, source=talk, **outputs)
    shares = [float(match[1]) for line in printed if (match := re.match(r"PROGRESS: ([\d.]+) \w", line))]
    assert printed[-1] == "RESULT: DONE." and len(shares) > 3 and shares == sorted(shares) and shares[-1] < 1
    tiers = dict(map(read_tier, outputs.values()))
    assert " ".join(text for *_, text in tiers["draft"]) == auricle.load(export).transcribe(talk).text

    tiers["draft"][1] = (*tiers["draft"][1][:2], "mended")
    document = Eaf()
    for name, spans in tiers.items():
        document.add_tier(name)
        for start, end, text in spans:
            document.add_annotation(name, round(1000 * start), round(1000 * end), text)
    document.to_file(tmp_path / f"{talk.stem}.eaf")
    shutil.copy(talk, tmp_path)
    assert learnt_from(tmp_path) == ["mended"]


def test_only_a_tiers_empty_annotations_are_filled(extension, export, talk, tmp_path, monkeypatch):
    monkeypatch.chdir(extension)
    spans = '<span start="0.5" end="1.0"><v>done</v></span><span start="1000" end="3.5"><v> </v></span>'
    (tmp_path / "in.xml").write_text(f'<TIER columns="tx Ann">{spans}</TIER>')
    parameters = {"source": str(talk), "input_tier": str(tmp_path / "in.xml"), "output_tier": str(tmp_path / "out.xml")}
    recogniser.recognise(parameters)
    expected = auricle.load(export).transcribe(soundfile.read(talk, dtype="float32")[0][16000:56000], 16000).text
    assert expected and read_tier(tmp_path / "out.xml") == ("tx_Ann-draft", [(1.0, 3.5, expected)])
    with pytest.raises(InputError, match="no empty annotations"):
        recogniser.recognise(parameters | {"input_tier": parameters["output_tier"]})


def test_a_failure_is_reported_and_a_persons_file_is_not_replaced(tmp_path, monkeypatch, capsys):
    (tmp_path / "talk.eaf").write_text("<ANNOTATION_DOCUMENT><TIER/></ANNOTATION_DOCUMENT>")
    given = f'<param name="source">x.wav</param><param name="output_tier">{tmp_path}/talk.eaf</param>'
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
    with pytest.raises(SystemExit):
        recogniser.main()
    printed = capsys.readouterr()
    assert printed.out == "RESULT: FAILED.\n" and "is left as it is" in printed.err


def test_elan_is_looked_for_in_its_usual_places(export, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "_USUAL_PLACES", [place for place in command._USUAL_PLACES if "ProgramFiles" in place])
    monkeypatch.setenv("ProgramFiles", str(tmp_path))
    with pytest.raises(InputError, match="ELAN was not found"):
        command.elan([str(export)])
    (tmp_path / "ELAN_6.9/app/extensions").mkdir(parents=True)
    command.elan([str(export)])
    assert (tmp_path / f"ELAN_6.9/app/extensions/auricle-{export.parent.name}/run.bat").is_file()
    (tmp_path / "ELAN_7.0/app/extensions").mkdir(parents=True)
    with pytest.raises(InputError, match="more than once"):
        command.elan([str(export)])


@pytest.mark.slow
def test_sherpa_onnx_writes_the_greedy_text_of_a_whisper_at_any_level(export, talk, tmp_path):
    sherpa_onnx = pytest.importorskip("sherpa_onnx")
    model = auricle.load(export)
    save_recogniser_onnx(auricle.encoders.load_encoder(str(export), True), model.vocabulary, tmp_path)
    theirs = sherpa_onnx.OfflineRecognizer.from_omnilingual_asr_ctc(f"{tmp_path}/model.onnx", f"{tmp_path}/tokens.txt")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    speech = soundfile.read(talk, dtype="float32")[0][:32000]
    texts = set()
    for peak in (0.01, 0.1, 0.9):
        wave = (speech - speech.mean()) * (peak / np.abs(speech).max())
        with torch.no_grad():
            logits = model.encoder.head(model.encoder(torch.from_numpy(wave)[None])).numpy()
        np.testing.assert_allclose(session.run(None, {"waveform": wave[None]})[0], logits, atol=0.01)
        stream = theirs.create_stream()
        stream.accept_waveform(16000, wave)
        theirs.decode_stream(stream)
        texts.add(text := model.vocabulary.decode(logits[0].argmax(-1).tolist()))
        assert stream.result.text.split() == text.split()
    assert len(texts) == 3  # so the level matters to this model
