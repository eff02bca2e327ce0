"""No control loses or contradicts a setting: laws over every explorer, then single cases."""

import re

import pytest

import tilekit as tk
from tests.browser.explorers import EXPLORERS, opened
from tests.ops.gemm.cases import first_example
from tests.views.examples import ROWS, line
from tilekit_widgets import explore
from tilekit_widgets.controls import Choice, Control, Slider, Text, Toggle
from tilekit_widgets.tma_presets import HEADS, SMALL, SQUARE

every_explorer = pytest.mark.parametrize("name", [name for name in EXPLORERS if name != "probe"])
WGMMA = "SM90_64x32x16_F32F16F16_SS"


def settings(explorer, *kinds):
    shown = (c for c in explorer.controls_by_name.values() if c.applies(explorer.values))
    return [c for c in shown if isinstance(c, kinds) and not c.view and not c.loads]


def shown(explorer):
    return {c.name: c.value for c in settings(explorer, Control) if not c.is_derived}


def starts(explorer):
    """The explorer on its first subject, and on its first and last example."""
    presets = list(explorer.presets().values())
    for subject in [explorer.start, *presets[:1], *presets[-1:]]:
        explorer.load(subject)
        yield subject


def other_values(control):
    if isinstance(control, Toggle):
        return [not control.value]
    values = [value for _, value in control.options if value != control.value]
    return values if len(values) < 5 else [values[0], values[len(values) // 2], values[-1]]


def assert_controls_are_the_subject(explorer):
    assert explorer.build(explorer.values) == explorer.subject
    described = {c.name: c for c in explorer.controls(explorer.subject) if isinstance(c, Control)}
    modes = settings(explorer, Choice, Toggle)
    if all(mode.value == described[mode.name].initial for mode in modes):
        for slider in settings(explorer, Slider):
            assert slider.is_derived or slider.value == described[slider.name].initial, slider.name


@pytest.mark.slow
@every_explorer
def test_a_choice_says_what_else_it_changed_and_going_back_undoes_it(name):
    explorer = opened(name)
    for _ in starts(explorer):
        for control in settings(explorer, Choice, Toggle):
            for value in other_values(control):
                before, subject = shown(explorer), explorer.build(explorer.values)
                explorer.set(**{control.name: value})
                for other, now in shown(explorer).items():
                    if other != control.name and now != before.get(other, now):
                        assert f"{explorer.controls_by_name[other].label} from" in explorer.notice
                if not explorer.error:
                    assert_controls_are_the_subject(explorer)
                explorer.set(**{control.name: before[control.name]})
                assert (explorer.error, shown(explorer)) == (None, before), (control.name, value)
                assert explorer.subject == subject, (control.name, value)


@pytest.mark.slow
@every_explorer
def test_a_tour_of_a_choice_ends_where_it_began(name):
    explorer = opened(name)
    for _ in starts(explorer):
        # A unit reads the same numbers anew, so a tour of the units moves the tile.
        for control in (c for c in settings(explorer, Choice) if c.name != "unit"):
            before, subject = shown(explorer), explorer.build(explorer.values)
            for value in [*other_values(control), control.value]:
                explorer.set(**{control.name: value})
            assert (explorer.error, shown(explorer)) == (None, before), control.name
            assert explorer.subject == subject, control.name


@pytest.mark.slow
@every_explorer
def test_a_slider_that_is_dragged_away_and_back_changes_nothing(name):
    explorer = opened(name)
    for _ in starts(explorer):
        for slider in (s for s in settings(explorer, Slider) if not s.is_derived):
            before = shown(explorer)
            for value in (slider.low, slider.high, slider.value):
                explorer.set(**{slider.name: value})
            assert (explorer.error, shown(explorer)) == (None, before), slider.name


@pytest.mark.slow
@every_explorer
def test_an_error_names_the_control_that_was_typed_in(name):
    explorer = opened(name)
    for subject in starts(explorer):
        for control in (c for c in settings(explorer, Text, Slider) if not c.wide):
            explorer.set(**{control.name: -1})
            assert control.is_derived or control.label in (explorer.error or control.label)
            explorer.load(subject)


@pytest.mark.slow
@every_explorer
def test_a_slider_shows_what_is_used_or_is_refused_by_its_label(name):
    explorer = opened(name)
    labels = {control.label for control in explorer.controls_by_name.values()}
    for subject in starts(explorer):
        for slider in settings(explorer, Slider):
            for value in (slider.high, -3):
                explorer.set(**{slider.name: value})
                if explorer.error:
                    named = re.findall(r"^(\S+) must be", explorer.error, re.MULTILINE)
                    assert {word for word in named if re.search(r"[_[]", word)} <= labels
                else:
                    assert_controls_are_the_subject(explorer)
            explorer.load(subject)


def test_a_copy_keeps_its_matrix_as_a_layout_and_back():
    explorer = explore(tk.Copy((45, 60), (32, 32), ROWS))
    explorer.set(rows=100, columns=70, src_order="column-major", src_pad=4)
    explorer.set(src_order="a layout")
    assert (explorer.subject.shape, explorer.values.src) == ((100, 70), "(100,70):(1,104)")
    explorer.set(src="(20,30):(32,1)")
    explorer.set(src_order="row-major")
    assert str(explorer.subject.src) == "(20,30):(32,1)"


@pytest.mark.parametrize("rank", [2, 3])
def test_a_change_of_rank_keeps_the_type_the_predicate_and_the_threads(rank):
    copy = tk.TiledCopy("64:1", "4:1", "float32", 128)
    explorer = explore(tk.Copy((1000,), (512,), copy, "vector_all", "zero_fill", dst_offset=4))
    explorer.set(rank=rank)
    spec = explorer.subject
    assert (len(spec.shape), spec.predicate, spec.on_false) == (rank, "vector_all", "zero_fill")
    assert (spec.copy.dtype, spec.copy.vector_bits, spec.dst_offset) == ("float32", 128, 4)
    assert (spec.copy.num_threads, spec.copy.num_values, spec.num_steps) == (64, 4, 2)


def test_a_change_of_rank_brings_no_fault_of_its_own():
    explorer = opened("copy")
    explorer.set(rank=2)
    assert not explorer.picture.findings.errors


def test_a_tile_keeps_its_padding_and_its_pattern_through_each_mode():
    explorer = explore(tk.SharedTile("(64,64):(64,1)", "float16", "rows.128", "ldmatrix.x4"))
    explorer.set(padding=8)
    padded = explorer.subject
    explorer.set(order="as text")
    assert explorer.subject == padded
    explorer.set(memory="global")
    assert explorer.notice == "Changed to suit: read from ldmatrix.x4 to rows.128."
    explorer.set(text="(32,64):(80,1)")
    explorer.set(memory="shared", order="row-major")
    assert (explorer.values.padding, explorer.subject.read) == (16, "ldmatrix.x4")


def test_a_tma_slider_shows_the_rows_that_its_block_gets_and_the_last_block_is_named():
    explorer = explore(tk.TmaCopy(SQUARE, (40, 12, 12)))
    explorer.set(rows1=50)
    assert (explorer.values.rows1, explorer.subject.rows) == (24, (40, 24, 0))
    assert "block 1 from 50 to 24" in explorer.notice
    explorer.set(rows1=4)
    texts = [getattr(item.widget, "value", None) for item in explorer._column.items]
    assert "block 2 takes the other 20" in texts
    explorer.set(split="typed")
    assert explorer.subject.rows == (40, 4, 20)


@pytest.mark.parametrize("view", ["whole tensor", "CuTe tile", "multicast"])
def test_another_tma_view_keeps_the_map(view):
    m = tk.TensorMap("float32", (48, 40), (208,), (16, 8))
    explorer = explore(tk.TmaBox(m))
    explorer.set(view=view)
    kept = explorer.subject.m
    assert (kept.dtype, kept.dims, kept.strides, kept.box) == (m.dtype, m.dims, m.strides, m.box)


def test_a_typed_cute_tile_becomes_the_map_of_the_next_view_and_comes_back():
    explorer = opened("tma")
    explorer.set(view="CuTe tile")
    explorer.set(layout="(256,128):(1,256)", tile="32, 16")
    tile = explorer.subject
    explorer.set(view="one box")
    assert (explorer.subject.m.dims, explorer.subject.m.box) == ((256, 128), (32, 16))
    explorer.set(view="CuTe tile")
    assert explorer.subject == tile


@pytest.mark.parametrize("move", [{"box0": 64}, {"dim0": 104}])
def test_a_map_that_changed_brings_back_no_part_of_its_cute_tile(move):
    explorer = explore(tk.TmaTile("(128,256):(256,1)", (32, 16)))
    explorer.set(view="one box")
    explorer.set(**move)
    m = explorer.subject.m
    explorer.set(view="CuTe tile")
    assert explorer.subject.m == m


def test_a_tile_of_two_boxes_outlasts_another_view():
    explorer = explore(HEADS)
    explorer.set(view="one box")
    explorer.set(op="store")
    explorer.set(view="CuTe tile")
    assert explorer.subject == HEADS


def test_a_tma_view_that_cannot_keep_the_map_gives_it_back():
    explorer = explore(tk.TmaBox(SMALL, (12, 8)))
    explorer.set(view="im2col")
    assert "rank from 2 to 4" in explorer.notice
    explorer.set(view="one box")
    assert explorer.subject == tk.TmaBox(SMALL, (12, 8))


def test_a_wgmma_atom_clears_what_stands_in_its_way_and_says_so():
    explorer = explore(first_example())
    explorer.set(atom=WGMMA)
    assert (explorer.error, explorer.subject.mma.atom) == (None, WGMMA)
    assert "permute from 32, 32, 16 to blank" in explorer.notice
    assert explorer.subject.mask == first_example().mask
    explorer.set(k=32)
    assert explorer.notice == ""


def test_a_choice_adapts_others_while_an_error_shows_but_not_to_hide_that_error():
    explorer = explore(first_example())
    explorer.set(smem="(8,32):(32,")
    explorer.set(predicated=False)
    assert (explorer.values.smem, bool(explorer.error)) == ("(8,32):(32,", True)
    explorer.load(first_example())
    explorer.set(atoms="4, 1, 1")
    assert explorer.error
    explorer.set(atom=WGMMA)
    assert (explorer.error, explorer.subject.mma.atom) == (None, WGMMA)


def test_what_is_set_together_with_a_choice_does_not_give_way():
    explorer = explore(first_example())
    explorer.set(atom=WGMMA, tile="16, 16, 16")
    assert "multiple" in explorer.error
    assert explorer.values.atoms == "2, 2, 1"


def test_sizes_outlast_an_edit_but_not_the_next_paste():
    explorer = explore("using L = Layout<Shape<Int<kRows>, _8>>;")
    explorer.set(sizes="kRows=32")
    explorer.set(text="using L = Layout<Shape<Int<kRows>, _16>>;")
    assert explorer.explanation.section(None).value.shape == (32, 16)
    explorer.set(text="constexpr int kRows = 64;\nusing L = Layout<Shape<Int<kRows>, _16>>;")
    assert explorer.explanation.section(None).value.shape == (64, 16)
    assert "values from kRows=32 to blank" in explorer.notice


@pytest.mark.parametrize(
    ("added", "left"),
    [
        ("// kRows = 5", "kRows=32, n=(2, 4)"),
        ("constexpr int kRows{128};", "n=(2, 4)"),
        ("#define n 3", "kRows=32"),
    ],
)
def test_a_new_definition_clears_its_own_value_alone(added, left):
    text = "using L = Layout<Shape<Int<kRows>, _64>, Stride<_64, _1>>;"
    explorer = explore(text, sizes="kRows=32, n=(2, 4)")
    explorer.set(text=f"{added}\n{text}")
    assert explorer.values.sizes == left


def test_values_outlast_a_deleted_line_and_come_back_with_their_text():
    lines = [
        "__global__ void k(float* y, const float* x) {",
        "  __shared__ float t[kRows][33];",
        "  t[threadIdx.y][threadIdx.x] = x[threadIdx.y * 32 + threadIdx.x];",
        "  __syncthreads();",
        "  y[threadIdx.y * 32 + threadIdx.x] = t[threadIdx.x][threadIdx.y];",
        "}",
    ]
    explorer, sizes = explore("\n".join(lines)), "kRows=32, block=(32,32)"
    explorer.set(sizes=sizes)
    racy = "\n".join(lines[:3] + lines[4:])
    explorer.set(text=racy)
    assert explorer.values.sizes == sizes
    explorer.set(text="nothing that can be read")
    assert explorer.values.sizes == ""
    explorer.set(text=racy)
    assert (explorer.error, explorer.values.sizes) == (None, sizes)


def test_a_unit_does_not_bring_back_an_offset_that_another_mode_has_outdated():
    explorer = opened("accumulator")
    for move in ({"unit": "bytes"}, {"unit": "tiles"}, {"intended": "the same"}, {"unit": "bytes"}):
        explorer.set(**move)
    assert (explorer.subject.offset, explorer.subject.corner) == (4128, (16, 8))


def test_the_intended_tile_stays_when_the_offset_is_counted_in_bytes():
    explorer = explore(tk.AccumulatorTile((64, 64), (16, 8), (1, 1), "elements", "tiles"))
    explorer.set(unit="bytes")
    assert (explorer.subject.corner, explorer.subject.intended_corner) == ((1, 1), (16, 8))
    assert explorer.picture.findings[0].fix == "Pass 4128 bytes."
    explorer.set(bytes=4128)
    assert (explorer.subject.start_elems, list(explorer.picture.findings)) == (1032, [])
    assert explore(explorer.token()).subject == explorer.subject


@pytest.mark.parametrize("unit", ["tiles", "elements", "bytes"])
def test_no_change_of_unit_moves_an_intended_tile(unit):
    explorer = opened("accumulator")
    for spec in (spec for spec in explorer.presets().values() if spec.intended_unit):
        explorer.load(spec)
        explorer.set(unit=unit)
        assert (explorer.subject.unit, explorer.error) == (unit, None)
        assert explorer.subject.intended_corner == spec.intended_corner


@pytest.mark.parametrize(
    ("name", "slider", "text", "spelled"),
    [
        ("copy", "tile_0", "tile", "6144"),
        ("gemm", "tile_n", "tile", "64, 48, 32"),
        ("accumulator", "tile_m", "tile", "24, 8"),
        ("tiled_copy", "shape_1", "shape", "8, 32"),
        ("tiled_mma", "shape_k", "shape", "16, 8, 32"),
    ],
)
def test_a_tile_slider_steps_to_the_next_legal_tile_and_follows_the_text(
    name, slider, text, spelled
):
    explorer = opened(name)
    control, first = explorer.controls_by_name[slider], getattr(explorer.values, text)
    extent = control.value
    control.slider.value += control.slider.step
    assert (explorer.error, getattr(explorer.values, text)) == (None, spelled)
    explorer.set(**{text: first})
    assert control.slider.value == extent


def test_a_tile_slider_gives_a_first_value():
    assert explore(tk.MaskedGemm((8, 8, 8)), tile_k=64).subject.tile == (32, 32, 64)


def test_a_huge_number_leaves_its_slider_as_fine_as_before():
    length = explore(line(4090)).controls_by_name["length"]
    home = length.slider.min, length.slider.max
    length.input.value = 10**6
    assert length.slider.max - length.slider.min == home[1] - home[0]
    assert length.slider.min < length.slider.value == 10**6 < length.slider.max
    length.input.value = 16
    assert (length.slider.min, length.slider.max) == home


def test_errors_use_the_labels_and_code_says_that_it_is_of_the_last_valid_setting():
    explorer = explore(first_example())
    good = explorer.code()
    explorer.set(m=0)
    assert explorer.error == "M must be at least 1, but is 0."
    warning, code = explorer.code().split("\n", 1)
    assert (warning.startswith("# The controls hold an invalid"), code) == (True, good)


@pytest.mark.parametrize("length", [100, 4000, 5000, 70_000])
def test_a_zoom_on_a_vector_keeps_its_elements_when_it_folds_anew(length):
    explorer = explore(tk.Copy((1000,), (1024,)))
    explorer.zoom("dst", ((2, 3), (8, 16)))  # rows of 32, so elements 72 to 79
    explorer.set(length=length)
    (grid,) = explorer.canvas.scene.grids
    (top, bottom), (left, right) = grid.window
    held = [grid.plane.coord(r, c)[0] for r in range(top, bottom) for c in range(left, right)]
    assert held == list(range(72, 80))
