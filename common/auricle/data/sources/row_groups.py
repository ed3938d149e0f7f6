"""Audio in parquet files. A row cannot be read without its whole group, so the latest groups are kept."""

from collections import OrderedDict
from functools import lru_cache
from typing import Any

from auricle.errors import AudioError, import_extra

MOST_BYTES = 2**30  # in each process that reads
_MOST_GROUPS = 64
_groups: OrderedDict[tuple, Any] = OrderedDict()


def parquet_cell(path: str, version: tuple[int, int], column: str, group: int, row: int) -> bytes:
    """The encoded file in Hugging Face's struct of `bytes` and `path`."""
    key = (path, version, column, group)
    arrow = import_extra("pyarrow", "parquet")
    try:
        if key not in _groups:
            _groups[key] = read_row_group(path, version, column, group)
        _groups.move_to_end(key)
        while len(_groups) > _MOST_GROUPS or (len(_groups) > 1 and _held_bytes() > MOST_BYTES):
            _groups.popitem(last=False)
        return _groups[key][row].as_py() or b""
    except (arrow.ArrowException, IndexError) as error:
        raise AudioError("cut off", f"or damaged: its row group cannot be read ({error})") from None


def read_row_group(path: str, version: tuple[int, int], column: str, group: int) -> Any:
    parquet = import_extra("pyarrow.parquet", "parquet")
    # Without threads, which would not survive the fork of a loader process.
    with parquet.ParquetFile(path, metadata=_footer(path, version), pre_buffer=False) as file:
        return file.read_row_group(group, [f"{column}.bytes"], use_threads=False).flatten().column(0)


def _held_bytes() -> int:
    return sum(cells.get_total_buffer_size() for cells in _groups.values())


@lru_cache(maxsize=256)
def _footer(path: str, version: tuple[int, int]) -> Any:
    return import_extra("pyarrow.parquet", "parquet").read_metadata(path)
