"""Each recipe's smoke.yaml as options, with data for it, so that a test can lay them over any YAML."""

from support import ROOT, SAMPLES, small_cnn


def small_options(recipe, folder):
    lines = (ROOT / "recipes" / recipe / "hparams/smoke.yaml").read_text().splitlines()
    settings = dict(line.split(": ") for line in lines if line and not line.startswith("#"))
    options = [f"--{key}={value}" for key, value in settings.items() if key not in ("extends", "max_steps")]
    if recipe == "rewrite":
        return [f"--model={small_cnn(folder)}", f"--data_folder={folder / 'data'}", *options]
    labels = ["--label_column=voice"] if recipe == "classifier" else []
    return [f"--data_folder={SAMPLES / 'valid'}", *labels, *options]
