import os
import sys
from pathlib import Path

import pytest
import torch

torch.set_num_threads(1)  # the tests run two at a time


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that skips, unless that is about a GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return refusing_skips((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return refusing_skips((yield), collector.config)


def refusing_skips(report, config):
    if config.getoption("--no-skips") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if "GPU" not in reason:
            report.outcome = "failed"
            report.longrepr = f"{reason}, which --no-skips forbids"
    return report


@pytest.fixture(autouse=True, scope="module")
def own_split_records(tmp_path_factory):
    """Those of the person who runs the tests must be neither read nor added to."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("AURICLE_TEST_DATA")
    if not folder:
        pytest.skip("set AURICLE_TEST_DATA to a folder with librispeech/, fsdd/ and formats/")
    return Path(folder).resolve()


@pytest.fixture
def kernel(tmp_path):
    """Runs a cell in a real notebook kernel, and gives "ok" or the error's name, and what the cell printed."""
    from jupyter_client.manager import KernelManager

    manager = KernelManager()
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=tmp_path)
    client = manager.blocking_client()
    client.start_channels()

    def cell(code, interrupt_at=None):
        printed = []

        def on_output(message):
            printed.append(message["content"].get("text", ""))
            if interrupt_at and interrupt_at in printed[-1]:
                manager.interrupt_kernel()

        reply = client.execute_interactive(code, output_hook=on_output, timeout=240)["content"]
        return reply.get("ename", "ok"), "".join(printed)

    try:
        client.wait_for_ready(120)
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
