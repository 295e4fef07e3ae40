"""The site's settings. Neither building it nor reading it needs the network."""

import re
import sys
import tomllib
from pathlib import Path

from sphinx.application import Sphinx
from sphinx_gallery.sorting import ExplicitOrder

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "_site"))

project = "rnnscope"
release = tomllib.loads((DOCS.parent / "pyproject.toml").read_text("utf-8"))["project"]["version"]
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx.ext.mathjax",
    "sphinx-mathjax-offline",
    "sphinx_gallery.gen_gallery",
    "reference_pages",
    "study_tables",
]
exclude_patterns = ["_site", "tutorials"]
smartquotes = False  # It would turn the two hyphens of an option into a dash.

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = False  # GitHub's rule, so that a page reads the same in both places.
myst_heading_anchors = 4

default_role = "py:obj"
add_module_names = False
maximum_signature_line_length = 80
napoleon_google_docstring = False
# These two keep together the names that share a description, as in "loss, interval".
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "tutorials",
    "gallery_dirs": "generated/tutorials",
    "filename_pattern": r"\.py$",
    "within_subsection_order": ExplicitOrder(
        ["which_group.py", "ask_in_words.py", "how_far_back.py", "*"]
    ),
    "download_all_examples": False,
    "write_computation_times": False,
    "remove_config_comments": True,
    "show_signature": False,
}

html_theme = "furo"
html_title = f"rnnscope {release}"
html_static_path = ["_site/site.css"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False
html_show_search_summary = False  # A page opened from disk may not fetch the others.


def link_tutorials(app: Sphinx, page: str, source: list[str]) -> None:
    """Send a link to a tutorial's script, or to their folder, to the page made from it."""
    link = r"\]\((?:\.\./)*tutorials/(?:(\w+)\.py)?\)"
    source[0] = re.sub(
        link, lambda to: f"](/generated/tutorials/{to[1] or 'index'}.rst)", source[0]
    )


def setup(app: Sphinx) -> None:
    app.connect("source-read", link_tutorials)
