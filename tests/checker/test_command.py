"""`turnstep check`, and the tests that it writes."""

import json
import os
import pty
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.checker.planted import FAULTS
from tests.cli.command import SCRIPT, in_process
from turnstep.cli.flows import BUNDLED
from turnstep.examples import refund
from turnstep.specs import assert_mended, check

FAULTY = Path(refund.__file__).read_text()
MENDED = FAULTY.replace("once=True", 'once=True, when=Has("verified")').replace(
    "import Edge,", "import Has, Edge,"
)


@pytest.mark.parametrize("name", BUNDLED)
def test_each_example_is_searched_completely_and_only_the_faulty_one_fails(name):
    done = in_process("check", name, "--json")
    report = json.loads(done.stdout)
    assert report["complete"]
    assert (done.returncode, report["ok"]) == ((1, False) if name == "refund" else (0, True))
    assert done.stderr.count("\n") == 1


def test_the_text_is_the_report():
    assert in_process("check", "refund").stdout == f"{check(refund.flow, refund.RULES)}\n"


def test_the_json_holds_the_conversation_and_its_events():
    (finding,) = json.loads(in_process("check", "refund", "--json").stdout)["findings"]
    assert finding["conversation"][-1] == {"who": "Tool", "what": "issue_refund runs"}
    assert finding["events"][0] == {"type": "start"}


def test_a_spent_budget_is_a_failure():
    done = in_process("check", "booking", "--budget", "10")
    assert done.returncode == 1
    assert "not verified" in done.stdout


def test_a_faulty_rule_is_wrong_input(tmp_path):
    (tmp_path / "desk.py").write_text(FAULTY.replace('succeeded="verify_', 'succeeded="veriffy_'))
    done = in_process("check", "desk.py", cwd=tmp_path)
    assert done.returncode == 2
    assert "Did you mean 'verify_customer'?" in done.stderr


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("RULES = [once, host(signals=[])]", "Checked 1 rule from RULES."),
        ("RULES = iter([once, every_state('true', bool)])", "Checked 2 rules from RULES."),
        ("RULES = []", "Checked 0 rules from RULES."),
        ("", "There is no RULES beside the flow, so no rule of yours was checked."),
        ("rules = [once]", "was checked. To check those in 'rules', name it RULES."),
    ],
)
def test_it_says_which_rules_it_read(source, words, tmp_path):
    (tmp_path / "desk.py").write_text(
        "from turnstep.examples.refund import flow\n"
        "from turnstep.specs import at_most_once, every_state, host\n"
        f"once, words = at_most_once(tool='issue_refund'), ['no rule']\n{source}\n"
    )
    (line,) = in_process("check", "desk.py", cwd=tmp_path).stderr.splitlines()
    assert line.endswith(words)


def test_strict_fails_on_a_warning(tmp_path):
    (tmp_path / "bounce.py").write_text(
        "from turnstep import Flow, Phase\n"
        "flow = Flow('f', [Phase('a', handler=lambda: 0, goes_to=['b']),\n"
        "                  Phase('b', handler=lambda: 0, goes_to=['a'])])\n"
    )
    lenient = in_process("check", "bounce.py", cwd=tmp_path)
    assert (lenient.returncode, "Warnings:" in lenient.stdout) == (0, True)
    strict = in_process("check", "bounce.py", "--strict", "--emit-test", "t.py", cwd=tmp_path)
    assert (strict.returncode, "f fails: 1 finding" in strict.stdout) == (1, True)
    assert "Warnings get no test" in strict.stderr
    as_json = in_process("check", "bounce.py", "--strict", "--json", cwd=tmp_path)
    assert json.loads(as_json.stdout)["ok"] is False
    (tmp_path / "calm.py").write_text("from turnstep import *\nflow = Flow('f', [Phase('a')])")
    assert in_process("check", "calm.py", "--strict", cwd=tmp_path).returncode == 0


def test_a_terminal_shows_progress(tmp_path):
    (tmp_path / "long.py").write_text(
        "from turnstep import Edge, Flow, Phase\n"
        "flow = Flow('long', [Phase(f'p{n}') for n in range(99)],\n"
        "            edges=[Edge(f'p{n}', f'p{n + 1}', on='next') for n in range(98)])\n"
    )
    screen, device = pty.openpty()
    done = subprocess.run([SCRIPT, "check", "long.py"], cwd=tmp_path, stdout=-1, stderr=device)
    shown = os.read(screen, 4096)
    os.close(device)
    os.close(screen)
    assert b"Searching: " in shown
    assert b"Searching" not in done.stdout


def run_tests_in(path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    tests = [test for name, test in runpy.run_path(str(path)).items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test()


def test_the_emitted_test_fails_under_pytest_until_the_flow_is_mended(tmp_path, monkeypatch):
    (tmp_path / "desk.py").write_text(FAULTY)
    done = in_process("check", "desk.py", "--emit-test", "tests/test_desk.py", cwd=tmp_path)
    assert done.returncode == 1
    failing = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=tmp_path / "tests",
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "1 failed" in failing.stdout
    assert "calls offer_refund" in failing.stdout
    (tmp_path / "desk.py").write_text(MENDED)
    run_tests_in(tmp_path / "tests/test_desk.py", monkeypatch)


def test_the_emitted_test_finds_a_flow_in_a_package(tmp_path, monkeypatch):
    (tmp_path / "src/shop_app").mkdir(parents=True)
    (tmp_path / "src/shop_app/__init__.py").write_text("NAME = 'shop'")
    (tmp_path / "src/shop_app/desk.py").write_text(f"from . import NAME\n{FAULTY}")
    in_process("check", "src/shop_app/desk.py", "--emit-test", "test_desk.py", cwd=tmp_path)
    with pytest.raises(AssertionError, match="calls offer_refund"):
        run_tests_in(tmp_path / "test_desk.py", monkeypatch)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('on="offer_refund"', 'on="make_good"', "calls make_good"),
        ("RULES = [", "OLD = [", "is gone"),
    ],
)
def test_hiding_the_fault_does_not_pass_the_emitted_test(old, new, words, tmp_path, monkeypatch):
    (tmp_path / "desk.py").write_text(FAULTY)
    in_process("check", "desk:flow", "--emit-test", "test_desk.py", cwd=tmp_path)
    (tmp_path / "desk.py").write_text(FAULTY.replace(old, new))
    with pytest.raises(AssertionError, match=words):
        run_tests_in(tmp_path / "test_desk.py", monkeypatch)


def test_a_flows_words_stay_data(tmp_path, monkeypatch):
    odd = "'''\"\"\"\n{0} \\ é \x1b[2J\nraise SystemExit"
    (tmp_path / "it's odd.py").write_text(
        "from turnstep import Edge, Equals, Flow, Phase\n"
        "from turnstep.specs import comes_before, on_entering\n"
        f"ODD = {odd!a}\n"
        "edge = Edge('a', ODD, when=Equals(ODD, ODD))\n"
        "flow = Flow(ODD, [Phase('a'), Phase(ODD)], edges=[edge])\n"
        "RULES = [on_entering(ODD, needs='x'), comes_before(ODD, 'a')]\n"
    )
    done = in_process("check", "it's odd.py", "--emit-test", "test_odd.py", cwd=tmp_path)
    assert "\x1b" not in done.stdout
    with pytest.raises(AssertionError, match="Broken"):
        run_tests_in(tmp_path / "test_odd.py", monkeypatch)


def test_no_file_is_overwritten_or_written_for_nothing(tmp_path):
    (tmp_path / "mine.py").write_text("mine")
    assert in_process("check", "refund", "--emit-test", "mine.py", cwd=tmp_path).returncode == 2
    assert (tmp_path / "mine.py").read_text() == "mine"
    assert in_process("check", "support", "--emit-test", "new.py", cwd=tmp_path).returncode == 0
    assert not (tmp_path / "new.py").exists()


@pytest.mark.parametrize("name", FAULTS)
def test_the_test_of_each_planted_fault_fails_and_then_passes(name):
    faulty, mended = FAULTS[name].build(mended=False), FAULTS[name].build(mended=True)
    finding = check(*faulty, budget=5000).findings[0].as_json()
    found = {"rule": finding["rule"], "events": finding["events"], "budget": 5000}
    with pytest.raises(AssertionError, match="Broken"):
        assert_mended(*faulty, **found)
    assert_mended(*mended, **found)
