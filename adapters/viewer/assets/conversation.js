// The middle panel: all that was said, marked with what the current call left out.

const FATES = {
  window: "outside the window",
  summary: "summarised",
  reset: "dropped by a reset",
  memory: "in another memory",
  aside: "set aside",
};

const said = [];
const stopElements = [];

function drawConversation() {
  stops.forEach((stop, at) => {
    const opensTurn = at === 0 || stop.turn !== stops[at - 1].turn;
    const items = stop.items.map((item) => (item.type === "note" ? note(item) : message(item)));
    const empty = h("p.note", stop.call ? "Called the model" : "Nothing was said");
    const element = h("div.stop", items.length ? items : empty);
    element.onclick = () => getSelection().isCollapsed && go(at, { scroll: false });
    stopElements.push(element);
    if (opensTurn) byId("conversation").append(h("h2", stop.turn ? `Turn ${stop.turn}` : "Start"));
    byId("conversation").append(element);
  });
}

function note({ kind, text }) {
  return kind === "phase" ? h("p.note", "Entered ", phaseTag(text)) : clipped(h(`p.note.${kind}`), text);
}

function speaker(role, pieces) {
  return pieces.every(([kind]) => kind === "result" || kind === "error") ? "tool" : role;
}

function message({ role, pieces, memories, heard }) {
  const who = speaker(role, pieces);
  const mark = h("span.fate");
  const element = h(
    `article.message.${who}`,
    h("h3", who, h("span.dim", ` ${said.length + 1}`), mark),
    pieces.map(piece),
    heard !== null && h("p.note", heard ? `The user heard only: ${heard}` : "The user heard none of it."),
  );
  said.push({ element, mark, memories, fate: "" });
  return element;
}

/** For each message before the call, why the request left it out, or "" if it is in. */
function fatesIn(call) {
  if (call?.kind !== "reply") return [];
  const fates = said.slice(0, call.said).map(({ memories }, at) => {
    if (!memories.includes(call.memory)) return "memory";
    if (at < call.reset) return "reset";
    if (at < call.summarised) return "summary";
    return call.windowed ? "window" : "aside";
  });
  for (const [from, to] of call.shown) fates.fill("", from, to);
  return fates;
}

function showConversation(at, fates, scroll) {
  said.forEach((each, index) => {
    const fate = fates[index] ?? "";
    if (fate === each.fate) return;
    each.fate = each.element.dataset.fate = fate;
    each.mark.textContent = FATES[fate] ?? "";
  });
  stopElements.forEach((element, index) => {
    element.classList.toggle("current", index === at);
    element.classList.toggle("later", index > at);
  });
  if (scroll) scrollToStop(stopElements[at]);
}

/** A little below the middle, since what came before matters more than what comes after. */
function scrollToStop(element) {
  const panel = byId("conversation");
  const room = Math.max(panel.clientHeight - element.offsetHeight, 0);
  panel.scrollTop = element.offsetTop - room * 0.8;
}
