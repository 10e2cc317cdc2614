"""A hidden linear layer too wide for L1 to hold weights for several cores.

It runs as a head, whose cores share its inputs. This kernel then totals and requantises their sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deckpilot.codegen.kernels.head import HeadKernel, is_wide
from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.layout import ceil_div
from deckpilot.gap8.chip import CORES
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import SUMS, Tensor
from deckpilot.graph.window import Window


@dataclass(frozen=True)
class LinearKernel(Kernel):
    requant: Requant

    OPERATORS, TILE, NAME, READS_IMAGE = (Conv,), (CORES, 1, 1), "linear", True
    IS_SPECIAL = True
    ITEM = """
/* Some outputs. The cores' sums lie as [group][core][GROUP]; the weights hold each k and b. */
INLINE void linear_item(const stage_t *stage, const step_t *step, int row, int part, int outputs,
                        int shift, int low, int high) {
    const int32_t *sums = (const int32_t *)input_row(stage, step, 0, row);
    const range_t own = share(outputs, stage->row_parts, part);
    for (unsigned n = own.first; n < (unsigned)(own.first + own.count); n++) {
        int64_t factors[2];
        int32_t total = 0;
        __builtin_memcpy(factors, __builtin_assume_aligned(step->weights + 16 * n, 4), 16);
        for (int core = 0; core < GAP8_CORES; core++)
            total += sums[(n / GROUP * GAP8_CORES + core) * GROUP + n % GROUP];
        const int64_t value = (factors[0] * total + factors[1]) >> shift;
        step->output[n] = value < low ? low : value > high ? high : value;
    }
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        [layer], [source] = site.layers, site.inputs
        is_linear = layer.window == Window(source.shape[1:], layer.window.stride)
        if not is_linear or layer.groups(source) > 1 or not is_wide(layer.weights):
            return []
        sums = Tensor(site.output.shape, SUMS)
        [head] = HeadKernel.chosen(
            site._replace(layers=(Head(layer.name, layer.weights),), output=sums)
        )
        return [head, cls((head.output,), site.layouts()[1], layer.requant)]

    @property
    def arguments(self) -> dict[str, object]:
        requant = self.requant
        return {"outputs": len(requant.k), "shift": requant.shift} | requant.bounds._asdict()

    def row_parts(self, band_rows: int) -> int:
        return CORES

    def weights(self) -> bytes:
        return np.column_stack([self.requant.k, self.requant.b]).astype("<i8").tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        return [40 + 60 * ceil_div(len(self.requant.k), parts)] * parts

    def assembly(self, name: str) -> str:
        return ""
