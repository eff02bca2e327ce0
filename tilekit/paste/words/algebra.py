"""The algebra's operations, and the smaller tools that take layouts and tuples apart."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from tilekit.core.checks import brief, integer
from tilekit.core.findings import SEVERITY_OF
from tilekit.layout import (
    OPERATIONS,
    Layout,
    Swizzle,
    SwizzledLayout,
    concatenate,
    downcast,
    upcast,
    zipped_divide,
)
from tilekit.layout.convert import without_swizzle
from tilekit.layout.cute_tensor import ByteSwizzledLayout, Tensor
from tilekit.layout.layout import from_leaves, marked_cosize
from tilekit.layout.trees import flatten, map_leaves, product, wrap
from tilekit.paste.arithmetic import derived, number
from tilekit.paste.calls import Call, word
from tilekit.paste.context import Context
from tilekit.paste.syntax import Node
from tilekit.paste.text import ItemFault, Unsupported
from tilekit.paste.values import ElementType, Missing
from tilekit.paste.words.layouts import swizzled

WRAPPERS = (Tensor, ByteSwizzledLayout, SwizzledLayout)
_KEYWORD_PLACES = {  # of the DSL's arguments; any other is the second
    **dict.fromkeys(("lhs", "target", "block", "atom", "input", "shape"), 0),
    "order": 2,
}
_MEANINGS = {
    "coalesce": "the same function with as few modes as possible",
    "filter": "the layout without its modes of stride 0, coalesced",
    "composition": "A after B: index i goes to A(B(i))",
    "complement": "the layout of the places at which copies of a layout fit",
    "inverse": "the layout that leads from offsets back to indices",
    "divide": "the layout split into a tile, and which tile",
    "product": "copies of the first layout, arranged as the second says",
    "tile_to_shape": "the first layout repeated until it has this shape",
    "make_ordered_layout": "a compact layout whose modes get their strides in this order",
}


def plain(value: Any) -> Any:
    """The layout inside a tensor or a swizzle; any other value as it is."""
    return plain(value.layout) if isinstance(value, WRAPPERS) else value


def inside(value: Any, change: Callable[[Any], Any], wrappers: Any = WRAPPERS) -> Any:
    """Change the layout, and keep the pointer and the swizzle around it."""
    if isinstance(value, wrappers):
        return dataclasses.replace(value, layout=inside(value.layout, change, wrappers))
    return change(value)


def operate(evaluator: Context, name: str, first: Any, *rest: Any) -> Any:
    """One operation of the algebra, which the evaluator remembers for its steps."""

    def run(layout: Any) -> Any:
        evaluator.operations.append((name, (layout, *rest)))
        return OPERATIONS[name](layout, *rest)

    for value in flatten((first, *rest)):
        if not (value is None or isinstance(value, (int, Layout, Swizzle, *WRAPPERS))):
            raise Unsupported(f"{name} takes layouts and shapes, but is given {brief(value)}.")
    return inside(first, run, (Tensor, ByteSwizzledLayout))


def _operation(call: Call) -> object:
    named = sorted(call.named().items(), key=lambda pair: _KEYWORD_PLACES.get(pair[0], 1))
    given = [*call.values(), *(value for _, value in named)]
    fewest = 1 if call.name.endswith(("coalesce", "filter", "complement", "inverse")) else 2
    most = {"tile_to_shape": 3, "composition": 3}.get(call.name, 2 - call.name.endswith("inverse"))
    if not fewest <= len(given) <= most:
        count = f"{fewest} to {most}" if fewest < most else most
        raise Unsupported(f"{call.name} takes {count} arguments, but is given {len(given)}.")
    if call.name == "composition" and len(given) == 3:
        return swizzled(call.expect(given[0], Swizzle, "a swizzle"), *given[1:])
    if given[-1] in ("LayoutLeft", "LayoutRight") and len(given) > 1:
        order = tuple(range(len(wrap(shape_of(given[-2])))))
        given[-1] = order if given[-1] == "LayoutLeft" else order[::-1]
    return operate(call.evaluator, call.name, *given)


for _name in OPERATIONS:
    _meaning = _MEANINGS.get(_name) or _MEANINGS[_name.rpartition("_")[2]]
    word(_name, _meaning, "layout")(_operation)


def shape_of(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, Layout):
        return value.marked_shape
    if isinstance(value, tuple):
        return tuple(map(shape_of, value))
    number(value, "A shape")
    return value


def _modes(value: Any) -> tuple[Any, ...]:
    return value.modes if isinstance(value, Layout) else wrap(value)


def _joined(like: Any, modes: Any) -> Any:
    if not modes:
        raise Unsupported("This leaves no mode.")
    return concatenate(*modes) if isinstance(like, Layout) else tuple(modes)


def pick(value: Any, *path: Any) -> Any:
    """`get<0,1>(value)`."""
    for index in path:
        modes = _modes(plain(value))
        place = integer("A mode's number", number(index, "get"), -len(modes), len(modes) - 1)
        value = inside(value, lambda _, mode=modes[place]: mode)  # type: ignore[misc]
    return value


def _subject(call: Call) -> tuple[Any, list[Any]]:
    """The argument of `size<0>(x)`, `size(x, mode=[0])` or `cosize_v<X>`, and the modes named."""
    given = call.values()
    if not given:
        raise Unsupported(f"{call.name} needs an argument.")
    count = len(call.node.template or ()) if call.node.arguments else 0
    subject, *rest = given[min(count, len(given) - 1) :]
    return subject, [*given[:count], *flatten((*rest, *call.named().values()))]


@word("size size_v product", "the number of coordinates; of a tiled copy or MMA, its threads")
def _size(call: Call) -> object:
    owner = call.node.parts[0].text if call.node.parts else "cute"
    if owner != "cute" and [node.kind for node in call.nodes] == ["number"]:  # `x.size(0)`
        return call.evaluator.ask(f"{owner}_size{call.nodes[0].text}", call.node.start)
    subject, path = _subject(call)
    if hasattr(subject, "num_threads"):
        return int(subject.num_threads)
    return property_of(pick(subject, *path), "size")


@word("get layout", "one mode")
@word("shape", "the shape")
@word("stride", "the stride")
@word("cosize cosize_v", "the span of the offsets")
@word("rank rank_v", "the number of top-level modes")
@word("product_each", "the size of each top-level mode")
def _property(call: Call) -> object:
    subject, path = _subject(call)
    return property_of(pick(subject, *path), call.name.removesuffix("_v"))


def property_of(value: Any, name: str) -> Any:
    if name in ("get", "layout"):
        return value.layout if isinstance(value, Tensor) else value
    shape = shape_of(value)
    if name == "shape":
        return shape
    if name == "size":
        return derived(product(shape), product(shape))
    if name == "rank":
        return len(wrap(shape))
    if name == "product_each":
        return tuple(property_of(mode, "size") for mode in wrap(shape))
    layout = Layout(plain(value))
    return layout.marked_stride if name == "stride" else marked_cosize(layout)


@word("select", "these modes, in this order", "first")
@word("take", "the modes from one number up to another", "first")
@word("group group_modes", "the modes from one number up to another, made into one", "first")
def _rearranged(call: Call) -> object:
    subject, indices = _subject(call)
    places = [number(index, call.name) for index in indices]

    def rearrange(value: Any) -> Any:
        if call.name == "select":
            return _joined(value, [pick(value, place) for place in places])
        if len(places) != 2:
            raise Unsupported(f"{call.name} needs the number of the first mode and of the end.")
        modes, begin = _modes(value), places[0]
        end = len(modes) if places[1] == -1 else places[1]
        middle = _joined(value, modes[begin:end])
        if call.name == "take":
            return middle
        return _joined(value, [*modes[:begin], middle, *modes[end:]])

    return inside(subject, rearrange)


@word("append prepend", "with one more mode", "first")
def _extended(call: Call) -> object:
    count = call.evaluator.all(call.node.template or ())
    call.nodes = list(call.node.arguments or ())
    subject, extra, up_to_rank = call.bind("input", elem=Layout(1, 0), up_to_rank=None)

    def extend(value: Any) -> Any:
        rank = (count or [up_to_rank or len(_modes(value)) + 1])[0]
        added = [extra] * (integer("A rank", number(rank, call.name), high=16) - len(_modes(value)))
        modes = [*_modes(value), *added] if call.name == "append" else [*added, *_modes(value)]
        return concatenate(*modes) if isinstance(value, Layout) else call.evaluator.pack(modes)

    return inside(subject, extend)


@word("flatten", "without its nesting", "first")
def _flattened(call: Call) -> object:
    return inside(
        call.bind("input")[0],
        lambda x: from_leaves(x.leaves) if isinstance(x, Layout) else tuple(flatten(x)),
    )


@word("upcast downcast", "the same memory, counted in wider or narrower units", "layout")
def _recounted(call: Call) -> object:
    factor, layout = call.bind("factor", "layout")
    change = upcast if call.name == "upcast" else downcast
    return _rescaled(change, layout, number(factor, call.name))


def _rescaled(change: Callable[[Any, int], Any], layout: Any, factor: int) -> Any:
    if factor == 1:
        return layout
    if not isinstance(layout, ByteSwizzledLayout):
        return change(layout, factor)
    inner = change(layout.layout, factor)
    bits = layout.element_bits * factor if change is upcast else layout.element_bits // factor
    return ByteSwizzledLayout(layout.swizzle, inner, bits)


@word("recast_layout", "the same memory, counted in elements of another type", "layout")
def _recast(call: Call) -> object:
    if call.node.template:
        *types, layout = call.bind("old_type", "new_type", "layout")
        old, new = (call.expect(element, ElementType, "a type").bits for element in types)
    else:
        new, old, layout = call.bind("new_type_bits", "old_type_bits", "src_layout")
    old, new = (integer("A type's bits", number(bits, call.name)) for bits in (old, new))
    unit = math.gcd(old, new)
    return _rescaled(upcast, _rescaled(downcast, layout, old // unit), new // unit)


@word("filter_zeros", "the layout with extent 1 in each mode of stride 0", "first")
def _without_zeros(call: Call) -> object:
    def shrink(layout: Any) -> Layout:
        leaves = iter(call.expect(layout, Layout, "a layout").leaves)
        shape = map_leaves(lambda extent: extent if next(leaves)[1] else 1, layout.marked_shape)
        return Layout(shape, layout.marked_stride)

    return inside(call.bind("input")[0], shrink)


@word("slice_", "the modes at which the coordinate has None", "first")
def _slice(call: Call) -> object:
    source, coord = call.bind("src", "coord")
    if isinstance(source, tuple):
        return tuple(m for m, index in zip(source, wrap(coord), strict=False) if index is None)
    return sliced(call.expect(source, (Layout, *WRAPPERS), "a layout"), coord)


@word("make_layout_like dice", "a function that tilekit does not evaluate", "first")
def _unknown(call: Call) -> None:
    raise Unsupported(f"tilekit does not know {brief(call.name)}.")


@word("get_nonswizzle_portion", "the layout without its swizzle", "layout")
@word("as_position_independent_swizzle_layout", "the swizzle moved onto elements", "layout")
def _without_pointer(call: Call) -> object:
    (layout,) = call.bind("layout")
    return plain(layout) if "nonswizzle" in call.name else getattr(layout, "in_elements", layout)


def sliced(value: Any, coord: Any) -> Any:
    """`value(coord)`: an offset, or where the coordinate has `_`, the modes that stay."""
    coord = map_leaves(lambda index: index if index is None else number(index, "An index"), coord)
    if None in flatten(coord):
        return inside(value, lambda layout: layout.slice(coord)[0])
    return value(coord)


@word("local_tile", "the tile at one coordinate; `_` keeps all tiles along a mode", "tensor")
def _local_tile(call: Call) -> object:
    tensor, tiler, projection = call.bind("tensor", "tiler", None, proj=None)
    nodes = call.keywords.get("coord") or call.nodes[min(2, len(call.nodes) - 1)]
    *_, written = call.evaluator.scope.origins(nodes)
    modes = list(zip(wrap(tiler), written.arguments or written.parts or [written], strict=False))
    if len(modes) != len(wrap(tiler)):
        raise Unsupported("local_tile needs a coordinate written out, with one part for each mode.")
    if projection is not None:
        modes = [m for m, use in zip(modes, wrap(projection), strict=False) if use is not None]

    def cut(layout: Any) -> Layout:
        tile, rest = zipped_divide(layout, tuple(extent for extent, _ in modes)).modes
        kept = [
            m
            for i, m in enumerate(rest.modes)
            if i >= len(modes) or modes[i][1].text in ("_", "None")
        ]
        _note_overhangs(call.evaluator, layout, tile, [place for _, place in modes])
        return concatenate(*tile.modes, *kept)

    return inside(tensor, cut)


def _note_overhangs(evaluator: Context, layout: Any, tile: Layout, places: list[Node]) -> None:
    """Where the last tile passes the edge, unless the coordinate names an earlier one.

    A tensor of coordinates is meant to: it is what a predicate tests.
    """
    if without_swizzle(layout).has_basis:
        return
    for mode, place in enumerate(places):
        size, step = int(layout.extents[mode]), int(tile.extents[mode])
        if size % step and not _is_below(evaluator, place, size // step):
            message = (
                f"The tiles overhang mode {mode}, of {size}: tile {size // step} has only"
                f" {size % step} of its {step} places inside."
            )
            fix = "Predicate the others, or make the tensor a multiple of the tile."
            evaluator.note("overhang", message, fix, SEVERITY_OF["overhang"])


def _is_below(evaluator: Context, node: Node, limit: int) -> bool:
    try:
        value = evaluator.value(node)
    except (Missing, ItemFault):  # such as blockIdx.x
        return False
    return isinstance(value, int) and value < limit
