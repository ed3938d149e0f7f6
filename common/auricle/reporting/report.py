"""`report.html`: one page about a run, or about several, that needs no network and no other file."""

import base64
import csv
import itertools
import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from auricle.files.atomic import read_json
from auricle.files.ownership import Outputs
from auricle.files.privacy import last_names
from auricle.reporting import charts
from auricle.reporting.verdict import Amend, Lines, judge

log = logging.getLogger(__name__)

_THROUGHPUT = ("audio_seconds_per_second", "examples_per_second", "data_wait_share", "accumulation", "skipped_share")
SERIES = ("train", "valid", "test", "fixed part of train")
_BOUNDS = ("_low", "_high")  # of an interval, as in label_cmap_low
_MOST_CHARTS = 30
_MOST_REJECTED = 200
_MOST_IMAGES = 3


def read_metrics(folder: Path) -> Lines:
    lines = []
    with suppress(FileNotFoundError), open(folder / "metrics.jsonl", encoding="utf-8", errors="replace") as file:
        for text in file:
            with suppress(ValueError):  # a line that is being written
                lines.append(json.loads(text))
    return lines


def write_report(
    outputs: Outputs, alarms: Mapping[str, str], best_metric: str, best_is: str, amend: Amend | None = None
) -> None:
    """From the files in the run folder. A report that cannot be written never stops a run."""
    folder = outputs.folder
    try:
        lines = read_metrics(folder)
        record = read_json(folder / "run.json")
        by_stage = {stage: [line for line in lines if line["stage"] == stage] for stage in SERIES}
        curves = curves_of(lines)
        step = max((line["step"] for line in lines), default=0)
        tables = [last_names(read_json(path)) for path in sorted(folder.glob("tables/*.json"))]
        sounds = [read_json(path) for path in sorted(folder.glob("sounds/*.json"))]
        for card in (card for each in sounds for card in each["cards"]):
            card |= {key: last_names(card[key]) for key in ("title", "detail")}
        curves = {name: each for name, each in curves.items() if name in ("loss", *_THROUGHPUT[:3]) or _moves(each)}
        curves = {name: each for name, each in curves.items() if not _is_bound(name, curves)}
        first = dict.fromkeys(name for name in ("loss", best_metric) if name in curves)
        method = [name for name in first | curves if name not in _THROUGHPUT and "/" not in name and name != "epoch"]
        plain = read_json(folder / "plain_words.json")
        page = template("report.html").render(
            plain_words=plain["sentences"] if plain and plain["step"] <= step else [],
            title=folder.resolve().name,
            recipe=record.get("recipe", ""),
            verdict=judge(by_stage["train"], by_stage["valid"], alarms, best_metric, best_is, amend),
            status=last_names(read_json(folder / "status.json")),
            step=step,
            epoch=by_stage["train"] and by_stage["train"][-1].get("epoch"),
            scores={stage: _with_intervals(by_stage[stage][-1]) for stage in ("valid", "test") if by_stage[stage]},
            curves=[charts.chart(name, curves[name], SERIES) for name in method[:_MOST_CHARTS]],
            throughput=[charts.chart(name, curves[name], SERIES) for name in _THROUGHPUT if name in curves],
            hardware=record.get("hardware", {}),
            data=read_json(folder / "manifests/summary.json"),
            rejected=last_names(_rejected(folder)),
            warnings=last_names(record.get("warnings", [])),
            changed=last_names(record.get("changed_settings", {})),
            tables=[table for table in tables if table["step"] <= step],  # a restart may have gone back
            sounds=[each for each in sounds if each["step"] <= step],
            images=_images(folder, step),
        )
        outputs.write_text("report.html", page)
    except (OSError, ValueError) as error:
        log.warning("%s could not be written: %s", folder / "report.html", error)


def curves_of(lines: Lines) -> dict[str, dict[str, Any]]:
    """By metric, and then by series."""
    curves: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    for line in lines:
        for name, value in line.items():
            if name not in ("step", "stage") and value is not None:
                is_sample = line["stage"] == "valid" and name.startswith("train_")
                metric, series = (name.removeprefix("train_"), SERIES[-1]) if is_sample else (name, line["stage"])
                curves[metric][series].append((line["step"], value))
    return dict(curves)


def _is_bound(name: str, metrics: Mapping[str, object]) -> bool:
    metric = name.rpartition("_")[0]
    return name.endswith(_BOUNDS) and all(each in metrics for each in (metric, *(metric + end for end in _BOUNDS)))


def _with_intervals(line: Mapping[str, Any]) -> dict[str, object]:
    shown = {name: value for name, value in line.items() if not _is_bound(name, line)}
    for name, value in shown.items():
        low, high = (line.get(name + end) for end in _BOUNDS)
        if low is not None and high is not None:
            shown[name] = f"{_shown(value)} ({low:.2f} to {high:.2f})"
    return shown


def _moves(series: Mapping[str, charts.Curve]) -> bool:
    """Whether a chart would say more than the latest score does."""
    return any(len({value for _, value in curve}) > 1 for curve in series.values())


def _rejected(folder: Path) -> list[dict[str, str]]:
    with suppress(FileNotFoundError), open(folder / "manifests/rejected.csv", encoding="utf-8", newline="") as file:
        rows = itertools.islice(csv.DictReader(file), _MOST_REJECTED)
        return [
            {"file": row["wav"].removeprefix("$data_root/"), "reason": row["reason"], "listed at": row["source"]}
            for row in rows
        ]
    return []


def _images(folder: Path, step: int) -> dict[str, list[tuple[int, str]]]:
    """Of each name, the latest few with their steps."""
    paths = defaultdict(list)
    for path in sorted(folder.glob("images/*-" + "[0-9]" * 8 + ".png")):
        if int(path.stem[-8:]) <= step:
            paths[path.stem[:-9]].append(path)
    return {
        name: [(int(path.stem[-8:]), base64.b64encode(path.read_bytes()).decode()) for path in each[-_MOST_IMAGES:]]
        for name, each in paths.items()
    }


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else "" if value is None else str(value)


@cache
def template(name: str) -> jinja2.Template:
    """One of the library's pages, which escapes all text that it is given."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["shown"] = _shown
    environment.globals["frame"] = charts
    return environment.get_template(name)
