"""The examples in the docstrings, from the installed package. pytest's own collector would import the copy in src."""

import doctest
import importlib
import pkgutil

import matplotlib.pyplot as plt
import pytest

import cytohebb

MODULES = [importlib.import_module(found.name) for found in pkgutil.walk_packages(cytohebb.__path__, "cytohebb.")]
DOCSTRINGS = [
    docstring
    for module in MODULES
    for docstring in doctest.DocTestFinder().find(module)
    if not all(example.options.get(doctest.SKIP) for example in docstring.examples)
]


def test_examples_are_found():
    assert "cytohebb.tl._rhlc.rhlc" in {docstring.name for docstring in DOCSTRINGS}


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_example(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    docstring.globs = {}  # a reader has none of the module's names
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    results = runner.run(docstring, out=report.append)
    plt.close("all")
    assert not results.failed, "".join(report)
