"""Which features a random flow has, and which things may befall its conversations.

A flow with all of them would have too many states to try. So each flow draws a few, and over many
flows they meet in every combination of a few. Those by which a conversation moves or writes are
drawn more often than those that can only stop it.
"""

COMMON, USUAL, RARE = 0.4, 0.12, 0.04

OF_FLOWS = {
    COMMON: "two_keys third_phase when automatic_edge named_edge goes_to",
    USUAL: "once allow once_per confirm consumes ensures approval values key_against_key "
    "handler hook after_reply action turn_end digression final guarded_edge requires_user_turn "
    "team subflow second_subflow form hybrid local_data rules_1 few_transitions",
    RARE: "guard no_sets no_goes_to say silent idle signal_edge timed_edge on_message before_reply "
    "output code_block summary serial_calls judge expiry starts_at greet state_type",
}

OF_WORLDS = {
    COMMON: "two_calls",
    USUAL: "code_fails tool_fails model_fails waiting_message interrupt goto signal seeds "
    "tool_says",
    RARE: "three_calls crash unheard add_reply undelivered broken_promise edited_call",
}

ODDS = {
    name: odds
    for table in (OF_FLOWS, OF_WORLDS)
    for odds, names in table.items()
    for name in names.split()
}

NEEDS = {
    "team": "third_phase",
    "second_subflow": "subflow",
    "key_against_key": "two_keys values",
    "signal_edge": "signal",
    "signal": "named_edge",
    "judge": "confirm",
    "expiry": "confirm approval",
    "edited_call": "approval",
    "no_goes_to": "handler",
    "undelivered": "turn_end",
    "three_calls": "two_calls",
}

NOT_IN_RULES_1 = (
    "allow once_per confirm consumes ensures key_against_key subflow second_subflow form guard "
    "silent idle signal_edge timed_edge on_message before_reply output serial_calls judge expiry "
    "state_type"
)


def draw(random, zeal):
    """Some features. `zeal` multiplies the odds of each."""
    return [name for name, odds in ODDS.items() if random.random() < odds * zeal]


def completed(names):
    """With those that they need, and without those that cannot go with them."""
    drawn = set(names)
    assert drawn <= ODDS.keys(), drawn - ODDS.keys()
    for name, needed in NEEDS.items():
        drawn.update(needed.split() if name in drawn else ())
    return frozenset(drawn - set(NOT_IN_RULES_1.split()) if "rules_1" in drawn else drawn)
