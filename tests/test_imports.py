"""import-linter finds circles among a package's children, but none that goes through its `__init__.py`."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("fibbench", "fibbench_adapters", "fibbench_tasks", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # A circle raises an error that names it.
    assert order.index("fibbench.engine.requests") < order.index("fibbench.engine")
