"""A real JupyterLab, driven in a headless browser that can reach nothing else."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from workbench.cli import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PANEL = "window.jupyterapp?.shell.currentWidget"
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
            page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
                viewport={"width": 1200, "height": 900}
            )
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
    """Returns the text of any errors and warnings."""
    page.wait_for_function(f"{PANEL}?.sessionContext?.kernelDisplayStatus === 'idle'", polling=200)
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells').then(() => window.ran = true)")
    page.wait_for_function("window.ran", polling=200)
    cells = page.evaluate(f"{PANEL}.model.toJSON().cells")
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    return [
        out.get("evalue") or out["text"] for out in outputs if "ename" in out or out.get("name") == "stderr"
    ]


def test_the_first_tutorial_runs_with_live_charts_and_help_in_place(tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    main(["init", str(tmp_path)])
    with jupyterlab(tmp_path) as (page, address):
        page.goto(address.format("00_start_here.ipynb"))
        assert run_all(page) == []
        assert (tmp_path / "results/start_here/model.c").is_file()

        run_command(page, "notebook:insert-cell-below")
        page.locator(".jp-CodeCell.jp-mod-active .cm-content").fill("BARTRegressor(")
        page.keyboard.press("Shift+Tab")
        expect(page.locator(".jp-Tooltip")).to_contain_text("The number of trees")
        page.keyboard.press("Escape")

        place = "widgets.findIndex(cell => cell.model.sharedModel.source.includes('explore('))"
        page.evaluate(f"void {PANEL}.content.scrollToItem({PANEL}.content.{place})")
        explorer = page.locator(".vega-embed:has(select)")
        for column, tick in {"species": "Gentoo", "flipper_length_mm": "200"}.items():
            explorer.locator("select").select_option(label=column)
            expect(explorer.locator(".role-axis-label").get_by_text(tick, exact=True)).to_be_visible()
        explorer.locator(".mark-symbol path:visible").nth(-8).hover(force=True)
        expect(page.locator("#vg-tooltip-element")).to_contain_text("Prediction")

        run_command(page, "apputils:change-theme", theme="JupyterLab Dark")
        expect(explorer.locator(".role-axis-label text").first).to_have_css(
            "fill", re.compile(r"\(255, 255, 255")
        )
