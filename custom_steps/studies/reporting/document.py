"""A page held as Markdown and images, written out as one HTML file or as a folder."""

import base64
import html
import io
import mimetypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4
from xml.etree import ElementTree

import jinja2
import pandas as pd
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from PIL import Image

from custom_steps.figures import style

from . import text
from .text import Markdown

PALETTE_SIZE = 128  # a palette makes the file a third of the size
WIDE = 620  # pixels; a wider figure scrolls on a phone, where shrinking would hide its labels


class Svg(bytes):
    """A drawing in SVG."""


# A list of figures flows, in as many columns as the screen has room for.
type Exhibit = Figure | list[Figure] | Svg | pd.DataFrame


class WrittenPage(Path):
    """The path of an HTML file, which a notebook shows as the page itself."""

    def with_segments(self, *segments: Any) -> Any:
        """Keep the paths derived from this one plain."""
        return Path(*segments)

    def __repr__(self) -> str:
        return repr(Path(self))

    def _repr_html_(self) -> str:
        return _framed(self.read_text(encoding="utf-8"))


class Heading(NamedTuple):
    """A section's title, and the fragment that links to it."""

    title: str
    anchor: str


@dataclass
class Document:
    """A titled run of Markdown blocks, with the images that they show."""

    title: str
    blocks: list[str] = field(default_factory=list)
    images: dict[str, bytes] = field(default_factory=dict)

    def add(self, *blocks: str) -> None:
        """Append paragraphs of Markdown."""
        self.blocks += [block for block in blocks if block]

    def exhibit(self, name: str, content: Exhibit, caption: str) -> Markdown:
        """Return the Markdown that shows a figure or a table, keeping any image for writing."""
        caption = text.inline(caption)
        if isinstance(content, pd.DataFrame):
            body: str = text.table(content)
        else:
            first, *rest = content if isinstance(content, list) else [content]
            images = [f"![{caption}]({self._keep(name, first)})"]
            body = "\n".join(images + [f"![]({self._keep(name, more)})" for more in rest])
        return Markdown(f"\n\n{body}\n\n*{caption}*\n\n" if caption else f"\n\n{body}\n\n")

    def _keep(self, name: str, picture: Figure | Svg) -> str:
        suffix, image = ("svg", picture) if isinstance(picture, Svg) else ("png", _to_png(picture))
        file = re.sub(r"\W", "-", name, flags=re.ASCII) + f"-{len(self.images) + 1}.{suffix}"
        self.images[file] = image
        return file

    def show(self, name: str, content: Exhibit, caption: str) -> None:
        """Append a figure or a table."""
        self.add(self.exhibit(name, content, caption))

    def markdown(self) -> str:
        """Return the whole page."""
        page = "\n\n".join([f"# {text.inline(self.title)}", *self.blocks])
        # Runs of blank lines become one, except in fenced code.
        code_or_gap = re.compile(r"(^(`{3,})\w*\n.*?^\2$)|\n{3,}", re.DOTALL | re.MULTILINE)
        return code_or_gap.sub(lambda found: found[1] or "\n\n", page).strip() + "\n"

    def headings(self) -> list[Heading]:
        """List the sections."""
        tokens = _parser().parse(self.markdown())
        return [
            Heading("".join(part.content for part in title.children or []), str(tag.attrs["id"]))
            for tag, title in pairwise(tokens)
            if tag.type == "heading_open" and tag.tag == "h2"
        ]

    def html(self) -> str:
        """Return a page that needs no other file, no network and no script."""
        parser = _parser()
        tokens = parser.parse(self.markdown())
        for token in (child for block in tokens for child in block.children or []):
            if token.type == "image" and (file := str(token.attrs["src"])) in self.images:
                if _width(self.images[file]) > WIDE:
                    token.attrs["class"] = "wide"
                encoded = base64.b64encode(self.images[file]).decode()
                token.attrs["src"] = f"data:{mimetypes.guess_type(file)[0]};base64,{encoded}"
        first_section = next((i for i, x in enumerate(tokens) if x.tag == "h2"), len(tokens))
        layout = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        return jinja2.Template(layout, autoescape=True).render(
            title=self.title,
            headings=self.headings(),
            opening=parser.renderer.render(tokens[:first_section], parser.options, {}),
            body=parser.renderer.render(tokens[first_section:], parser.options, {}),
        )

    def _repr_html_(self) -> str:
        return _framed(self.html())

    def write_html(self, path: Path) -> None:
        """Write the HTML file, whole or not at all."""
        with whole_file(path) as draft:
            draft.write_text(self.html(), encoding="utf-8")

    def write_markdown(self, folder: Path) -> None:
        """Write ``README.md`` and its images into a folder."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "README.md").write_text(self.markdown(), encoding="utf-8")
        for file, image in self.images.items():
            (folder / file).write_bytes(image)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _width(image: bytes) -> float:
    """Return an image's width in pixels."""
    if isinstance(image, Svg):
        points = ElementTree.fromstring(image).attrib["width"].removesuffix("pt")
        return float(points) * 96 / 72
    return Image.open(io.BytesIO(image)).width


def _framed(page: str) -> str:
    """Put a page in a frame, which keeps its style and a notebook's apart."""
    # Without a base of its own, a link to a section would load the notebook in the frame.
    source = html.escape(page.replace("<head>", '<head><base href="about:srcdoc">', 1))
    look = "width: 100%; height: 45rem; border: 1px solid #d9dee4; resize: vertical"
    return f'<iframe title="Report" sandbox style="{look}" srcdoc="{source}"></iframe>'


def _parser() -> MarkdownIt:
    return (
        MarkdownIt("commonmark", {"html": False})
        .enable("table")
        .use(anchors_plugin, max_level=3)
        .use(dollarmath_plugin, allow_labels=False, renderer=_mathml)
    )


def _mathml(latex: str, options: dict[str, Any]) -> str:
    # A prime's glyph is already raised, so as a superscript it would be tiny and too high.
    latex = latex.replace("'", "\N{PRIME}")
    mathml = convert(latex, display="block" if options["display_mode"] else "inline")
    # The converter sets \log and \sim as letters, with no space around them.
    mathml = mathml.replace("<mi>log</mi>", '<mo lspace="0.17em" rspace="0.17em">log</mo>')
    return mathml.replace("<mi>&#x0007E;</mi>", "<mo>&#x0223C;</mo>")


def _to_png(figure: Figure) -> bytes:
    full, small = io.BytesIO(), io.BytesIO()
    with style():
        figure.savefig(full, format="png", dpi=100, pil_kwargs={"compress_level": 0})
    image = Image.open(full).convert("RGB")
    image.quantize(PALETTE_SIZE, Image.Quantize.MEDIANCUT).save(small, "png", optimize=True)
    return small.getvalue()
