"""The manual as a site: `sphinx-build -W docs build/site`."""

import re
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

import latentcube as lc

ROOT = Path(__file__).parents[1]
ROW = re.compile(r"^\|(?: \*\*(.+?)\*\*)? \| \[(.+?)\]\((.+?)\.\w+\)", re.MULTILINE)

project, release = "latentcube", lc.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
smartquotes = False  # It would turn --flags into dashes.
default_role = "code"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
napoleon_use_param = False
html_theme, html_title = "furo", f"latentcube {release}"
html_theme_options = {"top_of_page_buttons": []}
html_static_path, html_css_files = ["site.css"], ["site.css"]
html_show_copyright = html_copy_source = False
html_math_renderer = "mathml"


def menu() -> str:
    """The README's table of pages is also the site's menu."""
    parts: list[list[str]] = []
    for part, title, page in ROW.findall(text_of("README.md")):
        if part:
            parts.append([":hidden:", f":caption: {part}"])
        parts[-1].append(f"{title} <{page}>")
    parts[-1].append("changelog")
    return "".join("\n```{toctree}\n" + "\n".join(lines) + "\n```\n" for lines in parts)


def text_of(name: str) -> str:
    """Read a file of the top folder, with its links as they lead from here."""
    text = (ROOT / name).read_text("utf-8").replace("](CHANGELOG.md", "](changelog.md")
    return re.sub(r"\]\((?=[A-Z])", "](../", text).replace("](docs/", "](")


def fill(app, page, source):
    if name := {"index": "README.md", "changelog": "CHANGELOG.md"}.get(page):
        app.env.note_dependency(ROOT / name)
        source[0] = text_of(name) + (menu() if page == "index" else "")


def typeset(writer, node):
    """Browsers draw MathML themselves, so the site needs no script from another host."""
    block = isinstance(node, nodes.math_block)
    formula = node.astext().replace(r"\ln ", r"\ln\, ")  # The converter leaves no gap.
    writer.body.append(convert(formula, display="block" if block else "inline"))
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (typeset, None), (typeset, None))
    app.connect("source-read", fill)
