"""Every notebook runs with and without a GPU, and is stored so that it reads well on GitHub."""

import json
import re

import nbformat
import pytest

from tests.notebooks.refresh import LIVE_TYPES, executed, notebooks, ptx_file
from tilekit.gpu import device

MAX_BYTES = 1_000_000
MODEL_ONLY = ("06", "07", "12")
every_notebook = pytest.mark.parametrize("path", notebooks(), ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


@every_notebook
def test_runs_and_gives_each_live_output_a_still_picture(path, tmp_path):
    results = outputs(executed(path, tmp_path / "ptx.json"))
    compiled, shipped = (
        json.loads(f.read_bytes()) if f.exists() else {}
        for f in (tmp_path / "ptx.json", ptx_file(path))
    )
    assert compiled.keys() == shipped.keys(), (
        f"Run python -m tests.notebooks.refresh {path.name[:2]}"
    )
    assert [output.text for output in results if output.get("name") == "stderr"] == []
    live = [o.data for o in results if any(kind in o.get("data", ()) for kind in LIVE_TYPES)]
    assert live
    assert all("image/png" in data for data in live)


@pytest.mark.gpu
@every_notebook
def test_runs_on_the_gpu_which_agrees_with_the_model(path):
    results = outputs(executed(path, on_gpu=True))
    assert [output.text for output in results if output.get("name") == "stderr"] == []
    text = "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in results)
    assert not re.findall(r".*(?:DIFFERS|the GPU failed|no GPU|Recorded on).*", text)
    assert device.name() in text or path.name.startswith(MODEL_ONLY)


@every_notebook
def test_is_stored_small_with_still_pictures(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    stored = {kind for output in outputs(notebook) for kind in output.get("data", ())}
    advice = f"Run python -m tests.notebooks.refresh {path.name[:2]}"
    assert "image/png" in stored, advice
    assert not stored & set(LIVE_TYPES), advice
    assert "widgets" not in notebook.metadata, advice
    assert path.stat().st_size < MAX_BYTES
