"""A trace as an npz file: a JSON header, and each tensor's columns as plain arrays."""

from __future__ import annotations

import dataclasses
import functools
import io
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from tilekit.core.accesses import COLUMNS, Accesses
from tilekit.core.errors import SpecError
from tilekit.core.findings import Finding
from tilekit.core.region import Region
from tilekit.core.source import Recording, Source
from tilekit.core.tensor import AddressMap, TensorInfo
from tilekit.core.trace import Origin, Site, Trace
from tilekit.ops.spec import Blocks, Model, Spec, choose_blocks
from tilekit.storage.calls import from_calls, to_calls
from tilekit.storage.envelope import dump_json, open_envelope
from tilekit.storage.validation import validate

FORMAT, VERSION = "tilekit.trace", 3
MAX_UNPACKED_BYTES = 1 << 33
MAX_STORED_ACCESSES = 1 << 20  # of a model; past this its spec stands for them


def trace_to_bytes(trace: Trace) -> bytes:
    file, source = io.BytesIO(), trace.source
    from_spec = isinstance(source, Model) and source.most_accesses > MAX_STORED_ACCESSES
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        header = {
            "format": FORMAT,
            "version": VERSION,
            "origin": {name: v for name, v in vars(trace.origin).items() if name != "recorded"},
            "spec": None if trace.spec is None else to_calls(trace.spec),
            "blocks": trace.blocks,
            "findings": [_fields(finding, Finding) for finding in trace.findings],
            "sites": [_fields(site, Site) for site in trace.sites],
            "notes": trace.notes,
            "from_spec": from_spec,
            "tensors": [
                _write_tensor(archive, f"t{number}", trace, name, from_spec)
                for number, name in enumerate(trace.tensors)
            ],
        }
        text = dump_json(header, default=lambda number: number.tolist())
        _write_array(archive, "header", np.frombuffer(text, np.uint8))
    return file.getvalue()


def _fields(value: Any, kind: type) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}


def _write_array(archive: zipfile.ZipFile, key: str, array: np.ndarray) -> None:
    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)


def _write_tensor(
    archive: zipfile.ZipFile, key: str, trace: Trace, name: str, from_spec: bool
) -> dict[str, Any]:
    info, parts = trace[name].info, 0
    for rows in () if from_spec else trace.source.chunks(name):
        for axis, coord in enumerate(rows.raw_coord):
            _write_array(archive, f"{key}.{parts}.coord{axis}", coord.astype(np.int64))
        for column, dtype in COLUMNS.items():
            _write_array(archive, f"{key}.{parts}.{column}", rows.raw(column).astype(dtype))
        parts += 1
    entry = {**_fields(info, TensorInfo), "parts": parts}
    if info.addresses is not None:
        entry["addresses"] = _fields(info.addresses, AddressMap)
    if info.expected is not None:
        entry["expected"] = {"boxes": info.expected.boxes, "cells": info.expected.cells is not None}
        if info.expected.cells is not None:
            _write_array(archive, f"{key}.expected", info.expected.cells)
    return entry


def trace_from_file(file: IO[bytes]) -> Trace:
    """The whole trace, read at once, so that damage shows now and not in a later picture."""
    try:
        with np.load(file, allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise SpecError(f"it unpacks to more than {MAX_UNPACKED_BYTES} bytes, the limit.")
            if "header" not in arrays:
                raise SpecError("it is not a tilekit file: it has no header.")
            trace = _read_trace(open_envelope(arrays["header"].tobytes(), FORMAT, VERSION), arrays)
        validate(trace)
        return trace
    except SpecError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser each have their own
        raise SpecError(f"it is damaged ({type(error).__name__}: {error}).") from error


def _read_trace(header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Trace:
    infos, rows = [], {}
    for number, entry in enumerate(header["tensors"]):
        info = _read_info(entry, arrays, f"t{number}")
        infos.append(info)
        if any(key.startswith(f"t{number}.{entry['parts']}.") for key in arrays):
            raise ValueError(f"its header leaves out accesses to {info.name}")
        keys = (f"t{number}.{part}" for part in range(entry["parts"]))
        rows[info.name] = [_read_rows(arrays, key, len(info.shape)) for key in keys]
    spec = None if header["spec"] is None else from_calls(header["spec"])
    source: Source = Recording(infos, rows)
    if header.get("from_spec"):
        source = _model_of(spec, header["blocks"], infos)
    return Trace(
        source,
        Origin(**header["origin"], recorded=header["origin"]["device"] is not None),
        functools.partial(_saved_findings, [Finding(**fields) for fields in header["findings"]]),
        spec=spec,
        blocks=_tuples(header["blocks"]),
        sites=[Site(**{k: _tuples(v) for k, v in fields.items()}) for fields in header["sites"]],
        notes=header["notes"],
    )


def _model_of(spec: object, blocks: Blocks, infos: list[TensorInfo]) -> Source:
    if not isinstance(spec, Spec):
        raise ValueError("it has neither accesses nor a spec")
    model = spec.model(choose_blocks(spec, blocks))
    if [(i.name, i.shape) for i in model.tensors] != [(i.name, i.shape) for i in infos]:
        raise ValueError("its spec has other tensors")
    return model


def _saved_findings(findings: list[Finding], _: Trace) -> list[Finding]:
    return findings


def _read_info(entry: dict[str, Any], arrays: Mapping[str, np.ndarray], key: str) -> TensorInfo:
    fields = {name: _tuples(value) for name, value in entry.items() if name != "parts"}
    if (addresses := fields["addresses"]) is not None:
        fields["addresses"] = AddressMap(**{name: _tuples(v) for name, v in addresses.items()})
    if (expected := fields["expected"]) is not None:
        cells = arrays[f"{key}.expected"].reshape(fields["shape"]) if expected["cells"] else None
        fields["expected"] = Region(_tuples(expected["boxes"]), cells)
    return TensorInfo(**fields)


def _read_rows(arrays: Mapping[str, np.ndarray], key: str, rank: int) -> Accesses:
    def read(name: str, dtype: type) -> np.ndarray:
        return arrays[f"{key}.{name}"].astype(dtype, casting="equiv", copy=False)

    coord = [read(f"coord{axis}", np.int64) for axis in range(rank)]
    return Accesses(coord, **{name: read(name, dtype) for name, dtype in COLUMNS.items()})


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
