"""One HTML file with its pictures inside. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from deckpilot.files import replacing_file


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
