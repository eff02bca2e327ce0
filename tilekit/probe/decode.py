"""From the log's addresses to accesses by array and coordinate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np

from tilekit.core.accesses import Accesses, Outcome
from tilekit.core.region import inside, ranges, whole
from tilekit.hardware.architectures import WARP_SIZE
from tilekit.ops.spec import MAX_ACCESSES
from tilekit.probe import events
from tilekit.probe.coordinates import Target
from tilekit.probe.events import Requests
from tilekit.probe.launch import WINDOW_BITS
from tilekit.ptx.program import Program
from tilekit.ptx.provenance import UNKNOWN
from tilekit.ptx.sites import Kind

_FAR_BYTES = 1 << WINDOW_BITS - 1
_MASKED_REACH_BYTES = 1 << 16  # a masked access further off than this holds no real address


class Records(Requests):
    """Requests, with what the program says of each. Lanes that give no address are cleared."""

    def __init__(self, program: Program, requests: Requests) -> None:
        super().__init__(**vars(requests))
        ports = [channel.port for channel in program.channels]
        self.site = self._each([channel.site for channel in program.channels], np.int32)
        self.write = self._each([port.write for port in ports], bool)
        self.width = self._each([port.width_bytes for port in ports], np.int32)
        self.is_bulk = np.array([s.kind is Kind.BULK for s in program.sites], bool)[self.site]
        lanes = self._each([port.lanes * (port.space != "value") for port in ports], np.int8)
        self.state = self.state * (np.arange(WARP_SIZE) < lanes[:, None])

    def _each(self, by_channel: Sequence[int], dtype: type) -> np.ndarray:
        return np.array(by_channel, dtype)[self.channel]

    def steps(self, chosen: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        """For [chosen record, lane]: how often the thread was among `lanes` before."""
        before = np.cumsum(lanes, axis=0, dtype=np.int32) - lanes
        block, warp = self.block[chosen], self.warp[chosen]
        starts = np.ones(len(chosen), bool)
        starts[1:] = (block[1:] != block[:-1]) | (warp[1:] != warp[:-1])
        return before - before[np.flatnonzero(starts)[np.cumsum(starts) - 1]]


class Stray(NamedTuple):
    """The threads at one site whose address was of no use, and the first of them."""

    site: int
    accesses: int
    block: int
    thread: int
    address: int  # from the start of `target`; with none, as the log has it
    shared: bool
    target: Target | None = None


class Keep(Enum):
    """Which accesses stay in the trace once they are judged."""

    ALL = "all"
    OUTPUTS = "writes to arrays, and faults"
    FAULTS = "faults"


class Part(NamedTuple):
    """Rows, and for each how many barriers its thread had passed. They hold for all `blocks`."""

    rows: Accesses
    barriers: np.ndarray
    blocks: np.ndarray | None


@dataclass
class Decoded:
    """`dropped` are the tensors of which some accesses were not kept."""

    parts: dict[str, list[Part]] = field(default_factory=dict)
    keep: Keep = Keep.ALL
    dropped: set[str] = field(default_factory=set)
    misaligned: list[Stray] = field(default_factory=list)
    wild: list[Stray] = field(default_factory=list)
    refused_sites: set[int] = field(default_factory=set)
    cut: set[str] = field(default_factory=set)  # tensors with more accesses than a trace holds
    pieces: dict[str, list[np.ndarray]] = field(default_factory=dict)  # for `with_gaps`
    _sizes: Counter[str] = field(default_factory=Counter)

    def add(
        self, target: Target, rows: Accesses, barriers: np.ndarray, blocks: np.ndarray | None = None
    ) -> None:
        is_output = not target.shared and rows.raw("write").all()
        if self.keep is Keep.FAULTS or (self.keep is Keep.OUTPUTS and not is_output):
            self.dropped.add(target.name)
            outside = rows["outcome"] == Outcome.OUT_OF_BOUNDS
            if not outside.any():
                return
            rows, barriers = rows.take(outside), barriers[outside]
        self.parts.setdefault(target.name, []).append(Part(rows, barriers, blocks))
        self._sizes[target.name] += len(rows)

    def room(self, name: str) -> int:
        return MAX_ACCESSES - self._sizes[name]


def decode(program: Program, records: Records, targets: Sequence[Target], decoded: Decoded) -> None:
    """Add the accesses of every site but the tensor copies."""
    owner = _owners(program, records, targets)
    enabled = records.has(events.ENABLED)
    refused = enabled & records.has(events.REFUSED)
    decoded.refused_sites.update(np.unique(records.site[refused.any(axis=1)]).tolist())
    decoded.wild += _strays(records, refused & (owner < 0), None)
    for index, target in enumerate(targets):
        mine = owner == index
        if (refused & mine).any():
            misaligned = (records.address & records.width[:, None] - 1) != 0
            decoded.misaligned += _strays(records, refused & mine & misaligned, target)
        visited = mine.any(axis=1)
        for write in (False, True):
            chosen = np.flatnonzero(visited & (records.write == write))
            if chosen.size:
                _add_elements(decoded, records, target, chosen, mine[chosen])


def _owners(program: Program, records: Records, targets: Sequence[Target]) -> np.ndarray:
    """For [record, lane]: the index of the target that the address was meant for, or -1."""
    owner = np.full(records.address.shape, -1, np.int16)
    live = records.has(events.PRESENT) & ~records.has(events.PRIVATE)
    is_shared = records.has(events.SHARED)
    kinds = list(dict.fromkeys(channel.sources for channel in program.channels))
    kind_of = np.array([kinds.index(c.sources) for c in program.channels], int)[records.channel]
    for number in np.unique(kind_of):
        for shared in (False, True):
            lanes = live & (kind_of == number)[:, None] & (is_shared == shared)
            if lanes.any():
                pool = candidates(targets, kinds[number], shared)
                owner[lanes] = nearest(targets, pool, records.address[lanes])
    return owner


def candidates(targets: Sequence[Target], sources: frozenset[str], shared: bool) -> list[int]:
    """Those that the address was computed from; if that is unsure, the others after them."""
    pool = [index for index, target in enumerate(targets) if target.shared == shared]
    named = [index for index in pool if targets[index].root in sources]
    if named and UNKNOWN not in sources:
        return named
    return named + [index for index in pool if index not in named]


def nearest(targets: Sequence[Target], pool: list[int], addresses: np.ndarray) -> np.ndarray:
    """The first target that holds each address, or else the closest that is not far off."""
    best, least = np.full(len(addresses), -1, np.int16), np.full(len(addresses), _FAR_BYTES)
    for index in pool:
        distance = targets[index].distance_bytes(addresses.clip(-(1 << 62), 1 << 62))
        if len(pool) > 1:
            distance[targets[index].holds(addresses)] = -1
        best[distance < least] = index
        np.minimum(least, distance, out=least)
    return best


def _strays(records: Records, lanes: np.ndarray, target: Target | None) -> Iterator[Stray]:
    counts = lanes.sum(axis=1)
    for site in np.unique(records.site[counts > 0]):
        here = (records.site == site) & (counts > 0)
        record = int(np.argmax(here))
        lane = int(np.argmax(lanes[record]))
        shared = bool(records.state[record, lane] & events.SHARED)
        yield Stray(
            int(site),
            int(counts[here].sum()) * records.repeats,
            int(records.block[record]),
            int(records.warp[record]) * WARP_SIZE + lane,
            int(records.address[record, lane]) - (target.start_bytes if target else 0),
            shared,
            target,
        )


def _add_elements(
    decoded: Decoded, records: Records, target: Target, chosen: np.ndarray, lanes: np.ndarray
) -> None:
    """One row for each element of each access that `lanes` marks in the `chosen` records."""
    steps = records.steps(chosen, lanes)
    address, state = records.address[chosen], records.state[chosen]
    masked = (state & events.ENABLED) == 0
    if masked.any():
        lanes = lanes & ~(masked & (target.distance_bytes(address) > _MASKED_REACH_BYTES))
    at, lane = np.nonzero(lanes)
    record, state, start = chosen[at], state[lanes], address[lanes] - target.start_bytes
    size = (state >> events.SIZE_SHIFT).astype(np.int32)
    width = np.where(records.is_bulk[record], size, records.width[record])
    first = start // target.itemsize
    counts = np.where(width > 0, (start + width - 1) // target.itemsize - first + 1, 0)
    if counts.sum() > decoded.room(target.name):
        counts[np.cumsum(counts) > decoded.room(target.name)] = 0
        decoded.cut.add(target.name)
    access, value = _expand(counts)
    element = first[access] + value
    into_access = element * target.itemsize - start[access]
    coord = target.coordinates(element)
    outcome = _outcomes(
        state[access],
        is_inside=inside(coord, whole(target.shape)),
        is_filled=into_access >= size[access],
        is_misaligned=((start + target.start_bytes) & records.width[record] - 1)[access] != 0,
    )
    rows = Accesses(
        coord,
        block=records.block[record][access],
        step=steps[lanes][access],
        thread=(records.warp[record] * WARP_SIZE + lane).astype(np.int32)[access],
        value=value,
        write=records.write[chosen[0]],
        outcome=outcome,
        address=element * target.itemsize,
        width=width[access],
        site=records.site[record][access],
    )
    if records.write[chosen[0]] and not target.shared and (width < target.itemsize).any():
        moved = outcome == Outcome.MOVED
        pieces = element[moved], -into_access[moved], width[access][moved]
        decoded.pieces.setdefault(target.name, []).append(np.stack(pieces))
    barriers = records.barriers[record][access]
    if element.size and into_access.min() < 0:
        keep = _leading_parts(element, np.maximum(-into_access, 0), outcome)
        rows, barriers = rows.take(keep), barriers[keep]
    if element.size:
        decoded.add(target, rows, barriers, records.blocks)


def _expand(counts: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
    """For each element: the access that it belongs to, and its place in that access."""
    if (counts == 1).all():
        return slice(None), np.zeros(len(counts), np.int32)
    access, place = ranges(np.zeros_like(counts), counts)
    return access, place.astype(np.int32)


def _outcomes(
    state: np.ndarray, is_inside: np.ndarray, is_filled: np.ndarray, is_misaligned: np.ndarray
) -> np.ndarray:
    """A misaligned access moves nothing, so inside the array it counts as masked."""
    outcome = np.full(len(state), Outcome.MOVED, np.uint8)
    outcome[is_misaligned] = Outcome.MASKED
    outcome[~is_inside] = Outcome.OUT_OF_BOUNDS
    outcome[is_filled] = Outcome.FILLED
    outcome[(state & events.ENABLED) == 0] = Outcome.MASKED
    return outcome


def _leading_parts(element: np.ndarray, part: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Where an element is moved in parts, such as a complex number's, its lowest stands for it."""
    _, group = np.unique(element * len(Outcome) + outcome, return_inverse=True)
    lowest = np.full(group.max() + 1, part.max())
    np.minimum.at(lowest, group, part)
    return np.asarray(part == lowest[group])


def with_gaps(
    element: np.ndarray, start_bytes: np.ndarray, width_bytes: np.ndarray, itemsize: int
) -> np.ndarray:
    """The elements of which these parts leave some byte out."""
    elements, group = np.unique(element, return_inverse=True)
    edges = np.zeros((len(elements), itemsize + 1), np.int32)
    np.add.at(edges, (group, start_bytes.clip(0, itemsize)), 1)
    np.add.at(edges, (group, (start_bytes + width_bytes).clip(0, itemsize)), -1)
    return elements[(edges.cumsum(axis=1)[:, :-1] == 0).any(axis=1)]
