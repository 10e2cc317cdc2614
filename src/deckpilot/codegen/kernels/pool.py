"""Max pooling on its own: one output pixel, from the part of its window that holds input."""

from dataclasses import dataclass

from deckpilot.codegen.kernels.assembler import Function
from deckpilot.codegen.layout import WORD, Layout
from deckpilot.graph.ir import SIGNED, MaxPool


@dataclass(frozen=True)
class PoolKernel:
    layer: MaxPool
    input: Layout
    output: Layout

    def weights(self) -> bytes:
        return b""

    def cycles(self, pixels: int) -> int:
        """An estimate for that many calls."""
        rows, columns = self.layer.window.size
        words = self.output.pixel_bytes // WORD
        return pixels * (30 + words * (10 + rows * (4 + 3 * columns)))

    def assembly(self, name: str) -> str:
        """On the image, a word may run into the next pixel; that lands in the extra channels."""
        code = Function(name, "(input, columns, output, rows): one pooled pixel.")
        source, columns, output, rows = code.registers("input", "columns", "output", "rows")
        words, row, place, value, largest = code.registers(
            "words", "row", "place", "value", "largest"
        )
        row_bytes, pixel_bytes = code.registers("row_bytes", "pixel_bytes")
        code.load_constant(row_bytes, self.input.row_bytes)
        code.load_constant(pixel_bytes, self.input.pixel_bytes)
        code.load_constant(words, self.output.pixel_bytes // WORD)
        code.label("word")
        is_signed = self.input.bounds == SIGNED
        code.load_constant(largest, 0x80808080 * is_signed)
        code.emit("mv", row, source)
        with code.loop(1, rows):
            code.emit("mv", place, row)
            with code.loop(0, columns):
                code.emit("lw", value, f"0({place})")
                code.emit("add", place, place, pixel_bytes)
                code.emit("pv_max_b" if is_signed else "pv_maxu_b", largest, largest, value)
            code.emit("add", row, row, row_bytes)
        code.store_next("sw", largest, output)
        code.emit("addi", source, source, WORD)
        code.emit("addi", words, words, -1)
        code.emit("bnez", words, code.local("word"))
        return code.text()
