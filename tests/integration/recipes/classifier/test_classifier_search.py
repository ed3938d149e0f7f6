"""From one example to a detector, on frozen models that are small enough to compute by hand."""

import json
import os

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from safetensors.numpy import load_file
from scipy.special import expit

import auricle
from classifier.answers import read_answers
from classifier.frozen.embedder import Embedder
from classifier.frozen.store import Span, Store
from classifier.search import example_windows
from support import CLASSIFIER, ROOT, results, rows, small_config, start, write_onnx
from support.processes import Injection, Started, die

RATE, WINDOW, FRAME, WIDTH = 8000, 4000, 40, 16
PITCHES = {"o": 600, "f": 1400, "j": 2600}  # owl, fox and jay
NIGHTS = {"20240501_053000.WAV": "ofjjof", "a, <b>.wav": "jjofof", "c.wav": "fojfjo", "d.wav": "jfjofo"}
FILTERS = np.cos(np.outer(np.arange(FRAME), np.arange(1, WIDTH + 1)) * 2 * np.pi / FRAME).astype("f")
STEP = 0.02  # of the int8 tensor
HEAD = np.ones((WIDTH, 3), "f")
LABEL = '=owl "</script>'


def by_hand(wave):
    return np.abs(wave.reshape(-1, WINDOW // FRAME, FRAME) @ FILTERS).mean(1)


def onnx_model(folder, shape=("n", WINDOW), opset=17):
    weights = {"framing": np.array([-1, WINDOW // FRAME, FRAME]), "filters": FILTERS, "head": HEAD}
    nodes = [("Reshape", "x framing", "a", {}), ("MatMul", "a filters", "b", {}), ("Abs", "b", "frames", {})]
    nodes += [("Transpose", "frames", "c", {"perm": [0, 2, 1]}), ("GlobalAveragePool", "c", "d", {})]
    nodes += [("Flatten", "d", "pooled", {}), ("MatMul", "pooled head", "e", {}), ("Sigmoid", "e", "y", {})]
    return write_onnx(folder / "theirs.onnx", nodes, weights, list(shape), opset=opset)


def tflite_model(folder, takes_any_length=False):
    """The same, laid out as BirdNET's is: the embedding is no output."""
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated", reason="needs the tflite extra")
    from ai_edge_litert.tools.flatbuffer_utils import write_model

    frames = WINDOW // FRAME
    constants = {"framing": np.int32([1, frames, FRAME]), "filters": FILTERS.T, "axis": np.int32([1]), "head": HEAD.T}
    shapes = {"x": [1, WINDOW], "a": [1, frames, FRAME], "b": [1, frames, WIDTH], "frames": [1, frames, WIDTH]}
    shapes |= {"pooled": [1, WIDTH], "y": [1, 3], "codes": [1, WIDTH]}
    names, graph = [*constants, *shapes], schema.SubGraphT(tensors=[], operators=[])
    model = schema.ModelT(version=3, subgraphs=[graph], buffers=[schema.BufferT()], operatorCodes=[])
    for name, values in constants.items():
        kind = getattr(schema.TensorType, values.dtype.name.upper())
        graph.tensors.append(schema.TensorT(list(values.shape), kind, len(model.buffers), name))
        model.buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
    graph.tensors += [schema.TensorT(shape, name=name) for name, shape in shapes.items()]
    graph.tensors[-1].type = schema.TensorType.INT8
    graph.tensors[-1].quantization = schema.QuantizationParametersT(scale=[STEP], zeroPoint=[-128])
    if takes_any_length:
        waveform = graph.tensors[names.index("x")]
        waveform.shape, waveform.shapeSignature = [1], [-1]
    for kind, wiring, options in [
        ("RESHAPE", "x framing a", None),
        ("FULLY_CONNECTED", "a filters b", schema.FullyConnectedOptionsT(keepNumDims=True)),
        ("ABS", "b frames", None),
        ("MEAN", "frames axis pooled", schema.ReducerOptionsT()),
        ("QUANTIZE", "pooled codes", None),
        ("FULLY_CONNECTED", "pooled head y", schema.FullyConnectedOptionsT()),
    ]:
        *inputs, output = map(names.index, wiring.split())
        code, options_kind = getattr(schema.BuiltinOperator, kind), type(options).__name__[:-1] if options else "NONE"
        options_kind = getattr(schema.BuiltinOptions, options_kind)
        graph.operators.append(schema.OperatorT(len(model.operatorCodes), inputs, [output], options_kind, options))
        model.operatorCodes.append(schema.OperatorCodeT(code, builtinCode=code))
    graph.inputs, graph.outputs = [names.index("x")], [names.index("y")]
    write_model(model, str(folder / "theirs.tflite"))
    return folder / "theirs.tflite"


def calls(letters, seed=0):
    rng, time = np.random.default_rng(seed), np.arange(WINDOW) / RATE
    tones = [0.3 * np.sin(2 * np.pi * PITCHES[each] * rng.uniform(0.95, 1.05) * time) for each in letters]
    return (np.concatenate(tones) + 0.03 * rng.normal(size=WINDOW * len(letters))).astype("f")


def heard(row):
    return NIGHTS[os.path.basename(row["file"])][round(2 * float(row["start_time"]))]


@pytest.fixture
def season(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("season")
    for seed, (name, letters) in enumerate(NIGHTS.items()):
        soundfile.write(f"season/{name}", calls(letters, seed), RATE, "FLOAT")
    soundfile.write("owl.wav", calls("o", 9), RATE, "FLOAT")
    return tmp_path


def search(model, *options, status=0, says="", **how):
    command = [CLASSIFIER / "search.py", model, "season", "--num_threads=1", *options]
    return Started(command, **how).finish(status, says)


def train(model, run, *options):
    common = [f"--embedder={model}", "--max_steps=40", "--batch_size=8", *options]
    return start(CLASSIFIER, run, *common, yaml="hparams/embedder.yaml")


@pytest.mark.parametrize(
    ("make", "tensor"),
    [
        (onnx_model, None),
        (lambda folder: onnx_model(folder, (3, 1, "samples"), opset=18), "frames"),
        (lambda folder: onnx_model(folder, ("samples",)), "d"),
        (tflite_model, None),
        (lambda folder: tflite_model(folder, takes_any_length=True), "frames"),
        (tflite_model, "codes"),
    ],
)
def test_any_tensor_of_a_waveform_model_is_an_embedding(tmp_path, make, tensor):
    frozen, wave = Embedder(str(make(tmp_path)), tensor, RATE, seconds=0.5).open(), calls("ofjo")
    np.testing.assert_allclose(
        frozen.embed(wave.reshape(4, -1)), by_hand(wave), rtol=1e-4, atol=STEP * (tensor == "codes")
    )


def test_a_wrong_embedder_says_what_to_do(tmp_path):
    model, pictures = str(onnx_model(tmp_path)), str(onnx_model(tmp_path / "other", ("n", 40, 100)))
    (tmp_path / "text.onnx").write_text("no model")
    for embedder, message in [
        (Embedder(model), "Give --embedder_rate"),
        (Embedder(model, "pool", RATE), "no tensor 'pool'.* pooled"),
        (Embedder(model, layer=2), "embedder_layer is for speech encoders"),
        (Embedder(pictures, rate=RATE), r"takes \[None, 40, 100\]"),
        (Embedder(f"{tmp_path}/text.onnx"), "not a model"),
        (Embedder(f"{tmp_path}/gone.tflite"), "does not exist"),
        (Embedder(str(onnx_model(tmp_path / "free", ("n", "t"))), rate=RATE, seconds=0.3), "windows of 2,400 samples"),
    ]:
        with pytest.raises(auricle.InputError, match=message):
            embedder.open()


@pytest.mark.slow
def test_a_speech_encoder_gives_the_mean_and_spread_of_a_layer(tmp_path):
    from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2Model

    Wav2Vec2Model(small_config("group")).save_pretrained(tmp_path / "encoder")
    Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(tmp_path / "encoder")
    frozen, wave = Embedder(f"{tmp_path}/encoder", layer=1, folder=tmp_path, seconds=0.25).open(), calls("o")
    theirs = Wav2Vec2Model.from_pretrained(tmp_path / "encoder")(torch.tensor(wave[None]), output_hidden_states=True)
    frames = theirs.hidden_states[1][0].detach().numpy()
    np.testing.assert_allclose(frozen.embed(wave[None])[0], np.concatenate([frames.mean(0), frames.std(0)]), atol=1e-3)


def test_hits_are_ranked_by_cosine_and_only_new_audio_is_embedded(season):
    command = [onnx_model(season), "--embedder_rate=8000", "--like=owl.wav", "--count=24", "--random=0"]
    search(*command, status=-9, prepare=Injection("auricle.export.Network.run", [5], die))
    search(*command, says="Embedded 12 new windows")
    example = by_hand(calls("o", 9))[0]
    vectors = np.concatenate([by_hand(calls(letters, seed)) for seed, letters in enumerate(NIGHTS.values())])
    cosines = vectors @ example / np.linalg.norm(vectors, axis=1) / np.linalg.norm(example)
    itself, *hits = rows("review.csv")
    assert itself["file"].endswith("owl.wav")
    assert [float(hit["score"]) for hit in hits] == pytest.approx(sorted(cosines, reverse=True), abs=1e-3)
    assert "".join(map(heard, hits[:8])) == "o" * 8

    soundfile.write("season/c.wav", calls("jj"), RATE)
    soundfile.write("season/new.wav", calls("o", 9), RATE, "FLOAT")
    (season / "season/d.wav").write_text("spoilt")
    search(*command, status=2, says="Embedded 3 new windows, and ranked 15")
    assert rows("review.csv")[1]["file"].endswith("new.wav")


def test_a_stretch_is_heard_with_its_surroundings_and_a_damaged_store_is_noticed(season):
    store = Store(frozen := Embedder(str(onnx_model(season)), rate=RATE).open())
    for given, spans in [("1.2-1.3", [(1000, 1500)]), ("2.9", [(2500, 3000)]), ("0-0.8", [(0, 500), (300, 800)])]:
        assert [window.span for window in example_windows(store, f"season/c.wav@{given}")] == spans
    with pytest.raises(auricle.InputError, match="lasts 3 s"):
        example_windows(store, "season/c.wav@4-5")
    store.rows("owl.wav", [Span(0, 500)], print)
    (store.folder / "vectors.f16").write_bytes(b"")
    with pytest.raises(auricle.InputError, match="is damaged"):
        Store(frozen)


@pytest.mark.slow
@pytest.mark.parametrize("make", [onnx_model, tflite_model])
def test_answers_train_a_detector_that_searches_and_predicts(season, make):
    search(model := make(season), "--embedder_rate=8000", "--like=owl.wav", "--count=14", "--random=4")
    hits = rows("review.csv")[1:]
    answered = [hit | {"answer": "yes" if heard(hit) == "o" else "no"} for hit in hits[3:]]
    pd.DataFrame([*hits[:3], *answered]).to_csv("answers.csv", index=False)
    trained = train(model, "run", "--embedder_rate=8000", "--train_csv=answers.csv", "--export_fp16", "--export_int8")
    trained.finish(says="0 windows were embedded")
    assert [row["reason"][:10] for row in rows("run/manifests/rejected.csv")] == ["unanswered"] * 3
    model.unlink()

    wave, weights = calls("jofo", 7), load_file("run/export/heads.safetensors")
    found = auricle.load("run").classify(wave, RATE, threshold=0)
    logits = by_hand(wave) @ weights["label.weight"][0] + weights["label.bias"]
    assert list(found.confidence > 0.5) == [False, True, False, True]
    np.testing.assert_allclose(found.confidence, expit(logits), atol=1e-4)

    search("run", "--label=owl", "--answers=answers.csv", "--count=13", "--random=0", says="Embedded 0 new")
    surest = rows("review.csv")
    assert {(hit["file"], hit["start_time"]) for hit in surest[:3]} == {(h["file"], h["start_time"]) for h in hits[:3]}
    search("run", "--label=owl", "--answers=answers.csv", "--count=1", "--doubtful")
    assert rows("review.csv") == [min(surest, key=lambda hit: abs(float(hit["score"]) - 0.5))]

    again = ["--mode=evaluate", "--init_from=run/export", "--test_csv=answered.csv"]
    pd.DataFrame(answered).to_csv("answered.csv", index=False)
    start(CLASSIFIER, "scored", *again, yaml="hparams/embedder.yaml").finish()
    assert results(season / "scored")["test"]["label_roc_auc"] == 1


def test_heads_on_an_export_of_the_first_release(season):
    for letter in PITCHES:
        os.makedirs(f"classes/{letter}")
        for seed in range(3):
            soundfile.write(f"classes/{letter}/{seed}.wav", calls(letter * 4, seed), RATE)
    stored = ROOT / "tests/stored_runs/released/format-1/classifier/run"
    train(stored, "run", "--data_folder=classes", "--match_held_out=path").finish(says="15 windows were embedded")
    losses = []
    for row in rows("run/manifests/valid.csv"):
        first = auricle.load("run").classify(row["wav"].replace("$data_root", "classes"), threshold=0)[:3]
        losses += list(-np.log(np.where(first.label == row["ID"][0], first.confidence, 1 - first.confidence)))
    assert np.mean(losses) == pytest.approx(results(season / "run")["valid"]["loss"], rel=2e-2)
    np.testing.assert_allclose(auricle.load("run").embed("owl.wav"), auricle.load(stored).embed("owl.wav"), atol=1e-5)


def test_the_page_plays_keeps_its_answers_and_hands_them_to_training(season, browser):
    (season / "earlier.csv").write_text("file,start_time,end_time,label,answer\nseason/c.wav,0,0.5,fox,yes\n")
    options = ["--embedder_rate=8000", "--like=owl.wav", f"--label={LABEL}", "--count=5", "--answers=earlier.csv"]
    search(model := onnx_model(season), *options)
    browser.get((season / "review.html").as_uri())
    assert browser.find_element("tag name", "h1").text == f"Do you hear {LABEL}?"
    backspace = "\ue003"
    browser.find_element("tag name", "body").send_keys(f"yNuy{backspace}")
    browser.find_elements("css selector", "button[value=no]")[5].click()
    browser.refresh()
    assert browser.find_element("id", "count").text == "1 yes, 2 no, 1 unsure, 2 left"
    browser.find_element("tag name", "body").send_keys(" ")
    played = "return document.querySelectorAll('audio')[3].played.length && document.images[3].naturalWidth"
    wait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait(browser, 20, 0.1)
    wait.until(lambda _: browser.execute_script(played))
    browser.find_element("id", "download").click()
    wait.until(lambda _: os.path.exists("answers.csv") and os.path.getsize("answers.csv"))

    hits, answers = rows("review.csv"), read_answers([season / "answers.csv"])
    assert [(label, answer) for (_, label), answer in answers.items()] == [
        ("fox", "yes"),
        *((LABEL, answer) for answer in ("yes", "no", "unsure", "no")),
    ]
    train(model, "run", "--train_csv=answers.csv", "--valid_share=0", "--mode=prepare").finish()
    found = {
        (row["wav"].rpartition("/")[2], int(row["start"]) / RATE): json.loads(row["label"])
        for row in rows("run/manifests/train.csv")
    }
    places = [(os.path.basename(hit["file"]), float(hit["start_time"])) for hit in hits]
    assert found == {places[0]: [LABEL], places[1]: [], places[5]: [], ("c.wav", 0): ["fox"]}
