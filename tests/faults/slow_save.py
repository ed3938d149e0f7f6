"""The drill of a save that outlasts torchrun's patience: the SLURM template itself, around a real torchrun.

Run as a script, this is the worker: `drill_slow_save.py SECONDS train.py ...` is the recipe on a slow disk.
"""

import os
import runpy
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from faults.training import MACHINE, Drill, expect, status_of
from support.processes import Injection, checkpoints, free_port

TEMPLATE = Path(__file__).resolve().parents[2] / "tools/slurm_train.sbatch"
_SAVE = "auricle.training.checkpoint.checkpointer.Checkpointer.save"
#: The least that SLURM does: a signal reaches the step's task, and none of the task's children.
_STAND_INS = {
    "scontrol": 'echo "$@" >> "$STAND_INS/scontrol.log"; echo 127.0.0.1',
    "srun": 'echo $$ > "$STAND_INS/task"; exec "$@"',
    "scancel": 'kill "-${1#--signal=}" "$(cat "$STAND_INS/task")"',
    "torchrun": f'exec "{sys.executable}" -m torch.distributed.run --local_addr=127.0.0.1 "$@"',
}


class BatchJob:
    """The template on one node, with stand-ins for SLURM's commands in `folder`. `commands` replaces some."""

    def __init__(
        self,
        folder: Path,
        arguments: Sequence[object],
        commands: Mapping[str, str] | None = None,
        **variables: str,
    ) -> None:
        self.folder, self._log = folder, folder / "job.log"
        for name, script in {**_STAND_INS, **(commands or {})}.items():
            (folder / name).write_text(f"#!/bin/bash\n{script}\n")
            (folder / name).chmod(0o755)
        (folder / "scontrol.log").write_text("")
        slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "node1", "SLURM_NNODES": "1", "PORT": str(free_port())}
        environment = os.environ | slurm | {"STAND_INS": str(folder), "PATH": f"{folder}:{os.environ['PATH']}"}
        with self._log.open("w") as log:
            command = ["bash", str(TEMPLATE), *map(str, arguments)]
            self.process = subprocess.Popen(
                command, env=environment | variables, stdout=log, stderr=log, start_new_session=True
            )

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def was_requeued(self) -> bool:
        return "requeue 7" in (self.folder / "scontrol.log").read_text()

    def warn_after(self, text: str, seconds: float = 300) -> "BatchJob":
        """Once it has printed `text`, do what SLURM does three minutes before the time limit."""
        self._wait(lambda: text in self.output or self.process.poll() is not None, seconds)
        if text not in self.output:
            raise AssertionError(f"It ended without printing '{text}':\n{self.output[-3000:]}")
        self.process.send_signal(signal.SIGUSR1)
        return self

    def finish(self, seconds: float = 180) -> int:
        self._wait(lambda: self.process.poll() is not None, seconds)
        return self.process.returncode

    def _wait(self, is_done: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not is_done():
            if time.monotonic() > deadline:
                with suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                raise AssertionError(f"It hung for {seconds} s:\n{self.output[-3000:]}")
            time.sleep(0.01)


def slow_save(drill: Drill, seconds: float = 60) -> str:
    """Two ranks get the template's warning, and the save that follows takes `seconds`."""
    run = drill.new_run()
    endless = ["--max_steps=100000", "--log_every=1", "--valid_every=0", "--checkpoint_every=0"]
    arguments = [__file__, seconds, *drill.command, *MACHINE, *endless, "--output_folder", run]
    job = BatchJob(drill.new_run(), arguments, SLURM_GPUS_ON_NODE="2").warn_after("step 2 train")
    warned = time.monotonic()
    status = job.finish(seconds + 120)
    waited = time.monotonic() - warned
    expect(checkpoints(run) and status_of(run) == "interrupted", f"the save was lost:\n{job.output[-3000:]}")
    expect(waited >= seconds, f"the save was not slow: it ended after {waited:.0f} s")
    expect(status == 0 and job.was_requeued, f"the job ended with {status}, and was not requeued")
    return f"saved and requeued {waited:.0f} s after the warning"


def _train_on_a_slow_disk() -> None:
    seconds, sys.argv = float(sys.argv[1]), sys.argv[2:]
    Injection(_SAVE, [1], lambda *_: time.sleep(seconds))()
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _train_on_a_slow_disk()
