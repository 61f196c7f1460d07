"""`turnstep chat` with piped input."""

import json
import shlex
import subprocess

import pytest

from tests.cli.command import environment
from tests.cli.journal import said_in
from tests.models.strict_server import Raw, Reply, call

PAYING = """
@tool(approval=True)
def pay(euros: int):
    "Pay."
    print("paying", euros)
    return "Paid."

print("loading")
flow = Flow("f", [Phase("ask", tools=[pay])])
"""


def texts(request):
    return [message["content"] for message in request.body["messages"][1:]]


def test_replies_go_to_standard_output_and_phases_to_standard_error(server, run):
    server.script("Hello!", "Since when?")
    done = run("chat", input="Hi\nIt crashes.\n")
    assert (done.returncode, done.stdout) == (0, "Hello!\nSince when?\n")
    assert "[phase: welcome]\n[phase: welcome -> diagnose]\n" in done.stderr


@pytest.mark.parametrize(
    "saved",
    [
        b"one\ntwo \xc3\xa9",
        b"\xef\xbb\xbfone\r\n\r\n \t\r\ntwo \xc3\xa9\r\n",
        b"\n\none\ntwo \xc3\xa9\n\n",
    ],
)
def test_input_reads_the_same_however_it_was_saved(saved, server, run):
    assert run("chat", "assistant", input=saved).stdout == "OK.\nOK.\n"
    assert texts(server.requests[-1]) == ["one", "OK.", "two é"]


def test_from_a_pipe_every_line_up_to_quit_is_a_message(server, run):
    done = run("chat", "assistant", input="/help\nyes\n  indented\n/quit\r\nunsent\n")
    assert done.returncode == 0
    assert texts(server.requests[-1])[::2] == ["/help", "yes", "  indented"]


def test_the_printed_command_resumes_the_conversation(server, run):
    first = run("chat", "--store", "sqlite:///my.db", input="My name is Alice.")
    command = first.stderr.rpartition("To go on: turnstep ")[2].split()
    second = run(*command, input="What is my name?")
    assert f"Resuming conversation {command[3]} with support, after turn 1." in second.stderr
    assert texts(server.requests[-1]) == ["My name is Alice.", "OK.", "What is my name?"]


@pytest.mark.parametrize("started", [{"UV": "uv"}, {"PATH": ""}], ids=["by uv run", "by its path"])
def test_the_printed_command_needs_no_script_on_the_path(started, env, run, tmp_path):
    first = run("chat", "--id", "me", input="Hi", env=env | started)
    command = shlex.split(first.stderr.rpartition("To go on: ")[2])
    bare = environment(env | {"PATH": ""})
    second = subprocess.run(command, env=bare, cwd=tmp_path, input=b"", capture_output=True)
    assert b"Resuming conversation me" in second.stderr


def test_deps_beside_the_flow_reach_chat_prompt_and_replay(server, run, write):
    flow = write(
        """
DEPS = {"shop": "Teas", "stock": 7}

def stock(ctx):
    "Count."
    return f"{ctx.deps['stock']} left"

def name(ctx):
    ctx.activate(Section("shop", ctx.deps["shop"]))

flow = Flow("f", [Phase("a", tools=[stock], handler=name)])
"""
    )
    server.script(Reply(calls=[call("stock")]), "Seven.")
    assert "[result] stock: 7 left" in run("chat", flow, input="How many?").stderr
    assert run("prompt", flow).stdout.startswith("Teas\n")
    assert run("replay", "-", "--flow", flow, input=run("export").stdout).returncode == 0
    assert run("replay", "--store", "sqlite:///turnstep.db", "--flow", flow).returncode == 0


def test_without_an_id_each_chat_is_new(server, run):
    run("chat", input="Hi")
    run("chat", input="Hello")
    assert texts(server.requests[-1]) == ["Hello"]


def test_a_chat_in_memory_leaves_no_file_and_promises_nothing(run, tmp_path):
    done = run("chat", "--store", "memory:", input="Hi")
    assert done.stdout == "OK.\n"
    assert "saved" not in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_flow_that_greets_speaks_first_and_only_once(server, run, write):
    flow = write('flow = Flow("f", [Phase("a", Template("Greet {name}."))], greet=True)')
    server.script("Hi, Ada!")
    assert run("chat", flow, "--id", "g", "--state", '{"name": "Ada"}').stdout == "Hi, Ada!\n"
    assert server.requests[0].body["messages"][0]["content"] == "Greet Ada."
    assert run("chat", flow, "--id", "g").stdout == ""


def test_a_failed_turn_stops_the_chat_and_can_be_retried(server, run, tmp_path):
    server.script(Raw({"error": {"message": "Wrong key."}}, 401), "Hello!", "Since when?")
    failed = run("chat", "--id", "r", input="Hi\nunsent\n")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "OPENAI_API_KEY" in failed.stderr
    assert failed.stderr.endswith("To go on: turnstep chat support --id r --retry\n")
    assert run("chat", "--id", "r", "--retry", input="Help").stdout == "Hello!\nSince when?\n"
    assert said_in(tmp_path, "r") == ["Hi", "Hello!", "Help", "Since when?"]
    again = run("chat", "--id", "r", "--retry")
    assert again.returncode == 2
    assert "no failed turn" in again.stderr


def test_half_a_reply_never_reaches_a_pipe(server, run):
    server.rewrite = lambda chunks: list(chunks)[:3]
    server.script("This reply is cut short by the network.")
    done = run("chat", input="Hi")
    assert (done.returncode, done.stdout) == (1, "")


def test_a_reply_that_ran_out_of_tokens_is_marked(server, run):
    server.script(Reply("And then", stop="cut_off"))
    done = run("chat", input="Hi")
    assert done.stdout == "And then\n"
    assert "cut off" in done.stderr


def test_a_reply_is_text_and_never_markup_or_a_control_sequence(server, run):
    server.script("[bold]a[/x]\x1b]0;title\x07\x9b2J\u202e\r\n\t\N{SLIGHTLY SMILING FACE}")
    shown = "[bold]a[/x]\\u001b]0;title\\u0007\\u009b2J\\u202e\n\t\N{SLIGHTLY SMILING FACE}\n"
    assert run("chat", input="Hi").stdout == shown


def test_what_the_flow_prints_is_no_reply(server, run, write):
    server.script(Reply("Wait.", [call("pay", euros=5)]), "Done.")
    done = run("chat", write(PAYING), input="Pay\ny\n")
    assert done.stdout == "Wait.\nDone.\n"
    assert "loading\n" in done.stderr
    assert "paying 5\n[result] pay: Paid.\n" in done.stderr


@pytest.mark.parametrize("answer", ["no", "N", "yes, but only 3 euros"])
def test_only_a_plain_yes_approves(answer, server, run, write):
    server.script(Reply(calls=[call("pay", euros=5)]), "Not paid.")
    done = run("chat", write(PAYING), input=f"Pay\n{answer}\n")
    assert done.stdout == "Not paid.\n"
    assert "paying" not in done.stderr
    assert "Not approved" in json.dumps(server.requests[-1].body)


def test_each_approval_is_decided_by_itself_and_waits_across_runs(server, run, write):
    server.script(Reply(calls=[call("pay", euros=5), call("pay", euros=7)]), "Paid one.")
    first = run("chat", write(PAYING), "--id", "p", input="Pay both\nno\n")
    assert (first.returncode, first.stdout) == (0, "")
    second = run("chat", "flow.py", "--id", "p", input="yes")
    assert 'Approve pay {"euros": 7}?' in second.stderr
    assert "paying 7" in second.stderr
    assert "paying 5" not in first.stderr + second.stderr
    assert second.stdout == "Paid one.\n"


def test_input_after_the_end_is_refused_and_not_dropped_silently(run):
    done = run("chat", "--id", "e", input="Goodbye\nOne more thing\n")
    assert (done.returncode, done.stdout) == (2, "Thank you for using Shoebox. Goodbye!\n")
    assert "'One more thing' on was not sent" in done.stderr
    assert "has ended. To start a new one" in run("chat", "--id", "e").stderr


def test_a_conversation_is_not_resumed_with_another_flow(run, tmp_path):
    run("chat", "assistant", "--id", "a", input="Hi")
    done = run("chat", "--id", "a", input="Hello")
    assert done.returncode == 2
    assert "is with the flow 'assistant', not 'support'" in done.stderr
    assert said_in(tmp_path, "a") == ["Hi", "OK."]
