// Names come from outside, so they reach the page only through `textContent`.

/**
 * @typedef {"successes" | "failures" | "rejected"} Series
 * @typedef {Record<Series, number>} Figures
 * @typedef {{cause: string, calls: number, failures: number, slow: number, consecutive: number}} Trip
 *
 * @typedef {object} Status An item of `GET /downstreams`.
 * @property {string} name
 * @property {"closed" | "open" | "half_open"} state
 * @property {number} in_flight
 * @property {number} waiting
 * @property {number} limit
 * @property {boolean} adaptive
 * @property {"enforce" | "shadow"} mode
 * @property {?string} override
 * @property {?number} override_seconds_left
 * @property {Figures & {shadowed: number}} totals
 * @property {?Trip} last_trip
 * @property {?{held: number, not_closed: number, not_closed_names: string[]}} keys
 * @property {?{connected: boolean, tripped: ?number, instances: ?number}} fleet
 *
 * @typedef {Record<"served" | "failed" | "timed_out" | "shed" | "rate_limited" | "expired", number>} Endings
 *
 * @typedef {object} InboundStatus An item of `GET /inbounds`.
 * @property {string} name
 * @property {number} in_flight
 * @property {number} waiting
 * @property {number} limit
 * @property {boolean} adaptive
 * @property {number} uploads
 * @property {number} streams
 * @property {"enforce" | "shadow"} mode
 * @property {number} shadowed
 * @property {Endings} totals
 * @property {Record<string, Endings>} priorities
 */

const POLL_MS = 1000;
/** A server that takes longer than this is lost, so that a frozen one is noticed too. */
const PATIENCE_MS = 3000;
/** The chart's width, which is also its `viewBox`. */
const CHART_SECONDS = 60;
const KEYS_SHOWN = 5;
/** An inbound is shown as shedding if it has shed within this many polls. */
const SHEDDING_POLLS = 5;

/** @type {Record<Series, string>} */
const SERIES = { successes: "succeeded", failures: "failed", rejected: "rejected" };
/** @type {Record<Series, string>} */
const INBOUND_SERIES = { successes: "served", failures: "failed", rejected: "refused or expired" };
const PRIORITIES = ["critical", "high", "normal", "low"];
const STATES = { closed: "Closed", open: "Open", half_open: "Half-open" };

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

/** @param {?Trip} trip */
function whyItTripped(trip) {
  if (!trip) return "It has not tripped.";
  /** @type {Record<string, string>} */
  const causes = {
    failure_rate: `${trip.failures} of ${trip.calls} calls failed`,
    slow_rate: `${trip.slow} of ${trip.calls} calls were slow`,
    consecutive: `${trip.consecutive} calls failed in a row`,
    trials_failed: "the trial that the fleet asked for failed",
  };
  return `Last trip: ${causes[trip.cause] ?? trip.cause}.`;
}

/** @param {Status} status */
function fleetView({ fleet }) {
  if (fleet && !fleet.connected) return "Fleet: out of touch with the store.";
  return fleet?.instances ? `Fleet: tripped on ${fleet.tripped} of ${fleet.instances} instances.` : "";
}

/** @param {Status} status */
function notes({ override, override_seconds_left: left, mode, totals, keys }) {
  const lines = [];
  if (override) {
    const time = left === null ? "until cleared"
      : left < 120 ? `for ${Math.ceil(left)} s more` : `for ${Math.round(left / 60)} minutes more`;
    lines.push(`Forced ${override} ${time}.`);
  }
  if (mode === "shadow") lines.push(`Shadow mode: it would have rejected ${totals.shadowed} calls.`);
  if (keys) {
    const names = keys.not_closed_names.slice(0, KEYS_SHOWN);
    const more = keys.not_closed > names.length ? ", …" : "";
    const list = names.length ? `: ${names.join(", ")}${more}` : ".";
    lines.push(`${keys.not_closed} of ${keys.held} keys are not closed${list}`);
  }
  return lines.join("\n");
}

/** @param {Pick<Status, "in_flight" | "limit" | "waiting" | "adaptive"> & {keys?: ?object}} status */
function load({ in_flight, limit, waiting, adaptive, keys }) {
  const ofLimit = keys ? `${in_flight} in flight, limit ${limit} a key` : `${in_flight} of ${limit} in flight`;
  return ofLimit + (adaptive ? " (adaptive)" : "") + (waiting ? `, ${waiting} waiting` : "");
}

/** @param {number} rate */
function perSecond(rate) {
  return `${rate < 10 ? rate.toFixed(1) : Math.round(rate)}/s`;
}

/** Calls a second over the last minute, worked out from the totals. */
class Chart {
  /** @type {{at: number, totals: Figures}[]} */
  #samples = [];

  /**
   * @param {Element} card
   * @param {Figures} totals
   * @param {Record<Series, string>} words
   */
  add(card, totals, words) {
    const now = performance.now() / 1000;
    this.#samples = [...this.#samples.filter(({ at }) => at > now - CHART_SECONDS), { at: now, totals }];
    const lines = /** @type {Series[]} */ (Object.keys(SERIES)).map((series) => ({ series, points: this.#rates(series) }));
    const peak = Math.max(1, ...lines.flatMap(({ points }) => points.map(({ rate }) => rate)));
    for (const { series, points } of lines) {
      const path = points.map(({ at, rate }) => `${CHART_SECONDS + at - now},${100 - (100 * rate) / peak}`);
      find(card, `path.${series}`, SVGElement).setAttribute("d", path.length ? `M${path.join(" ")}` : "");
      say(card, `span.${series}`, `${perSecond(points.at(-1)?.rate ?? 0)} ${words[series]}`);
    }
    say(card, ".scale", `The last minute, from 0 to ${perSecond(peak)}`);
  }

  /**
   * A total falls when the server restarts or a key is evicted, which counts as no calls.
   * @param {Series} series
   */
  #rates(series) {
    return this.#samples.slice(1).map(({ at, totals }, index) => {
      const before = this.#samples[index];
      return { at, rate: Math.max(0, totals[series] - before.totals[series]) / (at - before.at) };
    });
  }
}

/** @param {string} selector */
function copyOf(selector) {
  return document.importNode(find(document, selector, HTMLTemplateElement).content, true);
}

class Card {
  chart = new Chart();
  element = find(copyOf("#card"), "article", HTMLElement);

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    say(this.element, ".name", name);
  }

  /** @param {Parameters<typeof load>[0]} status */
  showLoad(status) {
    say(this.element, ".in-flight", load(status));
    const bar = find(this.element, "progress", HTMLProgressElement);
    bar.hidden = Boolean(status.keys);
    bar.value = status.in_flight / Math.max(1, status.limit);
  }
}

class InboundCard extends Card {
  /** @type {InboundStatus[]} */
  #recent = [];

  /** @param {InboundStatus} status */
  update(status) {
    this.#recent = [...this.#recent.slice(-SHEDDING_POLLS), status];
    const shedding = PRIORITIES.flatMap((priority) => {
      const [before, now] = [this.#recent[0].priorities[priority], status.priorities[priority]];
      const [shed, served] = [now.shed - before.shed, now.served - before.served];
      return shed > 0 ? [`${Math.ceil((100 * shed) / (shed + served))}% of ${priority}`] : [];
    });
    this.element.dataset.state = shedding.length ? "shedding" : "serving";
    say(this.element, ".state", shedding.length ? "Shedding" : "Serving");
    say(this.element, ".why", `Inbound, with ${status.uploads} waiting for uploads and ${status.streams} streaming.`);
    const lines = shedding.length ? [`Shedding ${shedding.join(", ")}.`] : [];
    if (status.mode === "shadow") lines.push(`Shadow mode: it would have shed ${status.shadowed} requests.`);
    say(this.element, ".notes", lines.join("\n"));
    this.showLoad(status);
    const { served, failed, timed_out, shed, rate_limited, expired } = status.totals;
    this.chart.add(this.element, { successes: served, failures: failed + timed_out, rejected: shed + rate_limited + expired }, INBOUND_SERIES);
  }
}

class DownstreamCard extends Card {
  /** @param {string} name */
  constructor(name) {
    super(name);
    this.element.append(copyOf("#controls"));
    for (const state of ["open", "closed"]) {
      find(this.element, `.force-${state}`, HTMLButtonElement).onclick = () => {
        const time = find(this.element, "select", HTMLSelectElement).value;
        void this.#override("PUT", JSON.stringify({ state, for: time || undefined }));
      };
    }
    find(this.element, ".clear", HTMLButtonElement).onclick = () => void this.#override("DELETE");
  }

  /** @param {Status} status */
  update(status) {
    this.show(status);
    this.chart.add(this.element, status.totals, SERIES);
  }

  /** @param {Status} status */
  show(status) {
    this.element.dataset.state = status.state;
    say(this.element, ".state", STATES[status.state]);
    say(this.element, ".why", whyItTripped(status.last_trip));
    say(this.element, ".fleet", fleetView(status));
    say(this.element, ".notes", notes(status));
    this.showLoad(status);
    find(this.element, ".clear", HTMLButtonElement).disabled = !status.override;
  }

  /**
   * @param {"PUT" | "DELETE"} method
   * @param {string} [body]
   */
  async #override(method, body) {
    try {
      const response = await fetch(`${base}downstreams/${encodeURIComponent(this.name)}/override`, {
        method,
        body,
        headers: { Authorization: `Bearer ${token.value.trim()}`, "Content-Type": "application/json" },
        signal: AbortSignal.timeout(PATIENCE_MS),
      });
      const reply = /** @type {Status & {error?: string, warning?: string}} */ (await response.json());
      if (response.ok) this.show(reply);
      const warning = reply.warning ? `Warning: ${reply.warning}` : "";
      say(this.element, ".reply", response.ok ? warning : `Not changed: ${reply.error}`);
    } catch (error) {
      say(this.element, ".reply", `No answer, so it may not have changed: ${error}`);
    }
  }
}

/**
 * Returns a function that shows a card for each of a list's items, and keeps the cards that it has.
 * @template {{name: string}} T
 * @param {string} selector
 * @param {new (name: string) => Card & {update(status: T): void}} Kind
 */
function section(selector, Kind) {
  const parent = find(document, selector, HTMLElement);
  /** @type {Map<string, InstanceType<typeof Kind>>} */
  let cards = new Map();
  return (/** @type {T[]} */ statuses) => {
    cards = new Map(statuses.map(({ name }) => [name, cards.get(name) ?? new Kind(name)]));
    for (const status of statuses) cards.get(status.name)?.update(status);
    // Moving a card would take the focus from its buttons.
    const elements = [...cards.values()].map(({ element }) => element);
    if (elements.length !== parent.children.length || elements.some((it, at) => it !== parent.children[at])) {
      parent.replaceChildren(...elements);
    }
  };
}

const showDownstreams = section("#cards", DownstreamCard);
const showInbounds = section("#inbounds", InboundCard);
let lastHeard = new Date();

const token = find(document, "#token", HTMLInputElement);
token.oninput = () => document.body.classList.toggle("has-token", token.value !== "");

/**
 * @param {Status[]} downstreams
 * @param {InboundStatus[]} inbounds
 */
function showAll(downstreams, inbounds) {
  showDownstreams(downstreams);
  showInbounds(inbounds);
  const sick = downstreams.filter(({ state, keys }) => state !== "closed" || keys?.not_closed).length;
  const shedding = document.querySelectorAll("[data-state=shedding]").length;
  const counts = [];
  if (downstreams.length) counts.push(`Downstreams not closed: ${sick} of ${downstreams.length}`);
  if (inbounds.length) counts.push(`Inbounds shedding: ${shedding} of ${inbounds.length}`);
  say(document, "#summary", counts.join(". ") || "The registry is empty.");
  document.title = sick + shedding ? `(${sick + shedding}) Seawall` : "Seawall";
}

/** @param {string} route */
async function get(route) {
  const response = await fetch(base + route, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function poll() {
  const lost = find(document, "#lost", HTMLElement);
  try {
    showAll(...(await Promise.all([get("downstreams"), get("inbounds")])));
    lastHeard = new Date();
    lost.hidden = true;
  } catch (error) {
    say(document, "#lost", `Lost the server (${error}). What you see is from ${lastHeard.toLocaleTimeString()}. Retrying.`);
    lost.hidden = false;
  }
  setTimeout(poll, POLL_MS);
}

void poll();
