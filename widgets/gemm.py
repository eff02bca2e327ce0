"""The explorer of a masked GEMM."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from types import SimpleNamespace

from tilekit.api.formulas import to_cute
from tilekit.core.checks import brief
from tilekit.core.errors import SpecError
from tilekit.core.words import by
from tilekit.ops.gemm import MaskedGemm
from tilekit.ops.gemm.defaults import FP8_TYPES
from tilekit.ops.gemm.mask_presets import (
    block_diagonal_mask,
    causal_mask,
    sliding_window_mask,
    valid_length_mask,
)
from tilekit.ops.gemm.masks import BitMask
from tilekit.ops.gemm.spec import CLUSTERS, GEMM_TYPES
from tilekit.partition.tiled_mma import TiledMMA
from tilekit.views.pictures.gemm import VIEWS

from .controls import (
    Choice,
    ColumnItem,
    Heading,
    Player,
    Slider,
    Text,
    Toggle,
    color_choice,
    optional_ints,
    spell_ints,
)
from .frame import Explorer, explorer_of
from .layout import layout_text
from .mma_fields import mma_fields, typed_mma
from .settings import fewest_first
from .tile_sliders import tile_sliders

AUTOMATIC = "automatic"
ATOMS = (
    "SM75_16x8x8_F32F16F16F32_TN",
    "SM80_16x8x16_F32F16F16F32_TN",
    "SM80_16x8x16_F32BF16BF16F32_TN",
    "SM80_16x8x8_F32TF32TF32F32_TN",
    "SM90_64x32x16_F32F16F16_SS",
    "SM90_64x32x16_F32BF16BF16_RS",
    "SM70_8x8x4_F32F16F16F32_NT",
)
PLAIN_MASKS = {
    "none": None,
    "causal": causal_mask(),
    "causal, bottom right": causal_mask("bottom_right"),
}
SIZED_MASKS: dict[str, Callable[[int], str]] = {
    "sliding window": sliding_window_mask,
    "block-diagonal": block_diagonal_mask,
    "valid length": valid_length_mask,
}
_CLUSTERS = {AUTOMATIC: None} | {by(blocks): blocks for blocks in CLUSTERS}


@explorer_of.register(MaskedGemm)
class GemmExplorer(Explorer):
    """Sizes, mask and tiling of a `MaskedGemm`, and the two switches that break it."""

    source = ("The mask in CuTe C++", to_cute)

    def presets(self) -> dict[str, MaskedGemm]:
        mma = TiledMMA(ATOMS[0], (2, 2, 1), (32, 32, 16))
        smem = "Sw<2,3,3> o (8,32):(32,1)"
        return {
            "Zero where i < j": MaskedGemm(
                (64, 32, 64), (64, 32, 64), mma, "i >= j", smem_layout=smem
            ),
            "Ragged on every side": MaskedGemm((45, 37, 41), (32, 32, 16)),
            "Sliding window, -inf": MaskedGemm(
                (80, 80, 32), (16, 16, 16), mask=sliding_window_mask(40), fill=float("-inf")
            ),
            "No zero fill": MaskedGemm((24, 24, 20), (32, 32, 16), mask="i >= j", zero_fill=False),
            "10 rows, no predicate": MaskedGemm((10, 16, 16), (16, 16, 16), predicated=False),
            "Warpgroup (wgmma)": MaskedGemm((64, 64, 32), (64, 64, 32), ATOMS[4], "i >= j"),
            "K in three parts": MaskedGemm((32, 48, 88), (32, 16, 16), split_k=3),
        }

    def controls(self, subject: MaskedGemm) -> list[ColumnItem]:
        sizes = [
            Slider(name.lower(), name, subject.mnk[axis], 1, 256, argument=f"mnk[{axis}]")
            for axis, name in enumerate("MNK")
        ]
        return [
            Heading("Problem"),
            *sizes,
            Toggle("predicated", "guard loads and stores", subject.predicated),
            Toggle(
                "zero_fill",
                "zero fill past the edge",
                subject.zero_fill,
                when=lambda v: v.predicated,
            ),
            Heading("Mask"),
            *_mask_controls(subject),
            Heading("Tiling"),
            *_tiling_controls(subject),
            *_pipeline_controls(subject),
            Heading("View"),
            Choice("view", "show", VIEWS[0], VIEWS, view=True),
            color_choice(when=lambda v: v.view == VIEWS[0]),
            Toggle("operands", "draw A and B", True, view=True, when=lambda v: v.view != VIEWS[2]),
            Player("step", "K tile", steps=lambda spec: spec.steps),
        ]

    def build(self, values: SimpleNamespace) -> MaskedGemm:
        mma, dtype = None, values.dtype
        if values.atom != AUTOMATIC:
            mma = typed_mma(values)
            if mma.traits.a_dtype in GEMM_TYPES:
                dtype = mma.traits.a_dtype
        return MaskedGemm(
            (values.m, values.n, values.k),
            optional_ints(values.tile, "tile"),
            mma,
            self._mask(values),
            _number("fill", values.fill),
            dtype,
            values.smem.strip() or None,
            values.zero_fill,
            predicated=values.predicated,
            split_k=values.split_k,
            stages=None if values.stages == AUTOMATIC else values.stages,
            cluster=_CLUSTERS[values.cluster],
        )

    def fallbacks(self, values: SimpleNamespace) -> Iterator[dict[str, object]]:
        return fewest_first(permutation="", atoms="1, 1, 1", smem="", tile="", dtype="float16")

    def _mask(self, v: SimpleNamespace) -> str | BitMask | None:
        if v.mask_kind in PLAIN_MASKS:
            return PLAIN_MASKS[v.mask_kind]
        if v.mask_kind in SIZED_MASKS:
            return SIZED_MASKS[v.mask_kind](v.mask_size)
        return self.start.mask if v.mask_kind == "array" else v.mask.strip() or None


def _mask_controls(spec: MaskedGemm) -> list[ColumnItem]:
    own = "array" if isinstance(spec.mask, BitMask) else "expression"
    kinds = list(dict.fromkeys([own, "expression", *PLAIN_MASKS, *SIZED_MASKS]))
    text = spec.mask if isinstance(spec.mask, str) else ""
    return [
        Choice("mask_kind", "kind", own, kinds),
        Text(
            "mask",
            "keep",
            text,
            placeholder="i >= j",
            when=lambda v: v.mask_kind == "expression",
            follows=lambda v: v.mask_kind != "expression",
        ),
        Slider(
            "mask_size",
            "size",
            16,
            1,
            128,
            when=lambda v: v.mask_kind in SIZED_MASKS,
            argument="width",
        ),
        Text("fill", "fill", repr(spec.fill).removesuffix(".0"), placeholder="0"),
    ]


def _tiling_controls(spec: MaskedGemm) -> list[ColumnItem]:
    mma = spec.mma
    atom = AUTOMATIC if mma is None else mma.atom
    shared = (
        "" if spec.smem_layout is None else layout_text(spec.smem_layout).replace(" o 0 o ", " o ")
    )

    def is_automatic(v: SimpleNamespace) -> bool:
        return bool(v.atom == AUTOMATIC)

    def is_chosen(v: SimpleNamespace) -> bool:
        return not is_automatic(v)

    return [
        Text("tile", "tile", spell_ints(spec.tile), placeholder=AUTOMATIC),
        *tile_sliders("tile", "MNK", _tile_axes),
        Choice("atom", "atom", atom, [AUTOMATIC, *ATOMS]),
        Choice("dtype", "type", spec.dtype, GEMM_TYPES, when=is_automatic, follows=is_chosen),
        *mma_fields(mma, when=is_chosen),
        Text("smem", "shared", shared, placeholder=AUTOMATIC, argument="smem_layout"),
        Choice("split_k", "split K", spec.split_k, (1, 2, 3, 4, 8, 16, "auto")),
    ]


def _pipeline_controls(spec: MaskedGemm) -> list[ColumnItem]:
    cluster = by(spec.cluster) if spec.cluster else AUTOMATIC
    return [
        Heading("Pipeline, for timing", folded=spec.stages is None and spec.cluster is None),
        Choice("stages", "stages", spec.stages or AUTOMATIC, (AUTOMATIC, *range(2, 9))),
        Choice("cluster", "cluster", cluster, list(_CLUSTERS), help="Blocks along M and N"),
    ]


def _tile_axes(spec: MaskedGemm) -> Iterator[tuple[int, int]]:
    """A tile is a multiple of the MMA's footprint, and of the layout in shared memory."""
    automatic = (64, 16, 32) if spec.dtype in FP8_TYPES else (16, 16, 16)
    steps = automatic if spec.mma is None else spec.mma.tile_mnk
    rows, depth = (1, 1) if spec.smem_layout is None else spec.smem_layout.extents
    return zip(spec.block_tile, map(math.lcm, steps, (rows, rows, depth)), strict=True)


def _number(name: str, text: str) -> float:
    try:
        return float(text.strip().replace("−", "-") or 0)
    except ValueError:
        raise SpecError(
            f"{name} must be a number, such as 0 or -inf, but is {brief(text)}."
        ) from None
