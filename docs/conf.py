from importlib import metadata
from pathlib import Path

import jupytext

project = "cytohebb"
author = copyright = "The cytohebb developers"
release = metadata.version(project)

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "_templates", "figure.py"]
templates_path = ["_templates"]

html_theme = "furo"
html_title = project
html_static_path = ["_static"]
html_css_files = ["site.css"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autosummary_ignore_module_all = False
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
python_use_unqualified_type_names = True
# Our Returns sections are prose, which napoleon would otherwise read as a list of types.
napoleon_custom_sections = ["Returns"]

nb_execution_raise_on_error = True
nb_execution_in_temp = True
nb_execution_timeout = 600
nb_merge_streams = True
nb_output_stderr = "remove"  # progress bars

# The tutorials are scripts outside this folder, where Sphinx does not look.
DOCS = Path(__file__).parent
(DOCS / "tutorials").mkdir(exist_ok=True)
for script in (DOCS.parent / "tutorials").glob("*.py"):
    jupytext.write(jupytext.read(script), DOCS / "tutorials" / f"{script.stem}.ipynb")
