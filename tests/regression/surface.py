"""What programs can rely on, as plain data. At a release, pin it: python -m regression.surface > FILE"""

import inspect
import json

import auricle
from auricle.hparams.command_line import parse_command_line
from reference_commands import parser_of
from support import ROOT

BRAIN_ATTRIBUTES = (
    *("hparams", "modules", "device", "ranks", "stop", "step", "opt_class"),
    *("checkpointer", "precision", "num_workers", "logger", "average"),
)
_TOOLS = ("benchmark", "compare_runs", "demo", "fault_drill", "new_recipe")


def arguments(function):
    """Per argument: its name, its kind, and its default where that is plain data."""

    def default(parameter):
        if parameter.default is parameter.empty:
            return "required"
        return repr(parameter.default) if isinstance(parameter.default, str | int | float | tuple | None) else "given"

    try:
        return [[each.name, each.kind.name, default(each)] for each in inspect.signature(function).parameters.values()]
    except (TypeError, ValueError):
        return []


def names():
    """Each public name, and each public member of a class that Auricle itself defines."""
    found = {}
    for name in auricle.__all__:
        value = getattr(auricle, name)
        found[name] = arguments(value)
        owners = [each for each in value.__mro__ if each.__module__.startswith("auricle")] if _is_class(value) else []
        for member in {member for owner in owners for member in vars(owner) if not member.startswith("_")}:
            found[f"{name}.{member}"] = arguments(getattr(value, member))
    return dict(sorted(found.items()))


def _is_class(value):
    return isinstance(value, type)


def yaml_keys():
    found = {}
    for path in sorted(ROOT.glob("recipes/*/hparams/*.yaml")):
        settings = parse_command_line([str(path), "--init_from=x"], path.parents[1])
        found[f"{path.parts[-3]}/{path.name}"] = " ".join(settings.options)
    return found


def library_defaults():
    """A copied recipe takes these from the library, so they can never change."""
    toy = ROOT / "tests/toy_recipe"
    settings = parse_command_line(["hparams/tiny.yaml"], toy)
    return {
        key: value for key, value in settings.fingerprint().items() if settings.options[key].set_in != settings.path
    }


def flags(script, *words):
    """Per flag or positional argument of a command: its choices."""
    actions = parser_of(script, *words)._actions
    return {flag: list(each.choices or ()) for each in actions for flag in each.option_strings or [each.dest]}


def commands():
    scripts = [path for path in ROOT.glob("recipes/*/*.py") if "run_script(" in path.read_text()]
    scripts += [ROOT / f"tools/{name}.py" for name in _TOOLS]
    found = {str(path.relative_to(ROOT)): flags(path) for path in sorted(scripts)}
    return found | {"auricle copy": flags(ROOT / "common/auricle/__main__.py", "copy")}


if __name__ == "__main__":
    parts = {"names": names(), "yaml_keys": yaml_keys(), "library_defaults": library_defaults(), "commands": commands()}
    blocks = (
        f'"{title}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in part.items())
        + "\n}"
        for title, part in parts.items()
    )
    print("{\n" + ",\n".join(blocks) + "\n}")
