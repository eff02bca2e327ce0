import json
import re
import sys
import time
from pathlib import Path

import pytest

import tilekit as tk
from tilekit.capture.programs import build
from tilekit.capture.programs import run as running
from tilekit.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

TOUR, OTHER = (Path(__file__).with_name("sources") / name for name in ("tour.cu", "other.cu"))
BACKENDS = ["numpy", pytest.param("auto", marks=pytest.mark.hopper)]


def scene(*args, backend="numpy", **options):
    options = {"arch": "sm_90a", "options": ["-DVALUE=42"], "backend": backend, **options}
    return tk.probe_program([TOUR, OTHER], args, **options)


def marked(name):
    lines = enumerate(TOUR.read_text().splitlines(), 1)
    return {number for number, line in lines if line.endswith(f"//! {name}")}


def faults(run):
    return [finding for finding in run.findings if finding.severity != "info"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("sound", "194 196 198 "),
        ("padding", ""),
        ("pointers", "40 400 45 401 9"),
        ("groups", "1 0 3 2 3 2 1 0 42 "),
        ("maps", "31 40 31 40 "),
    ],
)
def test_results_go_back_to_a_sound_program(name, output, backend):
    run = scene(name, backend=backend)
    kinds = ["unfollowed"] * ((name, backend) == ("maps", "auto"))  # a map in memory, on a GPU
    assert (run.output, run.returncode, [f.kind for f in faults(run)]) == (output, 0, kinds), run
    assert len(run.unchecked) == len(kinds)
    assert {t.origin.agrees for t in run.launches} == {None if backend == "numpy" else True}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("overrun", "out_of_bounds"),
        ("variable", "out_of_bounds"),
        ("race", "race"),
        ("deadlock", "deadlock"),
        ("unwritten", "uninitialized"),
        ("copy", "unwritten_copy"),
        ("trap", "trap"),
    ],
)
def test_a_planted_fault_is_found_at_its_line(name, kind, backend):
    run = scene(name, backend=backend, timeout_s=10 if backend == "auto" else 60)
    found = next(finding for finding in faults(run) if finding.kind == kind)
    assert (found.file, found.line in marked(name)) == (str(TOUR), True)
    assert f"tour.cu:{found.line}: {found.severity}: " in repr(run)


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("block", "InvalidConfiguration"),
        ("shared", "InvalidValue"),
        ("past", "InvalidValue"),
        ("freed", "InvalidValue"),
    ],
)
def test_a_call_that_cuda_refuses_is_an_error_to_both(name, error):
    run = scene(name)
    (found,) = run.findings.errors
    assert (run.output, found.kind) == (f"cudaError{error}", "invalid_call")
    assert {found.line} == marked(name)


def test_each_fault_is_printed_once(tmp_path):
    (source := tmp_path / "faults.cu").write_text(
        """#include <cassert>
        __global__ void k() { assert(threadIdx.x < 31); }
        int main(int count, char**) {
          int* y; cudaMalloc(&y, 128);
          cudaMemset(y, 0, 200); cudaMemset(y, 0, 300); cudaSetDevice(3);
          for (int i = 0; i < 50 * count; ++i) cudaMemset(y, 0, 400 + i);
          k<<<1, 32>>>();
        }"""
    )
    run = tk.probe_program(source, arch="sm_90a", backend="numpy")
    assert [f.line for f in run.findings.errors] == [2, 5, 5, 5, 6]
    words = ("fails an assertion", "to 200", "to 300", "device 3", "to 4", "k: What comes after")
    assert [repr(run).count(each) for each in words] == [1] * len(words)


def test_a_kernel_called_as_a_plain_function_does_not_run(tmp_path):
    (source := tmp_path / "plain.cu").write_text(
        """#include <cstdio>
        __global__ void k() { printf("ran "); }
        int main() {
          void (*pointer)() = k;
          for (int i = 0; i < 100; ++i) pointer();
          printf("%s ", cudaGetErrorName(cudaGetLastError()));
          pointer<<<1, 1>>>();
        }"""
    )
    run = tk.probe_program(source, arch="sm_90a", backend="numpy")
    assert [(f.kind, f.line) for f in run.findings.errors] == [("invalid_call", 5)]
    assert (run.output, run.returncode) == ("cudaErrorMissingConfiguration ran ", 0)


def test_the_drivers_memsets_count_elements(tmp_path):
    (source := tmp_path / "memsets.cu").write_text(
        """#include <cstdio>
        #include <cuda.h>
        __global__ void k(unsigned* y) { printf("%x %x %x", y[0], y[1], y[2]); }
        int main() {
          unsigned* y; cudaMalloc(&y, 12);
          cuMemsetD32Async(CUdeviceptr(y), 0xfedcba98, 3, 0);
          cuMemsetD16(CUdeviceptr(y), 0x1234, 3);
          k<<<1, 1>>>(y);
        }"""
    )
    run = tk.probe_program(source, arch="sm_90a", backend="numpy")
    assert (run.output, run.findings) == ("12341234 fedc1234 fedcba98", [])


def test_a_copy_of_padding_is_no_error_until_it_is_used():
    def verdicts(name):
        traces = scene(name).launches
        return [[f.severity for f in t.findings if f.kind == "uninitialized"] for t in traces]

    assert verdicts("structs") == [["warning"], ["error"]]
    assert verdicts("floats") == [["error"]]


def test_a_freed_pointer_is_named_as_a_cause():
    assert "freed" in scene("stale").findings.errors[0].fix


def test_prints_keep_their_order_and_a_trap_reaches_the_program():
    assert scene("trap").output == "before\nkernel\nafter\nkernel\ncudaErrorLaunchFailure"


def test_a_launch_with_the_same_inputs_is_not_run_again(monkeypatch):
    probe, names = running.backends.run, []
    monkeypatch.setattr(running.backends, "run", lambda *a: names.append(a[0].name) or probe(*a))
    run = scene("timing")
    assert names == ["scale", *["add"] * 9]
    assert (run.output, run.repeats) == ("0 11 22 ", [50, *[1] * 7, 2])


def test_arrays_get_names_and_shapes_which_can_be_corrected():
    def shapes(run):
        return {i.name: (i.shape, i.itemsize) for i in run.launches[0].source.tensors}

    assert shapes(scene("shapes")) == {"to": ((48, 16), 2), "from": ((16, 48), 2)}
    assert shapes(scene("maps"))["map"] == ((8, 16), 4)
    assert {"p+8", "p+16", "p+16[0]", "p+16[1]", "calls", "bias"} == set(shapes(scene("pointers")))
    run = scene("shapes", arrays={"to": "T:int16[3,16,16]", "other": "int8"})
    assert shapes(run)["T"] == ((3, 16, 16), 2)
    assert "No launch has an array other; they have from, to." in repr(run)
    assert "to has 1536 bytes" in scene("shapes", arrays={"to": "int16[5]"}).stopped


def test_kernels_that_are_not_chosen_run_unchecked():
    run = scene("groups", kernels="set")
    assert (run.output, len(run.launches)) == ("1 0 3 2 3 2 1 0 42 ", 1)
    assert [gap.split()[0] for gap in run.unchecked] == ["across_cluster", "across_grid"]
    assert "no chosen kernel, only scale" in scene("sound", kernels="absent").unchecked[-1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("library", "cublasSgemm, .* cuBLAS"),
        ("lacking", "cudaMemcpy3D"),
        ("heap", "one launch only"),
        ("sleeps", "for 1 s"),
    ],
)
def test_an_early_end_keeps_the_launches_so_far(name, words):
    run = scene(name, "after a launch", timeout_s=1 if name == "sleeps" else 60)
    assert (len(run.launches), run.returncode, run.findings.errors) == (
        1 + (name == "heap"),
        None,
        [],
    )
    assert re.search(words, run.unchecked[0])


def test_a_crash_has_its_line():
    run = scene("crash", "after a launch")
    (found,) = run.findings.errors
    assert (len(run.launches), run.returncode, {found.line}) == (1, -11, marked("crash"))
    assert "pointer to device memory" in found.message


def test_ctrl_c_leaves_no_process():
    def interrupt(text):
        if text.endswith("\n"):
            raise KeyboardInterrupt

    sources, args = [TOUR, OTHER], ["sleeps", "after a launch"]
    run = running.probe_program(
        sources, args, "sm_90a", (), ["-DVALUE=42"], "numpy", (), {}, 60, interrupt
    )
    assert (run.stopped, len(run.launches) > 0) == ("The run was interrupted.", True)
    time.sleep(0.2)
    for pid in run.output.split():
        stat = Path("/proc", pid, "stat")
        assert not stat.exists() or ") Z " in stat.read_text()
    assert len(run.output.split()) == 2


def test_a_launch_too_large_says_what_to_do():
    assert "smaller problem" in scene("large").stopped
    assert "scale was not run" in scene("large", kernels="other").unchecked[0]


def test_a_build_is_kept_until_a_header_changes(tmp_path, monkeypatch):
    folder = tmp_path / "a folder"
    folder.mkdir()
    (folder / "main.cpp").write_text('#include "value.h"\nint main() { return VALUE; }')
    (folder / "empty.cpp").write_text("")
    sources = list(folder.iterdir())
    for value in (7, 18):
        (folder / "value.h").write_text(f"#define VALUE {value}")
        assert tk.probe_program(sources, options=["-arch", "sm_80", "-lcublas"]).returncode == value
    with monkeypatch.context() as patch:
        patch.setattr(build, "_call", None)
        assert tk.probe_program(sources, options=["-arch=sm_80"]).returncode == 18
    (folder / "value.h").write_text("#define VALUE nothing")
    with pytest.raises(tk.SpecError, match=r"nothing.* was not declared"):
        tk.probe_program(sources)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"args": "256 256"}, "args must be a list"),
        ({"arrays": {"x": "f32[3"}}, "An array is described as"),
        ({"options": ["-rdc=true"]}, "cannot take -rdc"),
        ({"arch": "sm_12"}, "arch must be one of"),
        ({"timeout_s": 0}, "timeout_s must be"),
        ({"path_or_paths": "absent.cu"}, "no source file"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(tk.SpecError, match=words):
        tk.probe_program(**{"path_or_paths": TOUR, **options})


COMMAND = ["probe", str(TOUR), str(OTHER), "-DVALUE=42", "--arch=sm_90a", "--backend=numpy"]


@pytest.mark.parametrize(
    ("name", "status"), [("sound", 0), ("race", 1), ("fails", 1), ("large", 2)]
)
def test_the_commands_status(name, status):
    assert main([*COMMAND, "--", name]) == status


def test_the_command_writes_json_a_page_and_traces(tmp_path, capsys):
    files = ["--json", "--html", str(tmp_path / "a.html"), "--save", str(tmp_path / "traces")]
    assert main([*COMMAND, *files, "--", "overrun"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert {report["findings"][0]["line"]} == marked("overrun")
    assert report["launches"][0]["arrays"] == {"y": [100], "x": [128]}
    assert tk.load(tmp_path / "traces" / "launch-0.npz").findings[0].kind == "out_of_bounds"
    assert "Probe of scale" in (tmp_path / "a.html").read_text()
    assert main([*COMMAND, "--json", str(OTHER)]) == 2


def test_a_report_replaces_a_report_and_nothing_else(tmp_path):
    (mine := tmp_path / "a.cu").write_text("// mine")
    paths = [mine, tmp_path / "report.json", tmp_path / "report.json"]
    assert [main([*COMMAND, "--json", str(path), "--", "overrun"]) for path in paths] == [2, 1, 1]
    assert mine.read_text() == "// mine"


def test_a_script_is_probed(tmp_path, capsys):
    pytest.importorskip("torch")
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, torch, triton, triton.language as tl\n"
        "@triton.jit\n"
        "def fill(y):\n"
        "    tl.store(y + tl.arange(0, 128), 1.0)\n"
        "if __name__ == '__main__':\n"
        "    fill[(1,)](torch.zeros(int(sys.argv[1]), device='cuda'))\n"
    )
    assert main(["probe", str(script), "--backend=numpy", "--", "128"]) == 0
    assert main(["probe", str(script), "--backend=numpy", "--", "100"]) == 1
    assert "script.py:4: error: 28 elements of y" in capsys.readouterr().out


def test_the_explorer_lists_the_launches():
    from tilekit_widgets import explore

    explorer = explore(scene("groups"), launch=1)
    assert explorer.picture.title == "Probe of across_grid"
    explorer.set(launch=2)
    assert (explorer.picture.title, explorer.error) == ("Probe of set", None)
    assert explore(scene("past")).picture.findings[0].kind == "invalid_call"


def test_a_cell_with_a_main_runs(capsys):
    from IPython.core.error import UsageError
    from IPython.core.interactiveshell import InteractiveShell

    from tilekit_widgets.magic import register

    register(shell := InteractiveShell())
    cell = "__global__ void k(int* y) { y[N] = 1; }\nint main(int n, char**) {\n"
    cell += "int* y; cudaMalloc(&y, 8); k<<<1, 1>>>(y); return n; }"
    shell.run_cell_magic("cuda", "-DN=2 -- a b", cell)
    run = shell.user_ns["run"]
    assert (run.returncode, run.findings[0].line) == (3, 2)
    assert "\ncell:2: error: 1 element of y" in capsys.readouterr().out
    with pytest.raises(UsageError, match=r'cell\(2\): error: identifier "N" is undefined'):
        shell.run_cell_magic("cuda", "", cell)
