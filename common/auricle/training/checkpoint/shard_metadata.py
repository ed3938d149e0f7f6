"""Reading a sharded checkpoint's `.metadata`. torch unpickles it with no limits, so it could run anyone's code."""

import pickle
from pathlib import Path
from typing import Any

import torch
from torch.distributed.checkpoint import FileSystemReader, Metadata

from auricle.errors import InputError

# Not BytesStorageMetadata: torch unpickles such entries with no limits too.
_ALLOWED = {
    "torch.distributed.checkpoint.metadata": (
        "Metadata MetadataIndex StorageMeta TensorStorageMetadata TensorProperties ChunkStorageMetadata "
        "_MEM_FORMAT_ENCODING"
    ),
    "torch.distributed.checkpoint.filesystem": "_StorageInfo",
    "torch.serialization": "_get_layout",
    "torch": "Size",
    "pathlib": "PosixPath WindowsPath",
    "pathlib._local": "PosixPath WindowsPath",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_dtype = module == "torch" and isinstance(vars(torch).get(name), torch.dtype)
        if not is_dtype and name not in _ALLOWED.get(module, "").split():
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return super().find_class(module, name)


class SafeReader(FileSystemReader):
    """It reads the metadata at once, as torch would bury the reason for a refusal."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        with open(folder / ".metadata", "rb") as file:
            try:
                self._metadata = _Unpickler(file).load()
            except (pickle.UnpicklingError, EOFError) as error:
                raise InputError(
                    f"{file.name} is not what Auricle writes ({error}), and could run code. Use another checkpoint."
                ) from None

    def read_metadata(self, *arguments: Any, **options: Any) -> Metadata:
        return self._metadata
