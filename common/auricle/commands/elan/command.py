"""`auricle elan RUN`: install a recogniser as one of ELAN's extensions."""

import argparse
import glob
import logging
import os
import re
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from auricle.commands.elan.recogniser import SETTINGS_FILE
from auricle.errors import InputError
from auricle.files.ownership import Outputs
from auricle.inference.loading import open_model
from auricle.inference.options import PRECISIONS, InferenceOptions
from auricle.inference.scripts import add_shared_options
from auricle.inference.search import Search
from auricle.inference.speech import Transcriber

log = logging.getLogger(__name__)

_USUAL_PLACES = (
    "/Applications/ELAN*.app/Contents/app/extensions",
    "/Applications/ELAN*/ELAN*.app/Contents/app/extensions",
    "~/Applications/ELAN*.app/Contents/app/extensions",
    "$ProgramFiles/ELAN*/app/extensions",
    "$LOCALAPPDATA/ELAN*/app/extensions",
    "/opt/[Ee][Ll][Aa][Nn]*/lib/app/extensions",
    "~/ELAN*/lib/app/extensions",
)
_START = ("-m", "auricle.commands.elan.recogniser")


def elan(arguments: list[str]) -> None:
    options = _parse(arguments)
    source = os.path.abspath(options.run) if os.path.exists(options.run) else options.run
    name = options.name or Path(source.removesuffix(f"{os.sep}export")).name
    identifier = "auricle-" + re.sub(r"[^\w-]+", "_", name)
    outputs = Outputs(_extensions_folder(options.extensions) / identifier, options.overwrite)

    settings = {"device": options.device, "precision": options.precision, "num_threads": options.num_threads}
    model = open_model(source, InferenceOptions(**settings))  # a fault shows better here than in ELAN's report
    if not isinstance(model, Transcriber):
        model.refuse("transcribe in ELAN")
    model.decoder(Search())

    # ELAN splits its command at every space, so Python's path goes into a script.
    python = sys.executable
    files = {
        "recogniser.cmdi": _declaration(identifier, f"Auricle: {name}"),
        "run.sh": f"exec {shlex.join([python, *_START])}\n",
        "run.bat": f'@chcp 65001 >nul\r\n@"{python.replace("%", "%%")}" {" ".join(_START)}\r\n',
    }
    try:
        outputs.check([*files, SETTINGS_FILE])
        outputs.write_json(SETTINGS_FILE, {"model": source, "options": settings})
        for file, text in files.items():
            outputs.write_text(file, text)
    except PermissionError:
        raise InputError(
            f"{outputs.folder.parent} may not be written to. Give another folder as --extensions, and then move "
            f"{identifier} from there into ELAN's with your file manager."
        ) from None
    log.info("Wrote %s. Start ELAN again, and choose 'Auricle: %s' in its Recognizers tab.", outputs.folder, name)


def _parse(arguments: list[str]) -> argparse.Namespace:
    about = "Add a recogniser to ELAN's Recognizers tab, for a whole recording or the empty annotations of a tier."
    parser = argparse.ArgumentParser("auricle elan", description=about)
    parser.add_argument("run", help="a ctc run, its export folder, or a hub name; it must stay where it is")
    parser.add_argument("--extensions", type=Path, help="ELAN's extensions folder (default: search the usual places)")
    parser.add_argument("--name", help="in ELAN's list (default: the run's)")
    parser.add_argument("--precision", default="fp32", choices=PRECISIONS, help="as in transcribe (default: fp32)")
    add_shared_options(parser, "device", "num_threads", "overwrite")
    return parser.parse_args(arguments)


def _extensions_folder(given: Path | None) -> Path:
    if given:
        if not given.expanduser().is_dir():
            raise InputError(f"--extensions: there is no folder {given}. Give ELAN's folder called extensions.")
        return given.expanduser()
    found = [path for place in _USUAL_PLACES for path in glob.glob(os.path.expanduser(os.path.expandvars(place)))]
    if len(found) > 1:
        raise InputError(f"ELAN is installed more than once. Give one of these as --extensions: {', '.join(found)}")
    if not found:
        raise InputError(
            "ELAN was not found. Give its folder as --extensions: app\\extensions on Windows, Contents/app/extensions "
            "on macOS, or lib/app/extensions on Linux."
        )
    return Path(found[0])


def _declaration(identifier: str, label: str) -> str:
    """The CMDI file, from which ELAN builds the recogniser's form."""
    root = Element("CMD", CMDVersion="1.1", xmlns="http://www.clarin.eu/cmd/")
    SubElement(root, "Header")
    resources = SubElement(root, "Resources")
    for empty in ("ResourceProxyList", "JournalFileProxyList", "ResourceRelationList"):
        SubElement(resources, empty)
    form = SubElement(SubElement(root, "Components"), "RECOGNIZER")
    commands = {"runLinux": "sh run.sh", "runMac": "sh run.sh", "runWin": "cmd /c run.bat"}
    SubElement(form, "recognizer", commands, recognizerType="local", info=label).text = identifier
    for tag, name, kind, optional, explanation in (
        ("input", "source", "audio", "false", "The recording"),
        ("input", "input_tier", "tier", "true", "A tier whose empty annotations to fill; with none, all is heard"),
        ("output", "output_tier", "tier", "false", "The draft, to correct"),
        ("output", "output_words", "tier", "false", "Its words; keep this tier, so that training sees what changed"),
    ):
        SubElement(form, tag, level="basic", type=kind, optional=optional, info=explanation).text = name
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
