"""Settings that note which of their keys are read, however a recipe gets at them."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import Any

from auricle.errors import InputError

_UNSET = "The recipe needs the key '{}', and no YAML sets it. Add it, or start your file with `extends: NAME.yaml`."


class UnsetKey(InputError, KeyError):
    def __str__(self) -> str:
        return _UNSET.format(*self.args)


class UnsetAttribute(InputError, AttributeError):
    def __str__(self) -> str:
        return _UNSET.format(*self.args)


class Tracked(dict[str, Any]):
    """Its copies note their reads in the same set. Taking all the values reads them all."""

    def __init__(self, values: Mapping[str, object], read: set[str] | None = None) -> None:
        super().__init__(dict.items(values) if isinstance(values, dict) else values)
        self.read = set() if read is None else read

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        if key not in self:
            raise UnsetKey(key)
        return super().__getitem__(key)

    def get(self, key: str, default: object = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (this is `get`)

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()  # merely defining it makes `**hparams` and `dict(hparams)` use __getitem__

    def items(self) -> ItemsView[str, object]:  # type: ignore[override]
        return ItemsView(self)

    def values(self) -> ValuesView[object]:  # type: ignore[override]
        return ValuesView(self)

    def copy(self) -> "Tracked":
        return Tracked(self, self.read)

    def __or__(self, other: Mapping[str, object]) -> "Tracked":  # type: ignore[override]
        return Tracked(dict(dict.items(self)) | dict(other), self.read)

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return dict, (dict(self),)


class Namespace:
    """`self.hparams` of a Brain: the same settings as attributes. `vars` of it gives them as a dictionary."""

    def __init__(self, values: Mapping[str, object]) -> None:
        object.__setattr__(self, "__dict__", Tracked(values, values.read if isinstance(values, Tracked) else None))

    def __getattribute__(self, key: str) -> Any:
        values = object.__getattribute__(self, "__dict__")
        return values[key] if key in values else object.__getattribute__(self, key)

    def __getattr__(self, key: str) -> Any:
        raise UnsetAttribute(key)

    def __setattr__(self, key: str, value: object) -> None:
        self.__dict__[key] = value
