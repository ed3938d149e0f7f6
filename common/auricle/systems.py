"""All that differs between Linux, macOS and Windows. No other module asks which it runs on, or calls what one lacks."""

import ctypes
import errno
import gc
import io
import multiprocessing
import os
import platform
import re
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.context import BaseContext
from pathlib import Path

IS_LINUX = sys.platform == "linux"
IS_MAC = sys.platform == "darwin"
IS_WINDOWS = sys.platform == "win32"

#: Windows has no fork, and macOS's own libraries crash in a forked process.
CAN_FORK = IS_LINUX
#: Windows neither replaces nor deletes a file that is open or mapped, so there we hold none that we may write again.
CAN_REPLACE_OPEN_FILES = not IS_WINDOWS

if sys.platform == "win32":
    STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGBREAK)
else:
    STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT, signal.SIGHUP)

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0, 4.0)  # seconds
_LONGEST_WINDOWS_PATH = 247  # of a folder; a file's may be 12 longer
_FORBIDDEN_IN_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]$')
_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\.|$)", re.IGNORECASE)


# The machine


def describe_system() -> str:
    return f"macOS {platform.mac_ver()[0]}" if IS_MAC else f"{platform.system()} {platform.release()}"


def processor_name() -> str:
    if IS_LINUX and (named := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8"))):
        return named[1]
    return platform.processor() or "CPU"


def usable_cores() -> int:
    """The cores this job was given, which on a cluster are fewer than the machine has."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def has_nvidia_driver() -> bool:
    return os.path.exists("/dev/nvidiactl") if IS_LINUX else shutil.which("nvidia-smi") is not None


def memory_bytes() -> int:
    import psutil

    return psutil.virtual_memory().total


def peak_resident_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if IS_MAC else 1024)


def forget_peak_resident() -> None:
    """Only Linux can."""
    if IS_LINUX:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_bytes(b"5")


def keep_freed_memory(keep: bool = True) -> None:
    """Stop glibc from handing large blocks back: every step on a CPU would fault the same pages in again."""
    if IS_LINUX and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.mallopt(_M_MMAP_MAX, 0 if keep else 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, -1 if keep else 128 * 1024)
        if not keep:
            libc.malloc_trim(0)


# Processes and signals


def forking() -> BaseContext:
    """Only where `CAN_FORK`."""
    return multiprocessing.get_context("fork")


def wanted_stop_signals() -> list[int]:
    """Under nohup, SIGHUP stays ignored."""
    ignores_hangup = sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [number for number in STOP_SIGNALS if not (ignores_hangup and number.name == "SIGHUP")]


@contextmanager
def no_child_signals() -> Iterator[None]:
    """In this block, no handler hears of a child's death."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGCHLD, handler)


def stop_with_parent() -> None:
    """Have the death of whatever started this process count as SIGTERM. Only Linux can."""
    if IS_LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


def die_with_parent() -> None:
    """For a process that `multiprocessing` started."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    else:
        threading.Thread(target=_exit_after_parent, daemon=True).start()


def _exit_after_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def lead_process_group() -> None:
    """So that `kill_process_group` finds what this process starts, and the terminal's signals do not."""
    if sys.platform != "win32":
        os.setsid()


def kill_process_group(leader: int) -> None:
    import psutil

    with suppress(ProcessLookupError, PermissionError, psutil.Error):
        if sys.platform == "win32":
            for process in psutil.Process(leader).children(recursive=True):
                process.kill()
        else:
            os.killpg(leader, signal.SIGKILL)


def describe_exit(status: int) -> str:
    """How a process ended, given its `exitcode`."""
    if status >= 0:
        return f"ended with status {status:#x}" if status > 255 else f"ended with status {status}"
    name = signal.Signals(-status).name
    return "was killed, most likely for want of memory" if name == "SIGKILL" else f"died of {name}"


# The console


def prepare_console() -> None:
    """Make any text printable. A pipe on Windows would get a code page without most scripts, and get UTF-8 instead."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if IS_WINDOWS and not stream.isatty():
                stream.reconfigure(encoding=None if "PYTHONIOENCODING" in os.environ else "utf-8", newline="\n")
            stream.reconfigure(errors="backslashreplace")


def command_line(words: Iterable[object]) -> str:
    """Quoted for this system's shells."""
    texts = list(map(str, words))
    return subprocess.list2cmdline(texts) if IS_WINDOWS else shlex.join(texts)


# Files


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk. Windows has no such call for a folder."""
    if not IS_WINDOWS:
        _sync_through(path, os.O_RDONLY)
    elif not path.is_dir():
        with _writable(path):
            _patiently(partial(_sync_through, path, os.O_RDWR), path)


def _sync_through(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # some network file systems cannot sync folders
            raise
    finally:
        os.close(descriptor)


@contextmanager
def _writable(path: Path) -> Iterator[None]:
    is_read_only = not os.access(path, os.W_OK)
    if is_read_only:
        path.chmod(stat.S_IWRITE)
    try:
        yield
    finally:
        if is_read_only:
            path.chmod(stat.S_IREAD)


def move(source: Path, target: Path) -> None:
    """Rename a file or a folder in one step. A file takes the place of any other."""
    _patiently(partial(os.replace, source, target), target if target.exists() else source)


def remove_file(path: Path) -> None:
    """If there is one."""
    _patiently(partial(path.unlink, missing_ok=True), path)


def remove_tree(folder: Path) -> None:
    """As much of it as can be removed. Windows refuses to delete a read-only file."""
    shutil.rmtree(folder, ignore_errors=True)
    if IS_WINDOWS and folder.is_dir() and not folder.is_symlink():
        with suppress(OSError):
            for path in folder.rglob("*"):
                path.chmod(stat.S_IWRITE)
            _patiently(partial(shutil.rmtree, folder), folder)


def _patiently(change: Callable[[], object], path: Path) -> None:
    """On Windows, virus scanners and indexers hold each new file for a moment, and so does any reader."""
    for pause in _PAUSES:
        try:
            change()
            return
        except PermissionError:
            if not IS_WINDOWS:
                raise
        if pause > 0.1:
            gc.collect()  # the reader may be an object of ours that nothing needs any more
        time.sleep(pause)
    reason = "It is read-only, or open in a program such as Excel, ELAN or a notebook. Close it there"
    raise PermissionError(errno.EACCES, reason, str(path))


def read_at(file: io.FileIO, start: int, size: int) -> bytes:
    """Threads and forked processes may share the file only where `CAN_REPLACE_OPEN_FILES`."""
    if sys.platform == "win32":
        file.seek(start)
        return file.read(size)
    return os.pread(file.fileno(), size, start)


# Paths


def for_c_library(path: str) -> str | bytes:
    """On Windows bytes would be read in a code page. Elsewhere only bytes can spell a name that is not UTF-8."""
    return path if IS_WINDOWS else os.fsencode(path)


def with_slashes(path: str | Path) -> str:
    """As it is stored, so that it means the same on every system."""
    return os.fspath(path).replace(os.sep, "/")


def with_own_separators(path: str) -> str:
    """Undo `with_slashes`."""
    return path.replace("/", os.sep)


def relative_path(path: str | Path, start: str | Path) -> str:
    """With slashes. No way leads from one of Windows' drives to another, so then it is the whole path."""
    try:
        return with_slashes(os.path.relpath(path, start))
    except ValueError:
        return with_slashes(os.path.abspath(path))


def common_folder(paths: Iterable[str]) -> str:
    """Of whole paths. It is empty if they lie on different drives."""
    try:
        return os.path.commonpath(list(paths))
    except ValueError:
        return ""


def name_within(path: str, folder: str) -> str:
    """A relative name with slashes, for a path in its `common_folder`. With none, the drive becomes a folder."""
    if folder:
        return relative_path(path, folder)
    return with_slashes(os.path.abspath(path)).replace(":", "", 1).lstrip("/")


def portable_name(text: str) -> str:
    """A file's name that every system allows. Windows forbids some marks, and the names of old devices."""
    name = _FORBIDDEN_IN_NAMES.sub("_", text)
    return f"_{name}" if _DEVICE_NAME.match(name) else name


def is_past_path_limit(error: OSError) -> bool:
    """Whether the cause may be Windows' limit on a whole path, which it reports as a missing file."""
    longest = max(len(os.path.abspath(str(name or "."))) for name in (error.filename, error.filename2))
    return IS_WINDOWS and isinstance(error, FileNotFoundError) and longest > _LONGEST_WINDOWS_PATH
