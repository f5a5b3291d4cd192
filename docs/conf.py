"""Sphinx's settings for the manual."""

project = "duckgrad"
author = copyright = "the duckgrad contributors"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
