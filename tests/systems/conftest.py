"""These tests run on every system, so they use nothing of `support`, which forks."""

import sys

import platformdirs
import pytest

collect_ignore = [] if sys.platform == "win32" else ["test_windows.py"]
collect_ignore += ["test_commands.py"] if sys.platform == "linux" else []  # there, tests/faults does more


@pytest.fixture
def folder(tmp_path):
    """With a space, and letters that no one code page has."""
    (path := tmp_path / "запись 語").mkdir()
    return path


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    """XDG_STATE_HOME does not count on Windows."""
    monkeypatch.setattr(platformdirs, "user_state_path", lambda name: tmp_path / "state")
