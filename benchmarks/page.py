#!/usr/bin/env python3
"""Time a recogniser's shared page on a recording in Chromium, and compare its text with that of `transcribe`."""

import argparse
import os
import shutil
import time
from pathlib import Path
from typing import Any

import jiwer
import psutil
from selenium import webdriver

import auricle

_FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


def in_chromium(page: Path, audio: Path) -> tuple[str, float]:
    """The page's text, and the CPU seconds of all the browser's processes."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in [*_FLAGS.split(), *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:

        def wait_for(condition: str) -> None:
            while not browser.execute_script(f"return {condition}"):
                if failure := browser.find_element("id", "failure").text:
                    raise auricle.InputError(failure)
                time.sleep(2)

        browser.get(page.resolve().as_uri())
        wait_for("!byId('file').disabled")
        browser.find_element("id", "file").send_keys(str(audio.resolve()))
        wait_for("recording?.isDone")
        seconds = sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children(recursive=True))
        return browser.execute_script("return editor.lines.map((line) => line.text).join(settings.separator)"), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("page", type=Path, help="what `auricle share` made of it")
    parser.add_argument("audio", type=Path)
    parser.add_argument("--reference", type=Path, help="a text file with what is said, as the model spells it")
    options = parser.parse_args()
    text, seconds = in_chromium(options.page, options.audio)
    transcript: Any = auricle.load(options.run).transcribe(options.audio)
    print(f"The page: {options.page.stat().st_size / 1e6:.1f} MB, {transcript.seconds / seconds:.1f} times real time.")
    print(f"It differs from transcribe in {jiwer.cer(transcript.text, text):.2%} of the characters.")
    if options.reference:
        reference = " ".join(options.reference.read_text("utf-8").split())
        print(f"CER: {jiwer.cer(reference, text):.4f}, and by transcribe {jiwer.cer(reference, transcript.text):.4f}.")


if __name__ == "__main__":
    auricle.run_script(main)
