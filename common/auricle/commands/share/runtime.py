"""onnxruntime-web, fetched once from the npm registry. It needs no Node."""

import base64
import hashlib
import logging
import os
import re
import tarfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

import platformdirs

from auricle.errors import InputError
from auricle.files.atomic import staged_file
from auricle.files.reading import read_lines
from auricle.progress import progress_bar

log = logging.getLogger(__name__)

VERSION = "1.31.1"
_SHA512 = (
    "5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw=="  # npm's `integrity`
)
_BYTES = 34_586_352
_ARCHIVE = f"onnxruntime-web-{VERSION}.tgz"
_PUBLIC_REGISTRY = "https://registry.npmjs.org"
_PATIENCE_SECONDS = 60
_MEMBERS = {
    "package/dist/ort.wasm.min.js": "script",
    "package/dist/ort-wasm-simd-threaded.mjs": "loader",
    "package/dist/ort-wasm-simd-threaded.wasm": "runtime",
}


def runtime_files(registry: str | None = None) -> dict[str, bytes]:
    """By the names that the page knows them by."""
    path = platformdirs.user_cache_path("auricle") / _ARCHIVE
    if not (path.is_file() and _is_genuine(path.read_bytes())):
        content = _download(registry or _users_registry() or _PUBLIC_REGISTRY, path)
        with staged_file(path) as file:
            file.write(content)
    files = {}
    with tarfile.open(path, "r|gz") as archive:
        for member in archive:
            if member.name in _MEMBERS and (opened := archive.extractfile(member)):
                files[_MEMBERS[member.name]] = opened.read()
    return files


def _users_registry() -> str | None:
    """The mirror that their own npm would use."""
    settings = {name.lower(): value for name, value in os.environ.items()}
    if registry := settings.get("npm_config_registry"):
        return registry
    path = Path(settings.get("npm_config_userconfig") or Path.home() / ".npmrc")
    lines = read_lines(path) if path.is_file() else ()
    found = [match[1] for line in lines if (match := re.match(r"""\s*registry\s*=\s*["']?([^\s"']+)""", line))]
    return os.path.expandvars(found[-1]) if found else None


def _download(registry: str, path: Path) -> bytes:
    url = f"{registry.rstrip('/')}/onnxruntime-web/-/{_ARCHIVE}"
    shown = re.sub(r"//[^/]*@", "//", url)  # without a password
    cure = f"Name a mirror with --npm_registry, or fetch {_ARCHIVE} on another machine and put it at {path}."
    log.info("Downloading onnxruntime-web, once: %.0f MB.", _BYTES / 1e6)
    content = bytearray()
    try:
        with (
            urllib.request.urlopen(url, timeout=_PATIENCE_SECONDS) as response,
            progress_bar("Downloading", _BYTES, "B", transient=True, unit_scale=True) as bar,
        ):
            while len(content) <= _BYTES and (block := response.read(2**20)):
                content += block
                bar.update(len(block))
    except (OSError, ValueError, HTTPException) as error:
        why = error if shown == url else "the address may hold no password"
        raise InputError(f"{shown} could not be fetched ({why}). {cure}") from None
    if not _is_genuine(content):
        raise InputError(f"{shown} does not have the checksum of onnxruntime-web {VERSION}, and is not used. {cure}")
    return bytes(content)


def _is_genuine(content: bytes | bytearray) -> bool:
    return hashlib.sha512(content).digest() == base64.b64decode(_SHA512)
