"""Record the loss curves again, after a change that is meant to move them: python -m stored_runs.record

Run it in tests/.
"""

import json
import tempfile
from pathlib import Path

from support import MACHINE, NAMES, ROOT
from support.processes import Started, read_metrics
from support.small_runs import small_options

CURVES = Path(__file__).with_name("curves.json")


def loss_curve(recipe, script, folder):
    schedule = ["--max_steps=10", "--log_every=1", f"--output_folder={folder / 'run'}"]
    if recipe == "classifier":
        schedule.append("--stratify=False")  # the curves are those of the first release, and so are these settings
    if recipe == "audio_llm":
        schedule += ["--tokenizer=bert", "--max_answer_tokens=10", "--max_question_tokens=50"]
    Started([script, "hparams/tiny.yaml", *small_options(recipe, folder), *MACHINE, *schedule]).finish()
    return [round(line["loss"], 5) for line in read_metrics(folder / "run") if line["step"] > 0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        curves = {name: loss_curve(name, ROOT / "recipes" / name / "train.py", Path(scratch, name)) for name in NAMES}
    CURVES.write_text("{\n" + ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in curves.items()) + "\n}\n")
