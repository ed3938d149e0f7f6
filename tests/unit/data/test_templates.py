"""Drafts in a project's own tiers. pympi makes the template, and reads and corrects the drafts."""

import os

import pytest
from lxml import etree
from pympi import Eaf

from auricle import InputError, scan
from auricle.data.annotations import Template
from auricle.inference import TimedWord, Transcript
from ctc.formats import format_transcript
from support import CTC, settings, write_audio

WORDS = [TimedWord("ka", 1, 1.5, 0.5), TimedWord("ta", 1.6, 2, 0.5), TimedWord("mo", 2.1, 3, 0.5)]


def template(folder, suffix="@A", participant="Ann", constraint="Symbolic_Association"):
    eaf = Eaf()
    eaf.remove_tier("default")
    eaf.add_linked_file("file:///private/old.wav", time_origin=500)
    eaf.add_language("mdw", "Mboshi", "Mboshi")
    eaf.add_controlled_vocabulary("genres")
    eaf.add_cv_description("genres", "mdw", "Genres")
    eaf.add_cv_entry("genres", "tale", [("tale", "mdw", "A tale")])
    eaf.add_linguistic_type("text", constraint, timealignable=not constraint.startswith("Symbolic"))
    eaf.add_linguistic_type("free", "Symbolic_Association", timealignable=False)
    eaf.add_linguistic_type("words", "Symbolic_Subdivision", timealignable=False)
    eaf.add_tier("notes")
    eaf.add_tier(f"ref{suffix}", part=participant)
    eaf.add_tier(f"tx{suffix}", "text", f"ref{suffix}", part=participant, language="mdw")
    eaf.add_tier(f"ft{suffix}", "free", f"tx{suffix}", part=participant)
    eaf.add_tier(f"mb{suffix}", "words", f"tx{suffix}", part=participant)
    eaf.add_annotation("notes", 0, 100, "private")
    eaf.to_file(folder / "project.etf")
    return folder / "project.etf"


def draft(path, tier, speakers=()):
    folder = path.parent / "data"
    transcript = Transcript(str(write_audio(folder / "a.wav", 4)), WORDS, " ", 4, speakers=list(speakers))
    (folder / "a.eaf").write_text(format_transcript("eaf", transcript, folder, Template(path, [tier], bool(speakers))))
    return folder / "a.eaf"


def learnt(path):
    clips = scan(settings(f"--data_folder={path.parent}", recipe=CTC).values(), need_text=True)
    return [clip.reason or (clip.labels["wrd"], clip.speaker) for clip in clips]


def test_each_speaker_gets_a_set_and_only_corrections_come_back(tmp_path):
    path = draft(template(tmp_path), "tx@A", ["Ann", "Ann", "Bo"])
    eaf = Eaf(path)
    assert "private" not in path.read_text() and "TIME_ORIGIN" not in path.read_text()
    assert "genres" in eaf.controlled_vocabularies and "notes" in eaf.tiers
    assert eaf.get_annotation_data_for_tier("tx@A") == [(800, 2050, "ka ta", "a.001")]
    assert eaf.get_annotation_data_for_tier("tx@Bo") == [(2050, 3200, "mo", "a.002")]
    assert [each[2] for each in eaf.get_annotation_data_for_tier("ft@Bo")] == [""] and not eaf.tiers["mb@Bo"][1]
    wanted = {"PARENT_REF": "ref@Bo", "PARTICIPANT": "Bo", "LANG_REF": "mdw", "LINGUISTIC_TYPE_REF": "text"}
    assert wanted.items() <= eaf.get_parameters_for_tier("tx@Bo").items()
    assert learnt(path) == ["unchecked draft"] * 2

    for tier, text in (("tx@Bo", "mended"), ("ft@A", "a translation")):
        ((name, (parent, _, *rest)),) = eaf.tiers[tier][1].items()
        eaf.tiers[tier][1][name] = (parent, text, *rest)
    eaf.to_file(path)
    assert learnt(path) == ["unchecked draft", ("mended", "Bo")]
    eaf.add_annotation("tx-draft-checked@A", 800, 2050, "")
    eaf.to_file(path)
    assert learnt(path) == [("ka ta", "Ann"), ("mended", "Bo")]


def test_a_turn_that_was_only_given_to_another_speaker_is_still_a_draft(tmp_path):
    path = draft(template(tmp_path, "", None), "ref", ["unknown-1", "unknown-1", "unknown-2"])
    eaf = Eaf(path)
    assert "ref" not in eaf.tiers
    eaf.add_annotation("ref@unknown-1", 2050, 3200, "mo")
    eaf.to_file(path)
    assert set(learnt(path)) == {"unchecked draft"}


@pytest.mark.parametrize(
    "constraint", ["Symbolic_Association", "Symbolic_Subdivision", "Included_In", "Time_Subdivision"]
)
def test_the_text_goes_into_a_tier_of_any_kind(tmp_path, constraint):
    path = draft(template(tmp_path, constraint=constraint), "tx@A")
    assert Eaf(path).get_annotation_data_for_tier("tx@A")[0][:3] == (800, 3200, "ka ta mo")
    tree = etree.parse(path)
    assert len(tree.findall("TIER[@TIER_ID='tx@A']//REF_ANNOTATION")) == constraint.startswith("Symbolic")
    assert learnt(path) == ["unchecked draft"]
    if schema := os.environ.get("EAF_SCHEMA"):  # ELAN's EAFv3.0.xsd, which pympi's source package has
        etree.XMLSchema(file=schema).assertValid(tree)


def test_a_tier_that_is_not_there_is_refused_with_those_that_are(tmp_path):
    with pytest.raises(InputError, match=r"--tier. It has: notes, ref@A, tx@A"):
        Template(template(tmp_path), ["text"])
