import ast
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_args, get_type_hints

import turnstep
from turnstep.adapters.errors import missing_extra


def test_type_checkers_see_the_names_that_programs_get():
    nodes = ast.walk(ast.parse(Path(turnstep.__file__).read_text()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    typed = {each.asname: node.module for node in imports for each in node.names if each.asname}
    assert sorted(typed) == turnstep.__all__
    for name, module in typed.items():
        assert getattr(turnstep, name) is getattr(sys.modules[module], name)


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert turnstep.__version__ == project["version"]


def test_a_reply_holds_types_that_authors_can_import():
    hints = get_type_hints(turnstep.Reply)
    assert turnstep.AskApproval in get_args(hints["approvals"])
    assert turnstep.Usage in (hints["usage"], *get_args(hints["usage"]))


def test_a_missing_extra_has_advice_for_either_way_to_install():
    advice = str(missing_extra("otel", "Tracing"))
    assert 'pip install ".[otel]"' in advice
    assert 'pip install "turnstep[otel] @ git+URL"' in advice


def test_importing_the_package_loads_nothing_else_of_it():
    program = "import sys, turnstep; print([m for m in sys.modules if 'turnstep.' in m])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
