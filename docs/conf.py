"""Sphinx's settings for `./dev docs`. The source folder is the checkout, so links work as they do in it."""

import tensorspool

PARTS = {
    "Tutorial": "docs/install docs/tutorial",
    "Guides": (
        "docs/keras docs/enable docs/xla-errors docs/batches docs/gpu docs/gradients docs/serve docs/workers"
    ),
    "Reference": (
        "docs/api docs/command-line docs/environment docs/function docs/profile docs/arrays docs/variables "
        "docs/models docs/xla docs/ops docs/accuracy docs/numerics docs/limits docs/performance "
        "docs/compatibility CHANGELOG"
    ),
    "Internals": "CONTRIBUTING docs/architecture docs/opt docs/testing",
}

project = "tensorspool"
release = tensorspool.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxarg.ext"]
root_doc = "README"
include_patterns = ["*.md", "docs", "docs/*.md"]
default_role = "code"
myst_heading_anchors = 4
add_module_names = False
autodoc_typehints = "none"
html_theme = "furo"
html_title = f"tensorspool {release}"
html_static_path = html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False


def add_contents(app, name, source):
    """The sidebar's entries are kept out of the README, which is also read as plain Markdown."""
    if name == root_doc:
        for caption, pages in PARTS.items():
            source[0] += "\n".join(
                ["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages.split(), "```"]
            )


def setup(app):
    from pygments.lexers.special import TextLexer

    app.connect("source-read", add_contents)
    for language in "output", "mlir", "llvm":  # Excerpts with "..." in them do not parse.
        app.add_lexer(language, TextLexer)
