"""From a published model to counts: on a model that is small enough to compute by hand, and on BirdNET itself."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from scipy.special import expit, softmax

import auricle
from auricle.data import Table
from auricle.data.annotations import Annotation, raven_lines
from classifier.calls.head import load_heads
from classifier.calls.spectrum import Spectrum
from support import CLASSIFIER, ROOT, start, write_onnx
from support.processes import Started

RATE, FRAME = 8000, 40
PITCHES = {"o": 600, "f": 1400, "j": 2600}
LABELS = ["Strix aluco_Tawny Owl", "Vulpes vulpes_=Fox"]  # it does not know the jay
OWL, FOX = LABELS
FILTERS = np.cos(np.outer(np.arange(FRAME), np.arange(1, 17)) * 2 * np.pi / FRAME).astype("f")
HEAD = 8 * np.eye(16, dtype="f")[:, [2, 6]]
THEIRS = ["theirs.onnx", "--labels=labels.txt", "--embedder_rate=8000", "--activation=sigmoid"]


def by_hand(wave):
    return np.abs(wave.reshape(-1, RATE // FRAME, FRAME) @ FILTERS).mean(1) @ HEAD - 5


def sounds(calls, seconds, seed=0):
    """Each call is its letter, start, end and loudness."""
    wave = 0.01 * np.random.default_rng(seed).normal(size=round(seconds * RATE))
    for letter, begin, end, loudness in calls:
        samples = np.arange(round(begin * RATE), round(end * RATE))
        wave[samples] += loudness * np.sin(2 * np.pi * (PITCHES[letter] + 7) * samples / RATE)
    return wave.astype("f")


def record(path, letters, seed=0):
    """A second for each letter. A dot is silence."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    wave = sounds([(each, at, at + 1, 0.1) for at, each in enumerate(letters) if each != "."], len(letters), seed)
    soundfile.write(path, wave, RATE, "FLOAT")
    return wave


def command(name, *arguments, status=0, says=""):
    return Started([CLASSIFIER / f"{name}.py", *arguments]).finish(status, says).output


def predict(model, *arguments, **how):
    return command("predict", model[0], *arguments, *model[1:], "--num_threads=1", **how)


def table(path):
    return [cells for _, cells in Table(Path(path), ["file", "site", "class", "selection"])]


def lines(path):
    with open(path, encoding="utf-8-sig") as file:
        return file.read().splitlines()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = {"framing": np.array([-1, RATE // FRAME, FRAME]), "filters": FILTERS, "head": HEAD}
    weights["bias"] = np.float32([-5, -5])
    nodes = [("Reshape", "x framing", "a", {}), ("MatMul", "a filters", "b", {}), ("Abs", "b", "c", {})]
    nodes += [("ReduceMean", "c", "pooled", {"axes": [1], "keepdims": 0}), ("Gemm", "pooled head bias", "y", {})]
    write_onnx(tmp_path / "theirs.onnx", nodes, weights, ["n", RATE])
    (tmp_path / "labels.txt").write_text("\r\n".join(LABELS) + "\r\n", "utf-8-sig")
    return tmp_path


def train_on(data, *options, embedder="theirs.onnx"):
    common = [f"--embedder={embedder}", f"--data_folder={data}", "--max_steps=40", "--batch_size=16"]
    common += ["--embedder_rate=8000"] * (embedder == "theirs.onnx")
    return start(CLASSIFIER, f"{data}_run", *common, *options, yaml="hparams/embedder.yaml").finish()


def test_one_pass_gives_published_and_own_classes_and_keeps_the_embeddings(folder):
    for seed in range(4):
        record(f"clips/jay/{seed}.wav", "j", seed)
        record(f"clips/noise/{seed}.wav", "of.o"[seed], seed + 4)
    train_on("clips")
    wave = record("season/a.wav", "ojf.", 9)
    (folder / "list.txt").write_text("tawny owl\n\n")
    predict(THEIRS, "season", "--detector=clips_run", "--species=list.txt", "--threshold=0")
    found = pd.read_csv("detections/detections.csv").pivot(index="Start (s)", columns="Label", values="Confidence")
    assert list(found) == [OWL, "jay"] and list(found["jay"] > 0.5) == [False, True, False, False]
    np.testing.assert_allclose(found[OWL], expit(by_hand(wave))[:, 0], atol=1e-4)
    np.testing.assert_allclose(found["jay"], auricle.load("clips_run").classify(wave, RATE, 0).confidence, atol=1e-4)
    command("search", "clips_run", "season", "--label=jay", "--count=1", says="Embedded 0 new windows, and ranked 4")
    assert table("review.csv")[0]["start_time"] == "1.000"


def test_a_published_model_that_is_given_wrongly_says_what_to_do(folder):
    record("season/a.wav", "o")
    (folder / "short.txt").write_text("owl\n")
    (folder / "list.txt").write_text("Vulpes vulpes_Renard\nTawny Owel\n")
    for model, message in [
        (THEIRS[:1], "name its file of classes with --labels"),
        (THEIRS[:2], "neither BirdNET nor Perch"),
        ([*THEIRS, "--labels=short.txt"], "has 1 labels, and theirs.onnx gives 2 values"),
        (
            [*THEIRS, "--species=list.txt"],
            f"line 2: 'Tawny Owel' names none of the model's classes. Did you mean {OWL}",
        ),
        ([*THEIRS, "--detector=season"], "not a run or export of heads on this file"),
        ([*THEIRS, "--latitude=1", "--longitude=1"], "Name one with --location_model"),
    ]:
        predict(model, "season", status=2, says=message)
    (folder / "model.json").write_text(json.dumps({"classes": LABELS, "sample_rate": RATE}))
    predict(THEIRS[:1], "season", status=2, says="with --labels")


def test_a_model_of_perchs_shapes_gets_its_rate_and_softmax(folder):
    head = np.random.default_rng(0).normal(0, 300, (4, 14795)).astype("f")
    nodes = [("Reshape", "x framing", "a", {}), ("ReduceMax", "a", "embedding", {"axes": [2], "keepdims": 0})]
    nodes.append(("MatMul", "embedding head", "label", {}))
    weights = {"framing": np.array([-1, 4, 40000]), "head": head}
    write_onnx(folder / "perch.onnx", nodes, weights, ["n", 160000], ("embedding", "label"))
    (folder / "labels.csv").write_text("the name of the list\n" + "".join(f"bird {n}\n" for n in range(14795)))
    soundfile.write("a.wav", wave := sounds([], 20), 32000, "FLOAT")
    predict(["perch.onnx", "--labels=labels.csv"], "a.wav", says="Perch 2 hears windows of 5 s at 32000 Hz")
    expected = softmax(wave.reshape(4, -1).max(1) @ head)
    best = table("detections/detections.csv")[0]
    assert (best["label"], best["confidence"]) == (f"bird {expected.argmax()}", f"{expected.max():.4f}")


def test_absence_is_told_from_no_recording(folder):
    record("season/oak/20240501_055958.WAV", "o.oo")
    record("season/oak/20240503_060000.WAV", "..")
    record("season/elm/20240502_060000.WAV", "f..")
    predict(THEIRS, "season", "--no_embeddings")
    assert [(row["site"], row["start"], row["seconds"]) for row in table("detections/recordings.csv")] == [
        ("elm", "2024-05-02T06:00:00", "3.0"),
        ("oak", "2024-05-01T05:59:58", "4.0"),
        ("oak", "2024-05-03T06:00:00", "2.0"),
    ]
    command("summarise", "detections", "--by=site,date,hour", says="2 of the 2 classes have no threshold from a review")
    assert lines("detections/summary/counts.csv") == [
        f"site,date,hour,hours_recorded,{OWL},{FOX}",
        "elm,2024-05-02,6,0.000833333,0,1",
        "oak,2024-05-01,5,0.000555556,1,0",
        "oak,2024-05-01,6,0.000555556,2,0",
        "oak,2024-05-03,6,0.000555556,0,0",
    ]
    assert lines("detections/summary/per_hour.csv")[3].endswith(",3600,0")
    assert lines("detections/summary/histories.csv") == [
        "class,site,2024-05-01,2024-05-02,2024-05-03",
        *(f"{OWL},elm,,0,", f"{OWL},oak,1,,0", f"{FOX},elm,,1,", f"{FOX},oak,0,,0"),
    ]
    page = (folder / "detections/summary/summary.html").read_text()
    assert "<title>5: 1,800</title>" in page and "<title>7: not recorded</title>" in page
    command("summarise", "detections", "--threshold=0.05", status=2, says="reported only from 0.1 on")

    (folder / "sites.csv").write_text("folder,site\noak,=wood\nelm,=wood\n")
    predict(THEIRS, "season", "--no_embeddings", "--sites=sites.csv", says="3 of the 3 files were done before")
    record("later/20240504_060000.WAV", "o")
    predict(THEIRS, "later", "--no_embeddings")
    command("summarise", "detections", "--by=site", "--label=tawny owl", "--occasion_days=2")
    assert lines("detections/summary/histories.csv")[1:] == [f"{OWL},'=wood,1,0", f"{OWL},later,,1"]
    assert not (folder / "results").exists()


@pytest.mark.slow
def test_answers_give_the_threshold_that_summarise_uses(folder):
    """Owls are those of a confidence from 0.6 on."""
    loudness = np.random.default_rng(0).uniform(0.03, 0.085, 150)
    os.makedirs("season")
    calls = [("o", at, at + 1, each) for at, each in enumerate(loudness)]
    soundfile.write("season/20240501_050000.wav", sounds(calls, len(calls)), RATE)
    predict(THEIRS, "season", "--no_embeddings")
    confidences = pd.read_csv("detections/detections.csv")["Confidence"]
    answered = []

    def answer_the_page():
        asked = pd.read_csv("detections/review.csv")
        answered.append(asked.assign(answer=np.where(asked["confidence"] >= 0.6, "yes", "no")))
        pd.concat(answered).to_csv("detections/answers.csv", index=False, sep=";", decimal=",")
        return asked

    command("review", "detections", "--count=10", says="0 answers. Needs at least")
    assert len(set(np.digitize(answer_the_page()["confidence"], [*np.arange(1, 10) / 10, 0.95, 0.99]))) == 10
    command("review", "detections", "--precision=0.95", says="10 answers. From 0.1 on")
    (row,) = table("detections/thresholds.csv")
    assert row["threshold"] == "" and f"about {row['more_answers']} more answers" in row["note"]
    assert len(answer_the_page()) == int(row["more_answers"]) and not pd.concat(answered).duplicated().any()
    command("review", "detections", "--precision=0.95", says="From 0.6 on, the precision is 1.000 (0.95")

    assert "no threshold from a review" not in command("summarise", "detections")
    (row,) = table("detections/summary/classes.csv")
    assert (row["threshold"], row["precision"], int(row["detections"])) == ("0.6", "1.000", (confidences >= 0.6).sum())
    predict(THEIRS, "season", "--no_embeddings", "--overlap=0.5")
    command("summarise", "detections", status=2, says="Run review.py again")
    (folder / "search.csv").write_text("file,start_time,end_time,label,answer\n")
    command("review", "detections", "--answers=search.csv", status=2, says="no random sample")


NIGHT = [("o", 0.2, 0.45, 0.4), ("j", 0.6, 0.95, 0.4), ("o", 1.8, 2.3, 0.4), ("f", 3.1, 3.4, 0.4), ("o", 3.6, 3.9, 0.4)]


def assert_calls(found, names):
    wanted = [call for call in NIGHT if call[0] in names]
    assert [row["common_name"] for row in found] == [names[letter] for letter, *_ in wanted]
    for row, (letter, begin, end, _) in zip(found, wanted, strict=True):
        assert [float(row["begin_time_(s)"]), float(row["end_time_(s)"])] == pytest.approx([begin, end], abs=0.05)
        low, high = (float(row[f"{side}_freq_(hz)"]) for side in ("low", "high"))
        assert low < PITCHES[letter] < high < low + 600


def test_each_call_gets_its_own_times_and_frequencies_from_the_signal():
    """One call lies across two windows, and two windows also hold another kind of sound."""
    soundfile.write("night.wav", sounds(NIGHT, 5), RATE)
    predict(THEIRS, "night.wav", "--calls", "--format=raven")
    assert_calls(table("detections/night.wav.selections.txt"), {"o": OWL, "f": FOX})
    predict(THEIRS, "night.wav", "--calls", "--merge_gap=1.5")
    owls = table("detections/detections.csv")[0]
    assert float(owls["end_(s)"]) == pytest.approx(3.9, abs=0.05) and 300 < float(owls["low_freq_(hz)"]) < 600


@pytest.mark.slow
def test_labels_with_times_give_a_frame_level_head(folder):
    rng = np.random.default_rng(0)
    os.makedirs("timed")
    for seed in range(4):
        begins = np.arange(18) + rng.uniform(0, 0.3, 18)
        calls = [("ofj"[n % 3], at, at + rng.uniform(0.15, 0.5), rng.uniform(0.2, 0.5)) for n, at in enumerate(begins)]
        soundfile.write(f"timed/{seed}.wav", sounds(calls, 19, seed), RATE)
        selections = [(Annotation(begin, end, letter), 1.0) for letter, begin, end, _ in calls if letter != "f"]
        (folder / f"timed/{seed}.selections.txt").write_text("".join(raven_lines(selections, f"{seed}.wav", 4000, {})))
    assert "2 of the 2 classes have a frame-level head" in train_on("timed").output
    soundfile.write("night.wav", sounds(NIGHT, 5), RATE)
    marked = load_heads(folder / "timed_run/export")["o"].calls(Spectrum(sounds(NIGHT, 5), RATE, 1))
    assert [box.frames.start for box in marked] == pytest.approx([20, 180, 360], abs=5)
    predict(["timed_run"], "night.wav", "--calls", "--format=raven", "--threshold=0.2")
    assert_calls(table("detections/night.wav.selections.txt"), {"o": "o", "j": "j"})


@pytest.mark.slow
@pytest.mark.parametrize(("is_shuffled", "verdict"), [(False, "Finds 6 of 6 calls, with 0 false"), (True, "No better")])
def test_the_report_leads_with_what_is_found_and_always_plays_the_worst(folder, is_shuffled, verdict):
    letters = list("j." * 30)
    labels = np.random.default_rng(0).permutation(letters) if is_shuffled else letters
    for seed, (letter, label) in enumerate(zip(letters, labels, strict=True)):
        record(f"clips/{'jay' if label == 'j' else 'noise'}/{seed}.wav", letter, seed)
    train_on("clips", "--valid_every=20", "--match_held_out=path")
    page = (folder / "clips_run/report.html").read_text()
    assert f"<strong>{verdict}" in page and "Raise num_workers" not in page
    assert page.count("<audio") == 6


def detect(export, *arguments):
    """In a Python that has nothing of Auricle's."""
    banned = dict.fromkeys(["auricle", "classifier", "torch", "scipy", "soxr", "pandas"])
    code = f"import runpy, sys; sys.modules.update({banned}); runpy.run_path('{export}/detect.py', run_name='__main__')"
    with open("detected.csv", "w") as file:
        subprocess.run([sys.executable, "-c", code, *arguments, "--num_threads=1"], stdout=file, check=True)
    return pd.read_csv("detected.csv")


def assert_same_detections(run, *arguments):
    predict([run], *arguments)
    expected = pd.read_csv("detections/detections.csv")
    assert len(expected) > 2
    pd.testing.assert_frame_equal(detect(f"{run}/export", *arguments), expected, rtol=0, atol=1e-3)


@pytest.mark.slow
def test_an_exports_own_script_gives_the_detections_of_predict():
    for seed in range(6):
        record(f"clips/{['=owl', 'jay'][seed % 2]}/{seed}.wav", "oj"[seed % 2], seed)
    train_on("clips")
    wave = np.concatenate([sounds(NIGHT, 5), np.zeros(2 * RATE, "f"), sounds(NIGHT, 4.3)])
    soundfile.write("a.flac", soxr.resample(np.stack([wave, wave / 2], 1), RATE, 44100), 44100)
    soundfile.write("b.wav", wave[:3000], RATE)
    assert_same_detections("clips_run", "a.flac", "b.wav", "--overlap=0.25")


def plain_litert(path, rows):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    for row in rows:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.float32([row]))
        interpreter.invoke()
        yield interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0]


@pytest.mark.slow
def test_birdnet_gives_the_scores_of_plain_litert_for_the_species_of_a_place(birdnet, real_data):
    (path,) = (real_data / "birds").glob("*.wav")
    place = "--latitude=40.16", "--longitude=-79.27", "--week=18"
    model = [birdnet.model, f"--labels={birdnet.labels}"]
    predict(model, path.parent, *place, "--threshold=0", says="allows no commercial use")
    found = pd.read_csv("detections/detections.csv").pivot(index="Start (s)", columns="Label", values="Confidence")
    wave = soxr.resample(*soundfile.read(path, dtype="float32"), 48000)
    windows = [*wave[:432000].reshape(3, -1), wave[336000:480000]]
    theirs = pd.DataFrame(expit(list(plain_litert(birdnet.model, windows))), columns=lines(birdnet.labels))
    (likelihoods,) = plain_litert(birdnet.locations, [(40.16, -79.27, 18)])
    assert set(found) == set(theirs.columns[likelihoods >= 0.03])
    np.testing.assert_allclose(found, theirs[found.columns], atol=2e-4)
    assert found.max().nlargest(2).round(2).to_dict() == {
        "Hylocichla mustelina_Wood Thrush": 0.67,
        "Pipilo erythrophthalmus_Eastern Towhee": 0.61,
    }


def test_birdnets_front_end_is_folded(birdnet):
    from auricle.export import open_network
    from auricle.export.tflite import kind_of, unpack, with_folded_front_end

    folded = with_folded_front_end(open_network(birdnet.model, 1))
    assert "RFFT2D" not in map(kind_of, unpack(folded.content()).operatorCodes)


@pytest.mark.slow
def test_heads_on_birdnet_carry_its_licence_and_run_alone(birdnet, real_data, folder):
    train_on(real_data / "birds", "--output_folder=run", "--valid_share=0", embedder=birdnet.model)
    card = (folder / "run/export/README.md").read_text()
    assert "license: cc-by-nc-sa-4.0" in card and "allows no commercial use" in card
    (folder / "a.wav").write_bytes(next((real_data / "birds").glob("*.wav")).read_bytes())
    assert_same_detections("run", "a.wav")
    command("summarise", "detections", "--by=site", says="allows no commercial use")


@pytest.mark.slow
def test_the_tutorial_leads_from_birdnet_to_counts(birdnet, real_data, folder):
    """The rooster plays the owl."""
    (folder / "birdnet/labels").mkdir(parents=True)
    names = {"audio-model.tflite": birdnet.model, "meta-model.tflite": birdnet.locations}
    for name, source in (names | {"labels/en_us.txt": birdnet.labels}).items():
        (folder / "birdnet" / name).symlink_to(source)
    for site, kind in (("farm", "Rooster"), ("shore", "waves")):
        (folder / "season" / site).mkdir(parents=True)
        for day, path in enumerate(sorted(real_data.glob(f"esc10/*{kind}/*-A.ogg"))[:6], 1):
            soundfile.write(f"season/{site}/2024050{day}_050000.wav", auricle.read_audio(path, 32000)[:96000], 32000)
    (folder / "owl.wav").write_bytes((folder / "season/farm/20240501_050000.wav").read_bytes())

    for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial-sounds.md").read_text(), re.DOTALL):
        _, _, script, *arguments = shlex.split(block.replace("\\\n", ""))
        is_training = script.endswith(".yaml")
        output = command("train", script, *arguments) if is_training else command(script, *arguments)
        if script == "search":
            assert "Embedded 1 new windows" in output
            hits = pd.read_csv("review.csv")[1:]
            hits.assign(answer=np.where(hits["file"].str.contains("farm"), "yes", "no")).to_csv("answers.csv")
    counts = pd.read_csv("detections/summary/counts.csv").groupby("site")["owl"].sum()
    assert counts["farm"] == 6 and counts["shore"] <= 1
