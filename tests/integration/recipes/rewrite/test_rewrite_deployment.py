"""Memory, the named runtime, and whole models in int8."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from auricle.reporting import Verdict
from rewrite.graphs.arena import arena_bytes
from rewrite.graphs.blocks import list_layers, list_peaks
from rewrite.graphs.formats import open_model
from rewrite.replacements.low_rank import LowRank
from rewrite.students.structure import Structure
from rewrite.students.student import Student
from rewrite.verdict import with_speed
from support import REWRITE, results, rows, small_cnn, start
from support.pretend_latency import time_by_nodes
from support.small_tflite import attach_labels, described, micro_arena, quantise_tflite, run_tflite, small_tflite

INPUTS = np.random.default_rng(1).normal(size=(80, 8, 8, 3)).astype("f")
SEARCH = ["--blocks=auto", "--start_examples=16", "--trial_examples=8", "--turns=0", "--min_agreement=0"]


def rewrite(tmp_path, model, *options, name="run", **more):
    if not (tmp_path / "data").exists():
        (tmp_path / "data").mkdir()
        np.save(tmp_path / "data/inputs.npy", INPUTS)
    places = [f"--model={model}", f"--data_folder={tmp_path}/data", "--valid_share=0.2", "--num_workers=0"]
    return start(REWRITE, tmp_path / name, *places, "--latency_runs=1", "--max_steps=6", *options, **more)


def report_of(run):
    return json.loads(max(run.glob("models/*/report_valid.json")).read_text())


def test_shapes_come_from_a_run_and_not_from_the_file(tmp_path):
    path = small_tflite(tmp_path / "m.tflite")
    model = flatbuffer_utils.read_model(str(path))
    for operator in model.subgraphs[0].operators[:4]:  # as a converter stores a width that it could not work out
        tensor = model.subgraphs[0].tensors[operator.outputs[0]]
        tensor.shapeSignature = [-1, tensor.shape[1], -1, tensor.shape[3]]
        tensor.shape = [1, tensor.shape[1], 1, tensor.shape[3]]
    flatbuffer_utils.write_model(model, str(path))
    graph = open_model(str(path))
    assert graph.shapes["b"] == (8, 8, 8) and graph.operations(graph.everything) == 70400
    rewrite(tmp_path, path, "--input_tensor=c", "--output_tensor=d", "--min_agreement=0").finish()
    assert run_tflite((tmp_path / "run/export/model.tflite").read_bytes(), INPUTS[:1]).shape == (1, 5)


def test_the_arena_is_the_one_that_tflite_micro_plans(tmp_path, capfd):
    path = small_tflite(tmp_path / "float.tflite")
    int8 = quantise_tflite(path, tmp_path / "int8.tflite", INPUTS[:8, None, None])
    found = set()
    for graph in map(open_model, (str(path), str(int8))):
        is_int8 = graph.has_quantised_layers()
        for split, share in (("spatial", 0.3), ("spatial", 0.9), ("depthwise", 0.6), ("channels", 0.5)):
            modules = {block: LowRank(split, share).of(graph, block) for block in list_layers(graph)[:3]}
            for weight in (weight for module in modules.values() for weight in module.parameters()):
                torch.nn.init.normal_(weight)
            model = graph.splice({block: Student(each, Structure, is_int8, 8, True) for block, each in modules.items()})
            assert arena_bytes(model) == micro_arena(model.to_bytes(), capfd)
            found.add(arena_bytes(model))
        assert arena_bytes(graph) == micro_arena(graph.to_bytes(), capfd)
    assert len(found) >= 4
    assert [block[:2] for block in list_peaks(graph)] == [("a", "c")]


def test_the_peak_of_a_real_resnet_is_its_first_residual_block(real_data, capfd):
    graph = open_model(str(real_data / "tflite/pretrainedResnet_quant.tflite"))
    assert arena_bytes(graph) == micro_arena(graph.to_bytes(), capfd) == 3 * 32 * 32 * 16
    assert {block.nodes: share for block, share in list_peaks(graph).items()} == {(1, 2, 3): pytest.approx(1 / 3)}


@pytest.mark.slow
def test_a_search_keeps_within_the_arena_and_can_shrink_it(tmp_path, capfd):
    model = small_tflite(tmp_path / "m.tflite")
    original = micro_arena(model.read_bytes(), capfd)
    options = [*SEARCH, "--split=depthwise", "--cost_shares=[0.6]", "--runtime=tflite-micro"]
    arenas = {}
    for name, more in (
        ("held", options),
        ("free", [*options, "--max_arena=0"]),
        ("least", [*SEARCH, "--minimise=arena"]),
    ):
        rewrite(tmp_path, model, *more, name=name, prepare=time_by_nodes).finish()
        arenas[name] = micro_arena((tmp_path / name / "export/model.tflite").read_bytes(), capfd)
        assert report_of(tmp_path / name)["after"]["arena_bytes"] == arenas[name]
    assert arenas["least"] < arenas["held"] <= original < arenas["free"]
    assert any("max_arena allows" in row["refused"] for row in rows(tmp_path / "held/trials.csv"))
    assert report_of(tmp_path / "free")["new_operators"] == ["CONCATENATION", "DEPTHWISE_CONV_2D"]
    for page in ("export/README.md", "report.html"):
        assert "the original lacks: CONCATENATION, DEPTHWISE_CONV_2D" in (tmp_path / "free" / page).read_text()


@pytest.mark.slow
def test_what_is_slower_in_the_named_runtime_or_too_large_is_refused(tmp_path):
    model = small_cnn(tmp_path)
    options = [*SEARCH, "--cost_shares=[0.3]", "--split=spatial", "--runtime=onnxruntime"]
    rewrite(tmp_path, model, *options, prepare=time_by_nodes).finish()
    refused = {row["block"] for row in rows(tmp_path / "run/trials.csv") if "as long in onnxruntime" in row["refused"]}
    card = (tmp_path / "run/export/README.md").read_text()
    assert refused and "`d`" in card and not any(f"`{block}`" in card for block in refused)

    block = ["--input_tensor=x", "--output_tensor=a"]
    for more, message in (
        ("--runtime=onnxruntime", "times as long in onnxruntime"),
        ("--max_arena=100", "max_arena allows 100"),
        ("--runtime=litert", "Set runtime to onnxruntime"),
    ):
        rewrite(tmp_path, model, *block, more, name="refused", prepare=time_by_nodes).finish(2, message)


def test_a_model_that_is_no_faster_is_not_called_helping():
    def word(after, wants_speed):
        report = {"runtime": "litert", "before": {"latency_ms": 1.0}, "after": {"latency_ms": after}}
        return with_speed(Verdict("helping", ""), report, wants_speed).word

    assert [word(0.8, True), word(1.1, True), word(1.1, False)] == ["helping", "borderline", "helping"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [[*SEARCH, "--cost_shares=[0.9]"], ["--replacement=low_rank", "--cost_share=0.9"]])
def test_int8_makes_a_whole_tflite_model_int8_and_keeps_its_ends(tmp_path, options):
    model = attach_labels(small_tflite(tmp_path / "m.tflite"))
    options = [*options, "--min_agreement=0", "--int8=True", "--lr=1e-5"]
    rewrite(tmp_path, model, *options).finish()
    export = tmp_path / "run/export/model.tflite"
    content = export.read_bytes()
    assert described(content)[0] == described(model.read_bytes())[0]
    (graph,) = flatbuffer_utils.read_model(str(export)).subgraphs
    floats = [place for place, tensor in enumerate(graph.tensors) if tensor.type == schema.TensorType.FLOAT32]
    assert floats == sorted([*graph.inputs, *graph.outputs])
    assert np.abs(run_tflite(content, INPUTS) - run_tflite(model.read_bytes(), INPUTS)).mean() < 0.08
    report = report_of(tmp_path / "run")
    assert report["plain"]["arena_bytes"] < report["before"]["arena_bytes"]

    (tmp_path / "data/inputs.npy").unlink()
    rewrite(tmp_path, model, *options, "--mode=export").finish()
    assert export.read_bytes() == content


@pytest.mark.slow
def test_no_layer_is_replaced_if_int8_alone_meets_the_target(tmp_path):
    options = [*SEARCH, "--cost_shares=[0.5]", "--int8=True", "--minimise=size", "--target_factor=1.2"]
    rewrite(tmp_path, small_tflite(tmp_path / "m.tflite"), *options).finish(says="No layer is replaced")
    assert report_of(tmp_path / "run")["after"]["model_operations"] == 70400


@pytest.mark.slow
def test_int8_makes_every_convolution_of_an_onnx_model_int8(tmp_path):
    model = small_cnn(tmp_path, opset=11)
    rewrite(tmp_path, model, "--replacement=low_rank", "--int8=True", "--min_agreement=0", "--lr=1e-5").finish()
    runtime = onnxruntime.SessionOptions()
    runtime.optimized_model_filepath = str(tmp_path / "fused.onnx")
    runtime.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(tmp_path / "run/export/model.onnx", runtime)
    kinds = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    convolutions = [node.op_type for node in onnx.load(model).graph.node].count("Conv")
    assert kinds.count("QLinearConv") == convolutions + 1 and not {"Conv", "FusedConv"} & set(kinds)
    assert results(tmp_path / "run")["valid"]["top1_agreement"] > 0.7
    assert onnx.load(tmp_path / "run/export/model.onnx").metadata_props == onnx.load(model).metadata_props
