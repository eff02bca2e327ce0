"""tk.explain, the command and the workbench."""

import io
import sys

import pytest

import tilekit as tk
from tests.recorded import rows
from tilekit.cli import main
from tilekit_widgets import explore
from tilekit_widgets.workbench import Workbench

TILE = "sA: smem_ptr[16b](0x400) o (_64,_64):(_64,_1)"
FAULTY = "composition((6,6):(1,18), (4,2):(2,1))"


def meanings(explanation, token):
    return " | ".join(gloss.meaning for gloss in explanation.tokens if gloss.token == token)


def test_each_token_of_a_print_has_its_meaning():
    told = tk.explain("gmem_ptr[32b](0x10) o Sw<2,3,3> o _0 o ((_2,7),_5):((_1,_0),14)")
    assert "32-bit elements in global memory" in meanings(told, "gmem_ptr[32b](0x10)")
    assert "XOR bits 6 to 7 into bits 3 to 4" in meanings(told, "Sw<2,3,3>")
    assert meanings(told, "7") == "mode 0.1 has extent 7 (a run-time value)"
    assert meanings(told, "_1") == "mode 0.0 is contiguous (static)"
    assert "an offset" in meanings(told, "_0")
    assert "stays on the same element" in meanings(told, "_0")
    assert "adds 8 to axis 1" in meanings(tk.explain("(_2,_2):(_1@0,_8@1)"), "_8@1")
    assert "a multiple of 8" in meanings(tk.explain("(?{div=8},2):(2,1)"), "?{div=8}")


def test_a_notebook_gets_the_picture_and_the_text():
    explanation = tk.explain(FAULTY)
    bundle, _ = explanation._repr_mimebundle_()
    assert bundle["text/plain"] == str(explanation)
    assert bundle["image/png"]


def test_each_field_of_a_block_has_its_meaning():
    for row in rows("cute_partitions.jsonl")[::12]:
        labels = [line.split(":")[0].strip() for line in row["printed"].split("\n") if ":" in line]
        assert [gloss.token.split(":")[0] for gloss in tk.explain(row["printed"]).tokens] == labels


def test_an_operation_is_drawn_with_its_inputs_and_its_result():
    for row in rows("cute_algebra.jsonl")[::6]:
        explanation = tk.explain(row["op"], *row["args"])
        if row["result"] is not None:
            assert str(explanation.value) == row["result"]
            assert "result" in explanation.picture().grids
        assert row["op"] in str(explanation)


def test_a_divide_colours_each_cell_by_its_tile():
    panels = tk.explain("zipped_divide((4,4):(1,4), (2,2))").picture().grids
    colors = panels["A"].paint(panels["A"].box, far=False).colors
    assert (colors - colors[0, 0]).tolist() == [[0, 0, 2, 2]] * 2 + [[1, 1, 3, 3]] * 2


def test_a_wrong_composition_is_drawn_beside_the_right_values():
    panels = tk.explain("composition", "(4,6,8):(2,3,5)", "6:3").picture().grids
    got, wanted = (panels[name].fields(((0, 6),))["offset"] for name in ("result", "wanted"))
    assert (got.tolist(), wanted.tolist()) == ([0, 6, 3, 9, 6, 12], [0, 6, 7, 8, 9, 15])


@pytest.mark.parametrize(
    "text",
    [
        TILE,
        "(64,64):(1,64)",
        "tensor<64x64xf16, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1,"
        " order = [1, 0]}>>",
    ],
)
def test_a_tile_is_told_its_conflicts_and_their_fix(text):
    (finding,) = tk.explain(text).findings
    assert "32 wavefronts where 4 would do" in finding.message
    assert "Sw<3,3,3>" in finding.fix
    assert finding.severity == "info"  # the patterns are a guess


def test_patterns_that_are_given_or_pasted_are_no_guess():
    pasted = f"""{TILE}
        auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{{}});
        auto s2r = make_tiled_copy_A(Copy_Atom<SM75_U32x4_LDSM_N, half_t>{{}}, mma);"""
    for explanation in (tk.explain(TILE, read="ldmatrix.x4"), tk.explain(pasted)):
        (finding,) = [f for f in explanation.findings if f.kind == "bank_conflict"]
        assert finding.severity == "warning"


@pytest.mark.parametrize("subject", [None, 3, "nonsense", "composition"])
def test_what_cannot_be_explained_is_refused(subject):
    with pytest.raises(tk.SpecError):
        tk.explain(subject)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_the_command_reads_a_file_in_any_usual_encoding(encoding, tmp_path, capsys):
    (tmp_path / "log.txt").write_bytes(TILE.replace(" ", "\xa0").encode(encoding))
    assert main(["explain", str(tmp_path / "log.txt")]) == 0
    assert capsys.readouterr().out == f"{tk.explain(TILE)}\n"


def test_the_command_reads_standard_input_and_writes_the_picture(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(b"(M,8):(8,1) <script>x</script>"))
    )
    page = tmp_path / "page.html"
    assert main(["explain", "-", "--set", "M=4", "--html", str(page)]) == 0
    assert "(4,8):(8,1)" in capsys.readouterr().out
    assert page.read_text(encoding="utf-8").lower().startswith("<!doctype html")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([FAULTY], 1, "mode 0 of B"),
        (["(3,4):(1 3)"], 1, "^"),
        (["(M,8):(8,1)"], 1, "no value for M"),
        (["hello"], 2, "Nothing here"),
        (["absent.log"], 2, "No such file"),
        (["."], 2, "directory"),
        (["8:1", "--set", "64"], 2, "n=64"),
        (["log.txt", "--html", "log.txt"], 2, "overwrite"),
        (["8:1", "--html", "log.txt", "--item", "3"], 2, "at most 0"),
    ],
)
def test_the_command_tells_faults_and_loses_nothing(
    arguments, status, words, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.txt").write_text(TILE)
    assert main(["explain", *arguments]) == status
    assert words in "".join(capsys.readouterr())
    assert [path.read_text() for path in tmp_path.iterdir()] == [TILE]


def test_the_workbench_follows_its_paste_box():
    bench = explore(TILE)
    assert "Sw<3,3,3>" in str(bench.picture.findings)
    bench.set(text="make_layout(make_shape(m, _4{}))\nB: 8:2")
    assert "no value for m" in str(bench.picture.findings)
    bench.set(sizes="m=6", item=0)
    assert bench.picture.grids["layout"].shape == (6, 4)
    assert tk.explain(bench.token()).value == tk.Layout((6, 4))
    shown = bench.picture
    bench.set(text="hello")
    assert "Nothing here" in bench.error
    assert bench.picture is shown
    bench.set(text=FAULTY)
    assert bench.error is None
    assert bench.picture.findings.errors


def test_the_workbench_shows_each_example_and_reopens_it_from_code():
    bench = explore("")
    for name in bench.presets():
        bench.load_preset(name)
        assert bench.error is None, name
        *setup, last = bench.code().split("\n")
        names = {}
        exec("\n".join(setup), names)
        assert eval(last, names).picture.title == bench.picture.title != "Workbench"


def test_the_workbench_opens_on_text_that_it_cannot_read():
    assert "Nothing here" in str(Workbench("hello").picture.findings[0])


PRINTED_COPY = """Tiler_MN: (_16,_16) TiledLayout_TV: ((_2,_16),_8):((_128,_1),_16)
    ValLayoutSrc: (_1,_8):(_0,_1) ValLayoutDst: (_1,_8):(_0,_1) ValueType: 16b
"""


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        ("gA: gmem_ptr[16b](0x7f00) o (_32,_16):(_16,_1)", None),
        ("gA: gmem_ptr[16b](0x7f04) o (_32,_16):(_16,_1)", "offset of 2 elements misaligns gA"),
        ("tAsA: smem_ptr[16b](0x400) o ((_8,_2),_16):((_1,_8),_256)", None),
        ("tAgA: gmem_ptr[16b](0x7f00) o ((_8,_1),_2,_1):((_1,_0),_256,_0)", None),
        ("tAgA: gmem_ptr[16b](0x7f00) o ((_8,_1),_2,_1):((1,_0),_256,_0)", "run-time 1"),
        ("tAgA: gmem_ptr[16b](0x7f00) o ((_8,_1),_2,_1):((_32,_0),_16,_0)", "run is 1 element"),
        ("tAgA: gmem_ptr[16b](0x7f08) o ((_8,_1),_2,_1):((_1,_0),_256,_0)", "misaligns tAgA"),
        ("tCsA: smem_ptr[16b](0x400) o ((_2,_2,_2),_2,_2):((_1,_128,_8),_256,_16)", None),
    ],
)
def test_a_printed_copy_is_judged_on_a_tile_or_on_one_threads_share(tensor, words):
    faults = [f for f in tk.explain(PRINTED_COPY + tensor).findings if f.severity != "info"]
    assert [words in fault.message for fault in faults] == [True] * bool(words)


def test_a_pasted_tensor_brings_its_type_to_a_shared_tile():
    tensor = tk.parse("tensor<ptr<f32, smem> o (32,32):(32,1)>")
    assert tk.SharedTile(tensor, read="columns.32").reads.worst == 32


def test_a_tma_atom_is_no_pattern_of_lanes():
    box = "(_1,_4096):(_0,_1)"
    atom = tk.parse(f"ThrID: _1:_0 ValLayoutSrc: {box} ValLayoutDst: {box} ValueType: 16b")
    with pytest.raises(tk.SpecError, match="moves a box"):
        tk.SharedTile("(64,64):(64,1)", write=atom)


def test_the_main_item_is_one_that_can_be_drawn():
    assert tk.explain("a: (4,2):(1,4)\nb: (n,2):(1,n)").main.item.name == "a"
    assert tk.explain("a = 4:1\nb = tile_to_shape(a, n)").main.item.name == "b"


@pytest.mark.parametrize(
    ("row", "is_past"),
    [
        ("1", False),
        ("_0{}", False),
        ("3 - 2u", False),
        ("2", True),
        ("blockIdx.x", True),
        ("_", True),
    ],
)
def test_a_local_tile_that_may_be_the_last_is_told_its_overhang(row, is_past):
    tensor = "make_tensor(make_gmem_ptr(p), Layout<Shape<_10,_8>>{})"
    text = f"auto t = local_tile({tensor}, Shape<_4,_4>{{}}, make_coord({row}, 0));"
    overhangs = [f.message for f in tk.explain(text).findings if f.kind == "overhang"]
    assert ["tile 2 has only 2 of its 4" in message for message in overhangs] == [True] * is_past


def test_an_overhang_is_not_called_an_overlap_too():
    assert [f.kind for f in tk.explain("zipped_divide((10,8):(1,10), (4,4))").findings] == [
        "overhang"
    ]
