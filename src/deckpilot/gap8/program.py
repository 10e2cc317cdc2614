"""A linked GAP8 program, read from its ELF file."""

import io
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip

MAX_FILE_BYTES = 64 * 1024 * 1024
# pyelftools lets Python's own errors through when an offset or a count is absurd.
_PARSE_ERRORS = (
    ELFError,
    ConstructError,
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class Segment:
    """`size` bytes of memory at `address`, of which the file holds the first, `data`."""

    address: int
    data: bytes
    size: int


@dataclass(frozen=True)
class CodeLabel:
    """A name in the code. A label in assembly without `.size` has size 0."""

    address: int
    size: int
    name: str


@dataclass(frozen=True)
class Program:
    path: Path
    entry: int
    segments: tuple[Segment, ...]
    symbols: dict[str, int]
    labels: tuple[CodeLabel, ...]

    @classmethod
    def load(cls, path: str | Path) -> "Program":
        try:
            with open(path, "rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise DeckpilotError(f"cannot read {path}: {error.strerror}; build it again") from error
        try:
            if len(content) > MAX_FILE_BYTES:
                raise ELFError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
            elf = ELFFile(io.BytesIO(content))
            if (elf["e_machine"], elf.elfclass, elf.little_endian) != ("EM_RISCV", 32, True):
                raise ELFError("it is for another processor")
            return cls(Path(path), elf["e_entry"], _read_segments(elf), *_read_symbols(elf))
        except _PARSE_ERRORS as error:
            cause = " ".join(str(error).split())
            raise DeckpilotError(
                f"{path} is not a GAP8 program ({cause}); build it again"
            ) from error

    @property
    def loaded_bytes(self) -> int:
        """The bytes that come from the file, and so from flash."""
        return sum(len(segment.data) for segment in self.segments)

    @property
    def l2_bytes(self) -> int:
        """The bytes from the start of L2 to the end of the last variable."""
        ends = (segment.address + segment.size for segment in self.segments)
        return max([chip.L2_BASE, *ends]) - chip.L2_BASE

    def function_at(self, address: int) -> str | None:
        """The function that holds `address`, or failing that the nearest label before it."""
        before = [label for label in self.labels if label.address <= address]
        holding = [label for label in before if address < label.address + label.size]
        candidates = holding or [label for label in before if label.size == 0]
        return max(candidates, key=lambda label: label.address).name if candidates else None


def _read_segments(elf: ELFFile) -> tuple[Segment, ...]:
    segments = []
    for header in elf.iter_segments("PT_LOAD"):
        segment = Segment(header["p_paddr"], header.data(), header["p_memsz"])
        if len(segment.data) != header["p_filesz"] or len(segment.data) > segment.size:
            raise ELFError("a segment is cut short")
        if segment.size:
            segments.append(segment)
    if not segments:
        raise ELFError("it holds nothing to load")
    return tuple(segments)


def _read_symbols(elf: ELFFile) -> tuple[dict[str, int], tuple[CodeLabel, ...]]:
    table = elf.get_section_by_name(".symtab")
    if not isinstance(table, SymbolTableSection):
        raise ELFError("it has no symbols")
    code_section = elf.get_section_index(".text")
    # Global symbols come last in the table, so they win over static ones of the same name.
    named = [
        symbol
        for symbol in table.iter_symbols()
        if symbol.name
        and not symbol.name.startswith(("$", ".L"))
        and symbol["st_info"]["type"] != "STT_FILE"
    ]
    labels = tuple(
        CodeLabel(symbol["st_value"], symbol["st_size"], symbol.name)
        for symbol in named
        if symbol["st_shndx"] == code_section
    )
    return {symbol.name: symbol["st_value"] for symbol in named}, labels
