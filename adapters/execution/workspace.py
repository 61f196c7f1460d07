"""A conversation as the author's code sees it under a host: private copies of a kernel state."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from msgspec.structs import replace

from turnstep.adapters.authoring.attachment import Attachment
from turnstep.adapters.authoring.blocks.base import (
    Block,
    BlockCompiler,
    BlockContext,
    Renderer,
    frozen,
    render_code,
)
from turnstep.adapters.authoring.checks import checked
from turnstep.adapters.authoring.compiled import PhaseCode
from turnstep.adapters.authoring.data import (
    changed_keys,
    encodable,
    json_form,
    patch,
    private_copy,
    result_text,
)
from turnstep.adapters.authoring.members import qualified
from turnstep.adapters.authoring.tools.declarations import Outcome
from turnstep.adapters.errors import FlowError, StoreError
from turnstep.adapters.execution.files import ToolAttachments
from turnstep.effects import (
    Activate,
    AssembledPrompt,
    BlockChange,
    Changes,
    CheckArguments,
    CheckFields,
    CodeTask,
    Data,
    Deactivate,
    Fill,
    Patch,
    RunGuard,
    RunTool,
    ToolOutput,
    WriteQuestion,
)
from turnstep.kernel import ToolSpec, queries
from turnstep.kernel.hosting import may_splice
from turnstep.kernel.prompt.blocks import code_refs
from turnstep.kernel.spec.validation import unknown_phase
from turnstep.kernel.state import State

CALL_TASKS = (RunTool, CheckArguments, CheckFields, RunGuard, WriteQuestion)
"""The tasks that are about one call, of the tool or the form that they name."""


class Site(NamedTuple):
    """Where a phase's code is today: in which flow of a team, by what name, on which instance.

    In a sub-flow, the flows `above` it have code that serves there too. The nearest comes first.
    """

    member: str
    phase: str
    code: PhaseCode
    flow: object
    siblings: Mapping[str, PhaseCode]
    renamed: Mapping[str, str]
    above: tuple["Site", ...] = ()

    def nearest(self, has: Callable[[PhaseCode], object]) -> "Site":
        """The first site, from this one upwards, that has some piece of code."""
        return next((site for site in (self, *self.above) if has(site.code)), self)


def block_context(state: State, phase: str, data: Data) -> BlockContext:
    tools = [offer.schema.name for offer in queries.offers(state)]
    return BlockContext(data, state.turn, phase, tools, queries.summary(state))


class IsolatedWorkspace:
    """One run of code. The task names its phase as the state's spec does, which may be old."""

    def __init__(
        self, state: State, task: CodeTask, site: Site, conversation_id: str, deps: Any
    ) -> None:
        self.phase = site.phase
        self.turn = state.turn
        self.limits = state.spec.limits
        self.role = ""
        self.key: str | None = None
        self.conversation_id = conversation_id
        self.deps = deps
        self.changes: list[BlockChange] = []
        self.target: str | None = None
        self.site = site
        self.sent: tuple[Attachment, ...] | StoreError = ()  # or why they could not be read
        self._state = state
        self._stored_phase = task.phase
        self._tool = task.name if isinstance(task, CALL_TASKS) else None
        self._data: Data | None = None
        self._local: Data | None = None
        self._activated = BlockCompiler("active")

    def move_to(self, site: Site) -> None:
        """Go on with the code of another flow that serves in this phase."""
        self.site, self.phase = site, site.phase

    @property
    def tool_spec(self) -> ToolSpec:
        """The tool that the task is about, as the kernel judges it."""
        tool = self._state.spec.layouts[self._stored_phase].offers[self._tool or ""].tool
        assert tool is not None
        return tool

    def data(self) -> Data:
        if self._data is None:
            self._data = private_copy(self._state.data)
        return self._data

    def local(self) -> Data:
        if self._local is None:
            self._local = private_copy(self._stored_local())
        return self._local

    def message(self) -> str:
        return queries.message(self._state)

    def attachments(self) -> tuple[Attachment, ...]:
        if isinstance(self.sent, StoreError):
            raise self.sent
        return self.sent

    def history(self) -> list[dict[str, str]]:
        said = [(message.role, message.text) for message in queries.retained(self._state)]
        return [{"role": role, "content": text} for role, text in said if text]

    def activate(self, block: Block) -> None:
        faults: list[str] = []
        spec = checked(self._activated.compile(block), f"Block {block.name!r}", faults)
        if faults:
            raise FlowError(faults)
        self.changes.append(Activate(spec))

    def resolve(self, phase: str) -> str:
        if not isinstance(phase, str) or phase not in self.site.siblings:
            raise FlowError(unknown_phase(str(phase), self.site.siblings))
        return self._as_stored(phase)

    def prompt(self) -> AssembledPrompt:
        state = queries.with_block_changes(self._state, self._block_changes())
        bag = self._state.spec.layouts[self._stored_phase].bag
        bags = self._state.locals | {bag: self.local()}
        state = replace(state, data=self.data(), locals=bags)
        return queries.prompt(state, self.render(code_refs(queries.prompt_blocks(state))))

    def render(self, refs: Iterable[str]) -> dict[str, str]:
        renderers = _inherited_renderers(self.site) | self.site.code.renderers
        renderers |= self._activated.renderers
        # A copy of its own, so that nothing that a block does to it counts as a change.
        data = self._state.data if self._data is None else self._data
        local = self._stored_local() if self._local is None else self._local
        ctx = block_context(self._state, self.phase, private_copy(data | local))
        texts = render_code(refs, renderers, self.site.flow, ctx)
        return {ref: encodable(text) for ref, text in texts.items()}

    def keys_written(self) -> list[str]:
        """The keys that the code has changed, in the flow's data or in its phase's."""
        bags = ((self._state.data, self._data), (self._stored_local(), self._local))
        return [key for before, after in bags for key in changed_keys(before, after)]

    def as_changes(self) -> Changes:
        """What a handler, hook or action did."""
        state = self._patch(self._state.data, self._data, None, "state")
        local = self._patch(self._stored_local(), self._local, None, "local")
        return Changes(state, local, self._block_changes(), self.target)

    def as_output(self, returned: object, attached: ToolAttachments) -> ToolOutput:
        """What a tool did. One character past the limit is enough for the kernel to refuse it."""
        outcome = returned if isinstance(returned, Outcome) else Outcome(returned)
        moves = outcome.phase is not None or outcome.back or outcome.begin is not None
        text = result_text(outcome.result, attached.add)
        return ToolOutput(
            text[: self._state.spec.limits.tool_result_bytes + 1],
            self._patch(self._state.data, self._data, outcome.state, "state"),
            self._patch(
                self._stored_local(), self._local, None if moves else outcome.local, "local"
            ),
            None if outcome.phase is None else self._as_stored(encodable(outcome.phase)),
            outcome.back,
            patch({}, None, outcome.local if moves else None, "local"),
            None if outcome.say is None else encodable(outcome.say),
            None if outcome.begin is None else encodable(outcome.begin),
            outcome.finish,
            json_form(outcome.result, "The result of finish()") if outcome.finish else None,
            attached.refs,
        )

    def _patch(self, before: Data, after: Data | None, writes: object, bag: str) -> Patch | None:
        if after is None and writes is None:
            return None
        return patch(before, after, writes, bag, may_splice=may_splice(self._state))

    def _stored_local(self) -> Data:
        return queries.local(self._state, self._stored_phase, self._tool)

    def _as_stored(self, phase: str) -> str:
        name, places = qualified(self.site.member, phase), self._state.spec.layouts
        if name in places:
            return name
        olds = (old for old, new in self.site.renamed.items() if new == name and old in places)
        return next(olds, name)

    def _block_changes(self) -> tuple[BlockChange, ...]:
        return tuple([_storable(change, self.render) for change in self.changes])


running: ContextVar[IsolatedWorkspace | None] = ContextVar("running", default=None)


def hosting(flow: object) -> IsolatedWorkspace | None:
    """The workspace in which a host is running this instance's code now, if one is."""
    workspace = running.get()
    sites = () if workspace is None else (workspace.site, *workspace.site.above)
    return workspace if any(site.flow is flow for site in sites) else None


def _inherited_renderers(site: Site) -> dict[str, Renderer]:
    """The base blocks of the flows above a sub-flow, each on the instance that declared it."""

    def on(flow: object, renderer: Renderer) -> Renderer:
        return Renderer(lambda _, ctx: renderer.function(flow, ctx), renderer.gate)

    return {
        ref: on(outer.flow, renderer)
        for outer in reversed(site.above)
        for ref, renderer in outer.code.renderers.items()
    }


def _storable(change: BlockChange, render: Callable[[list[str]], dict[str, str]]) -> BlockChange:
    """No journal can hold a function, so a block that is code is frozen to its text."""
    if isinstance(change, Fill):
        return Fill(encodable(change.name), encodable(change.text))
    if isinstance(change, Deactivate):
        return Deactivate(encodable(change.name))
    refs = list(code_refs([change.block]))
    return Activate(frozen(change.block, render(refs))) if refs else change
