"""Whether a turn's limits might keep a condition from firing its edge.

Where they cannot, the model is spared the rare arc that lets a turn go past such an edge. The
answer ignores every condition, so it errs only towards yes.
"""

from turnstep.specs.checker.model.survey import Survey


def may_run_out(survey: Survey) -> bool:
    spec = survey.spec
    layouts = spec.layouts
    automatic = [edge for layout in layouts.values() for edge in layout.automatic]
    if spec.subflow_named:
        return True
    if not automatic:
        return False
    if any(layouts[e.source].member is not layouts[e.target].member for e in automatic):
        return True  # The limit on handoffs may stop such an edge, and the turn then goes on.
    return _has_long_route(survey)


def _has_long_route(survey: Survey) -> bool:
    """Whether any route takes more transitions than a turn may, within its model calls."""
    layouts, limits = survey.spec.layouts, survey.spec.limits
    free = {name: survey.free_moves(layout) for name, layout in layouts.items()}
    called = {n: set(layouts) if layouts[n].phase.anywhere else survey.onward(n) for n in layouts}
    # A yes makes calls too, so a turn may have one round more than its model calls.
    fewest_calls = dict.fromkeys(layouts, 0)  # to be in each phase after one transition
    for _ in range(limits.transitions):
        moved: dict[str, int] = {}
        for source, calls in fewest_calls.items():
            for cost, targets in ((calls, free[source]), (calls + 1, called[source])):
                for target in targets if cost <= limits.model_calls + 1 else ():
                    moved[target] = min(cost, moved.get(target, cost))
        if moved == fewest_calls:
            break
        fewest_calls = moved
    return bool(fewest_calls)
