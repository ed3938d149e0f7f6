"""Settings as typed attributes."""

from typing import TYPE_CHECKING, Protocol


class Values(Protocol):
    def __getitem__(self, key: str, /) -> object: ...


class View:
    """Its annotated attributes are read from `values` at each use, so a recipe's later changes count."""

    def __init__(self, values: Values) -> None:
        self._values = values

    if not TYPE_CHECKING:  # so that mypy refuses a key that is not declared

        def __getattr__(self, key: str) -> object:
            if not any(key in getattr(kind, "__annotations__", ()) for kind in type(self).__mro__):
                raise AttributeError(key)
            return self._values[key]
