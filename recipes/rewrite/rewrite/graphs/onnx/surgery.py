"""Taking a block out of an ONNX graph as a model of its own, and putting models in the place of blocks."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

import auricle
from auricle.export.onnx import copy_of, drop_unused, opset_of

from ..graph import Block
from .file import SHAPE_READERS, ParsedGraph, onnx

helper = onnx.helper


def extract(graph: ParsedGraph, block: Block) -> Any:
    """The block as a model from floats to floats, even where the graph has 8-bit codes at its ends."""
    (prefix,) = graph.unused_prefixes(1)
    inside = {block.input, *(name for index in block.nodes for name in graph.nodes[index].outputs)}
    nodes = [
        node
        for index, node in enumerate(graph.protos)
        if index in block.nodes or not graph.flowing.issuperset(node.output[:1])
    ]
    nodes = _without_reading(graph.flowing - inside, nodes, graph, block.input, prefix)
    start = block.input
    end = block.output
    if graph.dtypes[start] != "float32":
        nodes = [
            *_convert("QuantizeLinear", start := f"{prefix}input", block.input, graph, block.input, prefix),
            *nodes,
        ]
    if graph.dtypes[end] != "float32":
        nodes += _convert("DequantizeLinear", block.output, end := f"{prefix}output", graph, block.output, prefix)
    rows = graph.fixed_batch_size or "batch"
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [rows, *graph.shapes[like]])]
        for name, like in ((start, block.input), (end, block.output))
    )
    part = helper.make_graph(nodes, "block", inputs, outputs, graph.model.graph.initializer)
    drop_unused(part)
    source = graph.model
    return helper.make_model(
        part, opset_imports=source.opset_import, ir_version=max(4, source.ir_version), functions=source.functions
    )


def splice(graph: ParsedGraph, replacements: Mapping[Block, Any]) -> Any:
    """A copy of the model with these models as its blocks. Its inputs, outputs and metadata stay as they were."""
    model = copy_of(graph.model)
    places = [[node] for node in graph.protos]  # what stands where each node stood
    for (block, replacement), prefix in zip(
        replacements.items(), graph.unused_prefixes(len(replacements)), strict=True
    ):
        part = onnx.compose.add_prefix(replacement, prefix, rename_functions=False).graph
        inside = [graph.producer[name] for name in _made_between(graph, block)]
        for index in inside:
            places[index] = []
        gone = {name for index in inside for name in graph.nodes[index].outputs} - {block.output}
        places = [_without_reading(gone, nodes, graph, block.input, prefix) for nodes in places]
        places[graph.producer[block.output]] = [
            *_convert("DequantizeLinear", block.input, part.input[0].name, graph, block.input, prefix),
            *part.node,
            *_convert("QuantizeLinear", part.output[0].name, block.output, graph, block.output, prefix),
        ]
        model.graph.initializer.extend(part.initializer)
        domains = {each.domain for each in model.opset_import} | {""}
        model.opset_import.extend(each for each in replacement.opset_import if each.domain not in domains)
    del model.graph.node[:]
    model.graph.node.extend(node for nodes in places for node in nodes)
    if model.ir_version < 4:  # its weights had to be inputs too; from 4 on, that would keep them from being optimised
        model.ir_version = 4
        kept = [each for each in graph.model.graph.input if each.name in graph.inputs]
        del model.graph.input[:]
        model.graph.input.extend(kept)
    drop_unused(model.graph)
    return model


def _made_between(graph: ParsedGraph, block: Block) -> set[str]:
    """Found by name, as raising the opset may have added nodes and so moved the block's."""
    found = set()
    waiting = [block.output]
    while waiting:
        if (name := waiting.pop()) != block.input and name not in found:
            found.add(name)
            waiting += graph.data_inputs(graph.producer[name])
    return found


def on_one_opset(graph: ParsedGraph, replacements: list[Any], lowest: int) -> tuple[Any, list[Any]]:
    """The model keeps its opset if the replacements can be written in it, as old runtimes may need that."""
    wanted = opset_of(graph.model)
    given = max(map(opset_of, replacements))
    if all(opset_of(each) == wanted for each in replacements):
        return graph.model, replacements
    for version in (max(wanted, lowest), max(wanted, given)):
        try:
            converted = [onnx.version_converter.convert_version(each, version) for each in replacements]
            for each in converted:
                onnx.checker.check_model(each)
            if version == wanted:
                return graph.model, converted
            raised = onnx.version_converter.convert_version(graph.model, version)
        except (RuntimeError, onnx.checker.ValidationError, onnx.version_converter.ConvertError) as error:
            problem = str(error).splitlines()[0]
        else:
            _warn_once(f"The model's opset is raised from {wanted} to {version}, for the replacement.")
            return raised, converted
    raise auricle.InputError(
        f"{graph.path} and the replacement have no opset in common ({problem}). Export it with {given}."
    )


@cache
def _warn_once(message: str) -> None:
    auricle.log.warning(message)


def _convert(operator: str, source: str, target: str, graph: ParsedGraph, boundary: str, prefix: str) -> list[Any]:
    """Between floats and a boundary tensor, which may hold codes."""
    grid = graph.quantisation(boundary)
    if grid is None or graph.dtypes[boundary] == "float32":
        return [helper.make_node("Identity", [source], [target])]
    names = [f"{prefix}{operator}.{part}" for part in grid._fields]
    return [*map(_constant, names, grid), helper.make_node(operator, [source, *names], [target])]


def _without_reading(absent: set[str], nodes: Iterable[Any], graph: ParsedGraph, anchor: str, prefix: str) -> list[Any]:
    """A node that asks an absent tensor only for its shape gets the answer from the batch size of `anchor`."""
    kept = []
    for node in nodes:
        if node.op_type not in SHAPE_READERS or node.input[0] not in absent:
            kept.append(node)
            continue
        base, slope, axis, shape, rows, grown = (f"{prefix}{node.output[0]}.{n}" for n in range(6))
        kept += map(_constant, (base, slope, axis), (*graph.shape_values[node.output[0]], np.int64(0)))
        steps = [("Shape", [anchor], shape), ("Gather", [shape, axis], rows), ("Mul", [rows, slope], grown)]
        for operator, inputs, output in [*steps, ("Add", [grown, base], node.output[0])]:
            kept.append(helper.make_node(operator, inputs, [output]))
    return kept


def _constant(name: str, value: Any) -> Any:
    return helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(np.asarray(value)))
