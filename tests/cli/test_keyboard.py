"""`turnstep chat` on a terminal."""

from tests.cli.journal import said_in
from tests.cli.keyboard import Keyboard
from tests.models.strict_server import Raw, Reply, call


def stall_after_first_words(server):
    """Make the next reply stop after its first seven characters."""

    def stalling(chunks):
        server.rewrite = lambda chunks: chunks
        yield from list(chunks)[:2]
        server.closing.wait()

    server.rewrite = stalling


def test_text_streams_and_ctrl_c_keeps_what_was_shown(server, env, tmp_path):
    stall_after_first_words(server)
    server.script("Hello, and welcome to all this.", "When did it start?")
    with Keyboard("chat", "--id", "k", env=env, cwd=tmp_path) as user:
        user.sees("[phase: welcome]")
        user.types("Hi")
        user.sees("Hello, ")
        user.presses_ctrl_c()
        user.sees("[interrupted]")
        user.types("It crashes \N{COLLISION SYMBOL}")
        user.sees("[phase: welcome -> diagnose]")
        user.sees("When did it start?")
        user.presses_ctrl_d()
        user.sees("To go on: turnstep chat support --id k")
        assert user.status() == 0
    said = ["Hi", "Hello, ", "It crashes \N{COLLISION SYMBOL}", "When did it start?"]
    assert said_in(tmp_path, "k") == said


def test_enter_tries_a_failed_turn_again_also_after_a_restart(server, env, run, tmp_path):
    server.script(Raw({"error": {"message": "No."}}, 401), Raw({}, 401), "Hello!")
    assert run("chat", "--id", "k", input="Hi").returncode == 1
    with Keyboard("chat", "--id", "k", env=env, cwd=tmp_path) as user:
        user.sees("Resuming conversation k")
        user.sees("Press Enter to try it again")
        user.types("")
        user.sees("Error:")
        user.types("")
        user.sees("Hello!")
        user.types("/quit")
        assert user.status() == 0
    assert said_in(tmp_path, "k") == ["Hi", "Hello!"]


def test_an_approval_is_asked_for_and_the_end_closes_the_chat(server, env, write, tmp_path):
    flow = write("""
@tool(approval=True, goes_to=["done"])
def pay(to: str):
    "Pay."
    return go("done", "Paid.")

flow = Flow("f", [Phase("ask", tools=[pay]), Phase("done", say="Bye.", final=True)])
""")
    server.script(Reply("One moment.", [call("pay", to="Ada\x1b[2J\x9b")]))
    with Keyboard("chat", flow, env=env, cwd=tmp_path) as user:
        user.types("Pay Ada")
        user.sees("One moment.\r\n[call] pay")
        user.sees('Approve pay {"to": "Ada\\u001b[2J\\u009b"}?')
        user.types("Yes")
        user.sees("[result] pay: Paid.")
        user.sees("Bye.\r\nThe conversation has ended.")
        assert user.status() == 0
        assert b"\x1b[2J" not in user.screen
