"""A TiledMMA's atom layout and permutation as the text fields "atoms" and "permutation"."""

from __future__ import annotations

from types import SimpleNamespace

from tilekit.layout import Layout
from tilekit.partition.tiled_mma import TiledMMA

from .controls import Text, When, parse_ints, spell_ints


def mma_fields(mma: TiledMMA | None, when: When) -> list[Text]:
    atoms, permutation = "1, 1, 1", ""
    if mma is not None:
        layout = mma.atom_layout
        atoms = spell_ints(layout.extents) if layout == Layout(layout.extents) else str(layout)
        if mma != TiledMMA(mma.atom, layout):
            permutation = ", ".join(map(str, mma.permutation))
    return [
        Text(
            "atoms",
            "atoms",
            atoms,
            when=when,
            help="Along M, N and K, or a layout",
            argument="atom_layout",
        ),
        Text(
            "permutation",
            "permute",
            permutation,
            placeholder="none",
            when=when,
            help="An extent or a layout for each of M, N and K, such as 32, (2,8,2):(1,4,2), 16",
        ),
    ]


def typed_mma(values: SimpleNamespace) -> TiledMMA:
    """The TiledMMA of these two fields and of the control "atom"."""
    atoms = values.atoms if ":" in values.atoms else parse_ints(values.atoms, "atoms")
    return TiledMMA(values.atom, atoms, values.permutation.strip() or None)
