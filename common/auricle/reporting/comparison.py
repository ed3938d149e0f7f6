"""Several runs on one page: their curves overlaid, their last scores, and the settings in which they differ."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from auricle.errors import InputError
from auricle.export.sizes import model_sizes
from auricle.files.atomic import read_json
from auricle.reporting import charts
from auricle.reporting.report import curves_of, read_metrics, template

ByRun = dict[str, dict[str, object]]


def comparison_page(folders: Sequence[Path], metrics: Sequence[str] = (), tests: Sequence[object] = ()) -> str:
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
    return template("comparison.html").render(
        title=f"{len(curves)} runs",
        runs=list(curves),
        curves=[charts.chart(title, each, list(curves)) for title, each in overlaid.items()],
        scores=scores,
        tests=tests,
        settings=differing_settings(folders),
    )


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
