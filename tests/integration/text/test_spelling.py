import json

import pytest

import auricle
from auricle.text import Spelling, TextRules
from support import IN_PROCESS, rows, speech_table

ENGLISH = [
    'Well, "is it so?" she asked: no, it isn\'t!',
    "The dogs' well-known owner said 'never again'; McDonald left at 3:30.",
    "Mr. O'Brien bought an iPhone and/or a U.S.A. map... Why?No idea.",
    "'Tis my mother-in-law (the first) who was goin' home — alas!",
]


@pytest.mark.parametrize(
    ("texts", "spelt"),
    [
        (["Ka:ta mo, ta: ni.", "Mo ka:ta!"], ["ka:ta mo ta: ni", "mo ka:ta"]),
        (["?a?a mo.", "Ni ta?, mo"], ["?a?a mo", "ni ta? mo"]),
        (["!Xóõ ka, Ni.", "|aa ||ee //oo /uu"], ["!Xóõ ka ni", "|aa ||ee //oo /uu"]),
        (["!Xóõ ka !xa"], ["!xóõ ka !xa"]),
        (["qaQ Qap. Ni tlhIngan"], ["qaQ Qap ni tlhIngan"]),
        (["'a'a mo", "ni ka\u2019."], ["'a'a mo", "ni ka'"]),
        (["你好?我很好!谢谢"], ["你好 我很好 谢谢"]),
        (["¿Qué? ¡Sí!", "Quoi ? Non : oui !"], ["qué sí", "quoi non oui"]),
    ],
)
def test_marks_and_capitals_that_spell_words_are_kept(texts, spelt):
    assert list(map(Spelling(texts).apply(TextRules()), texts)) == spelt


def test_english_punctuation_goes():
    assert Spelling(ENGLISH).apply(TextRules()) == TextRules()


@pytest.mark.parametrize("table", ["mboshi_tables/1h.csv", "malayalam/train.csv"])
def test_real_corpora_keep_their_rules(real_data, table):
    assert Spelling(row["text"] for row in rows(real_data / table)).apply(TextRules()).capitals is None


@pytest.mark.slow
@pytest.mark.parametrize(("letters", "reference"), [("auto", "k:a ?a qaQ"), (":", "k:a a qaq"), (None, "k a a qaq")])
def test_a_run_scores_and_exports_its_letters(tmp_path, letters, reference):
    speech_table(tmp_path / "data", [{"text": "K:a ?a qaQ."}] * 4)
    options = {"data_folder": tmp_path / "data", "letters": letters, "max_steps": 1, **IN_PROCESS}
    run = auricle.train("ctc", "hparams/tiny.yaml", output_folder=tmp_path / "run", **options).folder
    assert rows(run / "errors_test.csv")[0]["reference"] == reference
    assert set(reference) - {" "} <= json.loads((run / "export/vocab.json").read_text()).keys()
