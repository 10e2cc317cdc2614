"""One HTML file with its pictures inside, and the numbers as CSV. The page escapes all text."""

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from deckpilot.files import replacing_file

PAGE_FILE = "index.html"  # of a folder of results


@dataclass(frozen=True)
class PageTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    data: bytes
    description: str
    media_type: str = "image/png"

    @classmethod
    def of(cls, figure: Figure, description: str) -> "Picture":
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=130)
        return cls(buffer.getvalue(), description)

    @property
    def uri(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | PageTable | Picture]  # a string is a paragraph


def write_page(path: Path, title: str, lead: str, sections: Sequence[Section]) -> None:
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    html = templates.get_template("page.html.j2").render(title=title, lead=lead, sections=sections)
    with replacing_file(path) as staging:
        staging.write_text(html, "utf-8", "replace")  # a file's name need not be Unicode


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
