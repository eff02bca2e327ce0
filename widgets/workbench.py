"""The workbench: paste anything, and see what it is and what is wrong with it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from types import SimpleNamespace

from tilekit.core.dtypes import ITEMSIZES
from tilekit.core.errors import SpecError
from tilekit.core.findings import Finding
from tilekit.explain.item import VIEWS, Assumptions, read_sizes
from tilekit.explain.paste import Explanation, explanation
from tilekit.memory.access_pattern import READ_PATTERNS, WRITE_PATTERNS
from tilekit.paste.text import Paste
from tilekit.storage import to_token
from tilekit.views import Picture

from .controls import Choice, ColumnItem, Heading, Text, optional_ints
from .frame import Explorer, explorer_of

_UNSET = (None, "", VIEWS[0])
_MAIN = {"the main one": None}
_FRESH = {"sizes": "", "shape": "", "dtype": None, "write": None, "read": None}
_TYPED_CHARS = 12  # the most that typing changes between two redraws
_INVITATION = (
    "Paste a CuTe print, a CUDA kernel, C++ or DSL source, a compiler error, a TMA descriptor dump"
    " or Triton IR into the box, or choose an example."
)
_EXAMPLES = {
    "A shared-memory tile": "sA: smem_ptr[16b](0x7f3a00000400) o (_64,_64):(_64,_1)",
    "A swizzle on bytes": "Sw<3,4,3> o smem_ptr[16b](unset) o (_16,_64):(_64,_1)",
    "A divide": "zipped_divide((8,12):(1,8), (4,3))",
    "A composition that fails": "composition((4,6,8):(2,3,5), 6:3)",
    "A copy that will not compile": """\
using Op = SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>;
auto g2s = make_tiled_copy(Copy_Atom<Op, half_t>{},
    Layout<Shape<_16,_2>, Stride<_2,_1>>{},
    Layout<Shape<_1,_8>>{});
Tensor gA = make_tensor(make_gmem_ptr(A),
    make_shape(_32{}, _16{}), make_stride(_16{}, 1));
auto tAgA = g2s.get_slice(tid).partition_S(gA);""",
    "An MMA": """\
using Mma = TiledMMA<
    MMA_Atom<SM75_16x8x8_F32F16F16F32_TN>,
    Layout<Shape<_2,_2,_1>>, Tile<_32,_16,_8>>;""",
    "A refused TMA descriptor": """\
format         9
dim            2
globalDim      (511,96,1,1,1)
globalStrides  (2,1022,0,0,0)
boxDim         (64,32,1,1,1)
swizzle        3
Error: Failed to initialize the TMA descriptor 1""",
    "Triton IR": """\
#blocked = #ttg.blocked<{sizePerThread = [1, 4],
    threadsPerWarp = [4, 8], warpsPerCTA = [4, 1],
    order = [1, 0]}>
%0 = tt.load %ptrs : tensor<16x32xf16, #blocked>""",
}


@explorer_of.register(str)
class Workbench(Explorer):
    """Its subject is the pasted text, and `explanation` what tilekit makes of it, if anything."""

    explanation: Explanation | None = None
    _explained: tuple[str, Assumptions] | None = None
    _text = ""  # the latest, readable or not
    _left: Mapping[str, Mapping[str, object]] = {}  # earlier texts, and their settings

    def presets(self) -> dict[str, str]:
        return dict(_EXAMPLES)

    def controls(self, subject: str) -> list[ColumnItem]:
        def choice(name: str, label: str, options: Iterable[str]) -> Choice:
            offered = {"as pasted, or usual": None, **{option: option for option in options}}
            return Choice(name, label, None, offered, view=True)

        return [
            Text("text", "paste", subject, lines=7, placeholder=_INVITATION, wide=True),
            Choice("item", "item", None, _MAIN, view=True),
            Choice("view", "show", VIEWS[0], VIEWS, view=True),
            Text("sizes", "values", "", placeholder="n=64, T=float16, block=256", view=True),
            Text("shape", "tile", "", placeholder="128, 32", view=True, when=self._covers_a_tile),
            Heading("In shared memory"),
            choice("dtype", "type", ITEMSIZES),
            choice("write", "written by", WRITE_PATTERNS),
            choice("read", "read by", READ_PATTERNS),
        ]

    def build(self, values: SimpleNamespace) -> str:
        """What was assumed of one paste is not assumed of the next, but comes back with it."""
        if _is_edit(self._text, values.text):
            self.suit(sizes=_not_redefined(values.sizes, self._text, values.text))
        else:
            self._left = {**self._left, self._text: {n: getattr(values, n) for n in _FRESH}}
            self.suit(**self._left.get(values.text, _FRESH), item=None)
        return str(values.text)

    def draw(self, subject: str, values: SimpleNamespace) -> Picture:
        self._text = subject
        sizes = read_sizes(values.sizes)
        if values.dtype:
            sizes["dtype"] = values.dtype
        assumptions = Assumptions.of(sizes, values.write, values.read)
        if self._explained != (subject, assumptions):
            try:
                self.explanation = (
                    explanation(subject, (), assumptions) if subject.strip() else None
                )
            except SpecError as error:
                if self._explained is not None:
                    raise
                unreadable = Finding("unreadable", "error", str(error))
                return Picture("Workbench", [], [unreadable], notes=[_INVITATION])
            self._explained = subject, assumptions
        sections = self.explanation.sections if self.explanation else []
        titles = {f"{k}. {section.title}": k for k, section in enumerate(sections)}
        self.adjust("item", options={**_MAIN, **titles})
        if self.explanation is None:
            return Picture("Workbench", [], notes=[_INVITATION])
        shape = optional_ints(values.shape, "The tile")
        return self.explanation.picture(self.values.item, values.view, shape)

    def _code(self) -> str:
        shown = {name: value for name, value in self.view_options.items() if value not in _UNSET}
        options = "".join(f", {name}={value!r}" for name, value in shown.items())
        lines = "".join(
            f"    {line!r}\n" for line in self.subject.splitlines(keepends=True) or [""]
        )
        opening = "from tilekit_widgets.workbench import Workbench"
        return f"{opening}\n\ntext = (\n{lines})\nWorkbench(text{options})"

    def token(self) -> str:
        """The token of the object that is shown."""
        value = self.explanation.section(self.values.item).value if self.explanation else None
        if value is None:
            raise SpecError("Only a valid object has a token. Share the code or the text instead.")
        return to_token(value)

    def _covers_a_tile(self, values: SimpleNamespace) -> bool:
        sections = self.explanation.sections if self.explanation else []
        return any(hasattr(section.value, "partition") for section in sections)


def _not_redefined(sizes: str, old: str, new: str) -> str:
    """The values, less those of names that the new text defines anew."""
    names = re.findall(r"(\w+) *=", sizes)
    codes = [Paste(text).code for text in (old, new) if names]
    for name in names:
        definition = rf"\b{name}\s*(?:=(?!=)|\{{)[^;\n]*|define\s+{name}\b.*"
        was, now = ({found.rstrip() for found in re.findall(definition, code)} for code in codes)
        if now - was:
            sizes = re.sub(rf"\b{name} *=.*?(?=\b\w+ *=|$)", "", sizes).strip(" ,")
    return sizes


def _is_edit(old: str, new: str) -> bool:
    """Whether the texts differ by a few characters in one place, or `new` keeps most of `old`."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    shorter, longer = sorted((len(old), len(new)))
    return longer - head - tail <= _TYPED_CHARS or 2 * (head + tail) > shorter


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
