"""One turn, from the event that asks for it to its reply.

A turn is a walk through the stages in `stages`. `step` runs one after another until one asks the
host for something, such as a model's reply. The turn then rests in the state, as `Progress`, and
the host's answer sets it going again. So each function here is short, and none of them waits.

For example, a message that the model answers with one tool call and then in words:

    UserSaid         inputs opens the turn   handle, speak         CallModel
    Done(a call)     model hands it to tools                       RunTool
    Done(its output) tools notes it          gather, route, speak  CallModel
    Done(words)      model says them         close                 Say, TurnEnded

| module | its job |
| --- | --- |
| `stages` | the stages, and which may follow which |
| `inputs` | events that ask for a turn: queued and opened |
| `refusals` | why such an event is rejected |
| `screening` | the guardrails on the user's message |
| `lifecycle` | how a turn opens, closes and fails |
| `transitions` | moving between phases, wholly or not at all |
| `hooks` | handlers, hooks and actions |
| `model` | asking for a reply |
| `vetting` | the guardrails on the model's reply, and accepting it |
| `speech` | the one way by which words reach the user |
| `calls` | reading a reply's tool calls |
| `tools` | seeing them through, until each has an outcome |
| `ordering` | which of them wait for which |
| `admission` | whether a call may run |
| `claims` | which values a `once_per` tool has used up |
| `tool_results` | what the outcomes write, where they move, and what the model is told |
| `questions` | what the customer is asked about a call |
| `consent` | whether their answer is a yes |
| `forms` | gathering a tool's arguments over several calls |
| `stack` | the open forms and sub-flows |
| `task_results` | the door for the host's answers, and recovery after a crash |
| `late_results` | an answer that comes after its worker was taken for dead |
| `timers` | deadlines, edges that fire after a time, and nudges |
| `interruptions` | the user cuts in |
| `heard` | cutting a reply down to what was heard |
| `data` | writes to the conversation's data |
"""
