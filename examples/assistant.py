"""A coding assistant that keeps track of a long conversation.

    turnstep chat assistant

Any such assistant has four parts:

1. The loop that sends the history with each message. That is the runtime's job.
2. State that is tracked beside the history: `note_task` and `track`.
3. That state in every prompt, so that the model need not find it in the history: `StateBlock`.
4. A bound on the history that keeps the first message and the latest ones: `Memory`.
"""

import re

from turnstep import Flow, Identity, Memory, Phase, Rules, StateBlock, TurnContext

FILE_NAME = re.compile(r"(?<![\w/.-])[\w/-]{1,100}\.(?:py|js|ts|go|rs|sql|md|toml|json|yaml)\b")
TEST_RESULT = re.compile(r"\btests? (?:(?:all|are|now|still) )*(pass|fail)", re.I)
NEW_TASK = re.compile(r"^\s*new task:\s*", re.I)

# The state is in every prompt, so it needs bounds just as the history does.
MAX_TASK_CHARS = 200
MAX_FILES = 10


def note_task(ctx: TurnContext) -> None:
    """Before each reply: the first message is the task, until one begins with "New task:"."""
    if not ctx.history:
        return
    said = ctx.history[-1]["content"]
    if "task" not in ctx.state or NEW_TASK.match(said):
        ctx.state.update(task=NEW_TASK.sub("", said)[:MAX_TASK_CHARS], files=[], tests="not run")
    if results := TEST_RESULT.findall(said):
        ctx.state["tests"] = f"{results[-1].lower()}ing"
    note_files(ctx, said)


def track(ctx: TurnContext, reply: str) -> None:
    """After each reply: note the files that the model has brought up."""
    note_files(ctx, reply)


def note_files(ctx: TurnContext, text: str) -> None:
    files = dict.fromkeys([*ctx.state.get("files", []), *FILE_NAME.findall(text)])
    ctx.state["files"] = list(files)[-MAX_FILES:]


flow = Flow(
    "assistant",
    base_blocks=[
        Identity("a coding assistant"),
        Rules(["Keep your answers short.", "Do not repeat a step that is already done."]),
    ],
    memories=[Memory(window=20, keep_first=True)],
    phases=[
        Phase(
            "work",
            StateBlock(["task", "files", "tests"]),
            handler=note_task,
            after_reply=track,
            goes_to=[],
            sets=["task", "files", "tests"],
        ),
    ],
)
