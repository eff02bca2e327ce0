"""A newcomer's first minutes: `tilekit lab` with no settings, in a small window."""

import pytest

from tests.browser.lab import Notebook, running_lab, watched_page
from tilekit.gpu import device

pytestmark = pytest.mark.browser


def run_next_cell(notebook):
    notebook.command("notebook:run-cell-and-select-next")


def test_an_explorer_stays_live_when_one_cell_is_run_saved_and_reloaded(browser, tmp_path):
    with running_lab(browser, first_start=True) as lab:
        notebook = Notebook(*watched_page(browser, 1280, 720))
        page = notebook.page
        page.goto(f"{lab.address}/?token={lab.token}")
        notebook.wait_for_kernel()
        assert page.url.endswith("00_start_here.ipynb")
        run_next_cell(notebook)  # the title
        run_next_cell(notebook)
        notebook.explorer()
        assert not page.locator(".Toastify__toast").count()

        notebook.reload()
        shown = notebook.explorer()
        with shown.redrawing():
            shown.type("length", "500")
        assert "4 elements" in shown.node.inner_text()
        origin = f"{device.name()}, agrees with the model" if device.available() else "NumPy model"
        assert shown.text("badge") == origin
        page.screenshot(path=tmp_path / "reloaded.png")

        count = notebook.call("() => jupyterapp.shell.currentWidget.content.widgets.length")
        notebook.call("() => { jupyterapp.shell.currentWidget.content.activeCellIndex = 2 }")
        for _ in range(2, count):
            run_next_cell(notebook)
        assert not page.locator(".jp-OutputArea-output[data-mime-type$='stderr']").count()
        assert notebook.python("print(sum(isinstance(x, str) for x in Out.values()))") == "1"
        page.close()
