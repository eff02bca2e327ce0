"""The line above a picture, spoiled outputs, and what stills and figures keep of a view."""

import base64
import contextlib
import dataclasses
import io

import numpy as np
import pytest
from PIL import Image

import tilekit as tk
from tests.views.examples import line, matrix
from tilekit.core.discovery import import_all
from tilekit.core.findings import Finding
from tilekit.core.trace import Origin
from tilekit.gpu import backend
from tilekit.gpu.dispatch import launcher_of
from tilekit.views import Picture, palette
from tilekit.views.panels.gemm import SPOILED
from tilekit.views.render.arrange import arrange, fitting_labels
from tilekit.views.subjects import picture, scene
from tilekit.views.verdict import verdict


def seen(subject, **options):
    return scene(subject, {"backend": "numpy", **options})


@pytest.mark.parametrize(
    ("length", "text"),
    [
        (4088, "Exact: 4088 elements, each copied once; thread 255 is masked in step 1."),
        (4096, "Exact: 4096 elements, each copied once."),
        (4000, "Exact: 4000 elements, each copied once; threads 244 to 255 are masked in step 1."),
        (
            300,
            "Exact: 300 elements, each copied once; threads 37 to 255 are masked in step 0,"
            " and more after that.",
        ),
        (8184, "Exact: 8184 elements, each copied once; thread 255 is masked in block 1, step 1."),
    ],
)
def test_a_clean_copy_says_who_is_masked(length, text):
    assert seen(line(length)).verdict == ("clean", text)


def test_a_picture_with_no_finding_leads_with_its_first_fact():
    drawn = scene(tk.explain("zipped_divide((8,12):(1,8), (4,3))"), {})
    assert drawn.verdict.text.startswith("It maps the 96")


def test_a_fault_on_both_sides_is_shown_once_and_leads():
    drawn = seen(line(4090, "vector_first"))
    assert {f.tensor for f in drawn.picture.findings.errors} == {"src", "dst"}
    (fault,) = (f for f in drawn.findings if f.kind == "out_of_bounds")
    assert fault.message.endswith("The same holds for src.")
    assert drawn.verdict.tone == "error"
    assert drawn.verdict.text.startswith("6 elements of dst are written out of bounds")


def test_faults_that_differ_between_the_sides_are_both_shown():
    spec = dataclasses.replace(matrix(45, 56), predicate="none", src="(45,56):(1,45)")
    tensors = [f.tensor for f in seen(spec).findings if f.kind == "out_of_bounds"]
    assert sorted(tensors) == ["dst", "src"]


@pytest.mark.parametrize("spec", [matrix(64, 64), tk.MaskedGemm((64, 64, 32))], ids=repr)
def test_a_trace_of_some_blocks_is_never_clean(spec):
    assert seen(spec).verdict.tone == "clean"
    assert seen(spec, blocks=[0]).verdict.tone == "unchecked"


def test_neither_an_unchecked_finding_nor_a_gpu_that_differs_is_clean():
    gap = Finding("unsupported", "info", "Line 3 was skipped.")
    assert verdict(Picture("", [], [gap], summary="Fine.")).tone == "unchecked"
    differs = Origin("Some GPU", agrees=False)
    assert verdict(Picture("", [], origin=differs, summary="Fine.")).tone == "error"


def test_the_outputs_that_overruns_land_on_are_drawn_and_named_as_spoiled():
    drawn = picture(tk.MaskedGemm((50, 27, 64), (32, 32, 32), predicated=False), backend="numpy")
    panel = drawn.grids["C"]
    spoiled = panel.paint(((0, 50), (0, 27)), False).colors == panel.swatches.index(SPOILED)
    expected = np.zeros((50, 27), bool)
    expected[1:, :5] = True  # columns 27 to 31 of each row wrap onto the next
    np.testing.assert_array_equal(spoiled, expected)
    assert drawn.select("C", (3, 2)).text.startswith("Spoiled: thread")
    assert "stores C(2, 29)" in drawn.select("C", (3, 2)).text
    assert "spoiled" in panel.describe((3, 2))
    assert "Spoiled" not in drawn.select("C", (3, 5)).text


@pytest.mark.parametrize("view", ["owners", "values"])
def test_a_click_on_an_output_that_lacks_its_zero_fill_says_so(view):
    drawn = picture(tk.MaskedGemm((24, 24, 20), zero_fill=False), view=view, backend="numpy")
    assert drawn.select("C", (3, 2)).text.startswith("Spoiled: data from past K = 20")


def test_a_zoomed_panel_keeps_its_size_and_labels_in_a_still():
    drawn = seen(tk.MaskedGemm((128, 128, 128)), window={"C": ((0, 8), (0, 8))})
    place = next(place for place in arrange(drawn, 724)[0] if place.tile.panel.name == "C")
    assert place.width > 250
    assert len(fitting_labels(place.tile, place.width / 8, place.height / 8)[0]) == 64


def test_threads_with_three_digits_are_labelled_whenever_the_others_are():
    (grid,) = seen(matrix(32, 32), side="dst").grids
    counts = {len(fitting_labels(grid, px / 8, 12)[0]) for px in range(8, 80)}
    assert counts == {0, 128}


def test_the_picture_that_stands_for_a_figure_has_its_size():
    figure = tk.show(line(4090, "vector_first"), backend="numpy")
    png = base64.b64decode(figure._repr_mimebundle_()["image/png"])
    assert Image.open(io.BytesIO(png)).size == (figure.layout.width, figure.layout.height)


def test_a_sweep_keeps_its_axis_names_and_says_that_it_is_recorded():
    sweep = tk.load_recording("copy_sweep")
    layout = tk.show(sweep).layout
    assert f"Recorded on {sweep.device}" in layout.title.text
    assert any(all(name in note.text for name in sweep.names) for note in layout.annotations)
    assert picture(dataclasses.replace(sweep)).origin == f"measured on {sweep.device}"


def test_the_badge_of_a_gpus_tma_trace_says_that_it_is_emulated(monkeypatch):
    spec = tk.TmaBox(tk.TensorMap("float16", (64, 64), (128,), (64, 32)))
    import_all("tilekit.gpu.tma")
    launcher = launcher_of(spec)._replace(record=lambda spec, blocks: spec.model(blocks))
    monkeypatch.setattr(backend, "launcher", lambda _: launcher)
    monkeypatch.setattr(backend.device, "session", contextlib.nullcontext)
    monkeypatch.setattr(backend.device, "name", lambda: "Some GPU")
    origin = picture(spec, backend="gpu").origin
    assert str(origin) == "Some GPU, agrees with the model (TMA emulated by threads)"


def test_the_intended_frame_is_not_blue_like_the_missed_cells_in_it():
    drawn = picture(tk.AccumulatorTile((64, 64), (16, 8), (1, 1), "elements", "tiles"))
    actual, intended = drawn.grids["dst"].outlines
    _, green, blue, _ = palette.rgba(intended.shade)
    assert green > blue
    assert intended.shade != actual.shade
