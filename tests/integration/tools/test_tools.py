import json
import subprocess
import sys

import pytest

from auricle.shipped import source_files
from support import ROOT, SAMPLES, rows


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("recipes/*/train.py")), ids=lambda path: path.parent.name)
def test_a_recipe_holds_only_its_method(recipe):
    """import-linter checks what it imports."""
    assert not any(path.is_symlink() for path in recipe.parent.rglob("*"))
    for path in source_files(recipe.parent):
        forbidden = (".backward(", "torch.distributed", "sys.path", "../")
        assert not [text for text in forbidden if text in path.read_text()], path


def test_the_sample_corpus_is_small_and_holds_no_text_twice():
    assert sum(path.stat().st_size for path in SAMPLES.rglob("*.*")) <= 3e6
    texts = [row["text"] for table in SAMPLES.glob("*/metadata.csv") for row in rows(table)]
    assert len(set(texts)) == len(texts) == len(list(SAMPLES.glob("*/*.opus")))


def benchmark(*options):
    subprocess.run([sys.executable, "-m", "benchmarks.training_step", *options], cwd=ROOT, check=True)


@pytest.mark.slow
def test_the_benchmark_runs_every_kind_of_contender(tmp_path):
    options = "--size=small --clips=2 --seconds=1 --rounds=1 --warmup=1 --num_threads=1"
    options += " --only train.py transformers speechbrain+allocator"
    benchmark(*options.split(), f"--json={tmp_path}/times.json")
    results = json.loads((tmp_path / "times.json").read_text())["results"]
    assert list(results) == ["auricle", "train.py", "transformers", "speechbrain+allocator"]
    assert all(row["audio_seconds_per_second"] == 2 / row["seconds"]["median"] for row in results.values())


@pytest.mark.slow
def test_the_benchmark_of_bestrq_runs_its_peers(tmp_path):
    options = "--recipe=bestrq --size=tiny --clips=2 --seconds=1 --rounds=1 --warmup=1 --num_threads=1"
    benchmark(*options.split(), "--only", "transformers", "speechbrain", f"--json={tmp_path}/times.json")
    assert list(json.loads((tmp_path / "times.json").read_text())["results"]) == [
        "auricle",
        "transformers",
        "speechbrain",
    ]
