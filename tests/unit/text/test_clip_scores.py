import jiwer
import numpy as np
import pytest
import scipy.stats

from auricle import InputError
from auricle.files import Outputs
from auricle.text import ClipScores
from auricle.text.paired_tests import paired_tests
from auricle.text.significance import paired_difference, rate_interval


def test_rates_are_jiwers_also_without_marks_and_by_speaker():
    references, hypotheses = ["wa áyεi opée", "mbɔ̀ ngá", "ma˥ ni"], ["wa ayεi opé", "", "ma˩ ni na"]
    scores = ClipScores(references, hypotheses)
    assert scores.rates("_lm") == pytest.approx(
        {
            "wer_lm": jiwer.wer(references, hypotheses),
            "cer_lm": jiwer.cer(references, hypotheses),
            "cer_lm_no_marks": jiwer.cer(["wa ayεi opee", "mbɔ nga", "ma ni"], ["wa ayεi ope", "", "ma ni na"]),
        }
    )
    assert {name: own.rate("wer") for name, own in scores.by_group("aba").items()} == {"a": 4 / 5, "b": 1}
    assert ClipScores(["한국 말"], ["한국"]).rates().keys() == {"wer", "cer"}
    assert ClipScores(["你好"], ["你"], word_spaces=False).rates() == {"wer": 0.5, "cer": 0.5}


def test_confusions_name_substitutions_losses_and_additions():
    rows = ClipScores(["áb", "á", "c d", "ɔ"], ["ab", "a", "cd", "ɔ̀"]).confusions(5)
    assert [tuple(row.values()) for row in rows] == [
        ("á", "a", 2, 0.5),
        ("(space)", "(nothing)", 1, 0.25),
        ("(nothing)", "\u25cc\u0300", 1, 0.25),
    ]


def test_the_interval_and_the_p_value_are_scipys():
    rng = np.random.default_rng(0)
    lengths = rng.integers(3, 30, 150)
    first, second = rng.binomial(lengths, 0.3), rng.binomial(lengths, 0.28)

    def rate(errors, lengths, axis):
        return errors.sum(axis) / lengths.sum(axis)

    theirs = scipy.stats.bootstrap((first, lengths), rate, paired=True, method="percentile", random_state=1)
    assert rate_interval(first, lengths) == pytest.approx(tuple(theirs.confidence_interval), abs=0.002)
    swaps = scipy.stats.permutation_test((second - first,), np.sum, permutation_type="samples", random_state=1)
    assert 0.02 < swaps.pvalue < 0.9
    assert paired_difference(first, second, lengths).p_value == pytest.approx(swaps.pvalue, abs=0.04)
    assert paired_difference(first, first, lengths) == (0, 0, 0, 1)


def test_runs_are_paired_by_clip_and_text(tmp_path):
    def write(run, clips, **systems):
        columns = {"clip": clips}
        for suffix, hypothesis in systems.items():
            columns |= ClipScores(["=a b"] * len(clips), [hypothesis] * len(clips)).columns(suffix.rstrip("_"))
        Outputs(tmp_path / run).write_csv("errors_test.csv", columns, zip(*columns.values(), strict=True))
        return tmp_path / run

    plain = write("plain", [f"{number:03}" for number in range(30)], _="=a c")
    with_model = write("lm", [f"{number:03}" for number in range(40, 9, -1)], _="=a c", _lm="=a b")
    assert [
        (row["metric"], row["clips"], row["difference"], row["verdict"]) for row in paired_tests(plain, with_model)
    ] == [
        ("wer (test)", 20, "+0.0000", "within chance"),
        ("cer (test)", 20, "+0.0000", "within chance"),
        ("wer_lm (test)", 20, "-0.5000", "better"),
        ("cer_lm (test)", 20, "-0.2500", "better"),
    ]
    assert paired_tests(plain, write("other", ["x"], _="")) == paired_tests(plain, tmp_path) == []
    (plain / "errors_test.csv").write_text("clip;reference\n")
    with pytest.raises(InputError, match="was changed"):
        paired_tests(plain, with_model)
