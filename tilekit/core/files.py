"""Decoding a file, writing one whole or not at all, and finding those that ship with tilekit."""

from __future__ import annotations

import errno
import os
import re
from pathlib import Path

from tilekit.core.errors import SpecError

# What tilekit writes for its users, by how such a file starts.
_KINDS = {
    "a saved spec": rb'\s*\{.*"format"\s*:\s*"tilekit\.spec"',
    "a probe's report": rb'\s*\{.*"format"\s*:\s*"tilekit\.report"',
    "a saved trace": rb"PK\x03\x04.{26}(header\.npy|t\d+\.)",
    "a PNG picture": rb"\x89PNG",
    "an SVG picture": rb"\s*(<\?xml[^>]*>\s*)?<svg",
    "an HTML page": rb"(?i)\s*<(!doctype )?html",
}
_SUFFIXES = {".png": "a PNG picture", ".svg": "an SVG picture", ".html": "an HTML page"}
_HEAD_BYTES = 1 << 16


def decode_text(data: bytes) -> str:
    """Text in the encoding that its byte order mark names, or else UTF-8, or else Windows-1252."""
    from bs4.dammit import UnicodeDammit

    # Latin-1 takes any bytes, which keeps the library from guessing at other encodings.
    encodings = ["utf-8", "cp1252", "latin-1"]
    return str(UnicodeDammit(data, user_encodings=encodings).unicode_markup) if data else ""


def write_atomic(path: str | os.PathLike[str], data: bytes | str) -> Path:
    """Replace `path` with `data`. After a failure the old file is as it was.

    A spec, a trace, a report or a picture replaces only an empty file or one of its own kind.
    """
    data = data.encode() if isinstance(data, str) else data
    if "\0" in os.fspath(path):
        raise SpecError(f"A file's name cannot hold a NUL character, as {os.fspath(path)!r} does.")
    target = Path(path).expanduser().resolve()
    draft = target.parent / f".tilekit-{os.urandom(6).hex()}.tmp"
    try:
        _check_replaceable(Path(path).expanduser(), _kind(data))
        with open(draft, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        if draft.exists():
            draft.unlink()
    return target


def _kind(data: bytes) -> str | None:
    head = data[:_HEAD_BYTES].removeprefix(b"\xef\xbb\xbf")
    return next((kind for kind, start in _KINDS.items() if re.match(start, head, re.DOTALL)), None)


def _check_replaceable(path: Path, kind: str | None) -> None:
    if not path.exists():
        return
    if path.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not path.is_file():
        raise SpecError(f"{path} is a device, a pipe or a socket. Name a regular file.")
    if not os.access(path, os.W_OK):  # renaming over it would succeed
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    found = _kind(head) or _SUFFIXES.get(path.resolve().suffix.lower())
    if head and kind not in (None, found):
        raise SpecError(
            f"{path} exists and is not {kind}, so it was left as it is. Choose another name, or"
            " delete it first."
        )


def shipped_notebooks() -> Path:
    """The notebooks in the installed package, or beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package / "notebooks", package.parent / "notebooks"):
        if any(folder.glob("*.ipynb")):
            return folder
    raise SpecError(f"There are no notebooks in {package}. Install tilekit again.")
