import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_dynamic, quantize_static

import auricle
from rewrite.data.augment import PRESETS, Augmentation, Teacher
from rewrite.graphs.blocks import cut, list_blocks
from rewrite.graphs.graph import Runner
from rewrite.graphs.onnx.exporter import structured_weights
from rewrite.graphs.onnx.graph import OnnxGraph
from rewrite.graphs.onnx.surgery import extract, splice
from rewrite.graphs.onnx.writer import write_student
from rewrite.replacements.low_rank import Start, factors_in
from rewrite.replacements.modules import Convolution
from rewrite.report import Errors
from support import REWRITE, settings, small_cnn

INPUTS = np.random.default_rng(1).normal(size=(6, 3, 8, 8)).astype("f")


def run(model, inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {session.get_inputs()[0].name: inputs})[0]


def quantised(path, style):
    class Reader(CalibrationDataReader):
        batches = iter([{"x": INPUTS}])

        def get_next(self):
            return next(self.batches, None)

    quantize_static(path, target := path.with_name("int8.onnx"), Reader(), QuantFormat[style], reduce_range=True)
    return target


def test_blocks_are_listed_costliest_first(tmp_path):
    graph = OnnxGraph(small_cnn(tmp_path))
    assert [
        (*block[:2], graph.operations(block.nodes), graph.parameters(block.nodes)) for block in list_blocks(graph)
    ] == [
        ("c", "d", 64 * 1728, 1728),
        ("a", "c", 2 * 64 * 576, 2 * 576),
        ("a", "b", 64 * 576, 576),
        ("b", "c3", 64 * 576, 576),
        ("x", "a", 64 * 216, 216),
        ("e", "y", 1920, 1920),
    ]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("b", "c", "skip connection.*can be 'c3'"),
        ("x", "b", "'a' between them is also used outside"),
        ("d", "a", "comes earlier"),
        ("a", "summ", "Did you mean 'sum'"),
        ("w1", "a", "no float or quantised tensor 'w1'"),
    ],
)
def test_a_wrong_cut_gets_valid_choices(tmp_path, start, end, message):
    with pytest.raises(auricle.InputError, match=f"(?s){message}.*\nc +d +8x8x8 -> 24x4x4"):
        cut(OnnxGraph(small_cnn(tmp_path)), start, end)


@pytest.mark.parametrize("kind", ["float", "fixed batch", "QDQ", "QOperator"])
def test_cutting_and_rejoining_changes_nothing(tmp_path, kind):
    path = small_cnn(tmp_path, 6 if kind == "fixed batch" else "n")
    graph = OnnxGraph(quantised(path, kind) if kind.startswith("Q") else path)
    blocks = [*list_blocks(graph), *([] if kind.startswith("Q") else [cut(graph, "d", "y"), cut(graph, "x", "y")])]
    assert len(blocks) >= 5
    for block in blocks:
        part, (before, after) = extract(graph, block), Runner(graph, block[:2])({"x": INPUTS})
        assert np.allclose(run(part, before), after, atol=0.03 * after.max() if kind == "QDQ" else 1e-5)
        onnx.checker.check_model(joined := splice(graph, {block: part}))
        assert np.array_equal(run(joined, INPUTS), run(graph.model, INPUTS))


@pytest.mark.parametrize("style", ["QDQ", "QOperator"])
def test_a_quantised_block_gets_an_int8_student_and_a_requantising_teacher(tmp_path, style):
    built = settings(
        f"--model={quantised(small_cnn(tmp_path), style)}", f"--output_folder={tmp_path}", recipe=REWRITE
    ).build("student")
    teacher = Teacher((plan := built["plan"]).teacher, plan.teacher_block)
    on_grid = torch.from_numpy(
        teacher.grid.to_float(teacher.grid.to_codes(np.random.rand(2, *plan.source.shapes[plan.block.input])))
    )
    assert built["student"].int8 and torch.equal(teacher(on_grid + 0.4 * float(teacher.grid.scale)), teacher(on_grid))


@pytest.mark.parametrize(
    ("replacement", "structure", "int8"),
    [
        ("depthwise_separable", "group_sparse", True),
        ("depthwise_separable", "clustered", False),
        ("convolution", "clustered", True),
        ("convolution", "sparse", False),
        ("fully_connected", "sparse", True),
        ("fully_connected", "group_sparse", False),
        ("two_layer", "sparse", True),
        ("low_rank", "clustered", False),
        ("low_rank", "group_sparse", True),
        ("custom", "group_sparse", True),
    ],
)
def test_the_export_computes_what_the_student_does_and_has_its_structure(tmp_path, replacement, structure, int8):
    options = [f"--model={small_cnn(tmp_path)}", "--input_tensor=c", "--output_tensor=d", f"--output_folder={tmp_path}"]
    options += [f"--replacement={replacement}", f"--structure={structure}", f"--int8={int8}", "--clusters=5"]
    options += ["--int8_scope=block"]
    torch.manual_seed(0)
    built = settings(*options, "--custom_replacement=!name:support.TwoLayers", recipe=REWRITE).build("student")
    student, plan = built["student"], built["plan"]
    inputs, optimizer = torch.randn(16, 8, 8, 8), torch.optim.Adam(student.parameters(), 0.01)
    if factors_in(student):
        student.load_state_dict(Start(plan.source, plan.block).watch([inputs.numpy()]).weights_for(student))
    for step in range(1, 21):
        student.move_to(step, 20)
        optimizer.zero_grad()
        (student(inputs) - inputs[:, :1, :4, :4]).square().mean().backward()
        optimizer.step()
    model, expected = write_student(student.eval(), (8, 8, 8), 18), student(inputs).detach().numpy()
    assert np.abs(run(model, inputs.numpy()) - expected).mean() < (1e-3 if int8 else 1e-6) * np.ptp(expected)
    weights = structured_weights(model)
    assert len(weights) == 1 + (replacement in ("custom", "two_layer", "low_rank")) and all(
        (each.dtype == np.int8) == int8 for each in weights
    )
    for each in weights:
        if structure == "group_sparse":
            assert ((np.moveaxis(each, 1, -1).reshape(-1, 4) == 0).sum(1) >= 2).all()
        assert len(np.unique(each)) <= 5 if structure == "clustered" else 0.5 <= (each == 0).mean() < 0.55
        assert not student.structures[0].holds_for(np.random.default_rng(0).normal(size=each.shape))


@pytest.mark.parametrize("downsample", ["stride", "max_pool"])
@pytest.mark.parametrize(
    ("old", "new", "kernel"), [(26, 12, 3), (125, 63, 3), (125, 62, 3), (16, 8, 3), (16, 16, 4), (9, 5, 5)]
)
def test_a_convolution_finds_its_padding(downsample, old, new, kernel):
    assert Convolution(kernel, "relu", downsample)((2, old), (3, new))(torch.zeros(2, 2, old)).shape == (2, 3, new)


def test_dynamically_quantised_and_very_old_models(tmp_path):
    quantize_dynamic(path := small_cnn(tmp_path), tmp_path / "dynamic.onnx")
    built = settings(f"--model={tmp_path}/dynamic.onnx", f"--output_folder={tmp_path}", recipe=REWRITE).build("student")
    assert built["plan"].block[:2] == ("c", "d") and built["student"].int8
    old = onnx.load(path)
    old.graph.input.extend(
        onnx.helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in old.graph.initializer
    )
    old.ir_version = 3
    graph = OnnxGraph(path, model=old)
    block = cut(graph, "c", "d")
    assert [each.name for each in splice(graph, {block: extract(graph, block)}).graph.input] == ["x"]


@pytest.mark.parametrize("preset", PRESETS)
def test_student_and_teacher_get_the_same_draws(preset):
    torch.manual_seed(0)
    (mixup, gaussian), inputs = PRESETS[preset], 2 * torch.randn(40000, 2)
    student, teacher = Augmentation(preset, None, None)([inputs, inputs + 1], torch.tensor([2.0, 0.0]))
    mixed = 4 * (0.5 + mixup**2 / 6) if mixup else 4
    assert torch.allclose(teacher, student + 1, atol=1e-4)
    assert student.var(0).tolist() == pytest.approx([mixed + 4 * gaussian**2, mixed], 0.05)


def test_errors_are_reduced_per_element_first():
    rng, errors = np.random.default_rng(0), Errors()
    reference = rng.normal(size=(9, 3)) * [1, 10, 0] + 0.1
    candidate = reference + rng.normal(size=(9, 3))
    errors.add(reference[:4], candidate[:4]), errors.add(reference[4:], candidate[4:])
    nrmse = np.sqrt(np.square(reference - candidate).mean(0)) / [*reference.std(0)[:2], 1]
    assert errors.means() == pytest.approx({"mae": np.abs(reference - candidate).mean(), "nrmse": nrmse.mean()})
