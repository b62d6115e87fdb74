"""Build with: sphinx-build -W docs docs/_build"""

from docutils import nodes
from docutils.utils.math import latex2mathml

project = "bayesadapt"
extensions = ["myst_parser"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
exclude_patterns = ["_build", "tools"]
html_theme = "furo"
html_title = "bayesadapt"
html_show_copyright = False
html_math_renderer = "mathml"
html_static_path = ["tools/style.css"]
html_css_files = ["style.css"]


def visit_math(translator, node):
    """Browsers draw MathML themselves, so formulas need neither scripts nor a network."""
    block = isinstance(node, nodes.math_block)
    translator.body.append(latex2mathml.tex2mathml(node.astext(), as_block=block))
    raise nodes.SkipNode


def add_contents(app, name, source):
    """Make the navigation from the links in the index, which then reads well as plain Markdown."""
    if name == "index":
        for section in source[0].split("\n## ")[1:]:
            rows = [line for line in section.splitlines() if line.startswith("| [")]
            pages = "\n".join(row.partition("(")[2].partition(".md")[0] for row in rows)
            caption = section.partition("\n")[0]
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def setup(app):
    app.add_html_math_renderer("mathml", (visit_math, None), (visit_math, None))
    app.connect("source-read", add_contents)
