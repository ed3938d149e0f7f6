import pytest

from auricle.config.document import LIBRARY_DEFAULTS
from faults.option_sweep import sweep
from support import MACHINE, NAMES, ROOT
from support.small_runs import small_options


@pytest.mark.slow
@pytest.mark.parametrize("recipe", NAMES)
def test_every_wrong_option_is_one_message_and_exit_2(tmp_path, recipe):
    """The options that every recipe has are swept with the first."""
    command = [str(ROOT / "recipes" / recipe / "train.py"), "hparams/tiny.yaml", *small_options(recipe, tmp_path)]
    answers = dict(
        sweep([*command, *MACHINE], tmp_path, lambda option: recipe == NAMES[0] or option.set_in != LIBRARY_DEFAULTS)
    )
    assert len(answers) > 70
    assert {setting: fault for setting, fault in answers.items() if fault} == {}
