"""What `auricle share` refuses, what it says of a model, and how it fetches its runtime."""

import base64
import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from auricle import InputError
from auricle.commands.share import runtime
from auricle.commands.share.about import licences_of, score_of
from auricle.commands.share.command import share


def test_a_large_model_is_refused_unopened_with_the_commands_that_teach_a_small_one(tmp_path):
    (tmp_path / "my run/export").mkdir(parents=True)
    with open(tmp_path / "my run/export/model.safetensors", "wb") as file:
        file.truncate(400_000_000)
    with pytest.raises(InputError, match=r"257 MB(.|\n)*auricle hubert hparams/small.yaml '--teacher=.*my run'"):
        share([str(tmp_path / "my run"), f"--output={tmp_path}/page.html"])


def test_someones_file_and_a_model_that_cannot_transcribe_are_refused(export, tmp_path):
    (tmp_path / "page.html").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        share([str(export), f"--output={tmp_path}/page.html"])
    with pytest.raises(InputError, match="but not be shared"):
        share([str(export.with_name("base")), f"--output={tmp_path}/other.html"])


def test_the_score_is_that_of_the_decoding_in_the_page_and_admits_what_flatters_it(export, tmp_path):
    card = export / "README.md"
    (whole,) = score_of(card, has_language_model=True, lacks_its_own=False)
    assert "whole recordings" in whole and "35%" in whole and "were new to it" in whole
    (greedy,) = score_of(card, has_language_model=False, lacks_its_own=True)
    assert "short clips" in greedy and "39% of the characters and 92%" in greedy

    untested = tmp_path / "README.md"
    assert "no test score" in score_of(untested, True, False)[0] and "no licence" in licences_of(untested, False)[0]
    untested.write_text(card.read_text("utf-8").partition("| test")[0], "utf-8")
    (tuned,) = score_of(untested, has_language_model=True, lacks_its_own=False)
    assert "19%" in tuned and "flatters" in tuned and "expect more errors with new voices" in tuned


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A registry of our own with a made-up package, which the user's npm settings name. Gives that package's path."""
    package = tmp_path / f"npm/onnxruntime-web/-/onnxruntime-web-{runtime.VERSION}.tgz"
    package.parent.mkdir(parents=True)
    with tarfile.open(package, "w:gz") as archive:
        member = tarfile.TarInfo("package/dist/ort.wasm.min.js")
        member.size = 3
        archive.addfile(member, io.BytesIO(b"ort"))
    monkeypatch.setattr(runtime, "_SHA512", base64.b64encode(hashlib.sha512(package.read_bytes()).digest()))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        (tmp_path / "npmrc").write_text(f"@other:registry=x\nregistry = http://127.0.0.1:{server.server_port}/npm/\n")
        monkeypatch.setattr(runtime.os, "environ", {"NPM_CONFIG_USERCONFIG": str(tmp_path / "npmrc")})
        monkeypatch.setattr(runtime.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
        yield package
        server.shutdown()


def test_the_runtime_is_fetched_once_from_the_users_mirror_and_only_with_its_checksum(mirror, tmp_path):
    assert runtime.runtime_files() == {"script": b"ort"}
    mirror.write_bytes(b"other")
    assert runtime.runtime_files() == {"script": b"ort"}
    (tmp_path / "cache" / mirror.name).write_bytes(b"damaged")
    with pytest.raises(InputError, match="checksum"):
        runtime.runtime_files()
    mirror.unlink()
    with pytest.raises(InputError, match=r"404.*--npm_registry"):
        runtime.runtime_files()
