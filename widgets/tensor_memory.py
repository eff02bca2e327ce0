"""The explorers of Blackwell's tensor memory and of scale factors."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace

from tilekit.api.formulas import to_cute
from tilekit.hardware.blackwell_mmas import FAMILIES, example, instance
from tilekit.hardware.tmem_atoms import SHAPES, TMEM_ATOMS, TmemMove
from tilekit.partition.scale_factors import VECTORS, ScaleFactors
from tilekit.partition.tensor_memory import TensorMemory
from tilekit.partition.tiled_mma import TiledMMA
from tilekit.views.pictures.tensor_memory import COLOR_MODES, WIDTHS

from .controls import Choice, ColumnItem, Heading, Slider, When, color_choice
from .frame import Explorer, explorer_of
from .settings import fewest_first

_FAMILIES = {name.removeprefix("SM100_MMA_"): name for name, f in FAMILIES.items() if f.arch < 120}
_STEPS = ("atoms_m", "atoms_n", "atoms_k")


def _example(family: str, m: int, n: int, load: str, stages: int = 1, k: int = 0) -> TensorMemory:
    mma = TiledMMA(example(FAMILIES[_FAMILIES[family]], m, n), permutation=(m, n, k or None))
    return TensorMemory(mma, f"SM100_TMEM_LOAD_{load}", stages)


def _move(memory: TensorMemory) -> TmemMove:
    atom = TMEM_ATOMS[str(memory.load)]
    assert isinstance(atom, TmemMove)
    return atom


@explorer_of.register(TensorMemory)
class TensorMemoryExplorer(Explorer):
    source = ("CuTe C++", lambda memory: to_cute(memory.copy))

    def presets(self) -> dict[str, TensorMemory]:
        return {
            "A row to a thread": _example("F16BF16_SS", 128, 64, "32dp32b8x"),
            "Fragments as on Hopper": _example("F16BF16_SS", 128, 64, "16dp256b2x"),
            "M = 64 takes half the lanes": _example("F16BF16_SS", 64, 64, "16dp256b1x"),
            "A pair of blocks": _example("F16BF16_2x1SM_SS", 256, 128, "32dp32b32x"),
            "A pair with M = 128 folds N": _example("F16BF16_2x1SM_SS", 128, 128, "32dp32b32x"),
            "A in tensor memory": _example("F16BF16_TS", 128, 64, "32dp32b8x", k=64),
            "NVFP4, two stages": _example("MXF4_SS", 128, 96, "32dp32b16x", 2, 256),
        }

    def controls(self, subject: TensorMemory) -> list[ColumnItem]:
        traits, move = subject.mma.traits, _move(subject)
        steps = zip(_STEPS, "MNK", subject.mma.tile_mnk, traits.mnk, strict=True)
        return [
            Heading("MMA"),
            Choice("family", "atom", traits.label, _FAMILIES),
            Choice("m", "M", traits.mnk[0], (64, 128, 256)),
            Slider("n", "N", traits.mnk[1], 32, 256, 32),
            *(
                Slider(name, f"atoms in {axis}", step // one, 1, 4, when=_applies(axis))
                for name, axis, step, one in steps
            ),
            Slider("stages", "stages", subject.stages, 1, 4, help="Accumulators side by side"),
            Heading("Load"),
            Choice("move", "shape", move.shape, SHAPES.keys(), help="Lanes × bits of tcgen05.ld"),
            Choice("repeats", "repeats", move.repeats, [1 << power for power in range(8)]),
            Heading("View"),
            color_choice(COLOR_MODES),
            Choice("width", "columns", WIDTHS[0], WIDTHS, view=True),
        ]

    def build(self, values: SimpleNamespace) -> TensorMemory:
        atom, family = instance(self.start.mma.atom), FAMILIES[values.family]
        if atom.family != family:
            atom = instance(example(family))
        name = atom._replace(numbers={**atom.numbers, "M": values.m, "N": values.n}).name
        counts = (getattr(values, step) for step in _STEPS)
        step = tuple(n * count for n, count in zip(TiledMMA(name).tile_mnk, counts, strict=True))
        packed = atom.types[2].bits == 16
        move = TmemMove(_move(self.start).instruction, values.move, values.repeats, packed)
        return TensorMemory(TiledMMA(name, permutation=step), move.name, values.stages)

    def fallbacks(self, values: SimpleNamespace) -> Iterator[dict[str, object]]:
        other = "SM100_MMA_F16BF16_2x1SM_SS" if values.m == 256 else "SM100_MMA_F16BF16_SS"
        yield from fewest_first(repeats=1, move="16x256b", m=128, n=256)
        yield {"move": "32x32b"}
        yield from fewest_first(family=other, repeats=1, move="16x256b", n=256)


def _applies(axis: str) -> When:
    """K matters only to what lies in tensor memory beside C."""
    return lambda v: axis != "K" or "_TS" in v.family or "MX" in v.family


@explorer_of.register(ScaleFactors)
class ScaleFactorsExplorer(Explorer):
    def presets(self) -> dict[str, ScaleFactors]:
        return {"NVFP4": ScaleFactors((128, 128), 16), "MX, padded": ScaleFactors((200, 160), 32)}

    def controls(self, subject: ScaleFactors) -> list[ColumnItem]:
        return [
            Slider("rows", "rows", subject.shape[0], 8, 512, 8, argument="shape[0]"),
            Slider("k", "K", subject.shape[1], 16, 512, 16, argument="shape[1]"),
            Choice(
                "vector", "vector", subject.vector, VECTORS, help="Elements that share a factor"
            ),
        ]

    def build(self, values: SimpleNamespace) -> ScaleFactors:
        return ScaleFactors((values.rows, values.k), values.vector)
