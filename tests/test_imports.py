"""No modules of the package import each other in a circle at run time."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

grimp = pytest.importorskip("grimp")


def import_circles(package):
    """Return each set of modules that import one another, if only inside a function."""
    graph = grimp.build_graph(package, exclude_type_checking_imports=True, cache_dir=None)
    modules = sorted(graph.modules)
    imports = [
        [graph.direct_import_exists(importer=importer, imported=module) for module in modules]
        for importer in modules
    ]
    count, labels = connected_components(np.array(imports), connection="strong")
    components = [np.array(modules)[labels == label].tolist() for label in range(count)]
    return [component for component in components if len(component) > 1]


def test_the_package_has_no_import_circle():
    assert import_circles("gpu_anneal") == []


def test_imports_in_functions_count_and_those_for_annotations_do_not(tmp_path, monkeypatch):
    sources = {
        "__init__": "",
        "a": "from . import b, c",
        "b": "def late():\n    from . import a",
        "c": "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from . import a",
    }
    (tmp_path / "circular").mkdir()
    for name, source in sources.items():
        (tmp_path / "circular" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert import_circles("circular") == [["circular.a", "circular.b"]]
