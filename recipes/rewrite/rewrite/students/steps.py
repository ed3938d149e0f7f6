"""A student as a list of plain steps, which each format's writer turns into its own operators."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn

from .constrained import Constrained, Weights
from .int8 import Quantiser, as_grid
from .layers import Affine, Pool, Shape, Unsupported, Window, window_of

#: The kind of step for each of torch's modules, functions and methods, by its name in lower case.
_KINDS = {
    **{name: name for name in ("relu", "relu6", "tanh", "sigmoid", "hardswish", "add", "mul", "mean")},
    **dict.fromkeys(("identity", "dropout", "dropout1d", "dropout2d", "contiguous"), "same"),
    **dict.fromkeys(("reshape", "view", "flatten", "unflatten", "squeeze", "unsqueeze"), "reshape"),
    **dict.fromkeys(("batchnorm1d", "batchnorm2d", "affine"), "scale"),
    **dict.fromkeys(("maxpool1d", "maxpool2d"), "max_pool"),
    **dict.fromkeys(("avgpool1d", "avgpool2d"), "avg_pool"),
    **dict.fromkeys(("adaptiveavgpool1d", "adaptiveavgpool2d"), "mean"),
    **dict.fromkeys(("permute", "transpose"), "permute"),
    **{"constrained": "layer", "cat": "concat", "concat": "concat"},
}
#: In int8, these only pick among the codes that they get, so the grid that is wanted after them serves before them.
KEEP_THE_GRID = {"same", "relu", "relu6", "reshape", "permute", "max_pool", "concat"}


class Step(NamedTuple):
    """Its kind is `input`, `constant`, `quantise` or one of those above. The last step gives the output."""

    kind: str
    name: str
    inputs: tuple[str, ...]
    shape: Shape  # without the batch axis
    detail: Any = None


class LayerDetail(NamedTuple):
    weights: Weights
    window: Window
    groups: int


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, Constrained | Pool | Affine) or super().is_leaf_module(module, name)


def trace(body: nn.Module) -> fx.Graph:
    try:
        return _Tracer().trace(body)
    except (fx.proxy.TraceError, TypeError, RuntimeError) as error:
        raise Unsupported(f"code that torch.fx cannot trace ({str(error).splitlines()[0]})") from None


def _name_of(node: fx.Node, body: nn.Module) -> str:
    if node.op == "call_module":
        return type(body.get_submodule(str(node.target))).__name__
    return getattr(node.target, "__name__", str(node.target))


def _kind_of(node: fx.Node, body: nn.Module) -> str | None:
    if node.op in ("placeholder", "get_attr"):
        return "input" if node.op == "placeholder" else "constant"
    if node.op == "call_module" and isinstance(pool := body.get_submodule(str(node.target)), Pool):
        return f"{pool.kind}_pool"
    return _KINDS.get(_name_of(node, body).lower())


def unmeasured_tensors(program: fx.Graph, body: nn.Module) -> list[str]:
    """Those that need a range if all is int8, and get none from a layer that reads them."""
    names = []
    for node in program.nodes:
        if _kind_of(node, body) not in (None, "layer", *KEEP_THE_GRID):
            for source in node.all_input_nodes:
                is_folded = _norm_after(source, body) is node and not _layer(source, body).structure.shares_values
                names += [] if is_folded or _kind_of(source, body) in (None, "constant") else [source.name]
    return list(dict.fromkeys(names))


def _layer(node: fx.Node, body: nn.Module) -> Any:
    return body.get_submodule(str(node.target))


def _norm_after(node: fx.Node, body: nn.Module) -> fx.Node | None:
    """The norm that alone reads a layer's output."""
    users = list(node.users)
    is_pair = _kind_of(node, body) == "layer" and len(users) == 1 and _kind_of(users[0], body) == "scale"
    return users[0] if is_pair else None


class Lowering(fx.Interpreter):
    """Runs the body once, and notes a step for each tensor. `quantisers` are those of the `unmeasured_tensors`."""

    def __init__(self, body: nn.Module, int8: bool, quantisers: Mapping[str, Any]) -> None:
        super().__init__(body, garbage_collect_values=False, graph=trace(body))
        self.int8 = int8
        self.quantisers = quantisers
        self.extra_traceback = False
        self.steps: list[Step] = []
        self._step_of: dict[fx.Node, Step] = {}  # that holds a node's value

    @torch.no_grad()
    def lower(self, shape: Shape, last: Quantiser) -> list[Step]:
        self.run(torch.zeros(2, *shape))
        output = self._step_of[list(self.graph.nodes)[-1].all_input_nodes[0]]
        output = self._quantised(output, last)
        self._add("same", [output], output.shape)
        return self.steps

    def run_node(self, node: fx.Node) -> Any:
        value = super().run_node(node)
        if isinstance(value, Tensor) and node.op != "output" and node not in self._step_of:  # sizes need no step
            step = self._lowered(node, value)
            is_measured = node.name in self.quantisers and node not in self._step_of
            self._step_of[node] = self._quantised(step, self.quantisers[node.name]) if is_measured else step
        return value

    def _lowered(self, node: fx.Node, value: Tensor) -> Step:
        kind = _kind_of(node, self.module)
        shape = tuple(value.shape[1:])
        if kind is None:
            raise Unsupported(_name_of(node, self.module))
        if kind == "input":
            return self._add(kind, [], shape)
        if kind == "constant":
            return Step(kind, "", (), (), value)  # it is added where it is used, with as many axes as are needed there
        arguments, options = self.fetch_args_kwargs_from_env(node)
        if kind in ("add", "mul"):
            if options or len(node.args) != 2:
                raise Unsupported(f"{kind} with options")
            return self._add(kind, [self._operand(each, value.ndim) for each in node.args], shape)
        if kind == "concat":
            parts: Any = node.args[0]
            axis = options.get("dim", arguments[1] if arguments[1:] else 0) % value.ndim
            return self._add(kind, [self._operand(each, value.ndim) for each in parts], shape, axis)
        source = self._step_of[node.all_input_nodes[0]]
        if source.kind == "constant":
            return source._replace(detail=value)
        if kind == "same":
            return source
        if kind == "layer":
            return self._add_layer(node, source, shape)
        if kind == "mean":
            return self._add_mean(node, source, shape, options.get("dim", arguments[1] if arguments[1:] else None))
        return self._add(kind, [source], shape, self._detail(kind, node, source, shape, arguments[1:]))

    def _detail(self, kind: str, node: fx.Node, source: Step, shape: Shape, arguments: tuple) -> Any:
        if kind == "scale":
            return Affine.of(_layer(node, self.module))
        if kind.endswith("_pool"):
            return _window(_layer(node, self.module), source.shape, shape)
        if kind == "permute":
            # The operator itself says where it takes each axis, whichever way its arguments are spelt.
            probe = torch.empty(*range(1, len(shape) + 2), device="meta")
            return tuple(size - 1 for size in getattr(probe, _name_of(node, self.module))(*arguments).shape)
        return None

    def _add_layer(self, node: fx.Node, source: Step, shape: Shape) -> Step:
        layer = _layer(node, self.module)
        following = _norm_after(node, self.module)
        window = _window(layer.layer, source.shape, shape)
        norm = Affine.of(_layer(following, self.module)) if following and (window.size or len(shape) == 1) else None
        norm = norm if norm and layer.can_fold(norm, self.int8) else None
        detail = LayerDetail(layer.weights(norm, self.int8), window, getattr(layer.layer, "groups", 1))
        step = self._add("layer", [self._quantised(source, layer.quantiser)], shape, detail)
        if following and norm:
            is_measured = following.name in self.quantisers
            self._step_of[node] = step
            self._step_of[following] = self._quantised(step, self.quantisers[following.name]) if is_measured else step
        return step

    def _add_mean(self, node: fx.Node, source: Step, shape: Shape, axes: Any) -> Step:
        """It keeps its axes, and a reshape then drops them."""
        count = len(source.shape) + 1
        if node.op == "call_module":
            axes = range(2, count) if set(shape[1:]) == {1} else None
        if axes is None:
            raise Unsupported("a mean over everything, or adaptive pooling to a size other than 1")
        axes = [axis % count for axis in ([axes] if isinstance(axes, int) else axes)]
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape, 1))
        mean = self._add("mean", [source], kept, axes)
        return mean if kept == shape else self._add("reshape", [mean], shape)

    def _operand(self, argument: Any, axes: int) -> Step:
        if isinstance(argument, fx.Node):
            step = self._step_of.get(argument)
            if step is not None and step.kind != "constant":
                return step
            argument = self.env[argument]
        values = torch.as_tensor(argument).detach().float()
        values = values.reshape(*[1] * (axes - values.ndim), *values.shape)
        return self._add("constant", [], tuple(values.shape[1:]), values)

    def _quantised(self, source: Step, quantiser: Quantiser) -> Step:
        return self._add("quantise", [source], source.shape, as_grid(*quantiser.grid())) if self.int8 else source

    def _add(self, kind: str, inputs: list[Step], shape: Shape, detail: Any = None) -> Step:
        name = f"{kind}{len(self.steps) or ''}"
        self.steps.append(Step(kind, name, tuple(step.name for step in inputs), shape, detail))
        return self.steps[-1]


def _window(module: nn.Module, before: Shape, after: Shape) -> Window:
    window = window_of(module)
    return window.reaching(before[1:], after[1:], [first for first, _ in window.pads]) if window.size else window
