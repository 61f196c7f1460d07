import ast
import subprocess
import sys
from pathlib import Path

import turnstep


def test_type_checkers_see_the_names_that_programs_get():
    nodes = ast.walk(ast.parse(Path(turnstep.__file__).read_text()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    typed = {each.asname: node.module for node in imports for each in node.names if each.asname}
    assert sorted(typed) == turnstep.__all__
    for name, module in typed.items():
        assert getattr(turnstep, name) is getattr(sys.modules[module], name)


def test_importing_the_package_loads_nothing_else_of_it():
    program = "import sys, turnstep; print([m for m in sys.modules if 'turnstep.' in m])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
