"""Blocks: parts of a graph that one tensor enters and one tensor leaves."""

import difflib
from collections.abc import Iterable, Iterator

import auricle

from .arena import bytes_by_node
from .graph import NEW, Block, Graph


def list_blocks(graph: Graph) -> list[Block]:
    """Each layer with its norm, activation and pooling, and each residual block, costliest first."""
    forks = [consumers for consumers in graph.consumers.values() if len(consumers) > 1]
    trailing = graph.kinds.plain_trailing | graph.kinds.other_trailing
    found = _shortest_blocks(graph, [*_layers(graph), *forks], trailing)
    return sorted(found, key=lambda block: (-graph.operations(block.nodes), block.nodes))


def list_layers(graph: Graph) -> list[Block]:
    """Each layer with its norm, ReLU and max pooling, in the order that they run in. No two overlap."""
    taken: set[int] = set()
    layers = []
    for block in sorted(_shortest_blocks(graph, _layers(graph), graph.kinds.plain_trailing), key=lambda b: b.nodes):
        if taken.isdisjoint(block.nodes):
            layers.append(block)
            taken.update(block.nodes)
    return layers


def list_peaks(graph: Graph) -> dict[Block, float]:
    """The blocks whose inner tensors set the arena's size, each with the share of it that it holds beyond the need.

    One layer needs its two ends, whatever replaces it. So these are residual blocks, and pairs of neighbours.
    """
    held = bytes_by_node(graph)
    sizes = graph.activation_bytes()
    blocks = list_blocks(graph)
    pairs = [
        Block(first.input, second.output, tuple(sorted(first.nodes + second.nodes)))
        for first in blocks
        for second in blocks
        if first.output == second.input and _leaving(graph, first.nodes + second.nodes) == {second.output}
    ]

    def before(block: Block) -> int:
        return max(held[index] for index in block.nodes)

    def after(block: Block) -> int:
        """What is held at its start, with its output in place of the first node's."""
        first = block.nodes[0]
        return held[first] - sum(sizes[name] for name in graph.nodes[first].outputs) + sizes[block.output]

    def helps(block: Block) -> bool:
        """Not inside a residual block whose sum holds as much."""
        around = (each for each in blocks if set(block.nodes) < set(each.nodes))
        return after(block) < before(block) and all(held[each.nodes[-1]] < before(block) for each in around)

    chosen: list[Block] = []
    for block in sorted(
        filter(helps, [*blocks, *pairs]), key=lambda each: (-before(each), len(each.nodes), after(each))
    ):
        if all(set(block.nodes).isdisjoint(each.nodes) for each in chosen):
            chosen.append(block)
    inside = {index for block in chosen for index in block.nodes}
    need = max([*map(after, chosen), *(held[index] for index in graph.everything if index not in inside)])
    return {block: (before(block) - need) / max(held) for block in chosen if before(block) > need}


def is_rewrite(graph: Graph, block: Block) -> bool:
    made = (name for index in block.nodes for name in graph.nodes[index].outputs)
    return any(name.startswith(NEW) for name in (block.input, *made))


def _layers(graph: Graph) -> list[list[int]]:
    return [[n] for n, node in enumerate(graph.nodes) if node.kind in graph.kinds.layers and graph.data_inputs(n)]


def _shortest_blocks(graph: Graph, starts: list[list[int]], trailing: set[str]) -> set[Block]:
    """For each group of first nodes, the shortest block, and then whatever of `trailing` follows it."""
    found = set()
    for first in starts:
        shared = [name for name in graph.data_inputs(first[0]) if set(first) <= set(graph.consumers[name])]
        blocks = _blocks_from(graph, shared[0], first) if shared else iter(())
        block = next(blocks, None)
        if block is None or not graph.operations(block.nodes):  # such as the branch in x * sigmoid(x)
            continue
        for longer in blocks:
            if any(graph.nodes[index].kind not in trailing for index in longer.nodes[len(block.nodes) :]):
                break
            block = longer
        found.add(block)
    return found


def cut(graph: Graph, start: str, end: str) -> Block:
    """The block between two tensors. If there is none, the error says which cuts would do."""
    start, end = (name if name in graph.shapes else graph.aliases.get(name, name) for name in (start, end))
    for key, name in (("input_tensor", start), ("output_tensor", end)):
        if not graph.holds_activations(name):
            close = difflib.get_close_matches(name, [each for each in graph.shapes if graph.holds_activations(each)], 3)
            raise auricle.InputError(
                f"{key}: {graph.path} has no float or quantised tensor '{name}' with a row per example."
                f"{f' Did you mean {_quoted(close)}?' if close else ''} Its costliest blocks are:\n"
                f"{describe(graph, list_blocks(graph)[:10])}"
            )
    inside = set()
    waiting = [end]
    problem = "" if start != end else "they are the same tensor"
    while waiting and not problem:
        if (name := waiting.pop()) != start and name in graph.inputs:
            problem = "data reaches the second without passing the first, by a skip connection or as it comes earlier"
        elif name != start and graph.producer[name] not in inside:
            inside.add(graph.producer[name])
            waiting += graph.data_inputs(graph.producer[name])
    if not problem and (leaks := _leaving(graph, inside) - {end}):
        problem = f"'{min(leaks)}' between them is also used outside, by a skip connection or as an output"
    if problem:
        ends = [block.output for block in _blocks_from(graph, start, graph.consumers[start])][:8]
        choices = f"From '{start}', output_tensor can be {_quoted(ends)}." if ends else ""
        raise auricle.InputError(
            f"{graph.path} cannot be cut from '{start}' to '{end}': {problem}. {choices} Its costliest blocks are:\n"
            f"{describe(graph, list_blocks(graph)[:10])}"
        )
    return Block(start, end, tuple(sorted(inside)))


def describe(graph: Graph, blocks: list[Block]) -> str:
    whole = max(1, graph.operations(graph.everything))
    rows = [["input_tensor", "output_tensor", "shapes", "parameters", "operations", "share", "operators"]]
    for block in blocks:
        shapes = " -> ".join("x".join(map(str, graph.shapes[name])) for name in block[:2])
        operations = graph.operations(block.nodes)
        kinds = " ".join(dict.fromkeys(operators(graph, block)))
        costs = [f"{graph.parameters(block.nodes):,}", f"{operations:,}", f"{operations / whole:.1%}"]
        rows.append([block.input, block.output, shapes, *costs, kinds])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def operators(graph: Graph, block: Block) -> list[str]:
    return [graph.nodes[index].kind for index in block.nodes]


def _blocks_from(graph: Graph, start: str, first: list[int]) -> Iterator[Block]:
    """Ever longer blocks that begin with the nodes `first`."""
    inside: list[int] = []
    waiting = set(first)
    available = {start}
    while waiting:
        waiting.remove(index := min(waiting))
        if not available.issuperset(graph.data_inputs(index)):
            return
        inside.append(index)
        available.update(outputs := graph.nodes[index].outputs)
        waiting.update(consumer for name in outputs for consumer in graph.consumers[name])
        leaving = _leaving(graph, inside) if max(first) <= index else set()
        if len(leaving) == 1 and graph.holds_activations(start) and graph.holds_activations(min(leaving)):
            yield Block(start, min(leaving), tuple(inside))


def _leaving(graph: Graph, nodes: Iterable[int]) -> set[str]:
    inside = set(nodes)
    made = (name for index in inside for name in graph.nodes[index].outputs)
    return {name for name in made if name in graph.outputs or not inside.issuperset(graph.consumers[name])}


def _quoted(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)
