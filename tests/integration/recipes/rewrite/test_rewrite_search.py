import json
import re
import signal
from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, load, save
from PIL import Image

from auricle.reporting import Verdict
from faults.training import UPDATE, signal_group
from rewrite.graphs.blocks import cut
from rewrite.graphs.formats import open_model
from rewrite.replacements.factors import Factors, Moments, solve
from rewrite.search.assembly import Assembly
from rewrite.search.decisions import Findings, Point, Search, Trial, plan_periods
from rewrite.students.layers import Layer, Window
from rewrite.verdict import judge_block, judge_search
from support import REWRITE, results, rows, small_cnn, start
from support.pretend_latency import pretend_seconds, time_by_nodes
from support.processes import Injection
from support.small_tflite import described, quantise_tflite, run_tflite, small_tflite

SHORT = ["--blocks=auto", "--latency_runs=2", "--start_examples=32", "--trial_examples=16", "--num_workers=0"]


def split_error(split, rank, layer, inputs, covariance=None):
    moments = Moments(layer)
    moments.add(inputs)
    mean, seen = moments.result()
    first, second, bias, size = solve(split, rank, layer, mean, seen if covariance is None else covariance)
    factors = Factors(split, rank, layer.weight.shape, layer.window)
    factors.first.take(first), factors.second.take(second, bias, size)
    with torch.no_grad():
        return float((factors(inputs) - layer(inputs)).square().mean() / layer(inputs).var())


@pytest.mark.parametrize(
    ("split", "full_rank", "low_rank"), [("channels", 6, 2), ("spatial", 12, 3), ("depthwise", 6, 2)]
)
def test_a_split_is_exact_at_full_rank_and_gains_from_knowing_its_inputs(split, full_rank, low_rank):
    torch.manual_seed(0)
    layer = Layer(torch.randn(6, 4, 3, 2), torch.randn(6), Window((3, 2), (2, 1), (1, 2), ((0, 1), (1, 1))))
    inputs = 3 + torch.randn(64, 4, 8, 8).cumsum(2).cumsum(3) * torch.tensor([3, 1, 0.3, 0.1]).view(4, 1, 1)
    assert split_error(split, full_rank, layer, inputs) < 1e-8
    blind = split_error(split, low_rank, layer, inputs, torch.eye(24).double())
    assert 1e-6 < split_error(split, low_rank, layer, inputs) < 0.7 * blind


def test_a_layer_with_more_outputs_than_inputs_loses_only_its_weakest_components():
    torch.manual_seed(0)
    layer, inputs = Layer(torch.randn(40, 6), torch.randn(40), Window()), torch.randn(500, 6) * torch.arange(1, 7)
    outputs = layer(inputs).detach()
    weakest = torch.linalg.svdvals(outputs - outputs.mean(0))[3:].square().sum() / outputs.numel() / outputs.var()
    assert split_error("channels", 3, layer, inputs) == pytest.approx(float(weakest), rel=0.01)


def test_the_path_takes_the_least_harm_for_each_saving_and_the_best_model_is_kept():
    facts = [("a", 0.1, 0.01), ("a", 0.2, 0.25), ("a", 0.3, 0.27), ("b", 0.4, 0.2), ("b", 0.3, 0.3), ("c", -0.1, 0.0)]
    findings = Findings([Trial(place, *each, 1.0) for place, each in enumerate(facts)])
    assert [move.candidate for move in findings.path()] == [0, 3, 2]
    assert [move.candidate for move in findings.chosen(3)] == [2, 3]
    assert [findings.furthest_needed(factor) for factor in (1.05, 1.9, 2.1, 9, None)] == [1, 2, 3, 3, 3]
    points = [(1, 0.9, 0.1, 0.99), (2, 0.6, 0.3, 0.98), (3, 0.3, 0.2, 0.97), (2, 0.6, 0.2, 0.98), (1, 0.9, 0.0, 1.0)]
    held = [findings.record(Point(step, *each, True), b"\n%d" % step, 0.98) for step, each in enumerate(points)]
    assert held == [True, True, False, True, True] and findings.best_file == b"\n3"
    assert findings.furthest_needed(1.9) == 3  # the best model cost more than its trials foretold
    saved, loaded = Search(), Search()
    saved.findings = findings
    loaded.load_state_dict(saved.state_dict())
    assert loaded.findings == findings and loaded.findings.chosen(2) == findings.chosen(2)
    periods = plan_periods({0: 1, 3: 1}, 2, 0.3, 102)
    assert [period[1:3] for period in periods] == [(1, 1), (2, 2), (3, 12), (13, 32), (33, 102)]


@pytest.mark.parametrize(
    ("valid", "test", "budget", "word"),
    [
        (0.3, 0.3, None, "harming"),
        (0.95, 0.95, None, "learning"),
        (0.97, 0.99, 0.98, "harming"),
        (0.99, 0.97, 0.98, "borderline"),
        (0.98, 0.98, 0.98, "helping"),
    ],
)
def test_only_a_model_within_the_budget_gets_a_good_word(valid, test, budget, word):
    scores = {"top1_agreement": valid}, {"top1_agreement": test}
    assert judge_block(Verdict("learning", ""), *scores, budget).word == word
    if budget:
        findings = Findings(is_over=True)
        findings.record(Point(1, 1, 0.5, 0.1, valid, True), b"", budget)
        assert judge_search(findings, scores[1], budget, "size", None).word == word.replace("harming", "not helping")


@pytest.mark.parametrize("obstacle", [False, True])
def test_gradients_come_from_the_outputs_where_every_operator_has_a_copy(tmp_path, obstacle):
    graph = open_model(str(small_tflite(tmp_path / "m.tflite", obstacle=obstacle)))
    students = {cut(graph, "a", "b"): torch.nn.Linear(8, 8)}
    assembly = Assembly(graph, graph, students, True, torch.device("cpu"))
    errors = assembly({"x": np.random.default_rng(0).normal(size=(4, 8, 8, 3)).astype("f")})
    assert (list(errors), assembly.obstacles) == ((["b"], "SIN") if obstacle else (["f", "b"], ""))
    assert all(error.requires_grad and error > 0.1 for error in errors.values())


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """An int8 model, and smooth pictures in a folder for each class. Every fourth is in a wrong one."""
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    coarse = rng.integers(256, size=(160, 3, 3, 3), dtype=np.uint8)
    levels = np.stack([Image.fromarray(each).resize((8, 8)) for each in coarse])
    values = (levels / 255 * 6 - 3).astype("f")
    model = quantise_tflite(small_tflite(folder / "float.tflite"), folder / "int8.tflite", values[:, None, None])
    classes = (run_tflite(model.read_bytes(), values).argmax(1) + (np.arange(160) % 4 == 0)) % 5
    for number, (picture, label) in enumerate(zip(levels, classes, strict=True)):
        (folder / "data" / "abcde"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / "data" / "abcde"[label] / f"{number}.png")
    options = [f"--model={model}", f"--data_folder={folder}/data", "--pixel_range=[-3,3]", "--classes=[a,b,c,d,e]"]
    return model, values, classes, [*options, "--valid_share=0.3", "--test_share=0.2", "--num_workers=0"]


@pytest.mark.slow
def test_a_search_meets_its_budget_and_carries_on_after_stops(pictures, tmp_path):
    model, values, classes, options = pictures
    options = [*options, *SHORT, "--min_agreement=0.85", "--cost_shares=[0.6,0.2]", "--turns=2", "--max_steps=24"]
    options += ["--max_arena=0"]
    run, stopped = tmp_path / "run", tmp_path / "stopped"
    start(REWRITE, run, *options).finish()
    content = (run / "export/model.tflite").read_bytes()
    assert described(content)[0] == described(model.read_bytes())[0]

    theirs, ours = (run_tflite(each, values).argmax(1) for each in (model.read_bytes(), content))
    for split in ("valid", "test"):
        held_out = [int(row["ID"][2:-4]) for row in rows(run / f"manifests/{split}.csv")]
        pairs = {
            "top1_agreement": (theirs, ours),
            "accuracy_before": (theirs, classes),
            "accuracy_after": (ours, classes),
        }
        for name, (one, other) in pairs.items():  # the two sets of kernels may round one picture apart
            assert results(run)[split][name] == pytest.approx((one == other)[held_out].mean(), abs=1.1 / len(held_out))
    report = json.loads((run / "models/step-00000024/report_valid.json").read_text())
    assert report["top1_agreement"] >= 0.85 and report["after"]["model_operations"] < 0.9 * 70400
    page = (run / "report.html").read_text()
    assert all(text in page for text in ("meets the budget of 85", "saving and harm", "Cost against", ">missed<"))
    assert {row["block"] for row in rows(run / "trials.csv")} == {"a", "b", "d", "f"}

    stop = partial(signal_group, signal.SIGTERM)
    start(REWRITE, stopped, *options, prepare=Injection("rewrite.search.scout.Scout._try", [6], stop)).finish(75)
    start(REWRITE, stopped, *options, prepare=Injection(UPDATE, [7], stop)).finish(75, "Resuming")
    start(REWRITE, stopped, *options).finish(says="Resuming")
    assert (stopped / "export/model.tflite").read_bytes() == content


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "word"),
    [
        ([*SHORT, "--cost_shares=[0.02]", "--turns=0", "--replacement=low_rank", "--split=channels"], "Not helping"),
        ([], "Harming"),
    ],
)
def test_a_model_that_misses_the_budget_is_not_exported(pictures, tmp_path, options, word):
    start(REWRITE, tmp_path, *pictures[-1], *options, "--min_agreement=1", "--max_steps=3").finish(3, "No model is")
    assert [path.name for path in (tmp_path / "export").iterdir()] == ["README.md"]
    assert f"<strong>{word}</strong>" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("minimise", "options", "ranks"),
    [
        ("size", ["--replacement=depthwise_separable", "--micro_batch_size=8"], 2),
        ("latency", ["--cost_shares=[0.3]", "--split=spatial"], 1),
    ],
)
def test_a_search_of_an_onnx_model_with_two_inputs(tmp_path, minimise, options, ranks):
    """Its second input is added to the scores."""
    path, rng = small_cnn(tmp_path), np.random.default_rng(0)
    model = load(path)
    model.graph.input.append(helper.make_tensor_value_info("z", TensorProto.FLOAT, ["n", 5]))
    model.graph.node[-1].output[0] = "scores"
    model.graph.node.append(helper.make_node("Add", ["scores", "z"], ["y"]))
    save(model, path)
    inputs = {"x": rng.normal(size=(24, 3, 8, 8)).astype("f"), "z": rng.normal(size=(24, 5)).astype("f")}
    (tmp_path / "data/inputs.npy").unlink()
    np.savez(tmp_path / "data/inputs.npz", **inputs, labels=np.zeros(24))
    run, places = tmp_path / "run", [f"--model={path}", f"--data_folder={tmp_path}/data", "--valid_share=0.2"]
    schedule = ["--min_agreement=0", "--turns=0", "--max_steps=5", f"--minimise={minimise}"]
    start(REWRITE, run, *places, *SHORT, *schedule, *options, ranks=ranks, prepare=time_by_nodes).finish()

    export = run / "export/model.onnx"
    costs = [
        each.stat().st_size if minimise == "size" else pretend_seconds(open_model(str(each))) for each in (export, path)
    ]
    assert results(run)["valid"]["cost_share"] == pytest.approx(costs[0] / costs[1]) and costs[0] < costs[1]
    if minimise == "latency":  # the other convolutions save too little to pay for one more
        assert re.findall(r"- `(\w+)`", (run / "export/README.md").read_text()) == ["d", "scores"]
    session = onnxruntime.InferenceSession(export)
    shifted = session.run(None, inputs | {"z": inputs["z"] + 1})[0]
    assert shifted == pytest.approx(session.run(None, inputs)[0] + 1, abs=1e-4)
