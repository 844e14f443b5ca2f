import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import nbformat
import psutil
import pytest

LAPTOP = {"width": 1366, "height": 1500}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    return path


@pytest.fixture(scope="session")
def browser(chromium):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        launched = driver.chromium.launch(executable_path=chromium, args=[offline])
        yield launched
        launched.close()


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """Starts a server of notebooks in a folder of its own, given its command for a port."""
    started = []

    def start(command):
        home, port, token = tmp_path_factory.mktemp("lab"), free_port(), secrets.token_hex()
        folders = ("CONFIG_DIR", "DATA_DIR", "RUNTIME_DIR")
        environment = {f"JUPYTER_{name}": str(home / name) for name in folders}
        (home / "CONFIG_DIR").mkdir()
        # Left on, JupyterLab would look for news and updates over the network.
        (home / "CONFIG_DIR" / "jupyter_lab_config.py").write_text(
            "c.LabApp.expose_app_in_browser = True\n"
            "c.LabApp.news_url = None\n"
            "c.LabApp.extension_manager = 'readonly'\n"
            "c.LabApp.check_for_updates_class = 'jupyterlab.NeverCheckForUpdate'\n"
        )
        settings = home / "CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
        with (home / "log").open("w") as log:
            process = psutil.Popen(
                [sys.executable, "-m", *command(home / "notebooks", port)],
                env=os.environ | environment | {"JUPYTER_TOKEN": token, "PATH": os.defpath},
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        started.append(process)
        while not any(c.status == "LISTEN" for c in process.net_connections()):
            assert process.poll() is None, (home / "log").read_text()
            time.sleep(0.2)
        return SimpleNamespace(
            url=f"http://127.0.0.1:{port}", token=token, folder=home / "notebooks", process=process
        )

    yield start
    for process in started:
        for each in [*process.children(recursive=True), process] if process.poll() is None else ():
            with suppress(psutil.NoSuchProcess):
                each.kill()


@pytest.fixture(scope="session")
def lab(serve):
    return serve(lambda folder, port: ["labkit", "lab", folder, "--no-browser", f"--port={port}"])


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport=LAPTOP)
    context.set_default_timeout(120_000)
    opened, errors = context.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    context.close()
    assert not [error for error in errors if "blob:" in (error.stack or "")]


@pytest.fixture
def run_notebook(lab, page):
    """Opens a lesson by name, or a new notebook of the given cells, and runs all of it."""

    def run(*cells, name=None):
        if name is None:
            name = f"{secrets.token_hex(4)}.ipynb"
            notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
            nbformat.write(notebook, lab.folder / name)
        page.goto(f"{lab.url}/lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={lab.token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        return page

    yield run
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
