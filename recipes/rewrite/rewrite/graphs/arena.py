"""The memory that a model's activations take, laid out as tflite-micro's planner does it."""

from typing import NamedTuple

from .graph import Graph

_ALIGNMENT = 16


class Buffer(NamedTuple):
    """A tensor, which is needed from one node to another."""

    size: int
    first: int
    last: int


def buffers_of(graph: Graph) -> list[Buffer]:
    """In the order of the model's tensors."""
    last_read = {name: index for index, node in enumerate(graph.nodes) for name in node.inputs}
    last_read |= dict.fromkeys(graph.outputs, len(graph.nodes) - 1)
    found = []
    for name, size in graph.activation_bytes().items():
        first = graph.producer.get(name, -1)
        found.append(Buffer(size + -size % _ALIGNMENT, first, last_read.get(name, first)))
    return found


def arena_bytes(graph: Graph) -> int:
    """Largest first, each tensor takes the lowest gap among those that are needed at the same time."""
    placed: list[tuple[int, Buffer]] = []
    latest_first = buffers_of(graph)[::-1]  # which decides among equal sizes
    for buffer in sorted(latest_first, key=lambda each: -each.size):
        offset = 0
        for start, other in sorted(each for each in placed if _overlap(each[1], buffer)):
            if start - offset >= buffer.size:
                break
            offset = max(offset, start + other.size)
        placed.append((offset, buffer))
    return max((offset + buffer.size for offset, buffer in placed), default=0)


def bytes_by_node(graph: Graph) -> list[int]:
    """What is held while each runs. The arena is no smaller than the largest."""
    buffers = buffers_of(graph)
    return [sum(each.size for each in buffers if each.first <= index <= each.last) for index in graph.everything]


def _overlap(one: Buffer, other: Buffer) -> bool:
    return one.first <= other.last and other.first <= one.last
