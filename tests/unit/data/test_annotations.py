import io
import shutil

import pytest
from praatio import textgrid
from pympi import Eaf

from auricle import InputError, scan
from auricle.data.annotations import Annotation, Tier, Utterance, elan_text, read_document
from auricle.data.held_out import without_held_out
from support import settings, write_audio


def clips(folder, *options):
    return list(scan(settings(f"--data_folder={folder}", *options).values(), need_text=True))


def said(folder, *options):
    return [
        clip.reason or (clip.start // 16, clip.stop // 16, clip.labels["wrd"], clip.speaker)
        for clip in clips(folder, *options)
    ]


def conversation(folder, media="file:///C:/Users/me/talk 1.wav"):
    """Two participants, whose text hangs on numbered utterances, as Toolbox has it."""
    eaf = Eaf()
    eaf.remove_tier("default")
    eaf.add_linked_file(media, mimetype="audio/x-wav")
    eaf.add_linguistic_type("text", "Symbolic_Association", timealignable=False)
    turns = {"A": [(0, 2000, "one & <two>"), (4000, 6000, "three")], "B": [(1900, 3500, "four"), (4500, 5000, "mm")]}
    for speaker, own in turns.items():
        eaf.add_tier(f"ref@{speaker}", part=speaker)
        eaf.add_tier(f"tx@{speaker}", "text", f"ref@{speaker}")
        for start, end, text in own:
            eaf.add_annotation(f"ref@{speaker}", start, end, f"{speaker}{start}")
            eaf.add_ref_annotation(f"tx@{speaker}", f"ref@{speaker}", start + 1, text)
    folder.mkdir(parents=True, exist_ok=True)
    eaf.to_file(folder / "session.eaf")
    return folder / "session.eaf"


TURNS = [(0, 2000, "one & <two>", "A"), "overlapping speech", (1900, 3500, "four", "B"), "overlapping speech"]


@pytest.mark.parametrize("tier", ["tx@*", "[tx@A,tx@B]"])
@pytest.mark.parametrize("recording", ["notes/talk 1.wav", "media/2019/Talk 1.flac", "notes/session.mp3"])
def test_reference_tiers_participants_overlaps_and_media_that_moved(tmp_path, tier, recording):
    conversation(tmp_path / "notes")
    write_audio(tmp_path / recording, 7)
    assert said(tmp_path, f"--tier={tier}") == TURNS
    assert said(tmp_path, f"--tier={tier}", "--max_overlap=1")[3] == (4500, 5000, "mm", "B")


def test_several_candidates_are_listed_with_an_example(tmp_path):
    conversation(tmp_path)
    with pytest.raises(InputError, match=r"(?s)'tx@A': 2 of 2 annotations have text, such as 'one & <two>'.*--tier"):
        clips(tmp_path)


def test_a_recording_that_is_gone_or_there_twice_is_not_guessed(tmp_path):
    conversation(tmp_path / "notes")
    assert "no recording called talk 1 or session" in clips(tmp_path, "--tier=tx@A")[0].detail
    for folder in "ab":
        write_audio(tmp_path / folder / "talk 1.wav", 7)
    assert "it could be" in clips(tmp_path, "--tier=tx@A")[0].detail


def test_words_between_unaligned_slots_are_joined_and_the_origin_is_added(tmp_path):
    times = ['TIME_VALUE="500"', "", "", 'TIME_VALUE="2000"', "", ""]
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" {time}/>' for n, time in enumerate(times))
    words = "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="t{n}" TIME_SLOT_REF2="t{n + 1}">'
        f"<ANNOTATION_VALUE>{word}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
        for n, word in ((1, "b"), (0, "a"), (2, "c"), (4, "adrift"))
    )
    header = '<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///x.wav" TIME_ORIGIN="1000"/></HEADER>'
    body = f'{header}<TIME_ORDER>{slots}</TIME_ORDER><TIER TIER_ID="w">{words}</TIER>'
    (tmp_path / "x.eaf").write_text(f"<ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>")
    write_audio(tmp_path / "x.wav", 4)
    assert sorted(said(tmp_path), key=str) == [(1500, 3000, "a b c", ""), "bad segment"]


@pytest.mark.parametrize("kind", ["short_textgrid", "long_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_textgrid_as_praat_saves_it(tmp_path, kind, encoding):
    grid, path = textgrid.Textgrid(), tmp_path / "a.TextGrid"
    grid.addTier(textgrid.IntervalTier("said", [(0.5, 1.0, 'ŋá "b"'), (2.0, 2.5, "c")], 0, 3))
    grid.addTier(textgrid.PointTier("tones", [(0.7, "H")], 0, 3))
    grid.save(str(path), kind, includeBlankSpaces=True)
    path.write_text(path.read_text(), encoding, newline="\r\n")
    write_audio(tmp_path / "a.wav", 3)
    assert said(tmp_path) == [(500, 1000, 'ŋá "b"', ""), (2000, 2500, "c", "")]


@pytest.mark.parametrize(("name", "cure"), [("a.eaf", "Open it in ELAN"), ("a.TextGrid", "Save it again")])
def test_a_damaged_file_is_named(tmp_path, name, cure):
    (tmp_path / name).write_text("<ANNOTATION_DOCUMENT><HEADER")
    with pytest.raises(InputError, match=f"{name} .*{cure}"):
        clips(tmp_path)


def test_pretraining_hears_the_whole_recording(tmp_path):
    conversation(tmp_path)
    write_audio(tmp_path / "talk 1.wav", 7)
    assert [clip.duration for clip in scan(settings(f"--data_folder={tmp_path}").values())] == [7]


def test_the_fable_is_a_corpus(real_data, tmp_path):
    for path in real_data.glob("annotations/elan/fables*"):
        shutil.copy(path, tmp_path)
    theirs = sorted(Eaf(next(tmp_path.glob("*.eaf"))).get_annotation_data_for_tier("Story"))
    ours = [
        (round(1000 * c.start / c.rate), round(1000 * c.stop / c.rate), c.labels["wrd"])
        for c in clips(tmp_path, "--tier=Story")
    ]
    assert len(ours) == 16 and ours == [(start, end, " ".join(text.split())) for start, end, text in theirs]


def test_real_textgrids_are_read_as_praatio_opens_them(real_data):
    paths = list(real_data.glob("annotations/praat/*.TextGrid"))
    assert paths
    for path in paths:
        theirs = textgrid.openTextgrid(str(path), includeEmptyIntervals=True)
        for tier in read_document(path).tiers:
            entries = theirs.getTier(tier.name).entries
            assert tier.annotations == [(start, end, " ".join(text.split())) for start, end, text in entries]


def write_draft(path, recording, text):
    words = [(Annotation(0.2, 0.4, "as"), 0.5), (Annotation(0.5, 0.8, "heard"), 0.5)]
    drafts = [(Tier("draft", []), [Utterance(0.1, 0.9, text, words)])]
    path.write_text(elan_text(drafts, str(recording), path.parent))


def test_drafts_of_held_out_audio_are_left_out_and_untouched_or_orphaned_ones_are_named(tmp_path, caplog):
    held_out, fresh = write_audio(tmp_path / "a.wav"), write_audio(tmp_path / "b.wav")
    (tmp_path / "valid.csv").write_text("wav,text\na.wav,true words\n")
    (tmp_path / "mine").mkdir()
    write_draft(tmp_path / "mine/copy.eaf", shutil.copy(held_out, tmp_path / "mine/copy.wav"), "corrected")
    write_draft(tmp_path / "mine/untouched.eaf", fresh, "as heard")
    write_draft(tmp_path / "mine/orphan.eaf", tmp_path / "gone.wav", "also corrected")
    options = settings(f"--data_folder={tmp_path}")
    found = without_held_out(scan(options.values(), need_text=True), options.plain, io.BytesIO())
    fates = {clip.labels["wrd"]: clip.reason or clip.split for clip in found if clip.labels}
    assert fates == {
        "true words": "valid",
        "corrected": "held out",
        "as heard": "unchecked draft",
        "also corrected": "missing",
    }
    assert "orphan.eaf gives no clips" in caplog.text
