"""Only what a person changed or checked in a draft is the truth. Files are edited and saved by other programs."""

import pytest
from praatio import textgrid
from pympi import Eaf

from auricle.data.annotations import Annotation, Tier, Utterance, elan_text, praat_text
from auricle.data.scanning import scan
from auricle.files import Outputs
from support import CTC, settings, write_audio

TEXTS = [f"ka{letter} ta" for letter in "abcdef"]


class Edited:
    """A draft with an utterance in every other second."""

    def __init__(self, folder, kind):
        recording, self.kind = write_audio(folder / "story.wav", 12), kind
        words = [
            [
                (Annotation(2 * n + at / 2 + 0.1, 2 * n + at / 2 + 0.4, word), 0.5)
                for at, word in enumerate(text.split())
            ]
            for n, text in enumerate(TEXTS)
        ]
        drafts = [(Tier("draft", []), [Utterance(2 * n, 2 * n + 1, TEXTS[n], own) for n, own in enumerate(words)])]
        self.path = folder / f"story.{kind}"
        self.path.write_text(elan_text(drafts, str(recording), folder) if kind == "eaf" else praat_text(drafts, 12))
        self.file = Eaf(self.path) if kind == "eaf" else textgrid.openTextgrid(self.path, False)

    def write(self, tier, start, end, text):
        if self.kind == "eaf":
            self.file.remove_annotation(tier, round(500 * (start + end)), clean=False)
            self.file.add_annotation(tier, round(1000 * start), round(1000 * end), text)
        else:
            self.file.getTier(tier).insertEntry((start, end, text), "replace", "silence")

    def used(self, *options):
        self.file.to_file(self.path) if self.kind == "eaf" else self.file.save(self.path, "short_textgrid", True)
        clips = list(scan(settings(f"--data_folder={self.path.parent}", *options, recipe=CTC).values(), need_text=True))
        assert {clip.reason for clip in clips} <= {"", "unchecked draft"} and len(clips) == len(TEXTS)
        return [clip.labels["wrd"] for clip in clips if not clip.reason]


@pytest.fixture(params=["eaf", "TextGrid"])
def draft(tmp_path, request):
    return Edited(tmp_path, request.param)


def test_an_untouched_draft_is_neither_learnt_from_nor_scored(draft):
    assert draft.used() == draft.used("--mode=evaluate") == []


def test_each_annotation_counts_once_it_is_changed_or_checked(draft, caplog):
    draft.write("draft", 0, 1, "kaata")  # only a space
    draft.write("draft", 2, 3, "kab")  # a word less
    draft.write("draft", 4, 4.5, TEXTS[2])  # only a boundary
    draft.write("draft-checked", 7.5, 12, "x")
    with caplog.at_level("INFO", "auricle"):
        assert draft.used() == ["kaata", "kab", *TEXTS[4:]]
    assert "4 annotations were changed or checked, and are used. 2 are left out" in caplog.text


def test_a_draft_is_known_when_it_is_renamed(draft):
    draft.write("draft", 0, 1, "mended")
    (draft.file.rename_tier if draft.kind == "eaf" else draft.file.renameTier)("draft", "tx")
    assert draft.used("--tier=tx") == ["mended"]


def test_without_its_words_a_draft_counts_only_where_it_is_checked(draft):
    (draft.file.remove_tier if draft.kind == "eaf" else draft.file.removeTier)("draft-words")
    draft.write("draft-checked", 2.2, 2.6, "ok")
    assert draft.used() == [TEXTS[1]]


def test_a_transcribed_text_counts_once_it_is_edited(tmp_path):
    for name in "ab":
        write_audio(tmp_path / f"{name}.wav")
        Outputs(tmp_path).write_text(f"{name}.wav.txt", "ka\n")
    (tmp_path / "b.wav.txt").write_text("ta\n")
    clips = scan(settings(f"--data_folder={tmp_path}", recipe=CTC).values(), need_text=True)
    assert [clip.reason or clip.labels["wrd"] for clip in clips] == ["unchecked draft", "ta"]
