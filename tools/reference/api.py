"""The reference of Auricle's public names, from their signatures and docstrings."""

import ast
import importlib
import inspect
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import auricle
from reference.markdown import as_markdown

Function = ast.FunctionDef
_WIDEST_SIGNATURE = 100
_NAMESPACES = [name for name in dir(auricle) if isinstance(getattr(auricle, name), ModuleType)]
_EVERYDAY = [name for name in dir(auricle) if name not in _NAMESPACES]


def api_pages() -> dict[str, list[str]]:
    """The blocks of each page, by its file's name."""
    spaces = sorted([*_NAMESPACES, "data.annotations", "export.onnx", "export.tflite"])
    modules = {f"api-{space.replace('.', '-')}.md": importlib.import_module(f"auricle.{space}") for space in spaces}
    overview = [f"- [`{module.__name__}`]({page}): {_summary(module)}" for page, module in modules.items()]
    first = ["# Python API", "These names lie in `auricle` itself. The rest lie in namespaces:", "\n".join(overview)]
    pages = {"api.md": [*first, *_entries(auricle, _EVERYDAY)]}
    for page, module in modules.items():
        names = [name for name in module.__all__ if name not in _EVERYDAY]
        pages[page] = [f"# {module.__name__}", as_markdown(_docstring(module)), *_entries(module, names)]
    return pages


def _summary(module: ModuleType) -> str:
    return as_markdown(_docstring(module).partition("\n")[0])


def _docstring(module: ModuleType) -> str:
    return inspect.cleandoc(module.__doc__ or "")


def _entries(module: ModuleType, names: list[str]) -> Iterator[str]:
    for name in sorted(names, key=str.lower):
        value = getattr(module, name)
        yield f"## `{name}`"
        if inspect.isclass(value):
            yield from _class_entry(name, value)
        elif callable(value):
            definition = _definition(inspect.unwrap(value))
            yield from (_signature(name, definition), _description(name, definition))
        else:
            yield _code(f"{name} = {value!r}" if isinstance(value, str | int | tuple) else f"{name}: logging.Logger")


def _class_entry(name: str, value: type) -> Iterator[str]:
    definition = _definition(value)
    methods = [node for node in definition.body if isinstance(node, Function)]
    constructor = next((method for method in methods if method.name == "__init__"), None)
    bases = ", ".join(map(ast.unparse, definition.bases))
    heading = f"class {name}({bases})" if bases else f"class {name}"
    yield _code("\n    ".join([heading, *_fields(value, definition)]))
    yield _description(name, definition)
    if constructor and constructor.args.args[1:]:
        yield _signature(name, constructor)
    for method in methods:
        is_public = not method.name.startswith("_") or method.name == "__call__"
        if is_public and ast.get_docstring(method):
            yield f"### `{name}.{method.name}`"
            yield from (_signature(method.name, method), _description(name, method))


def _fields(value: type, definition: ast.ClassDef) -> Iterator[str]:
    """Its public attributes as the source has them, with their comments."""
    lines = _source(inspect.getfile(value))[0]
    for node in definition.body:
        if isinstance(node, ast.AnnAssign | ast.Assign) and re.match(r"[A-Za-z]\w*(:| =)", ast.unparse(node)):
            above = lines[node.lineno - 2].strip()
            yield from [f"# {above[3:]}"] if above.startswith("#: ") else []
            if node.lineno == node.end_lineno:
                yield re.sub(r" +# (noqa|type:).*", "", lines[node.lineno - 1].strip())


def _signature(name: str, function: Function) -> str:
    returns = ast.unparse(function.returns) if function.returns else "None"
    if any(ast.unparse(decorator).endswith("property") for decorator in function.decorator_list):
        return _code(f"{name}: {returns}")
    parts = _arguments(function.args)
    ending = ")" if returns == "None" else f") -> {returns}"
    one_line = f"{name}({', '.join(parts)}{ending}"
    if len(one_line) <= _WIDEST_SIGNATURE:
        return _code(one_line)
    return _code("\n".join([f"{name}(", *(f"    {part}," for part in parts), ending]))


def _arguments(arguments: ast.arguments) -> list[str]:
    def shown(argument: ast.arg, default: ast.expr | None = None) -> str:
        return f"{ast.unparse(argument)} = {ast.unparse(default)}" if default else ast.unparse(argument)

    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    parts = list(map(shown, positional, defaults))
    if arguments.posonlyargs:
        parts.insert(len(arguments.posonlyargs), "/")
    if arguments.vararg or arguments.kwonlyargs:
        parts.append(f"*{shown(arguments.vararg)}" if arguments.vararg else "*")
    parts += map(shown, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        parts.append(f"**{shown(arguments.kwarg)}")
    return [part for part in parts if part not in ("self", "cls")]


def _description(name: str, definition: Function | ast.ClassDef) -> str:
    if not (docstring := ast.get_docstring(definition)):
        raise ValueError(f"{name} is public, and has no docstring. Write one.")
    return as_markdown(docstring)


def _definition(value: Any) -> Any:
    """Taken from the source, so that types keep the names that they were written with."""
    tree = _source(inspect.getfile(value))[1]
    return [node for node in tree.body if getattr(node, "name", None) == value.__name__][-1]


@cache
def _source(path: str) -> tuple[list[str], ast.Module]:
    text = Path(path).read_text(encoding="utf-8")
    return text.split("\n"), ast.parse(text)


def _code(text: str) -> str:
    return f"```python\n{text}\n```"
