"""What `scripts/environment.sh` asks pip for, on mocked machines."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
OLD = "| Driver Version: 570.86  CUDA Version: {} |"
NEW = "| KMD Version: 610.4  CUDA UMD Version: {} |"
CUPY = "class cuda:\n class runtime:\n  runtimeGetVersion = lambda: 12080"
TORCH = "__version__ = '2.9.0'\nclass version: cuda = {!r}"


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
@pytest.mark.parametrize(
    ("smi", "modules", "extras", "wanted"),
    [
        ("", {}, "", ".[nvrtc]"),
        ("", {}, "test", ".[test,nvrtc]"),
        (OLD.format(11.8), {}, "", ".[nvrtc]"),
        (OLD.format(12.8), {}, "", ".[cuda12]"),
        (NEW.format(13.3), {}, "test", ".[test,cuda13]"),
        (NEW.format(13.3), {"cupy": CUPY}, "", ".[nvrtc12]"),
        (NEW.format(13.3), {"cupy": "raise ImportError"}, "", ".[nvrtc]"),
        (NEW.format(13.3), {"torch": TORCH.format("12.8")}, "", ".[cuda12] torch==2.9.0"),
        (NEW.format(13.3), {"torch": TORCH.format(None)}, "", ".[cuda13]"),
    ],
)
def test_the_extras_suit_the_machine(smi, modules, extras, wanted, tmp_path):
    done = install(tmp_path, smi, modules, f'install "{extras}"; install "{extras}"')
    assert (done.returncode, done.stdout) == (0, f"install --quiet --editable {wanted}\n")


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
@pytest.mark.parametrize(("extras", "status", "tries"), [("", 0, 2), ("test", 1, 1)])
def test_a_torch_that_bars_the_extras_is_named(extras, status, tries, tmp_path):
    modules, pip = {"torch": TORCH.format("12.4")}, 'echo "$@"; [ "$4" = . ]'
    done = install(tmp_path, OLD.format(12.8), modules, f'install "{extras}"', pip)
    assert (done.returncode, done.stdout.count("--editable")) == (status, tries)
    assert "beside torch==2.9.0" in done.stderr


def install(folder, smi, modules, commands, pip='echo "$@"'):
    (folder / "bin").mkdir()
    tools = {"nvidia-smi": f"echo '{smi}'", "pip": pip}
    for name, line in {**tools, "python": f'exec "{sys.executable}" -S "$@"'}.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{line}\n")
        (folder / "bin" / name).chmod(0o755)
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(text)
    variables = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    variables |= dict.fromkeys(("TILEKIT_VENV", "PYTHONPATH"), str(folder))
    command = ["sh", "-c", f'. "$0"; {commands}', ROOT / "scripts" / "environment.sh"]
    return subprocess.run(command, env=variables, text=True, capture_output=True)


def test_macos_is_asked_for_nothing_of_cuda():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = map(Requirement, [*project["dependencies"], *extras["test"], *extras["nvrtc"]])
    on_mac = [
        r.name for r in wanted if not r.marker or r.marker.evaluate({"sys_platform": "darwin"})
    ]
    assert "pytest" in on_mac
    assert not [name for name in on_mac if name.startswith(("cu", "nvidia", "triton"))]
