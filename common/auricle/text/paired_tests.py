"""Whether two runs' error rates differ by more than chance, from the errors that each wrote down for each clip."""

from pathlib import Path
from typing import TYPE_CHECKING

from auricle.errors import InputError
from auricle.files.spreadsheet import from_cell
from auricle.text.clip_scores import COUNT_COLUMNS, Row
from auricle.text.significance import Difference, paired_difference

if TYPE_CHECKING:
    import pandas as pd

_KEY = ["clip", "reference"]


def paired_tests(baseline: Path, run: Path) -> list[Row]:
    """A row for each split and error rate, on the clips that both runs scored against the same text."""
    rows: list[Row] = []
    for split in ("valid", "test"):
        paths = [folder / f"errors_{split}.csv" for folder in (baseline, run)]
        if not all(path.is_file() for path in paths):
            continue
        before, after = _read(paths[0]).align(_read(paths[1]), join="inner", axis=0)
        has_model = "hypothesis_lm" in before or "hypothesis_lm" in after
        for suffix in ("", "_lm")[: 1 + has_model] if len(before) else ():
            for metric, (errors, lengths) in COUNT_COLUMNS.items():
                counts = before[errors + suffix], after[errors + suffix], before[lengths]
                difference = paired_difference(*(each.to_numpy() for each in counts))
                names: Row = {"run": str(run), "metric": f"{metric}{suffix} ({split})", "clips": len(before)}
                rows.append(names | _described(difference))
    return rows


def _read(path: Path) -> "pd.DataFrame":
    """A run without a language model stands in that comparison with its greedy errors."""
    import pandas as pd

    try:
        table = pd.read_csv(path, converters=dict.fromkeys(_KEY, from_cell))
        for errors, lengths in COUNT_COLUMNS.values():
            table[f"{errors}_lm"] = table.get(f"{errors}_lm", table[errors])
            table = table.astype(dict.fromkeys((errors, f"{errors}_lm", lengths), int))
        return table.drop_duplicates(_KEY).set_index(_KEY)
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} was changed ({error}). Score the run again, with --mode=evaluate.") from None


def _described(difference: Difference) -> Row:
    direction = "better" if difference.value < 0 else "worse"
    return {
        "difference": f"{difference.value:+.4f}",
        "95% interval": f"{difference.low:+.4f} to {difference.high:+.4f}",
        "p": f"{difference.p_value:.4f}",
        "verdict": direction if difference.is_beyond_chance else "within chance",
    }
