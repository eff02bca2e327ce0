"""`tilekit lab`, `doctor` and `share`."""

import re
import subprocess

import nbformat
import pytest
from nbformat.sign import NotebookNotary

from tilekit.cli import main, notebooks
from tilekit.cli.share import binder_link
from tilekit.core.errors import SpecError
from tilekit.core.files import shipped_notebooks
from tilekit.gpu import device, inventory


@pytest.fixture(autouse=True)
def own_signatures(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))


def test_no_link_is_dead_in_the_users_folder(tmp_path):
    notebooks.copy_notebooks(tmp_path)
    links = [
        path.parent / target
        for path in (*tmp_path.glob("*.ipynb"), *tmp_path.glob("docs/*.md"))
        for target in re.findall(r"\]\(([\w./-]+\.[a-z]+)[#)]", path.read_text("utf-8"))
    ]
    assert {".md", ".cu", ".ipynb"} <= {link.suffix for link in links}
    assert [link for link in links if not link.is_file()] == []


def test_only_notebooks_just_as_shipped_are_trusted(tmp_path):
    foreign = tmp_path / "01_predicated_copy.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1")]), foreign)
    assert main(["lab", "--dir", str(tmp_path), "--copy-only"]) == 0
    notary = NotebookNotary(data_dir=str(tmp_path / "data"))
    paths = tmp_path.glob("*.ipynb")
    assert [p for p in paths if not notary.check_signature(nbformat.read(p, 4))] == [foreign]


@pytest.mark.parametrize("recorded", [True, False])
def test_an_upgrade_refreshes_what_was_not_edited(recorded, tmp_path, monkeypatch):
    def notebook(text, count=None):
        cell = nbformat.v4.new_code_cell(text, execution_count=count, id="a")
        return nbformat.writes(nbformat.v4.new_notebook(cells=[cell])).encode()

    names, folder = ["edited.ipynb", "run.ipynb", "untouched.ipynb"], tmp_path / "mine"
    monkeypatch.setattr(notebooks, "_shipped", lambda: dict.fromkeys(names, notebook("old")))
    notebooks.copy_notebooks(folder)
    if not recorded:
        released = (folder / notebooks.RECORD).rename(tmp_path / "released.json")
        monkeypatch.setattr(notebooks, "_RELEASED", released)
    (folder / "edited.ipynb").write_bytes(notebook("mine"))
    (folder / "run.ipynb").write_bytes(notebook("old", 7))
    assert notebooks.copy_notebooks(folder)[:2] == ([], names[:1])
    monkeypatch.setattr(notebooks, "_shipped", lambda: dict.fromkeys(names, notebook("new")))
    assert notebooks.copy_notebooks(folder)[:2] == (names[1:], names[:1])
    assert [(folder / n).read_bytes() for n in names] == [*map(notebook, ("mine", "new", "new"))]
    assert [p.read_bytes() for p in (folder / "previous").iterdir()] == [notebook("old", 7)]


def test_lab_copies_the_notebooks_and_keeps_edits(tmp_path, capsys):
    command = ["lab", "--dir", str(tmp_path / "my notebooks"), "--copy-only"]
    assert main(command) == 0
    first, second, *_ = copies = sorted((tmp_path / "my notebooks").glob("*.ipynb"))
    assert len(copies) == len(list(shipped_notebooks().glob("*.ipynb")))
    first.write_text("my edits")
    second.unlink()
    assert main(command) == 0
    assert first.read_text() == "my edits"
    assert second.read_bytes() == (shipped_notebooks() / second.name).read_bytes()
    assert f"Kept your version of {first.name}." in capsys.readouterr().out


def test_lab_refuses_a_file_as_its_folder(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["lab", "--dir", str(tmp_path / "file")]) == 2
    assert "is a file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("driver", "cupy", "torch", "advice"),
    [
        (None, "", None, "On a machine with an NVIDIA GPU"),
        (None, "cupy-cuda12x 14.0.0", None, "driver is not"),
        ((12, 4), "", None, "[cuda12]"),
        ((11, 8), "", None, "too old"),
        ((13, 0), "", 12, "[cuda12]"),
        ((13, 0), "cupy-cuda12x 14.0.0", None, "[nvrtc12]"),
        ((13, 0), "cupy-cuda12x 14.0.0, cupy-cuda13x 14.0.0", None, "Keep one"),
    ],
)
def test_doctor_says_what_to_install(driver, cupy, torch, advice, monkeypatch, capsys):
    monkeypatch.setattr(device, "absence", lambda: "CuPy is not installed")
    monkeypatch.setattr(inventory, "driver_cuda_version", lambda: driver)
    monkeypatch.setattr(inventory, "installed", lambda _: cupy)
    monkeypatch.setattr(inventory, "torch_cuda", lambda: torch)
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert "CuPy is not installed" in report
    assert advice in report


@pytest.mark.gpu
def test_doctor_names_the_gpu_and_runs_a_copy(capsys):
    import cupy

    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert f"{device.name()} agrees with the model" in report
    assert cupy.__version__ in report
    assert "Driver:   CUDA 1" in report


@pytest.mark.parametrize(
    ("remote", "repository"),
    [
        ("https://github.com/owner/repo.git", "gh/owner/repo"),
        ("https://name:secret@github.com/owner/repo/", "gh/owner/repo"),
        ("git@github.com:owner/repo.git", "gh/owner/repo"),
        ("ssh://git@github.com:22/owner/repo", "gh/owner/repo"),
        ("git@gitlab.com:group/team/repo.git", "gl/group%2Fteam%2Frepo"),
        ("https://secret@example.org:8443/r.git", "git/https%3A%2F%2Fexample.org%3A8443%2Fr.git"),
    ],
)
def test_binder_links(remote, repository):
    assert binder_link(remote, "fix/edge", "notebooks/a b.ipynb") == (
        f"https://mybinder.org/v2/{repository}/fix%2Fedge?urlpath=lab/tree/notebooks/a%20b.ipynb"
    )


@pytest.mark.parametrize("remote", ["/srv/repo.git", "../repo", "file:///srv/repo", "C:\\repo"])
def test_a_local_remote_has_no_link(remote):
    with pytest.raises(SpecError, match="public"):
        binder_link(remote, "main", "a.ipynb")


def test_share_in_a_repository(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["share"]) == 2
    assert "no git repository" in capsys.readouterr().err
    subprocess.run(["git", "init", "-q", "-b", "trunk"], check=True)
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks/02_tma.ipynb").touch()
    assert main(["share", "02"]) == 2
    assert "no remote named 'origin'" in capsys.readouterr().err
    subprocess.run(["git", "remote", "add", "origin", "git@github.com:o/r.git"], check=True)
    assert main(["share", "07"]) == 2
    assert "Choose from 02_tma.ipynb" in capsys.readouterr().err
    assert main(["share", "02"]) == 0
    link, warning = capsys.readouterr()
    assert link.endswith("/gh/o/r/trunk?urlpath=lab/tree/notebooks/02_tma.ipynb\n")
    assert "not committed" in warning
