"""`auricle share`, and its page in a real browser, opened as a file."""

import shutil

import jiwer
import numpy as np
import pytest
import soundfile
from pympi import Eaf
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import auricle
from auricle.commands.share.command import share
from auricle.data.annotations import read_document

pytestmark = pytest.mark.slow
MARKUP = '</script><img src=x onerror=alert(1)> & "q"'


@pytest.fixture(scope="module")
def page(export, tmp_path_factory):
    path = tmp_path_factory.mktemp("stick") / "דף 1.html"
    share([str(export.parent), f"--output={path}", f"--title={MARKUP}"])
    return path


@pytest.fixture
def opened(browser, page):
    """With nothing saved."""
    browser.get("about:blank")
    browser.execute_cdp_cmd("Storage.clearDataForOrigin", {"origin": "file://", "storageTypes": "indexeddb"})
    browser.get(page.as_uri())
    wait(browser, "return !byId('file').disabled")
    assert not texts(browser)
    return browser


def wait(browser, script):
    return WebDriverWait(browser, 120, 0.1).until(lambda _: browser.execute_script(script))


def choose(browser, path):
    """Gives the page's last word on it."""
    browser.execute_script("say('')")
    browser.find_element("id", "file").send_keys(str(path))
    said = "const said = byId(byId('failure').hidden ? 'status' : 'failure').textContent"
    return wait(browser, f"{said}; return said.endsWith('.') && said")


def texts(browser):
    return browser.execute_script("return [...document.querySelectorAll('#lines textarea')].map((box) => box.value)")


def reload(browser):
    browser.execute_async_script("store.recordings().then(arguments[0])")  # after what is being saved
    browser.refresh()
    wait(browser, "return !byId('file').disabled")


def download(browser, kind, path):
    browser.find_element("css selector", f"[data-format={kind}]").send_keys(Keys.ENTER)
    WebDriverWait(browser, 30, 0.1).until(lambda _: path.exists() and path.stat().st_size)
    return path


def test_it_writes_what_transcribe_does_and_carries_on_after_a_reload(opened, export, talk):
    assert choose(opened, talk).startswith("Done")
    lines = opened.execute_script("return editor.lines")
    model = auricle.load(export)
    expected = model.transcribe(talk)
    assert len(lines) >= 5 and len(expected.text) > 40
    assert (
        jiwer.cer(expected.text, " ".join(texts(opened)))
        < 0.01
        < jiwer.cer(expected.text, model.transcribe(talk, lm=False).text)
    )
    assert lines[-1]["words"][-1]["end"] == pytest.approx(expected.words[-1].end, abs=0.021)

    first_piece_end = model.recognition.lengths.pieces(model.sources(talk)[0])[0][1]
    kept = [{**line, "text": "mended"} for line in lines if line["start"] < first_piece_end - 0.02]
    cut_short = """await store.forget(recording.id);
        await store.saveRecording({...recording, isDone: false, piecesDone: 1}, arguments[0])"""
    opened.execute_script(cut_short, kept)
    reload(opened)
    assert "transcribe the rest" in opened.find_element("id", "status").text
    choose(opened, talk)
    assert texts(opened) == [line["text"] for line in [*kept, *lines[len(kept) :]]]


def test_corrections_by_keyboard_survive_a_reload_and_go_back_in_as_training_data(opened, talk, tmp_path, learnt_from):
    choose(opened, talk)
    before = texts(opened)
    opened.find_element("id", "forget").send_keys(Keys.TAB)
    keys = ActionChains(opened).send_keys(Keys.TAB).key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL)
    keys.send_keys(f"אב {MARKUP}", Keys.ENTER, Keys.ENTER).key_down(Keys.CONTROL).send_keys(Keys.ENTER)
    keys.key_up(Keys.CONTROL).perform()
    reload(opened)
    assert texts(opened) == [f"אב {MARKUP}", *before[1:]]
    assert opened.find_element("id", "counts").text.endswith("Changed: 1. Right as they were: 1.")

    elan = download(opened, "eaf", tmp_path / f"{talk.stem}.eaf")
    subtitles = download(opened, "srt", tmp_path / f"{talk.name}.srt")
    assert download(opened, "txt", tmp_path / f"{talk.stem}-draft.txt").read_text("utf-8").splitlines() == texts(opened)
    drafted = Eaf(elan).get_annotation_data_for_tier("draft")
    assert [text for _, _, text in drafted] == texts(opened)
    (cues,) = read_document(subtitles).tiers
    assert [(round(1000 * cue.start), round(1000 * cue.end)) for cue in cues.annotations] == [
        each[:2] for each in drafted
    ]

    shutil.copy(talk, tmp_path)
    assert learnt_from(tmp_path) == [f"אב {MARKUP}", before[2]]
    elan.unlink()
    assert learnt_from(tmp_path) == []  # subtitles and text cannot say what was changed

    opened.find_element("id", "forget").click()
    opened.switch_to.alert.accept()
    reload(opened)
    assert not texts(opened)


def test_a_line_plays_its_own_stretch_and_fits_a_phone_from_right_to_left(opened, talk):
    choose(opened, talk)
    opened.find_elements("css selector", "#lines button")[1].click()
    line = opened.execute_script("return editor.lines[1]")
    played = "editor.stop(); editor.toggle(1); return [...editor.player.source.buffer.getChannelData(0)]"
    wave = soundfile.read(talk)[0][round(16000 * line["start"]) : round(16000 * line["end"])]
    np.testing.assert_allclose(opened.execute_script(played), wave, atol=1e-4)

    phone = {"width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    opened.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    box = opened.find_element("css selector", "#lines textarea")
    box.clear()
    box.send_keys("אבגד " * 30)
    sizes = "return [document.documentElement.scrollWidth, arguments[0].scrollHeight - arguments[0].clientHeight]"
    width, hidden_height = opened.execute_script(sizes, box)
    opened.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert (width, hidden_height, box.value_of_css_property("direction")) == (340, 0, "rtl")


def test_it_shows_the_score_and_licences_as_text_and_may_reach_no_address(opened, page, export):
    assert opened.find_element("tag name", "h1").text == MARKUP and not opened.find_elements("css selector", "img, b")
    assert "35% of the characters and 78% of the words" in opened.find_element("id", "score").text
    licences = opened.find_element("id", "licences").get_property("textContent")
    assert all(part in licences for part in ("<b>base</b>", "no commercial use", "Microsoft", "Permission is hereby"))
    assert str(export.parent) not in page.read_text("utf-8")
    fetched = "return fetch(URL.createObjectURL(new Blob())).then(() => 'allowed', () => 'refused')"
    assert opened.execute_script(fetched) == "refused"
    assert "default-src 'none'" in opened.get_log("browser")[0]["message"]


def test_a_dropped_file_that_is_no_sound_or_has_no_speech_gets_a_message(opened, tmp_path):
    drop = """const dataTransfer = new DataTransfer(); dataTransfer.items.add(new File(['notes'], '<i>.wav'));
        document.body.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}))"""
    opened.execute_script(drop)
    assert "cannot read <i>.wav as sound" in wait(opened, "return byId('failure').textContent")
    soundfile.write(tmp_path / "quiet.flac", np.zeros(64000), 16000)
    assert choose(opened, tmp_path / "quiet.flac") == "No speech was found in this recording."
    soundfile.write(tmp_path / "click.wav", np.zeros(100), 16000)
    assert "too short" in choose(opened, tmp_path / "click.wav")
