"""Several runs on one page: their curves overlaid, their last scores, and the settings in which they differ."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from auricle.errors import InputError
from auricle.export.sizes import model_sizes
from auricle.files.atomic import read_json
from auricle.files.privacy import last_names
from auricle.reporting import charts
from auricle.reporting.report import curves_of, read_metrics, template
from auricle.systems import common_folder, name_within

ByRun = dict[str, dict[str, object]]
T = TypeVar("T")


def comparison_page(
    folders: Sequence[Path], metrics: Sequence[str] = (), tests: Sequence[Mapping[str, object]] = ()
) -> str:
    """Of the `metrics` that are named, or with none of all. `tests` are rows that set runs against the first."""
    curves = {str(folder): curves_of(read_metrics(folder)) if folder.is_dir() else {} for folder in folders}
    for run, own in curves.items():
        if not own:
            raise InputError(f"{run} has no metrics.jsonl with metrics in it. Give a run's output_folder.")
    known = {metric for own in curves.values() for metric in own}
    wanted = {metric if metric in known else metric.removeprefix("train_") for metric in metrics} or known
    if unknown := wanted - known:
        raise InputError(f"No run has the metric {min(unknown)}. They have: {', '.join(sorted(known))}.")

    overlaid: dict[str, dict[str, charts.Curve]] = defaultdict(dict)
    scores: ByRun = defaultdict(dict)
    for run, own in curves.items():
        for metric in filter(wanted.__contains__, own):
            for stage, curve in own[metric].items():
                if stage != "test":
                    overlaid[f"{metric} ({stage})"][run] = curve
                if stage in ("valid", "test"):
                    scores[f"{metric} ({stage})"][run] = curve[-1][1]
    for folder in folders:
        for split, kind in read_json(folder / "results.json").get("speakers", {}).items():
            scores[f"speakers ({split})"][str(folder)] = kind
    shown = dict(zip(curves, _short_names(list(curves)), strict=True))

    def renamed(table: Mapping[str, Mapping[str, T]]) -> dict[str, dict[str, T]]:
        return {row: {shown[run]: cell for run, cell in cells.items()} for row, cells in table.items()}

    runs = list(shown.values())
    return template("comparison.html").render(
        title=f"{len(curves)} runs",
        runs=runs,
        curves=[charts.chart(title, each, runs) for title, each in renamed(overlaid).items()],
        scores=renamed(scores),
        tests=[{**row, "run": shown[str(row["run"])]} for row in tests],
        settings=last_names(renamed(differing_settings(folders))),
    )


def _short_names(runs: list[str]) -> list[str]:
    """As they were typed, but whole paths only from where they part."""
    common = common_folder(os.path.dirname(os.path.abspath(run)) for run in runs)
    return [name_within(run, common) if os.path.isabs(run) else run for run in runs]


def differing_settings(folders: Sequence[Path]) -> ByRun:
    used = {str(folder): _settings_used(folder) for folder in folders}
    keys = dict.fromkeys(key for settings in used.values() for key in settings if key != "output_folder")
    table: ByRun = {key: {run: str(settings.get(key, "")) for run, settings in used.items()} for key in keys}
    return {key: cells for key, cells in table.items() if len(set(cells.values())) > 1}


def _settings_used(folder: Path) -> dict[str, object]:
    """A model that came from `init_from` has its own sizes, whatever the YAML says."""
    record = read_json(folder / "run.json")
    settings = record.get("settings", {})
    sizes = record.get("sizes")
    if sizes is None and settings.get("init_from"):  # the run did not record them
        sizes = model_sizes(read_json(folder / "export/config.json"))
    return settings | {key: size for key, size in (sizes or {}).items() if key in settings or key == "parameters"}
