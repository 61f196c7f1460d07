"""Asking the model for a reply, and what becomes of its answer."""

from turnstep.effects import (
    CallModel,
    Message,
    Mishap,
    ModelReply,
    Opaque,
    Part,
    Problem,
    PromptReady,
    Render,
    Rendered,
    Request,
    Text,
    ToolCall,
)
from turnstep.effects.messages import text_of
from turnstep.kernel import calls, memory, queries, turns
from turnstep.kernel.draft import Draft
from turnstep.kernel.places import Place
from turnstep.kernel.prompt import code_refs


def speak(d: Draft) -> None:
    """Deliver any fixed text, and ask for a reply if one is still wanted.

    The turn stays at this stage while the model is asked, so leaving it here asks again.
    """
    p = d.progress
    if p.ending == "interrupted":
        p.stage = "close"
        return
    if d.unsaid and not p.quiet:
        _say_fixed(d)
    if not p.wants_reply:
        p.stage = "review" if p.replied and not p.reviewed else "finish"
        return
    here = queries.place(d)
    as_declared = d.blocks == here.phase.blocks and not p.aside
    if as_declared and here.fixed_prompt is not None and not d.prompt_only:
        _call_model(d, here, here.fixed_prompt)
    elif refs := code_refs(queries.prompt_blocks(d)):
        d.ask(Render(d.next_id(), here.phase.name, refs, here.phase.timeout))
    else:
        _compose(d, {})


def on_rendered(d: Draft, task: Render, result: Rendered) -> None:
    _compose(d, result.texts)


def on_render_failure(d: Draft, task: Render, problem: Problem) -> None:
    turns.fail(d, problem, "speak")


def on_reply(d: Draft, task: CallModel, reply: ModelReply) -> None:
    p = d.progress
    if reply.usage is not None:
        d.spend(reply.usage)
    parts = reply.parts
    if len(parts) == 1 and type(parts[0]) is Text and parts[0].text.strip():
        text = parts[0].text
    else:
        parts = tuple([part for part in parts if _is_kept(part, reply)])
        if any(isinstance(part, ToolCall) for part in parts):
            calls.start(d, task.request, Message("assistant", parts))
            return
        if not (text := text_of(parts)):
            _on_nothing(d, task, reply)
            return
    d.refusals = 0
    d.record(Message("assistant", parts))
    d.say(text, last=True)
    p.wants_reply, p.replied, p.aside, p.ending = False, True, False, reply.stop
    if not d.owed and not queries.place(d).phase.code:
        p.stage = "close"


def on_model_failure(d: Draft, task: CallModel, problem: Problem) -> None:
    if problem.kind == "overflow" and memory.shrink(d):
        return
    # It may as well be a wrong setting, so the history is doubted only if that can be tried now.
    doubtful = problem.by_content and d.progress.model_calls < d.spec.limits.model_calls
    if (problem.kind == "refused" or doubtful) and memory.suspect_history(d):
        advice = " Trying without the history, which is dropped if that works."
        d.effects.append(Mishap("The model call", Problem(problem.kind, problem.message + advice)))
    elif problem.kind in ("overflow", "refused"):
        memory.set_aside(d)
        advice = " The turn's input is set aside, so the next message can go on without it."
        turns.fail(d, Problem(problem.kind, problem.message + advice), "")
    else:
        turns.fail(d, problem, "speak")


def _is_kept(part: Part, reply: ModelReply) -> bool:
    """Of a reply that is not whole, only the text can be trusted."""
    if isinstance(part, Text):
        return bool(part.text.strip())
    return reply.stop == "complete" and isinstance(part, ToolCall | Opaque)


def _on_nothing(d: Draft, task: CallModel, reply: ModelReply) -> None:
    p = d.progress
    if reply.stop == "refused":
        on_model_failure(d, task, Problem("refused", "The model refused to answer."))
        return
    p.empty_replies += 1
    if p.empty_replies > 1:
        if reply.stop == "cut_off":
            message = "The model ran out of tokens before it said anything. Allow it more."
        else:
            message = "The model answered with nothing, twice. Try again, or try another model."
        turns.fail(d, Problem("empty", message), "speak")


def _say_fixed(d: Draft) -> None:
    p = d.progress
    if d.phase in d.unsaid and not d.prompt_only:
        p.wants_reply = False
    for name in d.unsaid:
        text = d.spec.places[name].phase.say or ""
        d.record(Message("assistant", (Text(text),)))
        d.say(text, last=name == d.unsaid[-1] and not p.wants_reply)
    p.replied = p.replied or not p.wants_reply
    d.unsaid = ()


def _compose(d: Draft, rendered: dict[str, str]) -> None:
    p, prompt = d.progress, queries.prompt(d, rendered)
    if d.prompt_only:
        d.effects.append(PromptReady(prompt))
        p.wants_reply, p.replied = False, True
        p.stage = "finish" if d.owed else "close"
    else:
        _call_model(d, queries.place(d), prompt.text)


def _call_model(d: Draft, here: Place, system: str) -> None:
    p, limit = d.progress, d.spec.limits.model_calls
    if p.model_calls >= limit:
        turns.fail(d, turns.over_limit("model_calls", limit), "speak")
        return
    p.model_calls += 1
    tools = tuple([offer.schema for offer in queries.offers(d)]) if here.offers else ()
    request = Request(system, memory.request_messages(d, here.memory), tools)
    d.ask(CallModel(d.next_id(), request, here.phase.model))
