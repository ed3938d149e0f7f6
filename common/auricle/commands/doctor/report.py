"""The doctor's table and doctor.json. Both grow with each finding, so a job that is killed has told what it knew."""

import sys
import textwrap
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from auricle.commands.doctor.check import Finding
from auricle.files.ownership import Outputs

_ROW = "{:<28}{:<9}{:>7}  {}"
_LONGEST_TEXT = 400


class Report:
    """Only the main rank's prints the table and writes the file. The others print their failures."""

    def __init__(self, path: Path, overwrite: bool = False, rank: int = 0) -> None:
        self.path = path
        self.rank = rank
        self.outputs = Outputs(path.parent, overwrite)
        self.rows: list[dict[str, object]] = []
        self.counts = Counter[str]()
        self._started = self._last_row = time.monotonic()
        self._running: str | None = None
        if rank == 0:
            self.outputs.check([path.name])
            print(_ROW.format("check", "result", "seconds", "finding"), flush=True)

    def begin(self, check: str) -> None:
        self._running = check
        self._last_row = time.monotonic()
        self._write("running")

    def add(self, check: str, finding: Finding) -> None:
        seconds = time.monotonic() - self._last_row
        self._last_row += seconds
        self.rows.append({"check": check, "seconds": round(seconds, 1), **asdict(finding)})
        self.counts[finding.status] += 1
        title = f"{check}: {finding.subject}" if finding.subject else check
        text = textwrap.shorten(finding.text, _LONGEST_TEXT)
        if self.rank == 0:
            status = "FAILED" if finding.status == "failed" else finding.status
            print(_ROW.format(title, status, f"{seconds:.1f}", text), flush=True)
        elif finding.status == "failed":
            print(f"Rank {self.rank} failed {title}: {text}", file=sys.stderr, flush=True)
        self._write("running")

    def end(self) -> str:
        """Returns the line to close with."""
        self._running = None
        self._write("failed" if self.counts["failed"] else "passed")
        counts = ", ".join(f"{self.counts[status]} {status}" for status in ("passed", "failed", "skipped"))
        return f"{counts}, in {time.monotonic() - self._started:.0f} s. {self.path} has the details."

    def _write(self, status: str) -> None:
        if self.rank == 0:
            seconds = round(time.monotonic() - self._started, 1)
            content = {"status": status, "running": self._running, "seconds": seconds, "findings": self.rows}
            self.outputs.write_json(self.path.name, content)
