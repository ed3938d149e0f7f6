"""Only `auricle.systems` may use what one operating system lacks, or ask which one this is."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HOME = ROOT / "common/auricle/systems.py"

MODULES = set("fcntl resource pwd grp termios tty pty posix syslog curses readline msvcrt winreg _winapi".split())
_OS = """fork forkpty setsid getsid setpgid getpgid setpgrp killpg kill nice getloadavg sysconf pathconf uname statvfs
    pread pwrite preadv readv writev sendfile fdatasync sync mkfifo chown fchown fchmod getuid geteuid getgid lockf
    wait waitpid wait4 register_at_fork sched_getaffinity sched_setaffinity posix_fadvise symlink startfile name
    O_NONBLOCK O_DIRECTORY O_NOFOLLOW O_CLOEXEC O_BINARY WNOHANG"""
_SIGNAL = """SIGKILL SIGHUP SIGUSR1 SIGUSR2 SIGCHLD SIGALRM SIGPIPE SIGQUIT SIGSTOP SIGCONT SIGTSTP SIGBREAK
    alarm setitimer pause pthread_sigmask sigwait"""
#: Each with what to use in its place.
NAMES = {
    **dict.fromkeys([f"os.{name}" for name in _OS.split()], "auricle.systems"),
    **dict.fromkeys([f"signal.{name}" for name in _SIGNAL.split()], "auricle.systems"),
    **dict.fromkeys(["sys.platform", "platform.system", "ctypes.CDLL", "ctypes.windll"], "auricle.systems"),
    **dict.fromkeys(["socket.AF_UNIX", "select.poll", "mmap.PROT_READ", "mmap.MAP_SHARED"], "auricle.systems"),
    "os.path.relpath": "systems.relative_path, as two drives have no relative path",
    "os.path.commonpath": "systems.common_folder, as two drives have none",
    "tempfile.NamedTemporaryFile": "TemporaryDirectory, as Windows cannot open such a file twice",
    "multiprocessing.Pool": "auricle.processes.helper_pool",
}
KEYWORDS = {"preexec_fn", "start_new_session", "process_group", "pass_fds"}
PLACES = ("/proc/", "/dev/", "/sys/", "/tmp", "/usr/", "/bin/")


def faults_in(source):
    for node in ast.walk(ast.parse(source)):
        for fault in _faults_of(node):
            yield f"line {node.lineno}: {fault}"


def _faults_of(node):
    names = []
    if isinstance(node, ast.Import):
        names = [each.name for each in node.names]
    elif isinstance(node, ast.ImportFrom) and not node.level:
        names = [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
    elif isinstance(node, ast.Attribute):
        names = [ast.unparse(node)]
    elif isinstance(node, ast.Call):
        yield from _faults_of_call(node)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.startswith(PLACES):
        yield f"{node.value} is a place that Windows lacks"
    for name in names:
        if name in MODULES or name in NAMES:
            yield f"for {name}, use {NAMES.get(name, 'auricle.systems')}"


def _faults_of_call(call):
    name = ast.unparse(call.func)
    keywords = {each.arg for each in call.keywords}
    texts = [each.value for each in call.args if isinstance(each, ast.Constant) and isinstance(each.value, str)]
    if name.startswith("subprocess.") and keywords & KEYWORDS:
        yield f"Windows lacks {', '.join(keywords & KEYWORDS)}"
    if name.endswith(("get_context", "set_start_method")) and {"fork", "forkserver"} & set(texts):
        yield "for a fork, use auricle.processes.helper_context"
    if name.endswith(".symlink_to"):
        yield "Windows lets few users make symbolic links"
    if "encoding" not in keywords and _opens_text(name, call, texts):
        yield "name the encoding, which on Windows is otherwise a code page"


def _opens_text(name, call, texts):
    if name == "open":
        mode = call.args[1] if len(call.args) > 1 else ast.Constant("r")
        return isinstance(mode, ast.Constant) and "b" not in mode.value
    if name.endswith(".read_text"):
        return not call.args
    if name.endswith(".write_text"):
        return len(call.args) == 1
    return False


def test_the_library_and_the_recipes_run_on_every_system():
    sources = {*(ROOT / "common").rglob("*.py"), *(ROOT / "recipes").rglob("*.py"), ROOT / "tools/demo.py"}
    checked = [path for path in sorted(sources - {HOME}) if "experiments" not in path.parts]
    assert len(checked) > 300
    faults = [f"{path.relative_to(ROOT)}, {fault}" for path in checked for fault in faults_in(path.read_bytes())]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "source",
    [
        "import fcntl",
        "from resource import getrusage",
        "from os import pread",
        "os.killpg(1, 9)",
        "signal.SIGUSR1",
        "sys.platform == 'linux'",
        "multiprocessing.get_context('fork')",
        "subprocess.run(words, start_new_session=True)",
        "Path('/proc/cpuinfo')",
        "open(path)",
        "path.write_text(text)",
    ],
)
def test_each_kind_of_fault_is_found(source):
    assert len(list(faults_in(source))) == 1
