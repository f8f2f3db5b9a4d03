// Names come from outside, so they reach the page only through `textContent`.

/** @typedef {{name: string, slots: Calls[]}} Timeline */

const POLL_MS = 1000;
/** The charts and the events are fetched with every fifth poll. */
const POLLS_PER_HISTORY = 5;
/** A server that takes longer than this is lost, so that a frozen one is noticed too. */
const PATIENCE_MS = 3000;
/** A reason is shown if it has rejected a call within this many polls. */
const RECENT_POLLS = 5;
const EVENTS_SHOWN = 10;
/** Long enough to read that a change may not have been made. */
const DOUBT_SHOWN_MS = 15000;

/** @type {Record<Series, string>} */
const SERIES = {
  succeeded: "succeeded",
  failed: "failed",
  timed_out: "timed out",
  rejected: "rejected",
  cancelled: "given up",
  fallbacks: "fell back",
};
const ALL_SERIES = /** @type {Series[]} */ (Object.keys(SERIES));
const PRIORITIES = ["critical", "high", "normal", "low"];
const STATES = { closed: "Closed", open: "Open", half_open: "Half-open" };
const HEALTHS = { down: "Down", degraded: "Degraded", ok: "OK" };

/** The page is at the router's prefix, with or without a final slash. */
const base = location.origin + location.pathname.replace(/\/?$/, "/");

/**
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function find(parent, selector, type) {
  const element = parent.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${selector}`);
}

/**
 * Leaves text that has not changed alone, so that it can be selected.
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {string} text
 */
function say(parent, selector, text) {
  const element = find(parent, selector, HTMLElement);
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Asks the server. If no JSON comes back, it throws an error that says why in plain words.
 * @param {string} route
 * @param {RequestInit} [init]
 */
async function ask(route, init) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(base + route, { ...init, cache: "no-store", signal }).catch(() => {
    throw new Error("it does not answer");
  });
  const body = await response.json().catch(() => {
    throw new Error(signal.aborted ? "it does not answer" : `something else answered in its place, with status ${response.status}`);
  });
  return { response, body };
}

/** @param {unknown} error */
function inWords(error) {
  return error instanceof Error ? error.message : String(error);
}

/** A card must not move from under a pointer that is about to force it. */
function isAiming() {
  return Boolean(document.querySelector(".controls:hover"));
}

/** @param {string} selector */
function copyOf(selector) {
  return document.importNode(find(document, selector, HTMLTemplateElement).content, true);
}

/** @template {Common} T */
class Card {
  element = find(copyOf("#card"), "article", HTMLElement);
  /** @type {T[]} The last few polls, from the oldest. */
  polls = [];

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    this.element.dataset.name = name;
    this.element.ariaLabel = name;
    say(this.element, ".name", name);
  }

  /** @param {T & {keys?: ?object}} status */
  showCommon(status) {
    const { element } = this;
    this.polls = [...this.polls.slice(-RECENT_POLLS), status];
    element.dataset.health = status.health;
    say(element, ".health", HEALTHS[status.health]);
    say(element, ".hurt", hurt(status));
    say(element, ".since", since(status));
    say(element, ".latency", latency(status));
    say(element, ".in-flight", load(status));
    const bar = find(element, "progress", HTMLProgressElement);
    bar.hidden = Boolean(status.keys);
    bar.value = status.in_flight / Math.max(1, status.limit);
    for (const series of ALL_SERIES) {
      const rate = status.recent ? status.recent[series] / Math.max(1, status.recent.seconds_ago) : 0;
      const isDrawn = series === "succeeded" || find(element, `path.${series}`, SVGElement).getAttribute("d");
      say(element, `span.${series}`, rate > 0 || isDrawn ? `${perSecond(rate)} ${SERIES[series]}` : "");
    }
  }

  /** @param {Happening[]} events */
  showEvents(events) {
    find(this.element, "details", HTMLElement).hidden = events.length === 0;
    say(this.element, ".events", events.slice(-EVENTS_SHOWN).reverse().map(happened).join("\n"));
  }

  /**
   * A bar for each slot, stacked by how its calls ended. Fallbacks are drawn over the calls that they answered.
   * @param {Calls[]} slots
   * @param {number} width In seconds, as the chart's `viewBox` is.
   */
  draw(slots, width) {
    const stacked = ALL_SERIES.filter((series) => series !== "fallbacks");
    const seconds = (/** @type {Calls} */ slot) => Math.max(1, Math.min(width, slot.seconds_ago));
    /** @type {(slot: Calls, all: Series[]) => number} */
    const rate = (slot, all) => all.reduce((sum, series) => sum + slot[series], 0) / seconds(slot);
    const peak = Math.max(1, ...slots.map((slot) => rate(slot, stacked)));
    for (const series of ALL_SERIES) {
      const shapes = slots.filter((slot) => slot[series] > 0).map((slot) => {
        const [left, height] = [-slot.seconds_ago, (100 * rate(slot, [series])) / peak];
        const below = stacked.slice(0, series === "fallbacks" ? 1 : stacked.indexOf(series));
        const bottom = 100 - (100 * rate(slot, below)) / peak;
        return `M${left},${bottom}h${width}v${-height}h${-width}z`;
      });
      find(this.element, `path.${series}`, SVGElement).setAttribute("d", shapes.join(""));
    }
    say(this.element, ".scale", `up to ${perSecond(peak)}`);
  }
}

/** @extends {Card<InboundStatus>} */
class InboundCard extends Card {
  /** @param {InboundStatus} status */
  update(status) {
    this.showCommon(status);
    const refused = (/** @type {"shed" | "rate_limited"} */ how) => PRIORITIES.flatMap((priority) => {
      const [before, now] = [this.polls[0].priorities[priority], status.priorities[priority]];
      const [lost, served] = [now[how] - before[how], now.served - before.served];
      return lost > 0 ? [`${Math.ceil((100 * lost) / (lost + served))}% of ${priority}-priority requests`] : [];
    }).join(", ");
    const [shed, limited] = [refused("shed"), refused("rate_limited")];
    this.element.dataset.state = shed || limited ? "shedding" : "serving";
    // One in trouble comes before the downstreams, since its callers are the users.
    if (!isAiming()) this.element.classList.toggle("leads", status.health !== "ok");
    say(this.element, ".state", shed || limited ? "Shedding" : "Serving");
    say(this.element, ".notes", lines(
      shed && `Shedding ${shed}.`,
      limited && `Over a rate: ${limited}.`,
      status.mode === "shadow" && `Shadow mode: it would have shed ${status.shadowed} requests.`,
    ));
    say(this.element, ".parts", lines(`Inbound, with ${status.uploads} waiting for uploads and ${status.streams} streaming.`, rates(status.rate)));
  }
}

/** @extends {Card<Status>} */
class DownstreamCard extends Card {
  /** @type {(status: Status) => boolean} Whether the reply that is shown still holds. */
  #replyHolds = () => false;

  /** @param {string} name */
  constructor(name) {
    super(name);
    this.element.append(copyOf("#controls"));
    for (const control of this.element.querySelectorAll("button, select")) {
      control.ariaLabel = `${control.ariaLabel ?? control.textContent}: ${name}`;
    }
    // A browser takes such a name, even escaped, for a step in the path.
    if (/^\.{0,2}$/.test(name)) {
      find(this.element, ".controls", HTMLElement).hidden = true;
      say(this.element, ".unreachable", "A browser cannot put this name in a URL, so it has no buttons. Use curl --path-as-is.");
    }
    for (const state of ["open", "closed"]) {
      find(this.element, `.force-${state}`, HTMLButtonElement).onclick = () => {
        const time = find(this.element, "select", HTMLSelectElement).value;
        void this.#write("PUT", "override", JSON.stringify({ state, for: time || undefined }));
      };
    }
    find(this.element, ".clear", HTMLButtonElement).onclick = () => void this.#write("DELETE", "override");
    find(this.element, ".end-fault", HTMLButtonElement).onclick = () => void this.#write("DELETE", "fault");
  }

  /**
   * @param {Status} status
   * @param {Status[]} all
   */
  update(status, all) {
    const { element } = this;
    this.showCommon(status);
    element.dataset.state = status.state;
    say(element, ".state", `${status.mode === "shadow" ? "Shadow breaker" : "Breaker"}: ${STATES[status.state]}`);
    say(element, ".why", why(status, this.polls[0]));
    say(element, ".notes", notes(status));
    say(element, ".fleet", fleetView(status));
    say(element, ".parts", parts(status, all));
    say(element, ".reach", status.fleet ? "An override reaches every instance in the fleet." : "");
    const [clear, endFault] = [".clear", ".end-fault"].map((it) => find(element, it, HTMLButtonElement));
    const isFocusGoing = [!status.override && clear, !status.fault && endFault].some((it) => it === document.activeElement);
    if (isFocusGoing) find(element, "select", HTMLSelectElement).focus();
    clear.disabled = !status.override;
    endFault.hidden = !status.fault;
    if (!this.#replyHolds(status)) say(element, ".reply", "");
  }

  /**
   * @param {"PUT" | "DELETE"} method
   * @param {"override" | "fault"} route
   * @param {string} [body]
   */
  async #write(method, route, body) {
    const typed = token.value;
    /** @type {[string, (status: Status) => boolean]} */
    let reply;
    try {
      // A header holds bytes, and the server compares them with its token's UTF-8.
      const bytes = String.fromCharCode(...new TextEncoder().encode(typed.trim()));
      const headers = { Authorization: `Bearer ${bytes}`, "Content-Type": "application/json" };
      const answer = await ask(`downstreams/${encodeURIComponent(this.name)}/${route}`, { method, body, headers });
      const { error, warning } = /** @type {{error?: string, warning?: string}} */ (answer.body);
      const hint = /[^ -~]/.test(typed) ? " It has a character that may have come from pasting, such as a curly quote." : "";
      const why = answer.response.status === 401 ? `the token is missing or wrong.${hint}` : error ?? `status ${answer.response.status}`;
      reply = answer.response.ok
        ? [warning ? `Warning: ${warning}` : "", ({ fleet }) => !fleet?.connected]
        : [`Not changed: ${why}`, () => token.value === typed];
    } catch (error) {
      const until = Date.now() + DOUBT_SHOWN_MS;
      reply = [`The server may not have made the change: ${inWords(error)}.`, () => Date.now() < until];
    }
    say(this.element, ".reply", reply[0]);
    this.#replyHolds = reply[1];
    void refresh(true);
  }
}

/**
 * A card for each of a list's items, with the worst first. It keeps the cards that it has.
 * @template {Common} T
 * @template {Card<T> & {update(status: T, all: T[]): void}} C
 */
class Section {
  /** @type {Map<string, C>} */
  cards = new Map();

  /**
   * @param {string} selector
   * @param {new (name: string) => C} Kind
   */
  constructor(selector, Kind) {
    this.parent = find(document, selector, HTMLElement);
    this.Kind = Kind;
  }

  /** @param {T[]} statuses */
  show(statuses) {
    const rank = (/** @type {T} */ it) => Object.keys(HEALTHS).indexOf(it.health);
    const sorted = [...statuses].sort((a, b) => rank(a) - rank(b));
    this.cards = new Map(sorted.map(({ name }) => [name, this.cards.get(name) ?? new this.Kind(name)]));
    for (const status of sorted) this.cards.get(status.name)?.update(status, statuses);
    this.filter();
    const [elements, { children }] = [[...this.cards.values()].map(({ element }) => element), this.parent];
    const hasMoved = elements.some((it, at) => it !== children[at]) && !isAiming();
    if (elements.length === children.length && !hasMoved) return;
    const focused = document.activeElement;
    this.parent.replaceChildren(...elements);
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  }

  filter() {
    const text = filter.value.trim().toLowerCase();
    for (const { name, element } of this.cards.values()) {
      element.hidden = Object.hasOwn(HEALTHS, text) ? element.dataset.health !== text && name !== text : !name.toLowerCase().includes(text);
    }
    find(document, "#no-match", HTMLElement).hidden = !text || Boolean(document.querySelector("article:not([hidden])"));
  }

  /**
   * @param {Timeline[]} timelines
   * @param {number} width
   */
  draw(timelines, width) {
    for (const { name, slots } of timelines) this.cards.get(name)?.draw(slots, width);
  }
}

/** @type {Section<Status, DownstreamCard>} */
const downstreams = new Section("#cards", DownstreamCard);
/** @type {Section<InboundStatus, InboundCard>} */
const inbounds = new Section("#inbounds", InboundCard);
let lastHeard = new Date();
let refreshes = 0;

const token = find(document, "#token", HTMLInputElement);
token.oninput = () => document.body.classList.toggle("has-token", token.value !== "");
const filter = find(document, "#filter", HTMLInputElement);
filter.oninput = () => [downstreams, inbounds].forEach((section) => section.filter());

/**
 * @param {Status[]} statuses
 * @param {InboundStatus[]} inboundStatuses
 */
function showNow(statuses, inboundStatuses) {
  downstreams.show(statuses);
  inbounds.show(inboundStatuses);
  const names = (/** @type {string} */ health) => statuses.filter((it) => it.health === health).map((it) => it.name);
  const [down, degraded] = [names("down"), names("degraded")];
  const [sick, shedding] = [down.length + degraded.length, document.querySelectorAll("[data-state=shedding]").length];
  const hurting = inboundStatuses.filter((it) => it.health !== "ok");
  const summary = [
    ...hurting.slice(0, 1).map((it) => `Users of ${it.name}: ${hurt(it).replace(/\.$/, "")}`),
    down.length && `Down: ${some(down, down.length)}`,
    degraded.length && `Degraded: ${some(degraded, degraded.length)}`,
    statuses.length && `Downstreams in trouble: ${sick} of ${statuses.length}`,
    inboundStatuses.length && `Inbounds shedding: ${shedding} of ${inboundStatuses.length}`,
  ];
  say(document, "#summary", summary.filter(Boolean).join(". ") || "The registry is empty.");
  const count = sick + Math.max(shedding, hurting.length);
  document.title = count ? `(${count}) Seawall` : "Seawall";
}

/**
 * @param {{slot_seconds: number, downstreams: Timeline[], inbounds: Timeline[]}} timelines
 * @param {Happening[]} events
 */
function showPast(timelines, events) {
  downstreams.draw(timelines.downstreams, timelines.slot_seconds);
  inbounds.draw(timelines.inbounds, timelines.slot_seconds);
  for (const [name, card] of downstreams.cards) card.showEvents(events.filter((it) => it.downstream === name));
  for (const [name, card] of inbounds.cards) card.showEvents(events.filter((it) => it.inbound === name));
  const reload = events.filter(({ kind }) => kind.startsWith("reload")).at(-1);
  say(document, "#config", reload?.kind === "reload_failed" ? happened(reload) : "");
}

/** @param {string} route */
async function get(route) {
  const { response, body } = await ask(route);
  if (!response.ok) throw new Error(`it answers with status ${response.status}`);
  return body;
}

/**
 * One that a later one has overtaken is dropped, since it may be from before an override.
 * @param {boolean} withHistory
 */
async function refresh(withHistory) {
  const [lost, own] = [find(document, "#lost", HTMLElement), ++refreshes];
  try {
    const now = await Promise.all([get("downstreams"), get("inbounds")]);
    if (own !== refreshes) return;
    showNow(...now);
    if (withHistory) showPast(...(await Promise.all([get("timelines"), get("events")])));
    lastHeard = new Date();
    lost.hidden = true;
  } catch (error) {
    say(document, "#lost", `Lost the server: ${inWords(error)}. What you see is from ${lastHeard.toLocaleTimeString()}. Retrying.`);
    lost.hidden = false;
  }
}

/** @param {number} count */
async function poll(count) {
  await refresh(count % POLLS_PER_HISTORY === 0);
  setTimeout(() => void poll(count + 1), POLL_MS);
}

void poll(0);
