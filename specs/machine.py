"""The stateful test of the kernel: any flow, any events, and every invariant after every step."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from turnstep.kernel import FlowSpec, step
from turnstep.specs.invariants import Audit
from turnstep.specs.invariants.purity import Reducer
from turnstep.specs.strategies import events, flows


class KernelMachine(RuleBasedStateMachine):
    """Run it as `TestKernel = KernelMachine.TestCase`.

    A subclass may set `specs`, say to `st.just(flow.spec)`, and `reducer`. None of a flow's code
    runs: it is taken to answer anything at all.
    """

    specs: st.SearchStrategy[FlowSpec] = flows()
    reducer: Reducer = staticmethod(step)
    audit: Audit | None = None

    @initialize(data=st.data())
    def choose_a_flow(self, data: st.DataObject) -> None:
        self.audit = Audit(data.draw(self.specs), self.reducer)

    @rule(data=st.data())
    def something_happens(self, data: st.DataObject) -> None:
        assert self.audit is not None
        ended = self.audit.state.ended
        self.audit.step(data.draw(events(self.audit.state)))
        if ended:
            # One event after the end has shown all that can be, so the rest go to a new start.
            self.audit.finish()
            self.audit = Audit(self.audit.spec, self.reducer)

    def teardown(self) -> None:
        if self.audit is not None:
            self.audit.finish()
