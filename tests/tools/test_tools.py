import ast
import json

import pytest

from drill_processes import Started
from support import ROOT, SAMPLES, rows


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("recipes/*/train.py")), ids=lambda path: path.parent.name)
def test_a_recipe_holds_only_its_method(recipe):
    """The library's own layers are checked by import-linter."""
    others = {
        path.stem
        for pattern in ("recipes/*/*.py", "tools/*.py")
        for path in ROOT.glob(pattern)
        if path.parent != recipe.parent
    }
    assert not any(path.is_symlink() for path in recipe.parent.rglob("*"))
    for path in recipe.parent.glob("*.py"):
        source = path.read_text()
        nodes = list(ast.walk(ast.parse(source)))
        imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        assert not {name.split(".")[0] for name in imported} & {*others, "recipes", "tools", "common"}, path
        assert not [text for text in (".backward(", "torch.distributed", "sys.path", "../") if text in source], path


def test_the_sample_corpus_is_small_and_holds_no_text_twice():
    assert sum(path.stat().st_size for path in SAMPLES.rglob("*.*")) <= 3e6
    texts = [row["text"] for table in SAMPLES.glob("*/metadata.csv") for row in rows(table)]
    assert len(set(texts)) == len(texts) == len(list(SAMPLES.glob("*/*.opus")))


def test_the_benchmark_runs_every_kind_of_contender(tmp_path):
    options = "--size=small --clips=2 --seconds=1 --rounds=1 --warmup=1 --num_threads=1"
    options += " --only train.py transformers speechbrain+allocator"
    Started([ROOT / "tools/benchmark.py", *options.split(), f"--json={tmp_path}/times.json"]).finish()
    results = json.loads((tmp_path / "times.json").read_text())["results"]
    assert list(results) == ["auricle", "train.py", "transformers", "speechbrain+allocator"]
    assert all(row["audio_seconds_per_second"] == 2 / row["seconds"]["median"] for row in results.values())


def test_the_benchmark_of_bestrq_runs_its_peers(tmp_path):
    options = "--recipe=bestrq --size=tiny --clips=2 --seconds=1 --rounds=1 --warmup=1 --num_threads=1"
    command = [ROOT / "tools/benchmark.py", *options.split(), "--only", "transformers", "speechbrain"]
    Started([*command, f"--json={tmp_path}/times.json"]).finish()
    assert list(json.loads((tmp_path / "times.json").read_text())["results"]) == [
        "auricle",
        "transformers",
        "speechbrain",
    ]
