"""Starting recipes as real processes that can be killed, and reading what they leave behind.

Processes are forked from one that has the imports done already, which saves seconds on each start.
"""

import json
import multiprocessing
import os
import pydoc
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_FORK = multiprocessing.get_context("forkserver")
_FORK.set_forkserver_preload(["support.preload"])
# The server ignores its parent's sys.path.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))


@dataclass
class Injection:
    """Before the calls numbered `calls` (from 1) of the function `target`, run `action` in that process."""

    target: str
    calls: Sequence[int]
    action: Callable[..., Any]  # gets the call's arguments
    rank: int | None = None

    def __call__(self) -> None:
        if self.rank is not None and os.environ.get("RANK") != str(self.rank):
            return
        owner_name, _, name = self.target.rpartition(".")
        owner = pydoc.locate(owner_name)
        original, count = getattr(owner, name), [0]

        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            count[0] += 1
            if count[0] in self.calls:
                self.action(*arguments)
            return original(*arguments, **keywords)

        setattr(owner, name, wrapped)


def die_at_once(*_: object) -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def die(*_: object) -> None:
    """Once any save in the background has ended, so that it is certain which checkpoints there are."""
    from auricle.training.checkpoint.saver import THREAD_NAME

    for thread in threading.enumerate():
        if thread.name == THREAD_NAME and thread is not threading.current_thread():
            thread.join()
    die_at_once()


def _become(command: list[str], environment: dict[str, str], output: str, prepare: Callable[[], None] | None) -> None:
    os.setsid()
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the drill itself may run under nohup
    os.environ.clear()
    os.environ.update(environment)
    descriptor = os.open(output, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    sys.argv, sys.path[0] = command, str(Path(command[0]).parent)
    if prepare is not None:
        prepare()
    runpy.run_path(command[0], run_name="__main__")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Started:
    """A script on its way: one process, forked `ranks` of them, or a real torchrun with the given flags."""

    def __init__(
        self,
        command: Sequence[object],
        ranks: int = 1,
        prepare: Callable[[], None] | None = None,
        torchrun: Sequence[str] | None = None,
        nodes: int = 1,  # that the forked ranks believe they are on
    ) -> None:
        words = [str(word) for word in command]
        self._output = tempfile.NamedTemporaryFile("r", errors="replace")  # noqa: SIM115
        self.processes: list[Any] = []
        if torchrun is not None:
            launcher = [sys.executable, "-m", "torch.distributed.run", *torchrun, *words]
            with open(self._output.name, "a") as output:
                self.processes.append(subprocess.Popen(launcher, stdout=output, stderr=output, start_new_session=True))
            return
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(ranks)}
        group["LOCAL_WORLD_SIZE"] = str(on_node := ranks // nodes)
        for rank in range(ranks):
            own = group | {"RANK": str(rank), "LOCAL_RANK": str(rank % on_node)} if ranks > 1 else {}
            self.processes.append(
                _FORK.Process(target=_become, args=(words, {**os.environ, **own}, self._output.name, prepare))
            )
            self.processes[-1].start()

    @property
    def output(self) -> str:
        return Path(self._output.name).read_text(errors="replace")

    @property
    def statuses(self) -> list[int | None]:
        return [each.poll() if isinstance(each, subprocess.Popen) else each.exitcode for each in self.processes]

    def send(self, number: int, whole_group: bool = True) -> None:
        """To the loader processes too, as a terminal or a cluster would."""
        for process in self.processes:
            with suppress(ProcessLookupError):
                (os.killpg if whole_group else os.kill)(process.pid, number)

    def wait_for(self, text: str, seconds: float = 300) -> "Started":
        self._wait(lambda: text in self.output or None not in self.statuses, seconds)
        if text not in self.output:
            raise AssertionError(f"It ended without printing '{text}':\n{self.output[-3000:]}")
        return self

    def finish(self, status: int | None = 0, says: str = "", seconds: float = 300) -> "Started":
        """Wait for the end, and check the exit status, the message, and that a message has no traceback."""
        self._wait(lambda: None not in self.statuses, seconds)
        wrong_status = status is not None and set(self.statuses) != {status}
        if wrong_status or says not in self.output or (status in (2, 3, 75) and "Traceback" in self.output):
            raise AssertionError(f"Expected exit {status} and '{says}', got {self.statuses}:\n{self.output[-4000:]}")
        return self

    def killed(self) -> "Started":
        """Wait for an injected death. Ranks that it did not reach end with an error of their own."""
        if -signal.SIGKILL not in self.finish(None).statuses:
            raise AssertionError(f"It was not killed, and ended with {self.statuses}:\n{self.output[-4000:]}")
        return self

    def _wait(self, is_done: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not is_done():
            if time.monotonic() > deadline:
                self.send(signal.SIGKILL)
                raise AssertionError(f"It hung for {seconds} s:\n{self.output[-3000:]}")
            time.sleep(0.01)


def read_metrics(folder: Path, stage: str | None = None) -> list[dict[str, Any]]:
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return [line for line in lines if stage in (None, line["stage"])]


def checkpoints(folder: Path) -> list[Path]:
    return sorted(folder.glob("save/CKPT+*"))


def last_weights(folder: Path) -> dict[str, Any]:
    from auricle.training.checkpoint.states import read_state

    files = sorted(checkpoints(folder)[-1].glob("*.ckpt"))
    parts = {
        file.stem: read_state(file)
        for file in files
        if file.stem not in ("brain", "counter", "monitor", "optimizer", "scaler")
    }
    return {f"{part}.{name}": tensor for part, state in parts.items() for name, tensor in state.items()}


def largest_difference(first: Path, second: Path, batch_norm_statistics: bool = True) -> float:
    """Between the weights of two runs' last checkpoints. NaN if either holds one."""
    import torch

    ours, theirs = last_weights(first), last_weights(second)
    statistics = () if batch_norm_statistics else ("running_", "num_batches_tracked")
    names = [name for name in ours if not name.rpartition(".")[2].startswith(statistics)]
    return float(torch.stack([(ours[name].double() - theirs[name].double()).abs().max() for name in names]).max())
