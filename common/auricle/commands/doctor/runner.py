"""Running checks one after another, each within its time, whatever became of the one before."""

import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from auricle.commands.doctor.check import Check, Finding, Visit
from auricle.commands.doctor.isolation import Child
from auricle.commands.doctor.ranks import TORCHRUN_VARIABLES, leave_together, rank_and_count
from auricle.commands.doctor.report import Report
from auricle.errors import RunEnded

MINUTES = 10.0  # what the checks' budgets are meant for
_KEPT_FREE = 40.0  # seconds, for the imports before and the exit after
_LOG_TAIL = 4000  # characters


@dataclass
class Runner:
    report: Report
    device: str = "auto"
    num_threads: int | None = None
    minutes: float = MINUTES

    def run(self, checks: Mapping[str, Check]) -> None:
        """The main rank runs them all. The others join those for all ranks, and then wait for it."""
        self._deadline = time.monotonic() + max(60 * self.minutes - _KEPT_FREE, 30 * self.minutes)
        rank, count = rank_and_count()
        ranks_have_met = False
        for name, check in checks.items():
            if rank == 0 or check.on_all_ranks:
                has_passed = self._run_one(name, check)
                ranks_have_met |= check.on_all_ranks and has_passed
        if count > 1 and ranks_have_met:
            farewell = Check(partial(leave_together, 60 * self.minutes), 0, on_all_ranks=True)
            list(self._findings(farewell, seconds=60 * self.minutes if rank else _KEPT_FREE / 2))

    def _run_one(self, name: str, check: Check) -> bool:
        budget = check.seconds * max(1.0, self.minutes / MINUTES)
        seconds = min(budget, self._deadline - time.monotonic())
        self.report.begin(name)
        has_passed = True
        for finding in self._findings(check, seconds):
            self.report.add(name, finding)
            has_passed &= finding.status != "failed"
        return has_passed

    def _findings(self, check: Check, seconds: float) -> Iterator[Finding]:
        cure = "Give it more with --minutes, or pick it with --only."
        if seconds <= 0:
            yield Finding("", "failed", f"No time was left for it. {cure}")
            return
        deadline = time.monotonic() + seconds
        with tempfile.TemporaryDirectory(prefix="auricle-doctor-", ignore_cleanup_errors=True) as scratch:
            visit = Visit(self.device, self.num_threads, Path(scratch), self.report.path.parent.resolve())
            _log_of(visit).touch()
            with closing(Child(partial(_examine, check, visit))) as child:
                while child.connection.poll(max(0.0, deadline - time.monotonic())):
                    try:
                        finding = child.connection.recv()
                    except EOFError:
                        yield _failure(f"It crashed: {child.cause_of_death()}.", visit)
                        return
                    if finding is None:
                        return
                    yield finding
                yield _failure(f"It did not end within {seconds:.0f} s. {cure}", visit)


def _examine(check: Check, visit: Visit, connection: Connection) -> None:
    """In the check's own process. `None` says that it came to its end."""
    _send_output_to(_log_of(visit))
    tempfile.tempdir = str(visit.scratch)  # so that a killed check leaves nothing
    if not check.on_all_ranks:
        for name in TORCHRUN_VARIABLES:
            os.environ.pop(name, None)
    if visit.num_threads:
        torch.set_num_threads(visit.num_threads)
    try:
        for finding in check.examine(visit):
            connection.send(finding)
    except Exception as error:
        traceback.print_exc()
        text = str(error) if isinstance(error, RunEnded) else f"{type(error).__name__}: {error}"
        connection.send(_failure(text, visit))
    connection.send(None)


def _send_output_to(path: Path) -> None:
    log = path.open("a", buffering=1, encoding="utf-8", errors="backslashreplace")
    for descriptor in (1, 2):
        os.dup2(log.fileno(), descriptor)
    sys.stdout = sys.stderr = log


def _log_of(visit: Visit) -> Path:
    return visit.scratch / "output.txt"


def _failure(text: str, visit: Visit) -> Finding:
    output = _log_of(visit).read_text(encoding="utf-8", errors="replace")
    return Finding("", "failed", text, {"output": output[-_LOG_TAIL:]})
