"""The overviews that a run prints as it starts."""

from collections import Counter
from pathlib import Path
from typing import Any

import torch


def describe_parameters(modules: torch.nn.Module) -> str:
    counts: Counter[str] = Counter()
    trainable: Counter[str] = Counter()
    for name, parameter in modules.named_parameters():
        for part in (".".join(name.split(".")[:-1][:3]), "total"):
            counts[part] += parameter.numel()
            trainable[part] += parameter.numel() * parameter.requires_grad
    parts = sorted(counts, key=lambda part: part == "total")
    rows = [f"  {part:<40}{counts[part]:>14,}{trainable[part]:>14,}" for part in parts]
    return "\n".join([f"{'Parameters':<42}{'all':>14}{'trainable':>14}", *rows])


def describe_data(summary: dict[str, Any], folder: Path) -> str:
    def row(name: str, entry: dict[str, Any]) -> str:
        size = f"clips{entry['seconds'] / 3600:>12.3f} hours" if is_audio else "examples"
        return f"  {name:<18}{entry['clips']:>10,} {size}"

    rejected, is_audio = summary["rejected"], any(entry["seconds"] for entry in summary["kept"].values())
    left_out = {key: sum(entry[key] for entry in rejected.values()) for key in ("clips", "seconds")}
    lines = ["Data kept and left out:", *(row(split, entry) for split, entry in summary["kept"].items())]
    lines.append(row("left out", left_out) + (f", listed in {folder / 'rejected.csv'}" if rejected else ""))
    return "\n".join([*lines, *(row(f"  {reason}", entry) for reason, entry in rejected.items())])
