"""A `ConversationFlow` as the conversation of an agent, whose journal is all that it reads."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NoReturn

from turnstep.adapters.authoring.data import as_json
from turnstep.adapters.authoring.hosted import HostedScene, Site, history_of
from turnstep.adapters.authoring.program import Bound, choose_start
from turnstep.adapters.errors import FlowError, RejectedError
from turnstep.effects import AssembledPrompt, Data, Json
from turnstep.kernel import Goto, Start, State, UserSaid, initial_state
from turnstep.kernel.validation import unknown_phase

if TYPE_CHECKING:
    from turnstep.adapters.runtime import Conversation, Runtime


class Attachment:
    """Takes the place of the flow's own session. As an observer, it hears of every step."""

    def __init__(self, bound: Bound, deps: Any, options: Callable[[], tuple[object, ...]]) -> None:
        self.chat: Conversation
        self.is_closed = False
        self._bound = bound
        self._deps = deps
        self._options = options
        self._options_built = options()

    def open(self, runtime: "Runtime", id: str | None, seed: Data, may_exist: bool) -> None:
        self._runtime = runtime
        self._is_named = id is not None
        self._seed = {key: as_json(value, f"flow.state[{key!r}]") for key, value in seed.items()}
        self.chat = runtime.conversation(id, state=self._seed)
        self._state: State | None = None if may_exist else initial_state(runtime.spec)

    def stepped(self, conversation_id: str, state: State, effects: object) -> None:
        if conversation_id == self.chat.id:
            self._state = state

    def performing(self, *_: object) -> AbstractContextManager[Callable[[object], None]]:
        return nullcontext(lambda answer: None)

    async def load(self) -> None:
        self._state = await self.chat.kernel_state()

    @property
    def phase(self) -> str | None:
        return self._known().phase

    @property
    def turn(self) -> int:
        return self._known().turn

    def data(self) -> Data:
        state = self._known()
        data: Data = _read_only(state.data if state.seq else self._seed)
        return data

    def history(self) -> list[dict[str, str]]:
        return history_of(self._known())

    def prompt(self) -> AssembledPrompt:
        self.check_options()
        compiled, flow = self._bound
        state, renamed = self._known(), compiled.spec.renamed
        stored = state.phase or state.spec.initial
        phase = renamed.get(stored, stored)
        if phase not in compiled.phases:
            raise FlowError(unknown_phase(phase, compiled.phases))
        site = Site("", phase, compiled.phases[phase], flow, compiled.phases, renamed)
        scene = HostedScene(state, stored, site, self.chat.id, self._deps)
        if not state.seq:
            scene.data().update(self._seed)
        return scene.prompt()

    async def take(self, event: Start | UserSaid | Goto) -> AssembledPrompt:
        self.check_options()
        if not isinstance(event, Goto) and (isinstance(event, UserSaid) or event.text):
            raise RejectedError(
                "invalid", "The flow's agent takes its messages. Use `await agent.ainvoke(text)`."
            )
        await self.load()
        if isinstance(event, Goto):
            await self.chat.goto(event.phase)
        elif self._known().seq:
            first = await choose_start(self._bound, await self.chat.state(), self._deps)
            await self.chat.goto(first or self._runtime.spec.initial)
        else:
            await self.chat.start()
        return self.prompt()

    def reset(self) -> None:
        if self._is_named:
            raise RejectedError(
                "invalid",
                f"The flow's agent is for conversation {self.chat.id!r}, which reset() cannot "
                "forget. Close the agent, and build one with another conversation_id.",
            )
        self.open(self._runtime, None, {}, may_exist=False)

    def check_options(self) -> None:
        if self._options() != self._options_built:
            raise FlowError(
                "The flow's base_blocks or token_budget changed after build_agent, which has "
                "fixed them. Set them before it, or use ctx.activate()."
            )

    def _known(self) -> State:
        if self._state is None:
            raise RejectedError(
                "not_started",
                f"Conversation {self.chat.id!r} has not been read from its store yet. "
                "Write `agent = await build_agent(...)`.",
            )
        return self._state


def _refuse(*_: object, **__: object) -> NoReturn:
    raise RejectedError(
        "invalid",
        "The flow's agent keeps its data, so flow.state is only to read. Fill it before "
        "build_agent, or change ctx.state in a handler or a tool.",
    )


class _ReadOnlyDict(dict[str, Json]):
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is the caller's to change."""
        return dict, (dict(self),)


class _ReadOnlyList(list[Json]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _read_only(value: Json) -> Json:
    if isinstance(value, dict):
        return _ReadOnlyDict({key: _read_only(item) for key, item in value.items()})
    return _ReadOnlyList(map(_read_only, value)) if isinstance(value, list) else value
