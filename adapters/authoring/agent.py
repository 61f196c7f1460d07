"""A flow behind the `ainvoke` call that agent frameworks expect."""

from collections.abc import Generator, Mapping
from typing import Any, Self, overload

from turnstep.adapters.authoring.attached import Attachment
from turnstep.adapters.authoring.callbacks import a_kind
from turnstep.adapters.authoring.conversation import ConversationFlow
from turnstep.adapters.authoring.program import Authored, Bound, Program
from turnstep.adapters.errors import RejectedError
from turnstep.adapters.runtime import Conversation, Runtime
from turnstep.effects import Data, Model, ModelAdapter, Store


class Agent:
    """One conversation on a runtime of its own. `chat` is that conversation."""

    def __init__(self, runtime: Runtime, chat: Conversation) -> None:
        self.runtime = runtime
        self._chat = chat

    @property
    def chat(self) -> Conversation:
        return self._chat

    @overload
    async def ainvoke(self, input: str) -> str: ...
    @overload
    async def ainvoke(self, input: Mapping[str, Any]) -> dict[str, Any]: ...
    async def ainvoke(self, input: str | Mapping[str, Any]) -> str | dict[str, Any]:
        """Run a turn. Text is answered with text, and {"messages": [...]} with the reply added.

        The conversation remembers its own past, so of a list only the user's messages at the end
        are sent.
        """
        if isinstance(input, str):
            return await self._send(input)
        messages = input.get("messages") if isinstance(input, Mapping) else None
        if not isinstance(messages, list | tuple):
            advice = 'Give text, or {"messages": [...]}.'
            raise RejectedError(
                "invalid", f"ainvoke() got {a_kind(input)} with no messages. {advice}"
            )
        reply = await self._send(_newest(messages))
        return {**input, "messages": [*messages, {"role": "assistant", "content": reply}]}

    async def aclose(self) -> None:
        await self.runtime.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def __await__(self) -> Generator[Any, None, Self]:
        """For programs that write `await build_agent(...)`."""
        return self.__aenter__().__await__()

    async def _send(self, text: str) -> str:
        return (await self.chat.send(text)).text


class _InstanceAgent(Agent):
    """An agent whose conversation is the `ConversationFlow` that it was given."""

    def __init__(self, runtime: Runtime, attachment: Attachment) -> None:
        self.runtime = runtime
        self._attachment = attachment

    @property
    def chat(self) -> Conversation:
        return self._attachment.chat  # The flow's reset() replaces it.

    async def aclose(self) -> None:
        await super().aclose()
        self._attachment.is_closed = True

    async def __aenter__(self) -> Self:
        await self._attachment.load()
        return self

    async def _send(self, text: str) -> str:
        self._attachment.check_options()
        return await super()._send(text)


def build_agent(
    flow: Authored | type[Authored],
    model: str | Model | ModelAdapter | None = None,
    *,
    store: str | Store = "memory:",
    deps: Any = None,
    conversation_id: str | None = None,
) -> Agent:
    """An agent that holds one conversation: a new one, unless the store has this id.

    An instance of a `ConversationFlow` becomes that conversation: it shows it, and moves it.
    """
    if not isinstance(flow, ConversationFlow):
        runtime = Runtime(flow, model=model, store=store, deps=deps)
        return Agent(runtime, runtime.conversation(conversation_id))
    seed, bound = _data_of_unused(flow), Bound(flow._blueprint.compiled(flow), flow)
    attachment = Attachment(bound, deps, flow._live_options)
    program = Program(bound.compiled.spec, {"": lambda: bound})
    runtime = Runtime(program, model=model, store=store, deps=deps, observers=[attachment])
    may_exist = conversation_id is not None and store != "memory:"
    attachment.open(runtime, conversation_id, seed, may_exist)
    flow._own_session = attachment
    return _InstanceAgent(runtime, attachment)


def _data_of_unused(flow: ConversationFlow) -> Data:
    """What the host has put in `flow.state`. Raises if the flow is a conversation already."""
    session, name = flow._own_session, type(flow).__name__
    if isinstance(session, Attachment):
        if session.is_closed:
            return {}
        raise RejectedError(
            "already_started",
            f"This {name} is another agent's conversation. Give each agent its own instance, or "
            "the class.",
        )
    if flow.current_phase is not None or session.turn:
        raise RejectedError(
            "already_started",
            f"This {name} has begun a conversation on its own, which an agent cannot take over. "
            "Call build_agent before start(), or reset() the flow.",
        )
    return session.data


def _newest(messages: list[Any] | tuple[Any, ...]) -> str:
    texts: list[str] = []
    for message in reversed(messages):
        role, content = _parts(message)
        if role not in ("user", "human"):
            break
        if not isinstance(content, str):
            raise RejectedError("invalid", f"A message's content is {a_kind(content)}. Give text.")
        texts.append(content)
    if not texts:
        raise RejectedError(
            "invalid", 'End the messages with one of the user\'s: {"role": "user", "content": ...}.'
        )
    return "\n\n".join(reversed(texts))


def _parts(message: Any) -> tuple[object, object]:
    """The role and content of a dict, a pair, or an object such as LangChain's messages."""
    if isinstance(message, Mapping):
        return message.get("role"), message.get("content")
    if isinstance(message, tuple) and len(message) == 2:
        return message[0], message[1]
    return getattr(message, "role", getattr(message, "type", None)), getattr(
        message, "content", None
    )
