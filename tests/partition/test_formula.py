"""Index formulas, written and checked."""

import numpy as np
import pytest

import tilekit as tk
from tests.partition.recorded import build, parts
from tests.recorded import rows

ATOM = "SM80_16x8x16_F32F16F16F32_TN"
RIGHT = "row = lane / 4 + 8 * (v / 2); col = 2 * (lane % 4) + v % 2"


def run_python(formula, tid, v, **names):
    names.update(tid=tid, v=v)
    exec(formula, {}, names)
    return names


@pytest.mark.parametrize("row", rows("cute_partitions.jsonl"), ids=lambda row: row["kind"])
def test_the_written_formula_gives_cutes_coordinates(row):
    tiled = build(row)
    for part, shape in parts(row).items():
        threads, values = np.array(row[part]["threads"]), np.array(row[part]["values"])
        formula = tk.index_formula(tiled, part, shape, language="python")
        names = run_python(formula, np.arange(len(threads))[:, None], np.arange(len(values)))
        for axis, name in enumerate(("row", "col")):
            assert (names[name] == threads[:, None, axis] + values[:, axis]).all()


@pytest.mark.parametrize("language", ["c", "python"])
@pytest.mark.parametrize(
    "subject",
    [
        tk.TiledMMA(ATOM, "(2,3,1):(3,1,0)", (32, 48, 16)),
        tk.TiledMMA("SM70_8x8x4_F32F16F16F32_NT", (1, 2)),
        tk.TiledCopy("(12,8):(8,1)", (2, 4)),
        tk.TiledCopy(256, 8),
        tk.TiledCopy((3, 4, 5), (2, 1, 2)),
        tk.wmma_coords((8, 32, 16), "matrix_a", "float16"),
    ],
)
def test_the_written_formula_passes_the_check(subject, language):
    check = tk.check_formula(subject, tk.index_formula(subject, language=language))
    assert [finding.kind for finding in check.findings] == ["formula_right"]
    if isinstance(subject, np.ndarray):
        assert np.array_equal(check.got, subject)


def test_the_formula_of_an_accumulator_reads_as_people_write_it():
    assert tk.index_formula(ATOM).splitlines()[1:] == [
        "int lane = tid % 32;",
        "int row = lane / 4 + 8 * (v / 2);",
        "int col = 2 * (lane % 4) + v % 2;",
    ]


def test_bounds_give_the_global_coordinate_and_its_test():
    gemm = tk.MaskedGemm((40, 20, 16), (32, 16, 16), tk.TiledMMA(ATOM, (2, 1, 1)))
    formula = tk.index_formula(gemm, language="python")
    cells = [
        (names["global_row"], names["global_col"])
        for x, y, tid, v in np.ndindex(2, 2, 64, 8)
        if (names := run_python(formula, tid, v, block_x=x, block_y=y, M=40, N=20))["inside"]
    ]
    assert sorted(cells) == list(np.ndindex(40, 20))
    assert "bool inside = global_row < M && global_col < N;" in tk.index_formula(gemm)


@pytest.mark.parametrize(
    "formula",
    [
        RIGHT,
        f"```cpp\n{RIGHT}\n```",
        "groupID = %laneid >> 2\nrow = groupID + 8 * (i / 2)\ncol = %laneid % 4 * 2 + (i & 0x1)",
        "row = (unsigned int)lane / 4 + static_cast<int>(v) / 2 * 8; col = lane % 4 * 2 + v % 2",
        "row = lane; row /= 4; row |= v / 2 << 3; col = lane; col %= 4; col <<= 1; col += v & 1",
        "row, col = (lane // 4 + 8 * (v // 2), 2 * (lane % 4) + (v % 2))",
        "row = lane // 4 + 8 * (v // 2)  # the group\r\ncol = lane % 4 * 2 + (v & 1)",
        "row, col = (lane >> 2) + (8 if v > 1 else 0), (lane & 3) * 2 + v % 2",
        "\ufeff// the manual's\nconst int g = threadIdx.x % warpSize >> 2, q = lane % 4; // quad\n"
        "int row = i < 2 ? g\n\t: g + 8; /* rows */ unsigned\u00a0col = q * 2;\ncol += i & 0x1;",
        "row = lane / 4 + 8 * (v / 2) // two rows each\ncolumn = 2 * (lane % 4) + v % 2",
    ],
)
def test_spellings(formula):
    assert [f.kind for f in tk.check_formula(ATOM, formula).findings] == ["formula_right"]


@pytest.mark.parametrize(
    ("subject", "formula", "first", "hint"),
    [
        (ATOM, "row = lane / 4 + 8 * (v % 2); col = 2 * (lane % 4) + v / 2", (0, 1), "value_order"),
        (ATOM, "col = lane / 4 + 8 * (v / 2); row = 2 * (lane % 4) + v % 2", (0, 1), "swapped"),
        (ATOM, "row = lane + 8 * (v / 2)", (1, 0), "out_of_bounds"),
        (tk.TiledMMA(ATOM, (2, 1, 1)), RIGHT, (32, 0), "warp_offset"),
    ],
)
def test_a_wrong_formula_is_told_where_and_how(subject, formula, first, hint):
    check = tk.check_formula(subject, formula)
    assert (check.ok, check.first) == (False, first)
    assert hint in [finding.kind for finding in check.findings]
    assert check.findings[0].fix.startswith("Write row = lane / 4")
    assert eval(repr(check), {"FormulaCheck": tk.FormulaCheck, "TiledMMA": tk.TiledMMA}) == check


def test_an_axis_left_out_is_not_passed_in_silence():
    check = tk.check_formula(ATOM, "row = lane / 4 + 8 * (v / 2)")
    assert check.findings[0].kind == "not_checked"


@pytest.mark.parametrize(
    ("subject", "formula", "message"),
    [
        (ATOM, "lane / 4", "list of assignments"),
        (ATOM, "x = lane", "must assign row or col"),
        (ATOM, "row = lame / 4", "lame"),
        (ATOM, "row = __import__('os')", "formula for row"),
        (ATOM, "row = lane / v", "division by zero"),
        (ATOM, "row = 1;" * 1000, "at most 4000 characters"),
        (ATOM, None, "is text"),
        (np.arange(8).reshape(2, 2, 2), RIGHT, "no layout's"),
        (3, RIGHT, "threads is a TiledMMA"),
    ],
)
def test_bad_input(subject, formula, message):
    with pytest.raises(tk.SpecError, match=message):
        tk.check_formula(subject, formula)


COL = "col = 2 * (lane % 4) + v % 2"


@pytest.mark.parametrize(
    ("row", "ok", "language", "warned"),
    [
        ("row = (lane >> 2) + 8 * (v & 2 == 2);", False, "C", True),
        ("int g = lane >> 2; row = g + 8 * (v & 2 == 2);", False, "C", True),
        ("row = (lane >> 2) + 8 * (v & 2 == 2)", True, "Python", True),
        ("row = lane // 4 + 8 * (v & 2 == 2);", True, "Python", False),
        ("row = (lane >> 2) + 8 * ((v & 2) == 2);", True, "C", False),
        ("row = (lane >> 2) + 4 * (bool)(v & 2);", False, "C", False),
        ("bool hi = v & 2; int row = lane / 4 + 8 * hi;", True, "C", False),
        ("const bool lo = 0, hi = v & 2; row = lane / 4 + 4 * hi;", False, "C", False),
        ("bool hi = 0; hi += v & 2; row = lane / 4 + 8 * hi;", True, "C", False),
        ("uint8_t g = 256 + lane / 4; row = g + 8 * (v / 2);", True, "C", False),
        ("a, b = v // 2, lane // 4\na, b = b, a\nrow = a + 8 * b", True, "Python", False),
    ],
)
def test_a_formula_means_what_its_language_says(row, ok, language, warned):
    check = tk.check_formula(ATOM, f"{row}\n{COL}")
    assert check.ok == ok
    assert f"read as {language}" in str(check)
    assert ("language" in [finding.kind for finding in check.findings]) == warned


def test_a_misspelt_axis_is_not_called_right():
    check = tk.check_formula(ATOM, RIGHT.replace("col", "cl"))
    assert not check.ok
    assert "Is cl meant to be col?" in str(check)
    assert "right" not in str(check)


@pytest.mark.parametrize("language", ["c", "python"])
def test_a_gemms_own_formula_is_checked_on_its_whole_tile(language):
    gemm = tk.MaskedGemm((64, 32, 64), (64, 32, 64))
    check = tk.check_formula(gemm, tk.index_formula(gemm, language=language))
    assert check.ok
    assert check.partition.shape == (64, 32)
    assert "global_row, global_col, inside" in str(check)


def test_an_unknown_name_that_an_axis_needs_is_refused():
    with pytest.raises(tk.SpecError, match=r"formula for g.*lame"):
        tk.check_formula(ATOM, "g = lame / 4; h = g; row = h")


@pytest.mark.parametrize(
    "write",
    [
        lambda: tk.to_cute("4:1", "int"),
        lambda: tk.to_cute("4:1", "Layout"),
        lambda: tk.to_cute(tk.Copy((8,)), "src"),
        lambda: tk.to_cute(tk.Copy((8,)), "Tensor"),
        lambda: tk.index_formula(ATOM, bounds=("row", "N")),
        lambda: tk.index_formula(ATOM, bounds=("M", "inside")),
        lambda: tk.index_formula(ATOM, bounds=("M", "lambda"), language="python"),
    ],
)
def test_generated_code_takes_no_keyword_and_shadows_nothing(write):
    with pytest.raises(tk.SpecError, match="Choose another"):
        write()


@pytest.mark.parametrize("name", ["copy", "tile", "tiled_copy"])
def test_a_function_may_have_a_name_that_does_no_harm(name):
    assert f"void {name}(" in tk.to_cute(tk.Copy((8,)), name)


@pytest.mark.parametrize(
    ("row", "of_lane_0"),  # as g++ computes it
    [
        ("lane/4 + 8*((v-2) >= 0u)", [8, 8, 8, 8]),
        ("lane/4 + 8*((threadIdx.x - 32) < 0)*(v/2)", [0, 0, 0, 0]),
        ("lane/4 + 8*((v<<30)>>31)", [0, 0, -8, -8]),
        ("lane/4 + 8*((v/2 << 31) / 2 < 0)", [0, 0, 8, 8]),
        ("lane/4 + 4*(1 and v&2)", [0, 0, 4, 4]),
        ("lane/4 + (v - 2u < 2 ? 8 : 0)", [0, 0, 8, 8]),
        ("lane/4 + 8*((int)(threadIdx.x - 32) < 0)*(v/2)", [0, 0, 8, 8]),
        ("lane/4 + ((0x80800000000ull >> 8 * (v + 2)) & 8)", [0, 0, 8, 8]),
    ],
)
def test_a_formula_in_c_has_cs_types(row, of_lane_0):
    check = tk.check_formula(ATOM, f"int row = {row}; int col = 2*(lane%4) + v%2;", "C")
    assert check.got[0, :, 0].tolist() == of_lane_0
    assert check.ok == (of_lane_0 == [0, 0, 8, 8])
