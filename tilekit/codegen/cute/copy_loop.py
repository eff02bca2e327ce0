"""A predicated tiled copy as CuTe C++: a function for one thread, and a kernel around it."""

from __future__ import annotations

import textwrap

from tilekit.codegen.cute.values import INT_MAX, copy_code, layout_cpp, tree_cpp
from tilekit.core.dtypes import DTYPES
from tilekit.core.tensor import AddressMap
from tilekit.layout import AnyLayout, Layout, SwizzledLayout, without_swizzle
from tilekit.layout.integers import path_of, scale_of
from tilekit.ops.copy import Copy
from tilekit.partition.tiled_copy import TiledCopy

_TEXT = """\
// One thread's part in a copy of {shape_text} elements, in tiles of {tile_text}.
// {summary}
CUTE_HOST_DEVICE void {name}({type} const* src, {type}* dst, {index} block, int thread) {{
  auto tiled_copy = {tiled_copy};
  auto thr_copy = tiled_copy.get_slice(thread);
  auto shape = make_shape({shape});
  auto tile = {tile};
  Tensor mS = make_tensor(make_gmem_ptr(src{src_offset}), {src_layout});
  Tensor mD = make_tensor(make_gmem_ptr(dst{dst_offset}), {dst_layout});

  // A thread's elements as (element of a vector, vector), over all the steps of the tile.
  auto by_vector = [](auto t) {{ return group_modes<1, {modes}>(t(make_coord(_, _){steps})); }};
  auto corner = elem_scale(idx2crd(block, ceil_div(shape, tile)), tile);
  Tensor tC = by_vector(thr_copy.partition_S(make_identity_tensor(tile)));
{tensors}
{inside}
  for (int i = 0; i < size<1>(tC); ++i) {{
{body}
  }}
}}

#ifdef __CUDACC__
// Launch as {name}_kernel<<<{blocks}, {threads}>>>(src, dst).
__global__ void {name}_kernel({type} const* src, {type}* dst) {{
  {name}(src, dst, blockIdx.x, threadIdx.x);
}}
#endif
"""
_PARTITIONED = """\
  Tensor tS = by_vector(thr_copy.partition_S(make_tensor(&mS(corner), tile, mS.stride())));
  Tensor tD = by_vector(thr_copy.partition_D(make_tensor(&mD(corner), tile, mD.stride())));"""
_BY_COORDINATE = """\
  // A tile of a nested or swizzled layout need not be a layout, so go by coordinate.
  auto at = [&](int e, int i) { return as_arithmetic_tuple(corner) + tC(e, i); };"""
_SUMMARIES = {
    "element": "Whole vectors inside the bounds, single elements at the edge.",
    "vector_first": "A vector goes if its first element is inside, so it can overrun the edge.",
    "vector_all": "A vector goes if all its elements are inside, so the edge can be missed.",
    "none": "Nothing is predicated.",
}


def copy_loop(spec: Copy, name: str) -> str:
    """The text does what the spec does, its faults included."""
    copy = _at_tensor_rank(spec)
    layouts = [_static(spec.src_layout), _static(spec.dst_layout)]
    strided = all(isinstance(x, Layout) and x.depth == 1 for x in layouts)
    spans = (addresses.span(spec.reach) for addresses in (spec.src_map, spec.dst_map))
    wide = max(spec.num_blocks, *spec.reach, *(max(-low, high) for low, high in spans)) > INT_MAX
    return _TEXT.format(
        name=name,
        type=DTYPES[copy.dtype].cutlass,
        index="int64_t" if wide else "int",
        summary=_SUMMARIES[spec.predicate],
        shape_text="x".join(map(str, spec.shape)),
        tile_text="x".join(map(str, spec.block_tile)),
        tiled_copy=textwrap.indent(copy_code(copy), "  ").lstrip(),
        shape=", ".join(f"int64_t({n})" if wide else str(n) for n in spec.shape),
        tile=tree_cpp(spec.block_tile, wide=max(spec.block_tile) > INT_MAX),
        src_offset=f" + {spec.src_offset}" * bool(spec.src_offset),
        dst_offset=f" + {spec.dst_offset}" * bool(spec.dst_offset),
        src_layout=layout_cpp(layouts[0], wide),
        dst_layout=layout_cpp(layouts[1], wide),
        modes=len(spec.shape) + 2,
        steps=", _" * len(spec.shape),
        tensors=_PARTITIONED if strided else _BY_COORDINATE,
        inside=_bounds_test(spec),
        body=textwrap.indent(_loop_body(spec, strided), "    "),
        blocks=spec.num_blocks,
        threads=copy.num_threads,
    )


def _at_tensor_rank(spec: Copy) -> TiledCopy:
    copy = spec.tiled_copy
    if copy.tiler == spec.footprint:
        return copy
    return TiledCopy(
        None, None, copy.dtype, copy.vector_bits, tv=copy.tv_layout, footprint=spec.footprint
    )


def _static(layout: AnyLayout) -> AnyLayout:
    """With one mode for each axis, and static: a vector needs its unit stride at compile time."""
    modes = without_swizzle(layout).modes
    inner = Layout(tuple(mode.shape for mode in modes), tuple(mode.stride for mode in modes))
    if isinstance(layout, SwizzledLayout):
        return SwizzledLayout(layout.swizzle, inner, layout.offset)
    return inner


def _bounds_test(spec: Copy) -> str:
    if spec.predicate == "none":
        return ""
    in_tile = " && elem_less(tC(e, i), tile)" * spec.check_tile
    return (
        "  auto left = transform(shape, corner, minus{});\n"
        f"  auto inside = [&](int e, int i) {{ return elem_less(tC(e, i), left){in_tile}; }};\n"
    )


def _loop_body(spec: Copy, strided: bool) -> str:
    width = spec.tiled_copy.vector_elems
    src, dst = ("tS(e, i)", "tD(e, i)") if strided else ("mS(at(e, i))", "mD(at(e, i))")
    each = f"for (int e = 0; e < {width}; ++e)"
    zero = f"{dst} = {DTYPES[spec.tiled_copy.dtype].cutlass}(0);"
    fills = spec.on_false == "zero_fill"
    if not _vectors_are_whole(spec):
        vector = f"// These layouts break or misalign some vectors.\n{each} {dst} = {src};"
    elif strided:
        vector = "copy(tiled_copy, tS(_, i), tD(_, i));"
    else:
        ends = (f"make_tensor(&m{side}(at(0, i)), {tree_cpp(width)})" for side in "SD")
        vector = f"copy(tiled_copy, {', '.join(ends)});"
    if spec.predicate == "none":
        return vector
    otherwise = f"{each} {zero}" if fills else ""
    if spec.predicate == "element" and width > 1:
        otherwise = f"{each} {{\n  if (inside(e, i)) {dst} = {src};\n"
        otherwise += f"  else {zero}\n}}" if fills else "}"
    tested = 0 if spec.predicate == "vector_first" else width - 1  # the last is the farthest out
    text = f"if (inside({tested}, i)) {{\n{textwrap.indent(vector, '  ')}\n}}"
    return f"{text} else {{\n{textwrap.indent(otherwise, '  ')}\n}}" if otherwise else text


def _vectors_are_whole(spec: Copy) -> bool:
    """Whether every vector is sure to be contiguous and aligned on both sides."""
    width = spec.tiled_copy.vector_elems
    if width == 1:
        return True
    threads, values = spec.tiled_copy.partitioned("src").layout.modes
    (extent, step), *others = [*values.leaves, *threads.leaves]
    if extent != width or scale_of(step) != 1:
        return False
    (axis,) = path_of(step)
    starts = [scale_of(d) for n, d in others if n > 1 and path_of(d) == (axis,)]
    starts += [spec.footprint[axis]] * (spec.steps[axis] > 1)
    starts += [spec.block_tile[axis]] * (spec.grid[axis] > 1)
    return all(start % width == 0 for start in starts) and all(
        _keeps_runs(addresses, axis, width, spec.reach)
        for addresses in (spec.src_map, spec.dst_map)
    )


def _keeps_runs(addresses: AddressMap, axis: int, width: int, reach: tuple[int, ...]) -> bool:
    """Whether `width` coordinates along `axis`, from a multiple of it, are an aligned vector."""
    (extent, stride), *slower = addresses.axes[axis]
    across = [leaves for k, leaves in enumerate(addresses.axes) if k != axis and reach[k] > 1]
    multiples = [
        addresses.offset_elems,
        addresses.swizzle_offset_elems,
        addresses.swizzle_bits,
        extent if slower else 0,
        *(pitch for leaves in (slower, *across) for _, pitch in leaves),
    ]
    return stride == 1 and all(number % width == 0 for number in multiples)
