"""A real JupyterLab, driven in a headless browser that can reach nothing else."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from workbench.cli import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")


@contextmanager
def jupyterlab(folder):
    """Yields a page and the address of the folder's notebooks. Settings are the defaults, not the user's."""
    from playwright.sync_api import sync_playwright

    home = folder / ".jupyter"
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    command += ["--ip=127.0.0.1", "--port=0", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--log-level=ERROR"]
    server = subprocess.Popen(command, cwd=folder, env=os.environ | dict.fromkeys(places, str(home)))
    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
            page.set_default_timeout(120_000)
            while not list(home.glob("jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.1)
            (found,) = home.glob("jpserver-*.json")
            about = json.loads(found.read_text())
            page.route(lambda url: not url.startswith(about["url"]), lambda request: request.abort())
            yield page, f"{about['url']}lab/tree/{{}}?token={about['token']}"
    finally:
        server.terminate()
        server.wait()


def run_command(page, name, **arguments):
    page.evaluate("([name, given]) => { jupyterapp.commands.execute(name, given) }", [name, arguments])


def run_all(page):
    """Returns the text of any errors."""
    panel = "window.jupyterapp?.shell.currentWidget"
    page.wait_for_function(f"{panel}?.sessionContext?.kernelDisplayStatus === 'idle'", polling=200)
    page.evaluate("window.ran = false; void jupyterapp.commands.execute('notebook:run-all-cells').then(() => ran = true)")
    page.wait_for_function("ran", polling=200)
    cells = page.evaluate(f"{panel}.model.toJSON().cells")
    return [out["evalue"] for cell in cells for out in cell.get("outputs", ()) if out["output_type"] == "error"]
