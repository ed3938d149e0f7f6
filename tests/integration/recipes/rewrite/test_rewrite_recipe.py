import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from support import REWRITE, results, small_cnn, start, write_audio, write_onnx
from support.processes import Started, read_metrics


def rewrite(run, model, *options):
    return start(
        REWRITE, run, f"--model={model}", f"--data_folder={model.parents[1]}/data", "--latency_runs=1", *options
    )


def outputs(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, {"x": inputs})[0]


@pytest.mark.slow
def test_a_linear_block_is_recovered_and_the_model_keeps_its_face(tmp_path):
    rng = np.random.default_rng(0)
    weights = {"w1": rng.normal(size=(12, 40)).astype("f") / 4, "w2": rng.normal(size=(40, 4)).astype("f") / 6}
    nodes = [
        ("Mul", "x ten", "a", {}),
        ("MatMul", "a w1", "b", {}),
        ("MatMul", "b w2", "c", {}),
        ("Tanh", "c", "y", {}),
    ]
    model = write_onnx(tmp_path / "model/m.onnx", nodes, weights | {"ten": np.float32(10)}, ["n", 12], opset=11)
    model.with_name("model.json").write_text('{"sample_rate": 100}')
    for number in range(8):
        write_audio(tmp_path / f"data/{number}.wav", 3, 100)
    before, run = model.read_bytes(), tmp_path / "run"
    options = [
        "--replacement=fully_connected",
        "--input_tensor=a",
        "--output_tensor=c",
        "--max_steps=300",
        "--checkpoint_at=[200, 7]",
    ]
    rewrite(run, model, *options).finish()
    assert results(run)["test"]["block_nrmse"] < 0.01 and results(run)["test"]["top1_agreement"] == 1
    reports = [json.loads(path.read_text()) for path in sorted(run.glob("models/*/report_valid.json"))]
    assert [each["step"] for each in reports] == [7, 200, 300] and reports[0]["output_mae"] > 10 * reports[2][
        "output_mae"
    ]
    assert (reports[0]["before"]["block_operations"], reports[0]["after"]["block_operations"]) == (640, 48)
    theirs, ours = onnx.load(model), onnx.load(run / "export/model.onnx")
    assert all(getattr(theirs.graph, part) == getattr(ours.graph, part) for part in ("input", "output"))
    assert (theirs.metadata_props, theirs.opset_import, before) == (
        ours.metadata_props,
        ours.opset_import,
        model.read_bytes(),
    )
    assert (run / "export/model.json").read_text() == '{"sample_rate": 100}' and "latency_ms" in (
        run / "report.html"
    ).read_text()
    rewrite(run, run / "export/model.onnx", *options, f"--data_folder={tmp_path}/data", "--accept_changes").finish(
        2, "would overwrite"
    )


@pytest.mark.slow
def test_a_second_rewrite_corrects_the_first_if_it_has_the_original(tmp_path):
    model, data = small_cnn(tmp_path), f"--data_folder={tmp_path}/data"
    rewrite(tmp_path / "first", model, "--input_tensor=x", "--output_tensor=a", "--max_steps=30").finish()
    first, errors = tmp_path / "first/export/model.onnx", []
    inputs = np.random.default_rng(5).normal(size=(99, 3, 8, 8)).astype("f")
    for name, more in (("plain", []), ("corrected", [f"--unmodified_model={model}"])):
        options = ["--replacement=convolution", "--max_steps=200", data, *more]
        rewrite(tmp_path / name, first, *options).finish(says="\nc  ")
        errors.append(np.abs(outputs(tmp_path / name / "export/model.onnx", inputs) - outputs(model, inputs)).mean())
    assert errors[1] < 0.9 * errors[0]
    assert results(tmp_path / "corrected")["test"]["output_mae"] > results(tmp_path / "plain")["test"]["output_mae"]


def test_int8_after_floats_on_an_old_model_with_a_fixed_batch(tmp_path):
    model, run = small_cnn(tmp_path, batch=1, opset=11), tmp_path / "run"
    options = [
        "--int8=True",
        "--int8_scope=block",
        "--structure=group_sparse",
        "--max_steps=8",
        "--log_every=1",
        "--lr_decay=late",
    ]
    rewrite(run, model, *options, "--augmentation=mix_gaussian_small").finish(says="opset is raised from 11 to 13")
    rates = [line["lr"] for line in read_metrics(run, "train")]
    assert rates[:4] == rates[4:]
    assert torch.load(max(run.glob("save/*/optimizer.ckpt")))["state"][0]["step"] == 4
    runtime = onnxruntime.SessionOptions()
    runtime.optimized_model_filepath = str(tmp_path / "fused.onnx")
    runtime.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(run / "export/model.onnx", runtime)
    assert [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node].count("QLinearConv") == 2
    model.write_bytes(model.read_bytes().replace(b"a, b", b"b, a"))
    rewrite(run, model, *options, "--augmentation=mix_gaussian_small", "--mode=export").finish(
        2, "began with another model"
    )


def test_changed_data_is_recorded_again(tmp_path):
    model, recorded = small_cnn(tmp_path, opset=18), tmp_path / "run/recorded/train.target"
    rewrite(tmp_path / "run", model, "--mode=check").finish()
    assert np.fromfile(recorded, "f").any()
    np.save(tmp_path / "data/inputs.npy", np.zeros((60, 3, 8, 8), "f"))
    rewrite(tmp_path / "run", model, "--mode=check").finish()
    assert not np.fromfile(recorded, "f").any()


def test_blocks_lists_them_or_says_what_is_wrong(tmp_path):
    Started([REWRITE / "blocks.py", small_cnn(tmp_path)]).finish(says="110,592")
    Started([REWRITE / "blocks.py", tmp_path / "data/inputs.npy"]).finish(2, "cannot be read as an ONNX model")


def test_by_default_one_block_that_harms_the_model_is_not_exported(tmp_path):
    options = [f"--model={small_cnn(tmp_path)}", f"--data_folder={tmp_path}/data", "--valid_share=0.4", "--max_steps=1"]
    for more in ([], [], ["--mode=export"]):  # the second finds it finished
        start(REWRITE, tmp_path / "run", *options, "--latency_runs=1", *more).finish(3, "Finished with no model")
    assert json.loads((tmp_path / "run/status.json").read_text())["status"] == "finished"
    assert "misses the budget of 98.0%" in (tmp_path / "run/export/README.md").read_text()
    assert not list(tmp_path.glob("run/export/*.onnx"))
