"""`metrics.jsonl`, and its lines on the console."""

import json
import logging
import mmap
from collections.abc import Mapping
from pathlib import Path

from auricle.reporting.loggers.base import Logger, finite_or_null
from auricle.systems import sync

log = logging.getLogger(__name__)


class MetricsFile(Logger):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        path.touch()

    def rewind(self, step: int, validated_step: int) -> None:
        self.keep_until({"train": step, "valid": validated_step})

    def keep_until(self, last_kept: Mapping[str, int]) -> None:
        """Cut lines off the end, back to a step per stage, so that the cost does not grow with the run."""
        with self.path.open("r+b") as file:
            end = self.path.stat().st_size
            if end == 0:
                return
            with mmap.mmap(file.fileno(), 0) as content:
                end = content.rfind(b"\n") + 1
                while end > 0:
                    start = content.rfind(b"\n", 0, end - 1) + 1
                    try:
                        line = json.loads(content[start:end])
                        if line["step"] <= last_kept.get(line["stage"], -1):
                            break
                    except (ValueError, KeyError, TypeError):
                        pass  # torn by a power cut
                    end = start
            file.truncate(end)

    def log(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "stage": stage, **finite_or_null(metrics)}) + "\n")
        log.info("step %d %s: %s", step, stage, ", ".join(f"{name} {value:.4g}" for name, value in metrics.items()))

    def sync(self) -> None:
        sync(self.path)
