"""Run notebooks and store their outputs: `python -m tests.notebooks.refresh [03 ...]`.

A stored notebook has a still picture for each explorer and figure, and no widget state, so that
it is small and reads well on GitHub. The PTX of its kernels is kept for machines that have
no compiler.
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

import nbformat
from nbclient import NotebookClient

from tilekit.capture import frontend
from tilekit.core.files import write_atomic
from tilekit_widgets import still

FOLDER = Path(__file__).parents[2] / "notebooks"
LIVE_TYPES = ("application/vnd.jupyter.widget-view+json", "application/vnd.plotly.v1+json")
METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}


def notebooks():
    return sorted(FOLDER.glob("*.ipynb"))


def ptx_file(path):
    return FOLDER / "recordings" / "ptx" / f"{path.name[:2]}.json"


def keep_ptx(file):
    """In a notebook's kernel: write what it compiles to a file, less this machine's folders."""
    compile_cpp, kept = frontend.compile_cpp, {}

    def keeping(source, options, arch):
        text = compile_cpp(source, options, arch)
        bare = re.sub(r'(?m)^(\s*\.file\s+\d+\s+")[^"]*?(/include/[^"]*|[^/"]*)"', r'\1\2"', text)
        kept[frontend.ptx_key(source, options, arch)] = re.sub(r"(?m)^\s*(//.*)?\n", "", bare)
        Path(file).write_text(json.dumps(kept, indent=0, sort_keys=True) + "\n")
        return text

    frontend.compile_cpp = keeping


def executed(path, ptx=None, on_gpu=False):
    """The notebook after a run in an empty folder. An error in a cell raises."""
    notebook = nbformat.read(path, 4)
    keep = f"import runpy; runpy.run_path({__file__!r})['keep_ptx']({str(ptx)!r})"
    start = (
        [f"--IPKernelApp.code_to_run={keep}"] if ptx and "%%cuda" in path.read_text("utf-8") else []
    )
    settings = {} if on_gpu else {"TILEKIT_NO_GPU": "1"}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, settings):
        options = {"store_widget_state": False, "record_timing": False, "coalesce_streams": True}
        client = NotebookClient(
            notebook, timeout=300, kernel_name="python3", extra_arguments=start, **options
        )
        return client.execute(cwd=folder)


def stilled(notebook):
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        for output in list(cell.get("outputs", ())):
            if output.get("metadata") == still.METADATA:
                cell.outputs.remove(output)
            for live_type in LIVE_TYPES:
                output.get("data", {}).pop(live_type, None)
    return notebook


def main(*prefixes):
    for path in notebooks():
        if path.name.startswith(prefixes or ""):
            write_atomic(path, nbformat.writes(stilled(executed(path, ptx_file(path)))) + "\n")
            print(f"{path.name}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main(*sys.argv[1:])
