"""Traces in files."""

import json
import pickle
import zipfile

import numpy as np
import pytest

import tilekit as tk
from tests.ops.copy.cases import line, rows_of_eight
from tests.storage.examples import EXAMPLES
from tilekit.core.compare import compare_traces
from tilekit.ops.spec import Spec


def assert_same(a, b):
    assert (a.tensors, a.spec, a.blocks) == (b.tensors, b.spec, b.blocks)
    assert list(a.findings) == list(b.findings)
    assert compare_traces(a, b)[1] is None
    for name in a:
        assert a[name].tallies == b[name].tallies
        windows = (t[name].window(t[name].info.view_box) for t in (a, b))
        np.testing.assert_array_equal(*(window.status for window in windows))


def kinds_of(base):
    return {kind for child in base.__subclasses__() for kind in kinds_of(child)} or {base}


def test_the_trace_of_every_kind_of_spec_comes_back(tmp_path):
    specs = [spec for make in EXAMPLES.values() if isinstance(spec := make(), Spec)]
    assert {type(spec) for spec in specs} == {
        k for k in kinds_of(Spec) if k.__module__.startswith("tilekit")
    }
    for spec in specs:
        trace = tk.trace(spec, backend="numpy")
        assert_same(tk.load(tk.save(trace, tmp_path / "t.npz")), trace)


@pytest.mark.parametrize("blocks", [None, [3, 99]])
def test_a_trace_in_many_parts(blocks, tmp_path):
    spec = tk.Copy((300, 300), (32, 32), rows_of_eight(), "vector_first")
    trace = tk.trace(spec, backend="numpy", blocks=blocks)
    reopened = tk.load(tk.save(trace, tmp_path / "no suffix"))
    assert_same(reopened, trace)
    assert str(reopened.origin) == "NumPy model"


@pytest.mark.parametrize("blocks", [None, [4095]])
def test_a_vast_trace_comes_back_from_a_small_file(blocks, tmp_path):
    trace = tk.trace(tk.MaskedGemm((8192, 8190, 8224), predicated=False), "numpy", blocks)
    path = tk.save(trace, tmp_path / "t.npz")
    reopened = tk.load(path)
    assert path.stat().st_size < 1 << 14
    assert (reopened.findings, reopened.blocks) == (trace.findings, trace.blocks)
    assert reopened["C"].tallies == trace["C"].tallies


@pytest.fixture
def saved(tmp_path):
    return tk.save(tk.trace(line(100), backend="numpy"), tmp_path / "t.npz")


def rewrite(path, header=None, **changes):
    with np.load(path) as file:
        arrays = dict(file)
    text = json.dumps({**json.loads(arrays["header"].tobytes()), **(header or {})})
    arrays = {**arrays, "header": np.frombuffer(text.encode(), np.uint8), **changes}
    np.savez(path, **arrays)


def test_a_reopened_trace_can_go_to_another_process(saved):
    assert_same(pickle.loads(pickle.dumps(tk.load(saved))), tk.load(saved))


def test_a_newer_trace(saved):
    rewrite(saved, {"version": 99})
    with pytest.raises(tk.SpecError, match=r"version 99.*newer tilekit"):
        tk.load(saved)


@pytest.mark.parametrize(
    "changes",
    [
        {"t0.0.thread": np.array([{}], object)},
        {"t0.0.thread": np.zeros(7, np.int32)},
        {"t0.0.thread": np.array(0.5)},
        {"t0.0.thread": np.array(-1, np.int32)},
        {"t0.0.outcome": np.array(9, np.uint8)},
        {"t0.0.site": np.array(3, np.int32)},
        {"header": {"tensors": None}},
    ],
)
def test_wrong_contents(saved, changes):
    rewrite(saved, **changes)
    with pytest.raises(tk.SpecError, match="damaged"):
        tk.load(saved)


def test_a_file_that_is_cut_or_changed(saved):
    data = saved.read_bytes()
    for damaged in (data[: len(data) // 2], data[:200] + bytes(50) + data[250:]):
        saved.write_bytes(damaged)
        with pytest.raises(tk.SpecError, match="damaged"):
            tk.load(saved)


def test_an_npz_that_is_no_trace(tmp_path):
    np.savez(tmp_path / "other.npz", x=np.arange(3))
    with pytest.raises(tk.SpecError, match="not a tilekit file"):
        tk.load(tmp_path / "other.npz")


def test_a_damaged_array_header(saved):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(saved, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(b"}", b"(", 1))
    with pytest.raises(tk.SpecError, match="damaged"):
        tk.load(saved)


@pytest.mark.parametrize(
    "edit",
    [
        lambda h: h["tensors"][0].update(itemsize="2"),
        lambda h: h["tensors"][0].update(itemsize=0),
        lambda h: h["tensors"][0].update(name="other"),
        lambda h: h["tensors"][0].update(tile=[4, 4]),
        lambda h: h["tensors"][0]["addresses"].update(axes=[[[1]]]),
        lambda h: h["spec"]["with"].update(shape=[7]),
        lambda h: h["findings"][0].update(message=None),
        lambda h: h["findings"][0].update(severity="fatal"),
        lambda h: h["origin"].update(device=3),
        lambda h: h.update(blocks=[10**6]),
        lambda h: h.update(notes={"probe": {}}),
    ],
)
def test_an_edited_header_is_refused_when_it_opens(saved, edit):
    assert_refused(saved, edit)


@pytest.mark.parametrize(
    "change",
    [
        {"rows": 1.5},
        {"rows": []},
        {"deeds": []},
        {"deeds": [None]},
        {"deeds": [[0, 0, "sings", "", 1, 0, []]]},
        {"deeds": [[10**12, 0, "reads", "", 1, 0, []]]},
        {"arrows": [[0, 1]]},
    ],
)
def test_an_edited_timeline_is_refused_when_it_opens(saved, change):
    deeds = [[0, 0, "reads", "x", 1, 0, []]]
    told = {"version": 1, "rows": ["warp 0"], "buffers": [], "deeds": deeds, "arrows": []}
    trace = tk.load(saved)
    trace.notes["timeline"] = told | {"skipped": [0, 0]}
    tk.save(trace, saved)
    assert tk.load(saved).notes == trace.notes
    assert_refused(saved, lambda header: header["notes"]["timeline"].update(change))


def assert_refused(saved, edit):
    with np.load(saved) as file:
        edit(header := json.loads(file["header"].tobytes()))
    rewrite(saved, header)
    with pytest.raises(tk.SpecError, match="damaged"):
        tk.load(saved)


def test_a_header_that_leaves_out_accesses_is_refused(tmp_path):
    kernel = "__global__ void k(float* y) { y[threadIdx.x] = 1; }"
    trace = tk.probe(kernel, 1, 32, [np.zeros(32, np.float32)], backend="numpy")
    assert_refused(tk.save(trace, tmp_path / "t.npz"), lambda h: h["tensors"][0].update(parts=0))
