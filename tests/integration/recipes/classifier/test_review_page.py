"""The review page in a real browser: a key or click must answer the hit that the person means, and no other."""

import pytest

from auricle.reporting import review_page, sound_card
from support import noise, rows

webdriver = pytest.importorskip("selenium.webdriver", reason="needs selenium, of the dev extra")
Keys = webdriver.Keys
HITS = 12


class Page:
    """Hits count from 1."""

    def __init__(self, browser):
        self.browser = browser

    def do(self):
        return webdriver.ActionChains(self.browser, duration=0)

    def part(self, hit, selector):
        return self.browser.find_element("css selector", f"figure:nth-child({hit}) {selector}")

    def press(self, *keys):
        self.do().send_keys(*keys).perform()

    def click(self, hit, answer):
        self.part(hit, f"[value={answer}]").click()

    def wait_for(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.browser, 20, 0.05).until(lambda _: condition())

    def is_playing(self, hit):
        return not self.part(hit, "audio").get_property("paused")

    def answers(self):
        script = "return [...document.querySelectorAll('figure')].map(each => each.querySelector(arguments[0])?.value)"
        pressed = self.browser.execute_script(script, "[aria-pressed=true]")
        return {hit: answer for hit, answer in enumerate(pressed, 1) if answer}


@pytest.fixture(scope="module")
def card():
    return sound_card(noise(8, 8000), 8000, "A hit", "0 to 8 s")


@pytest.fixture
def page(browser, card, tmp_path):
    cells = [[str(hit), tmp_path.name] for hit in range(1, HITS + 1)]  # the browser keeps answers by their cells
    (tmp_path / "review.html").write_text(review_page("Owl?", "", [card] * HITS, ["hit", "test", "answer"], cells, []))
    browser.get((tmp_path / "review.html").as_uri())
    return Page(browser)


@pytest.mark.parametrize("way", ["mouse", "tab"])
def test_a_key_answers_the_hit_that_is_playing(page, way):
    player = page.part(4, "audio")
    page.wait_for(lambda: player.get_property("readyState"))
    if way == "mouse":
        page.do().move_to_element_with_offset(player, 26 - player.size["width"] // 2, 0).click().perform()
    else:
        page.browser.execute_script("arguments[0].focus()", page.part(3, "[value=unsure]"))
        page.press(Keys.TAB, " ")
    page.wait_for(lambda: page.is_playing(4))
    page.press("y")
    assert page.answers() == {4: "yes"}
    assert page.is_playing(5) and not page.is_playing(4)


def test_a_click_moves_on_as_a_key_does(page):
    page.click(1, "yes")
    page.press("n")
    assert page.answers() == {1: "yes", 2: "no"}


def test_backspace_undoes_answers_in_turn(page):
    page.click(2, "no")
    page.press(Keys.LEFT, "y")
    assert page.answers() == {2: "yes"}
    page.press(Keys.BACKSPACE)
    assert page.answers() == {2: "no"}
    page.press(Keys.LEFT, "yu")  # an answered hit is passed over
    assert page.answers() == {1: "yes", 2: "no", 3: "unsure"}
    page.press(Keys.BACKSPACE * 2)
    assert page.answers() == {2: "no"}


@pytest.mark.parametrize("hit", [1, 6])  # after the second, the page scrolls under the pointer
def test_a_double_click_is_one_answer(page, hit):
    page.do().double_click(page.part(hit, "[value=yes]")).perform()
    page.press("n")
    assert page.answers() == {hit: "yes", hit + 1: "no"}


def test_a_hit_that_cannot_be_seen_is_never_answered(page):
    page.do().scroll_by_amount(0, 600).perform()
    page.wait_for(lambda: page.browser.execute_script("return scrollY") >= 500)
    page.press("y")
    assert page.answers() == {}
    page.press("y")
    (hit,) = page.answers()
    assert page.browser.execute_script("return arguments[0].getBoundingClientRect().top", page.part(hit, "img")) > 0


def test_after_the_last_hit_keys_change_nothing_and_the_download_is_offered(page, tmp_path):
    finished = page.browser.find_element("id", "finished")
    page.press("y" * (HITS - 1))
    assert not finished.is_displayed()
    page.press("ynu")
    assert "All are answered. Download" in finished.text
    page.press(Keys.ENTER)
    page.wait_for(lambda: (tmp_path / "answers.csv").exists() and rows(tmp_path / "answers.csv"))
    assert [row["answer"] for row in rows(tmp_path / "answers.csv")] == ["yes"] * HITS
    page.press(Keys.BACKSPACE, "n")
    assert page.answers()[HITS] == "no"
