"""JSON listings: NeMo's and Hugging Face's lines, and SpeechBrain's one object."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from auricle.data.listings.layout import AUDIO_COLUMNS, Layout, Row
from auricle.data.tables import column_name
from auricle.errors import InputError
from auricle.files.nesting import parse_json
from auricle.files.reading import MAX_LINE, read_lines, read_text

MAX_JSON_BYTES = 2**30  # SpeechBrain's JSON is one object, so it is read whole


class JsonRows(Layout):
    has_named_columns = True
    claims_by_content = True  # after Lhotse's, which have the same suffix

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.suffix.lower() in (".json", ".jsonl", ".ndjson")

    def rows(self) -> Iterator[Row]:
        return _json_rows(self.path)


def _json_rows(path: Path) -> Iterator[Row]:
    """JSON lines (NeMo, Hugging Face), or one document: SpeechBrain's object by ID, or a list."""
    first = next((line.strip() for line in read_lines(path, MAX_JSON_BYTES) if line.strip()), "{}")
    if not first.endswith("}") or (re.match(r'\{\s*"[^"]*"\s*:\s*\{.*\}\s*\}$', first) and path.suffix == ".json"):
        document = _parse_json(path, 0, read_text(path, MAX_JSON_BYTES))
        if isinstance(document, list):
            entries = [(f"entry {number}", entry) for number, entry in enumerate(document, 1)]
        else:
            entries = [(f"entry '{key}'", {**_object(path, key, entry), "id": key}) for key, entry in document.items()]
        yield from (_row(path, where, entry) for where, entry in entries)
        return
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            yield _row(path, f"line {number}", _parse_json(path, number - 1, line))


def _row(path: Path, where: str, entry: Any) -> Row:
    """With NeMo's and SpeechBrain's optional fields, each honoured or refused."""
    entry = _object(path, where, entry)
    for name in AUDIO_COLUMNS:
        if isinstance(audio := entry.get(name), list) or (isinstance(audio, dict) and "files" in audio):
            raise InputError(f"{path}, {where}: `{name}` lists several files. Give one file for each clip.")
    cells = json_cells(entry)
    if cells.get("text_filepath") and not cells.get("text"):
        cells["text"] = " ".join(read_text(path.parent / cells["text_filepath"], MAX_LINE).split())
    is_skipped = cells.get("_skipme", "") not in ("", "0", "False")
    return Row(where, cells, ("skipped", "its `_skipme` says so") if is_skipped else None)


def _parse_json(path: Path, lines_before: int, text: str) -> Any:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content: dict[str, Any] = {}
        for key, value in pairs:
            if key in content:
                line = lines_before + text.count("\n", 0, max(0, text.rfind(json.dumps(key)))) + 1
                raise InputError(f"{path}, line {line}: duplicate ID or key '{key}'. Give each entry its own.")
            content[key] = value
        return content

    try:
        where = f"{path}, line {lines_before + 1}"
        content = parse_json(text.rstrip(), where, object_pairs_hook=refuse_repeats, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        line = lines_before + error.lineno
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}). Mend it.") from None
    return content if isinstance(content, list) else _object(path, f"line {lines_before + 1}", content)


def _object(path: Path, where: str, content: Any) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise InputError(f'{path}, {where}: each clip must be an object, such as {{"wav": "a.wav"}}.')
    return content


def json_cells(entry: dict[str, Any]) -> dict[str, str]:
    cells = {column_name(key): value for key, value in entry.items()}
    for name in AUDIO_COLUMNS:
        if isinstance(segment := cells.get(name), dict):  # SpeechBrain's {"file", "start", "stop"}
            cells |= {**segment, name: segment.get("file", segment.get("path"))}
    return {name: "" if value is None else str(value).strip() for name, value in cells.items()}
