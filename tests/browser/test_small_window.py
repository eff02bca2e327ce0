"""Explorers and figures in a window of 1280×720, and in a notebook whose kernel is gone."""

from pathlib import Path

import pytest

from tests.browser.explorers import EXPLORERS

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[2]
SCREENSHOTS = ROOT / "screenshots"
SMALL = {"width": 1280, "height": 720}
CELL_TYPE = "() => jupyterapp.shell.currentWidget.content.activeCell.model.type"
SPOILED = "explore(tk.MaskedGemm((50, 27, 64), (32, 32, 32), predicated=False))"
MISREAD = """from tests.probe.flow import planted
explore(planted.product("NO_SWIZZLE", True))"""


def scroll_to_top(shown):
    shown.node.evaluate("(node) => node.closest('.jp-Cell').scrollIntoView({ block: 'start' })")


def test_the_verdict_an_answer_and_an_error_are_in_view(lab):
    notebook = lab.open([SPOILED, EXPLORERS["banks"]], **SMALL)
    for number, panel, slider, error in [(0, "C", "m", "M must"), (1, "read", "rows", "rows must")]:
        shown = notebook.explorer(number)
        scroll_to_top(shown)
        assert shown.in_view("verdict")
        assert shown.in_view("stage")
        shown.click(panel, 0.2, 0.05)
        assert shown.in_view("selection")
        notebook.page.screenshot(path=SCREENSHOTS / f"small-{number}.png")
        shown.type(slider, 0)
        shown.control("instruction" if number else "step").scroll_into_view_if_needed()
        notebook.page.mouse.wheel(0, 150)
        notebook.page.wait_for_timeout(300)
        notebook.page.screenshot(path=SCREENSHOTS / f"small-{number}-error.png")
        assert error in shown.text("alert")
        assert shown.in_view("alert")

    shown.node.get_by_role("button", name="Python").click()
    assert "invalid setting" in shown.node.locator(".tk-share pre:visible").inner_text()
    shown.control("memory").locator("select").focus()
    notebook.page.keyboard.press("m")
    assert notebook.call(CELL_TYPE) == "code"
    assert notebook.errors == []


def test_a_buttons_message_and_a_clicks_answer_are_both_in_view(lab):
    notebook = lab.open([EXPLORERS["banks"]], **SMALL)
    shown = notebook.explorer()
    with shown.redrawing():
        shown.node.get_by_role("button", name="Use the best layout").click()
    scroll_to_top(shown)
    shown.click("read", 0.2, 0.05)
    notebook.page.screenshot(path=SCREENSHOTS / "small-message.png")
    assert shown.text("message").startswith("The best of")
    assert shown.in_view("message")
    assert shown.in_view("selection")


def test_a_wrong_element_and_its_sources_share_the_screen(lab):
    notebook = lab.open([f"import sys; sys.path.append({str(ROOT)!r})", MISREAD], **SMALL)
    shown = notebook.explorer()
    shown.click("c", 0.2, 0.55)
    shown.node.evaluate("(node) => node.scrollIntoView({ block: 'start' })")
    notebook.page.screenshot(path=SCREENSHOTS / "small-sources.png")
    assert "multiplied out of order" in shown.text("selection")
    assert not shown.control("source").is_visible()
    for name in "cab":
        assert shown.in_view(f"panel[data-name='{name}'] .tk-panel-head")
    shown.unfold()
    shown.control("source").wait_for()


def test_a_figure_does_not_jump_and_an_explorer_outlasts_its_kernel_as_a_picture(lab):
    notebook = lab.open([EXPLORERS["copy"], SPOILED.replace("explore", "tk.show")], **SMALL)
    page, still = notebook.page, notebook.page.locator(".tk-still")
    scroll_to_top(notebook.explorer())
    assert notebook.explorer().in_view("stage")
    assert not still.is_visible()
    page.screenshot(path=SCREENSHOTS / "small-copy.png")

    image = page.locator(".plot-img")
    image.scroll_into_view_if_needed()
    before = image.bounding_box()
    page.screenshot(path=SCREENSHOTS / "figure-still.png")
    page.mouse.move(before["x"] + 50, max(before["y"], 0) + 200)
    image.wait_for(state="hidden")
    after = page.locator(".jp-RenderedPlotly .main-svg").first.bounding_box()
    page.screenshot(path=SCREENSHOTS / "figure-live.png")
    assert before["width"] == 760
    assert after == pytest.approx(before, abs=2)

    notebook.call("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    for _ in ("as the page stands", "after a reload"):
        still.wait_for()
        still.scroll_into_view_if_needed()
        page.screenshot(path=SCREENSHOTS / "kernel-gone.png")
        assert still.bounding_box()["height"] > 300
        assert page.locator(".jupyter-widgets:visible").count() == 0
        assert "model not found" not in page.locator(".jp-Notebook").inner_text()
        notebook.reload()
    notebook.run_all()
    notebook.explorer().type("length", 16)
    assert not still.is_visible()
    notebook.call("() => jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    still.wait_for()
    assert page.locator(".jupyter-widgets:visible").count() == 0
