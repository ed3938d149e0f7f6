import numpy as np
import pytest
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from torch import nn

import auricle
from rewrite.graphs.blocks import cut, list_blocks
from rewrite.graphs.formats import open_model
from rewrite.graphs.graph import Runner
from rewrite.graphs.torch_copy import torch_operators
from rewrite.plan import build_student
from rewrite.replacements.low_rank import LowRank, Start, factors_in
from rewrite.replacements.modules import Convolution, TwoLayers, build, fully_connected
from rewrite.students.structure import Clustering, GroupSparsity, Structure, UnstructuredSparsity
from rewrite.students.student import Student
from support import REWRITE, settings
from support.small_tflite import attach_labels, described, quantise_tflite, run_tflite, small_tflite

INPUTS = np.random.default_rng(1).normal(size=(32, 8, 8, 3)).astype("f")
#: From tflite-micro's micro_mutable_op_resolver.h.
ON_MICROCONTROLLERS = set(
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED HARD_SWISH LOGISTIC MAX_POOL_2D MEAN "
    "MUL PAD PADV2 QUANTIZE RELU RELU6 RESHAPE SOFTMAX TANH TRANSPOSE".split()
)
STRUCTURES = {
    "plain": Structure,
    "group_sparse": lambda: GroupSparsity(2, 4),
    "sparse": lambda: UnstructuredSparsity(0.25, 0.5),
    "clustered": lambda: Clustering(5),
}


CASES = {"int8": list(STRUCTURES), "float": ["group_sparse", "clustered"], "float with an int8 block": ["sparse"]}


class Busy(nn.Module):
    """A user's own replacement, with most of what can be written."""

    def __init__(self, before, after):
        super().__init__()
        self.first, self.norm = nn.Conv2d(before[0], after[0], 3, padding=1), nn.BatchNorm2d(after[0])
        self.pool, self.average = nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2)
        self.gate, self.along = nn.Linear(after[0], after[0]), nn.Conv1d(after[0], after[0] - before[0], 3, padding=1)
        self.across, self.swish = nn.Linear(after[2], after[2]), nn.Hardswish()

    def forward(self, values):
        inner = self.swish(self.norm(self.pool(self.first(values))))
        inner = inner * self.gate(inner.mean((2, 3))).sigmoid().view(inner.size(0), -1, 1, 1)
        mixed = self.along(inner.flatten(2)).reshape(inner.shape[0], -1, 4, 4).transpose(2, 3)
        return self.across(torch.cat([mixed.tanh(), self.average(values)], dim=1)).relu() + 0.5 * inner


SEPARABLE = Convolution(3, "auto", "auto", 2)
FACTORIES = {
    "depthwise_separable": SEPARABLE,
    "pooling": Convolution(4, "relu6", "max_pool"),
    "two_layer": TwoLayers(SEPARABLE, 0.5),
    "fully_connected": fully_connected,
    "spatial": LowRank("spatial", 0.5),
    "depthwise": LowRank("depthwise", 0.5),
    "custom": Busy,
}


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    path = small_tflite(tmp_path_factory.mktemp("tflite") / "float.tflite")
    int8 = quantise_tflite(path, path.with_name("int8.tflite"), [[row[None]] for row in INPUTS])
    return {each.stem: open_model(str(attach_labels(each))) for each in (path, int8)}


def test_blocks_and_their_costs(graphs):
    for graph in graphs.values():
        assert [(*b[:2], graph.operations(b.nodes), graph.parameters(b.nodes)) for b in list_blocks(graph)] == [
            ("a", "c", 64 * 576, 584),
            ("c", "d", 16 * 1152, 1168),
            ("x", "a", 64 * 216, 224),
            ("e", "f", 1280, 1285),
        ]
        assert cut(graph, "picture", "a;fused") == cut(graph, "x", "a")


@pytest.mark.parametrize("kind", ["float", "int8"])
def test_a_block_alone_computes_what_it_did_in_the_model(graphs, kind):
    graph = graphs[kind]
    for block in list_blocks(graph):
        before, after = Runner(graph, block[:2])({"x": INPUTS})
        step = float(grid.scale) if (grid := graph.quantisation(block.output)) else 0
        assert run_tflite(graph.extract(block).to_bytes(), before) == pytest.approx(after, abs=1e-5 + 2.1 * step)
    assert list(torch_operators(graph)) == list(graph.everything)


def trained(graph, block, factory, structure, int8):
    torch.manual_seed(0)
    student = Student(build(factory, graph, block), STRUCTURES[structure], int8, 8, throughout=True)
    inputs, targets = Runner(graph, block[:2])({"x": INPUTS})
    if factors_in(student):
        student.load_state_dict(Start(graph, block).watch([inputs]).weights_for(student))
    optimizer = torch.optim.Adam(student.parameters(), 1e-3)
    for step in (1, 2):
        student.move_to(step, 2)
        (student(torch.tensor(inputs)) - torch.tensor(targets)).square().mean().backward()
        optimizer.step()
    return student.eval(), inputs


@pytest.mark.parametrize("kind", CASES)
@pytest.mark.parametrize("replacement", FACTORIES)
def test_every_replacement_and_structure_is_written_and_all_else_stays(graphs, kind, replacement):
    graph, int8 = graphs[kind.split()[0]], "int8" in kind
    block = cut(graph, *(("a", "c") if replacement == "spatial" else ("c", "d")))
    inside = {graph.nodes[index].outputs[0] for index in block.nodes}
    for structure in CASES[kind]:
        student, inputs = trained(graph, block, FACTORIES[replacement], structure, int8)
        rewritten = graph.splice({block: student})
        (face, operators), (new_face, new_operators) = map(described, (graph.to_bytes(), rewritten.to_bytes()))
        assert new_face == face and face["attached"] and face["signatures"]
        assert all(new_operators[name] == operator for name, operator in operators.items() if name not in inside)

        expected = student(torch.tensor(inputs)).detach().numpy()
        if grid := graph.quantisation(block.output):
            expected = grid.to_float(grid.to_codes(expected))
        found = run_tflite(rewritten.extract(cut(rewritten, *block[:2])).to_bytes(), inputs)
        allowed = (0.05 if int8 else 1e-5) * expected.std() + (0.2 * grid.scale if grid else 0)
        assert np.abs(found - expected).mean() < allowed, structure

        new = [operator for name, operator in new_operators.items() if name not in operators.keys() - inside]
        if kind == "int8":
            assert {operator["kind"] for operator in new} <= ON_MICROCONTROLLERS
            types = {tensor[3] for operator in new for tensor in operator["tensors"]}
            assert types == {schema.TensorType.INT8, schema.TensorType.INT32}
        kernels = [each["tensors"][1] for each in new if each["kind"] in ("CONV_2D", "FULLY_CONNECTED")]
        assert kernels
        for _, shape, _, _, _, content in kernels:
            kernel = np.frombuffer(content, np.int8 if int8 else np.float32).reshape(shape)
            if structure == "group_sparse" and shape[-1] % 4 == 0:
                assert ((kernel.reshape(-1, 4) == 0).sum(1) >= 2).all()
            assert structure != "sparse" or (kernel == 0).mean() >= 0.5
            assert structure != "clustered" or len(np.unique(kernel)) <= 5


def test_a_separable_layer_is_two_operators_and_leaves_nothing_behind(graphs):
    graph = graphs["int8"]
    block = cut(graph, "c", "d")
    content = graph.splice({block: trained(graph, block, SEPARABLE, "plain", True)[0]}).to_bytes()
    kinds = [operator["kind"] for operator in described(content)[1].values()]
    assert kinds[2:6] == ["ADD", "DEPTHWISE_CONV_2D", "CONV_2D", "RESHAPE"]
    assert described(graph.to_bytes())[1]["d"]["tensors"][1][-1] not in content
    model = schema.Model.GetRootAs(content)
    weights = [each.DataAsNumpy() for each in map(model.Buffers, range(model.BuffersLength())) if each.DataLength()]
    assert {(each.ctypes.data - np.frombuffer(content, np.uint8).ctypes.data) % 16 for each in weights} == {0}


def test_what_cannot_be_done_is_refused(graphs, tmp_path):
    graph = graphs["int8"]
    block = cut(graph, "a", "b")
    student = Student(nn.Sequential(nn.Linear(8, 8), nn.ELU()), Structure, True, 8, throughout=True)
    with pytest.raises(auricle.InputError, match=r"as it uses ELU\. Build it from"):
        graph.splice({block: student})
    plan = settings(f"--model={graph.path}", f"--output_folder={tmp_path}", recipe=REWRITE).build("plan")["plan"]
    with pytest.raises(auricle.InputError, match="stays so throughout"):
        build_student(plan, "plain", STRUCTURES, False, 8)
    (path := tmp_path / "bad.tflite").write_bytes(graph.to_bytes()[:900])
    with pytest.raises(auricle.InputError, match=r"bad\.tflite is not a TFLite model"):
        open_model(str(path))
    model = flatbuffer_utils.read_model(str(graph.path))
    model.metadata[0].name = b"OfflineMemoryAllocation"
    flatbuffer_utils.write_model(model, str(path))
    with pytest.raises(auricle.InputError, match="has a memory plan"):
        open_model(str(path))


@pytest.mark.parametrize(("name", "operations"), [("pretrainedResnet_quant", 12_501_632), ("kws_ref_model", 2_656_768)])
def test_mlperf_tinys_models_are_counted_and_copied(real_data, name, operations):
    """The counts are those of their layers' published sizes."""
    graph = open_model(str(real_data / f"tflite/{name}.tflite"))
    assert graph.operations(graph.everything) == operations
    assert list(torch_operators(graph)) == list(graph.everything)
