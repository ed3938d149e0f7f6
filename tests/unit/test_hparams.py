import pytest
from hyperpyyaml import load_hyperpyyaml

from auricle import InputError
from auricle.config.command_line import parse_command_line
from support import ROOT, WAV2VEC, settings


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "lang=en",
            "a #1",
            "007",
            "1e3",
            "1+2",
            "true",
            "<seed>",
            "a: b",
            "[x]",
            'it\'s "é",  $HOME\\n',
            "-x",
            "2026-01-01",
        ],
        *["!apply:os.mkdir [ran]", "(!!python/object/apply:os.mkdir [ran])", "(1)"],
    ],
)
def test_a_path_reaches_every_object_as_typed_and_is_never_run(tmp_path, text):
    given = settings(f"--output_folder={text}", "--wandb_name", text)
    (tmp_path / "saved.yaml").write_text(given.as_yaml())
    for each in (given, settings(yaml="saved.yaml")):
        built = each.build("checkpointer")
        assert str(built["checkpointer"].checkpoints_dir) == f"{text}/save"
        assert built["wandb_name"] == text
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--max_step=3", "Did you mean max_steps"),
        ("--max_steps=many", "max_steps must be auto or a whole number >= 0, and the command line gives 'many'"),
        ("--max_steps=2.5", "whole number"),
        ("--lr=nan", "lr must be a number"),
        ("--dropout=1", "dropout must be a number >= 0, < 1"),
        ("--precision=fp8", "auto or fp32 or bf16 or fp16"),
        ("--compile=perhaps", "True or False"),
        ("--seed", "needs a value"),
        ("--optimizer=!name:torch.optim.AdamV", "there is no torch.optim.AdamV"),
        ("--optimizer=!name:torch.optim.SGD {betas: 1}", "unexpected keyword argument 'betas'"),
        ("stray", "Give one hyperparameter file"),
    ],
)
def test_wrong_options_get_a_plain_message(option, message):
    with pytest.raises(InputError, match=message):
        settings(option).check()


def test_values_take_their_keys_type():
    values = settings(
        "--lr", "1e-4", "--max-steps=1e3", "--tensorboard", "--max_grad_norm", "-1", "--num_workers=2"
    ).values()
    assert [values[key] for key in ("lr", "max_steps", "tensorboard", "max_grad_norm", "num_workers")] == [
        1e-4,
        1000,
        True,
        -1,
        2,
    ]
    assert values["output_folder"] == "results/wav2vec/tiny"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    text = (WAV2VEC / "hparams/pretrain.yaml").read_text() + "wandb_name: C:\\données\\new  # é\n"
    (tmp_path / "mine.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    built = settings(yaml="mine.yaml").build("optimizer")
    assert (built["lr"], built["optimizer"].keywords["eps"], built["wandb_name"]) == (5e-4, 1e-6, "C:\\données\\new")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: 1\nlr: 2", "line 3: 'lr' is set twice"),
        ("lr: fast", "line 2 gives 'fast'"),
        ("lr: !ref <rate>", "<rate> names no key"),
        ("lr: !ref <lr>", "refers to itself"),
        ("a:\n\tb: 1", "line 3: not valid YAML"),
    ],
)
def test_faults_in_a_file_name_the_line(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(f"extends: tiny.yaml\n{text}\n")
    with pytest.raises(InputError, match=message):
        settings(yaml="mine.yaml").check()


def test_hyperpyyaml_features_keep_working(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/part.yaml").write_text("size: 3\n")
    lines = [
        "extends: tiny.yaml",
        "lr: !ref 0.5 / <hidden_size>",
        "pair: (1, 2)",
        "part: !include:part.yaml",
        "size: !ref <part[size]>",
    ]
    (tmp_path / "conf/mine.yaml").write_text("\n".join(lines))
    built = settings("--hidden_size=64", yaml="conf/mine.yaml").build("lr_schedule", "pair", "size")
    assert (built["lr_schedule"].peak, built["pair"], built["size"]) == (0.5 / 64, (1, 2), 3)


def test_saved_settings_load_in_stock_hyperpyyaml():
    assert load_hyperpyyaml(settings("--num_layers=1", "--device=cpu").as_yaml())["model"].config.num_hidden_layers == 1


@pytest.mark.parametrize(
    "yaml", sorted(ROOT.glob("recipes/*/hparams/*")), ids=lambda path: f"{path.parts[-3]}/{path.name}"
)
def test_every_shipped_option_is_explained_by_help(yaml, capsys):
    given = settings("--init_from=x", recipe=yaml.parent.parent, yaml=yaml)
    given.check()
    assert [key for key in given.values() if not given.options[key].comment and key != "guards"] == []
    with pytest.raises(SystemExit) as exited:
        parse_command_line([str(yaml), "--help"], yaml.parent.parent)
    shown = capsys.readouterr().out
    assert exited.value.code == 0
    assert f"--max_steps={given.values()['max_steps']}\n" in shown and "the peak learning rate" in shown


def test_a_choice_among_numbers_is_a_number_and_a_saved_list_of_modes_does_not_bind(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: tiny.yaml\nlayers: 4  # [4 | 8]\nmode: train  # [train | prepare]\n")
    values = settings("--mode=export", yaml=tmp_path / "mine.yaml").values()
    assert (values["layers"], values["mode"]) == (4, "export")
