"""Mutation testing of the kernel, with mutmut.

    nice uv run --with mutmut==3.10.0 python -m tests.mutation.run [--sample N] [--seed S]

It works on a copy in a temporary folder, in one process. It runs the examples in tests/kernel
against a seeded sample of the mutants, prints each that survives, and fails if the tests kill
under 90%. mutmut changes the bodies of functions, but not properties or module-level tables.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
TARGET = 0.9

# mutmut names a mutant after its path, so the copy has the layout of the installed package.
CONFIG = """
[tool.mutmut]
source_paths = ["src"]
only_mutate = ["src/turnstep/kernel/*"]
also_copy = ["docs"]
pytest_add_cli_args_test_selection = ["tests/kernel", "-k", "not 100_000"]
timeout_multiplier = 4.0
timeout_constant = 10.0
use_git_change_detection = false

[tool.pytest.ini_options]
pythonpath = ["."]
addopts = "--import-mode=importlib --assert=plain -p no:cacheprovider"
"""

GENERATE = """
from mutmut.__main__ import copy_src_dir, create_mutants
copy_src_dir()
create_mutants(1)
"""

SHOW = """
import sys
from mutmut.__main__ import show
for name in sys.argv[1:]:
    show.callback(name)
"""

FAILED, TIMED_OUT = (1,), (-24, 24, 36, 152, 255)


def copy_project(folder):
    caches = shutil.ignore_patterns("__pycache__")
    for part in ("effects", "kernel", "specs"):
        shutil.copytree(ROOT / part, folder / "src" / "turnstep" / part, ignore=caches)
    (folder / "src" / "turnstep" / "__init__.py").touch()
    for part in ("tests/kernel", "docs"):
        shutil.copytree(ROOT / part, folder / part, ignore=caches)
    (folder / "pyproject.toml").write_text(CONFIG)
    (folder / "mutants").mkdir()


def python(folder, *arguments, quiet=True):
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with (folder / "mutmut.log").open("a") as log:
        output = log if quiet else None
        command = [sys.executable, *arguments]
        if subprocess.run(command, cwd=folder, env=environment, stdout=output).returncode:
            sys.exit(f"mutmut failed. See {log.name}.")


def exit_codes(folder):
    """Each mutant's name, and how the tests ended under it, if they have run."""
    codes = {}
    for path in sorted((folder / "mutants").rglob("*.meta")):
        codes |= json.loads(path.read_text())["exit_code_by_key"]
    return codes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sample", type=int, default=400, help="how many mutants; 0 for all")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="turnstep-mutation-"))
    print(f"Working in {folder}. Progress is in mutmut.log there.", flush=True)
    copy_project(folder)
    python(folder, "-c", GENERATE)
    names = sorted(exit_codes(folder))
    size = min(options.sample or len(names), len(names))
    sample = sorted(random.Random(options.seed).sample(names, size))
    python(folder, "-m", "mutmut", "run", "--max-children", "1", *sample)

    codes = exit_codes(folder)
    survivors = [name for name in sample if codes[name] not in FAILED + TIMED_OUT]
    hung = sum(codes[name] in TIMED_OUT for name in sample)
    python(folder, "-c", SHOW, *survivors, quiet=False)
    killed = size - len(survivors)
    print(f"Killed {killed} of {size} ({killed / size:.1%}), {hung} of them by timeout.")
    print(f"The kernel has {len(names)} mutants in all. The seed was {options.seed}.")
    return killed / size < TARGET


if __name__ == "__main__":
    sys.exit(main())
