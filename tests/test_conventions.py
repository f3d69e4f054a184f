"""Rules that hold for the whole package. A new public function is checked as soon as its namespace exports it."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import cytohebb as ch

NAMESPACES = {name: getattr(ch, name) for name in ch.__all__ if inspect.ismodule(getattr(ch, name))}
PUBLIC = {f"{space}.{name}": getattr(module, name) for space, module in NAMESPACES.items() for name in module.__all__}
del PUBLIC["workflow.Settings"]  # its fields are the options of the command, and are tested with it
PACKAGE = Path(ch.__file__).parent

SHARED_DEFAULTS = {"copy": False, "random_state": 0, "ax": None, "markers": None, "layer": None, "use_rep": None}
OTHER_SPELLINGS = {"seed", "rng", "inplace", "n_neighbors", "axes"}


def each_function(*namespaces):
    names = [name for name in PUBLIC if not namespaces or name.partition(".")[0] in namespaces]
    return pytest.mark.parametrize("function", [PUBLIC[name] for name in names], ids=names)


@pytest.mark.parametrize("namespace", NAMESPACES.values(), ids=NAMESPACES)
def test_a_namespace_shows_only_what_it_exports(namespace):
    assert {name for name in vars(namespace) if not name.startswith("_")} == set(namespace.__all__)


@each_function("pp", "tl", "get", "pl")
def test_adata_comes_first(function):
    first = next(iter(inspect.signature(function).parameters.values()))
    assert first.name == ("query" if function is ch.tl.transfer else "adata")
    assert "AnnData" in str(first.annotation)


@each_function()
def test_options_are_keyword_only(function):
    # The first parameter says what to work on, even where it has a default, as a data set's size does
    _, *parameters = inspect.signature(function).parameters.values()
    parameters = parameters[function is ch.pp.correct_batches :]  # its column stands second, as in scanpy's harmony
    assert not [p.name for p in parameters if p.default is not p.empty and p.kind is not p.KEYWORD_ONLY]


@each_function()
def test_shared_options_have_one_name_and_default(function):
    parameters = inspect.signature(function).parameters
    assert not OTHER_SPELLINGS & set(parameters)
    shared = SHARED_DEFAULTS.keys() & parameters.keys()
    assert {name: parameters[name].default for name in shared} == {name: SHARED_DEFAULTS[name] for name in shared}


@each_function("pp", "tl")
def test_what_changes_adata_can_return_a_copy(function):
    signature = inspect.signature(function, eval_str=True)
    assert ("copy" in signature.parameters) == ("None" in str(signature.return_annotation))


@each_function("tl")
def test_a_tool_that_stores_a_result_lets_the_user_name_it(function):
    parameters = inspect.signature(function).parameters
    assert ("key_added" in parameters) == ("copy" in parameters or function is ch.tl.sweep)


@each_function("pl")
def test_plots_take_axes_and_return_what_they_drew(function):
    signature = inspect.signature(function)
    assert "ax" in signature.parameters
    assert re.search("Axes|Figure", str(signature.return_annotation))


@each_function()
def test_docstring_has_every_parameter_and_an_example(function):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(function), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    entries = re.findall(r"^\**(\w[\w, ]*)", sections["Parameters"], flags=re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(entries))) == set(inspect.signature(function).parameters)
    assert ">>>" in sections["Examples"]


def test_the_api_page_has_every_namespace():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^ +cytohebb\.(\w+)$", page, flags=re.MULTILINE)) == set(NAMESPACES)


def test_numba_kernels_stay_in_core():
    compiled = [path for path in PACKAGE.rglob("*.py") if re.search(rb"\b(n?jit|guvectorize)\b", path.read_bytes())]
    assert {path.relative_to(PACKAGE).parts[0] for path in compiled} == {"core"}


def test_importing_the_package_leaves_heavy_libraries_unloaded():
    script = "import sys, cytohebb; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "cytohebb.tl" in loaded
    assert not loaded & {"scanpy", "matplotlib", "sklearn", "igraph", "leidenalg", "scipy.optimize"}
