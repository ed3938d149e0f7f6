"""The edits to an ONNX model in memory that every user of one needs."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def copy_of(model: Any) -> Any:
    """A copy to change."""
    copy = type(model)()
    copy.CopyFrom(model)
    return copy


def opset_of(model: Any) -> int:
    """The version of the standard operators that it uses."""
    return next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))


def reads(node: Any) -> Iterator[str]:
    """A node's inputs, and those of the branches and loops inside it."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


def drop_unused(graph: Any) -> None:
    """Remove the nodes and weights that no output depends on."""
    needed = {each.name for each in graph.output}
    constants = {each.name for each in graph.initializer}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(reads(graph.node[index]))
    for entries in (graph.initializer, graph.value_info, graph.input):
        for index in reversed(range(len(entries))):
            if entries[index].name not in needed and (entries is not graph.input or entries[index].name in constants):
                del entries[index]


def set_input_size(model: Any, name: str, axis: int, size: int) -> None:
    """Fix the size of one axis of an input."""
    declared = next(each for each in model.graph.input if each.name == name)
    declared.type.tensor_type.shape.dim[axis].dim_value = size


def append_node(model: Any, kind: str, output: str, given: str, *constants: np.ndarray, **attributes: object) -> str:
    """Add a last node that reads the tensor `given`, and then the `constants`."""
    import onnx

    names = [f"{output}/{number}" for number in range(len(constants))]
    for name in (output, *names):
        _free_name(model, name)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, constants, names))
    model.graph.node.append(onnx.helper.make_node(kind, [given, *names], [output], **attributes))
    return output


def _free_name(model: Any, name: str) -> None:
    """A tensor that has this name gets another."""
    graph = model.graph
    other = f"{name}/before/{len(graph.node)}"
    for names in (each for node in graph.node for each in (node.input, node.output) if name in each):
        names[:] = [other if each == name else each for each in names]
    for entry in (*graph.initializer, *graph.value_info, *graph.output):
        if entry.name == name:
            entry.name = other
