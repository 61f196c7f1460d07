"""A whole conversation for each example: what the user types, and what the fake model answers."""

from tests.models.strict_server import Reply, call


def calls(name, /, **arguments):
    return Reply(calls=[call(name, **arguments)])


TABLE = """\
| hotel | price | rating |
| --- | --- | --- |
| Jacaranda Court | 590 euros | 9.2 of 10 |
| Navigator's Rest | 440 euros | 8.7 of 10 |"""

# Each turn is a line of input, and then the model's replies in that turn.
CONVERSATIONS = {
    "support": [
        ("Hi, my name is Alice.", "Hello, Alice! How can I help?"),
        ("My photos have stopped uploading.", "I am sorry. When did it start?"),
        ("Yesterday.", "Please update the app."),
        ("That didn't work.", "Please sign out, and sign in again."),
        ("That fixed it, thanks!", "I am glad. Is there anything else?"),
        ("No, that's all.",),
    ],
    "assistant": [
        ("Add a --verbose flag to my tool.", "Parse it in cli.py, and read it in log/setup.py."),
        ("Done, but the tests fail.", "Give the flag a default in tests/conftest.py."),
        ("Now the tests pass.", "Good."),
        ("New task: write the changelog.", "Add a line to CHANGES.md."),
        ("Thanks.", "You are welcome."),
    ],
    "hotel": [
        ("I need a hotel in Lisbon.", "When do you arrive?"),
        ("On 4 March 2027.", "For how many nights?"),
        ("Three.", "How many guests?"),
        ("Four of us.", "Is there a budget, or anything that you must have?"),
        (
            "A pool and breakfast, for 300 euros in all.",
            calls(
                "search_hotels",
                check_in="2027-03-04",
                nights=3,
                guests=4,
                amenities=["pool", "breakfast"],
                budget=300,
            ),
            "Nothing fits. Could you spend more?",
        ),
        (
            "Forget the budget.",
            calls(
                "search_hotels",
                check_in="2027-03-04",
                nights=3,
                guests=4,
                amenities=["pool", "breakfast"],
            ),
            "Navigator's Rest is 440 euros, and Jacaranda Court 590. Book, compare or search?",
        ),
        (
            "Compare their prices and ratings.",
            calls(
                "compare_hotels",
                hotels=["Navigator's Rest", "Jacaranda Court"],
                features=["price", "rating"],
            ),
            TABLE,
        ),
        (
            "Book the Jacaranda.",
            calls("book_hotel", hotel="Jacaranda"),
            calls("book_hotel", hotel="Jacaranda Court"),
            "Jacaranda Court is booked for 590 euros. Enjoy Lisbon!",
        ),
    ],
    "booking": [
        (
            "A table for four on Monday, please.",
            calls("choose_day", day="Monday", guests=4),
            "We are closed on Mondays. Would another day do?",
        ),
        (
            "Friday, then.",
            calls("choose_day", day="Friday", guests=4),
            "Would you like 18:00, 19:00 or 21:00?",
        ),
        ("Can I bring my dog?", calls("answer_off_topic"), "Yes. Which time would you like?"),
        (
            "Seven.",
            calls("choose_time", time="19:00"),
            calls("confirm_booking"),  # Too soon: the guest has not been asked.
            "Four on Friday at 19:00, with a deposit of 20 euros. Shall I book it?",
        ),
        ("Please do.", calls("confirm_booking"), calls("take_deposit", euros=20)),
        ("no", "The deposit was not taken. Shall I try again, or cancel?"),
        ("Try again.", calls("take_deposit", euros=20)),
        ("yes", "Your table for four on Friday at 19:00 is booked. Goodbye!"),
    ],
    "helpdesk": [
        ("My internet is down.", "I am sorry. What is your account number?"),
        (
            "a-200",
            calls("find_account", number="a-200"),
            calls("handoff_to_repairs"),
            calls("check_line"),
            "Your line is broken. Which day could an engineer come?",
        ),
        ("First, I have a new phone number.", calls("to_contact"), "What is it?"),
        ("555 0142", calls("save_phone", number="555 0142"), "Saved. Which day suits you?"),
        ("Tuesday.", calls("book_engineer", day="Tuesday"), "An engineer will come on Tuesday."),
        (
            "And why is my bill 50 euros?",
            calls("handoff_to_billing"),
            calls("read_invoice"),
            "It is 35 for fibre and 15 for television.",
        ),
        ("That is all.", calls("finish")),
    ],
}
