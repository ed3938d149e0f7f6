"""`report.html`: one page about a run, or about several, that needs no network and no other file."""

import base64
import csv
import itertools
import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from auricle.files import read_json, write_text
from auricle.reporting import charts
from auricle.reporting.verdict import Lines, judge

log = logging.getLogger(__name__)

_THROUGHPUT = ("audio_seconds_per_second", "examples_per_second", "data_wait_share", "accumulation", "skipped_share")
_SERIES = ("train", "valid", "test", "fixed part of train")
_MOST_CHARTS, _MOST_REJECTED, _MOST_IMAGES = 30, 200, 3


def read_metrics(folder: Path) -> Lines:
    lines = []
    with suppress(FileNotFoundError), open(folder / "metrics.jsonl", encoding="utf-8", errors="replace") as file:
        for text in file:
            with suppress(ValueError):  # a line that is being written
                lines.append(json.loads(text))
    return lines


def write_report(folder: Path, alarms: Mapping[str, str], best_metric: str, best_is: str) -> None:
    """From the files in the run folder. A report that cannot be written never stops a run."""
    try:
        lines, record = read_metrics(folder), read_json(folder / "run.json")
        by_stage = {stage: [line for line in lines if line["stage"] == stage] for stage in _SERIES}
        curves, step = _curves(lines), max((line["step"] for line in lines), default=0)
        tables = [read_json(path) for path in sorted(folder.glob("tables/*.json"))]
        curves = {name: each for name, each in curves.items() if name in ("loss", *_THROUGHPUT[:3]) or _moves(each)}
        first = dict.fromkeys(name for name in ("loss", best_metric) if name in curves)
        method = [name for name in first | curves if name not in _THROUGHPUT and "/" not in name and name != "epoch"]
        page = _template("report.html").render(
            title=folder.resolve().name,
            recipe=record.get("recipe", ""),
            verdict=judge(by_stage["train"], by_stage["valid"], alarms, best_metric, best_is),
            status=read_json(folder / "status.json"),
            step=step,
            epoch=by_stage["train"] and by_stage["train"][-1].get("epoch"),
            scores={stage: by_stage[stage][-1] for stage in ("valid", "test") if by_stage[stage]},
            curves=[charts.chart(name, curves[name], _SERIES) for name in method[:_MOST_CHARTS]],
            throughput=[charts.chart(name, curves[name], _SERIES) for name in _THROUGHPUT if name in curves],
            hardware=record.get("hardware", {}),
            data=read_json(folder / "manifests/summary.json"),
            rejected=_rejected(folder),
            changed=record.get("changed_settings", {}),
            tables=[table for table in tables if table["step"] <= step],  # a restart may have gone back
            images=_images(folder, step),
        )
        write_text(folder / "report.html", page)
    except (OSError, ValueError) as error:
        log.warning("%s could not be written: %s", folder / "report.html", error)


def compare_runs(folders: Sequence[Path], metrics: Sequence[str] = ()) -> str:
    """A page with the runs' curves overlaid, their last scores, and the settings in which they differ."""
    runs = {
        str(folder): (read_metrics(folder), read_json(folder / "run.json").get("settings", {})) for folder in folders
    }
    overlaid: dict[str, dict[str, charts.Curve]] = defaultdict(dict)
    scores: dict[str, dict[str, Any]] = defaultdict(dict)
    for run, (lines, _) in runs.items():
        for metric, series in _curves(lines).items():
            for stage, curve in series.items() if {metric, f"train_{metric}"} & set(metrics or [metric]) else ():
                if stage != "test":
                    overlaid[f"{metric} ({stage})"][run] = curve
                if stage in ("valid", "test"):
                    scores[f"{metric} ({stage})"][run] = curve[-1][1]
    keys = dict.fromkeys(key for _, settings in runs.values() for key in settings if key != "output_folder")
    values = {key: {run: str(settings.get(key, "")) for run, (_, settings) in runs.items()} for key in keys}
    return _template("comparison.html").render(
        title=f"{len(runs)} runs",
        runs=list(runs),
        curves=[charts.chart(title, curves, list(runs)) for title, curves in overlaid.items()],
        scores=scores,
        settings={key: each for key, each in values.items() if len(set(each.values())) > 1},
    )


def _curves(lines: Lines) -> dict[str, dict[str, Any]]:
    """By metric, and then by series."""
    curves: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    for line in lines:
        for name, value in line.items():
            if name not in ("step", "stage") and value is not None:
                is_sample = line["stage"] == "valid" and name.startswith("train_")
                metric, series = (name.removeprefix("train_"), _SERIES[-1]) if is_sample else (name, line["stage"])
                curves[metric][series].append((line["step"], value))
    return dict(curves)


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


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else "" if value is None else str(value)


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["shown"], environment.globals["frame"] = _shown, charts
    return environment.get_template(name)
