// What the server's JSON says, in words. Nothing here touches the page.

/**
 * @typedef {"succeeded" | "failed" | "timed_out" | "rejected" | "cancelled" | "fallbacks"} Series
 * @typedef {Record<Series, number> & {seconds_ago: number}} Calls
 * @typedef {{cause: string, calls: number, failures: number, slow: number, consecutive: number}} Trip
 * @typedef {{per_second: number, available: number}} Bucket
 * @typedef {{calls: ?Bucket, cost: ?Bucket, fleet_share: ?number, waiting: number, remaining: ?number, paused_seconds_left: ?number}} Rate
 * @typedef {{name: string, standby: boolean, state: string, paused_seconds_left?: number}} Endpoint
 * @typedef {{at: string, downstream: ?string, inbound: ?string, kind: string, detail: string, error: ?string}} Happening
 *
 * @typedef {object} Common What downstreams and inbounds both have.
 * @property {string} name
 * @property {"ok" | "degraded" | "down"} health
 * @property {{p50_ms: ?number, p99_ms: ?number}} latency
 * @property {?number} timeout_ms
 * @property {?Calls} recent
 * @property {number} overdue
 * @property {?{since: string, until: ?string, seconds: number}} trouble
 * @property {?{at: string, text: string}} last_error
 * @property {number} in_flight
 * @property {number} waiting
 * @property {number} limit
 * @property {boolean} adaptive
 * @property {"enforce" | "shadow"} mode
 * @property {Rate} [rate]
 *
 * @typedef {object} OwnStatus
 * @property {"closed" | "open" | "half_open"} state
 * @property {?string} override
 * @property {?number} override_seconds_left
 * @property {{shadowed: number}} totals
 * @property {Record<string, number>} rejections
 * @property {?Trip} last_trip
 * @property {?{delay_ms: number, error: boolean, share: number, seconds_left: number}} fault
 * @property {?{name: string, shared: number, borrowed: number}} pool
 * @property {?{held: number, not_closed: number, not_closed_names: string[]}} keys
 * @property {?{connected: boolean, tripped: ?number, instances: ?number}} fleet
 * @property {Endpoint[]} [endpoints]
 * @typedef {Common & OwnStatus} Status An item of `GET /downstreams`.
 *
 * @typedef {Record<"served" | "shed" | "rate_limited", number>} Endings
 * @typedef {Common & {uploads: number, streams: number, shadowed: number, priorities: Record<string, Endings>}} InboundStatus
 */

const NAMES_SHOWN = 5;

/** @type {Record<string, string>} */
const REASONS = {
  open: "the breaker is open",
  full: "the limit is full",
  queue_timeout: "they waited too long for a permit",
  deadline_passed: "their deadline had passed",
  no_endpoint: "it has no endpoints",
  rate_limited: "they are over the rate",
};

/** @param {(string | false | null | undefined | 0)[]} all */
function lines(...all) {
  return all.filter(Boolean).join("\n");
}

/** @param {number} rate */
function perSecond(rate) {
  return `${rate < 10 ? rate.toFixed(1) : Math.round(rate)}/s`;
}

/** @param {number} seconds */
function lasting(seconds) {
  if (seconds < 100) return `${Math.ceil(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} minutes`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} hours` : `${Math.round(seconds / 86400)} days`;
}

/** @param {number} ms */
function millis(ms) {
  return ms < 1000 ? `${Number(ms.toPrecision(2))} ms` : `${Number((ms / 1000).toPrecision(2))} s`;
}

/** @param {string} at */
function clock(at) {
  const date = new Date(at);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

/**
 * @param {string[]} names
 * @param {number} count
 */
function some(names, count) {
  return names.slice(0, NAMES_SHOWN).join(", ") + (count > NAMES_SHOWN ? ", …" : "");
}

/** The shares of recent calls that got a fallback, and that got nothing. @param {?Calls} calls */
function harm(calls) {
  if (!calls) return { fallbacks: 0, errors: 0 };
  const bad = Math.max(calls.failed + calls.timed_out + calls.rejected, calls.fallbacks) + calls.cancelled;
  const all = Math.max(1, calls.succeeded + bad);
  return { fallbacks: calls.fallbacks / all, errors: (bad - calls.fallbacks) / all };
}

/** Are users hurt? @param {Common} status */
function hurt({ health, recent, overdue }) {
  if (overdue && health !== "down") return `It has stopped answering, and ${overdue} of its calls are overdue.`;
  if (!recent) return health === "ok" ? "No calls in the last minute." : "No calls lately, and it was not well.";
  if (health === "ok") return "Callers get answers.";
  const { fallbacks, errors } = harm(recent);
  const percent = (/** @type {number} */ share) => `${Math.ceil(100 * share)}% of calls`;
  const what = recent.cancelled > recent.failed + recent.timed_out + recent.rejected ? "are given up before an answer" : "get an error";
  const parts = [errors > 0 && `${percent(errors)} ${what}.`, fallbacks > 0 && `${percent(fallbacks)} get a fallback.`];
  return parts.filter(Boolean).join(" ") || "The next call will be rejected.";
}

/** Since when? @param {Common} status */
function since({ trouble }) {
  if (!trouble) return "";
  const [began, time] = [clock(trouble.since), lasting(trouble.seconds)];
  return trouble.until ? `Last trouble: from ${began}, for ${time}.` : `Since ${began}, ${time} ago.`;
}

/**
 * Why?
 * @param {Status} status
 * @param {Status} before As it was a few seconds ago.
 */
function why({ health, state, override, keys, recent, rejections, last_trip: trip, last_error: error }, before) {
  /** @type {Record<string, string | null>} */
  const causes = {
    failure_rate: trip && `${trip.failures} of ${trip.calls} calls failed`,
    slow_rate: trip && `${trip.slow} of ${trip.calls} calls were slow`,
    consecutive: trip && `${trip.consecutive} calls failed in a row`,
    trials_failed: "the trial that the fleet asked for failed",
  };
  const isPast = (/** @type {string} */ reason) => reason === "open" && state === "closed" && !keys;
  const reasons = Object.keys(REASONS).filter((it) => rejections[it] > before.rejections[it] && !isPast(it));
  return lines(
    recent?.rejected && reasons.length && `Rejecting calls: ${reasons.map((it) => REASONS[it]).join(", and ")}.`,
    trip && state !== "closed" && !override && `It tripped when ${causes[trip.cause] ?? trip.cause}.`,
    error && health !== "ok" && `Last error, at ${clock(error.at)}: ${error.text}`,
  );
}

/** @param {Endpoint} endpoint */
function isOut({ state, paused_seconds_left: paused }) {
  return state !== "closed" || Boolean(paused);
}

/** What people have done to it, and which of its parts are out. @param {Status} status */
function notes({ override, override_seconds_left: left, mode, totals, keys, fault, endpoints = [] }) {
  const out = endpoints.filter(isOut).map((it) => `${it.name} (${it.paused_seconds_left ? "paused" : it.state.replace("_", "-")})`);
  const injected = [fault?.delay_ms && `a delay of ${millis(fault.delay_ms)}`, fault?.error && "an error"].filter(Boolean);
  return lines(
    fault && `Injected fault: ${injected.join(" and ")} in ${Math.round(100 * fault.share)}% of attempts, for ${lasting(fault.seconds_left)} more.`,
    override && `Forced ${override} ${left === null ? "until cleared" : `for ${lasting(left)} more`}.`,
    mode === "shadow" && `Shadow mode: calls still go out. It would have rejected ${totals.shadowed}.`,
    out.length && `Endpoints out: ${some(out, out.length)}.`,
    keys?.not_closed && `${keys.not_closed} of ${keys.held} keys are not closed: ${some(keys.not_closed_names, keys.not_closed)}`,
  );
}

/** @param {Status} status */
function fleetView({ fleet }) {
  if (fleet && !fleet.connected) return "Fleet: out of touch with the store.";
  return fleet?.instances ? `Fleet: tripped on ${fleet.tripped} of ${fleet.instances} instances.` : "";
}

/** @param {Rate} [rate] */
function rates(rate) {
  const bucket = (/** @type {?Bucket} */ it, /** @type {string} */ unit) =>
    it && `${perSecond(it.per_second)} ${unit} (${Math.floor(it.available)} left)`;
  const parts = rate && [
    bucket(rate.calls, "calls"),
    bucket(rate.cost, "cost"),
    rate.fleet_share !== null && `${Math.round(100 * rate.fleet_share)}% of the fleet's`,
    rate.remaining !== null && `the provider allows ${rate.remaining} more`,
    rate.paused_seconds_left && `paused by the provider for ${lasting(rate.paused_seconds_left)}`,
    rate.waiting && `${rate.waiting} waiting`,
  ].filter(Boolean);
  return parts?.length && `Rate: ${parts.join(", ")}.`;
}

/**
 * @param {Status} status
 * @param {Status[]} all
 */
function parts({ pool, endpoints = [], rate }, all) {
  const [busiest] = all.filter((it) => pool && it.pool?.name === pool.name).sort((a, b) => b.in_flight - a.in_flight);
  const holder = pool?.borrowed && busiest ? ` ${busiest.name} has the most calls, ${busiest.in_flight}.` : "";
  return lines(
    pool && `Pool ${pool.name}: ${pool.borrowed} of ${pool.shared} shared permits are taken.${holder}`,
    endpoints.length && `Endpoints: ${endpoints.filter((it) => !isOut(it)).length} of ${endpoints.length} in use.`,
    rates(rate),
  );
}

/** @param {Common} status */
function latency({ latency: { p50_ms: median, p99_ms: p99 }, timeout_ms: timeout }) {
  const limit = timeout === null ? "no timeout" : `timeout ${millis(timeout)}`;
  return median === null || p99 === null ? `No latency yet, ${limit}` : `Latency p50 ${millis(median)}, p99 ${millis(p99)}, ${limit}`;
}

/** @param {Common & {keys?: ?object}} status */
function load({ in_flight, limit, waiting, adaptive, keys }) {
  const ofLimit = keys ? `${in_flight} in flight, limit ${limit} a key` : `${in_flight} of ${limit} in flight`;
  return ofLimit + (adaptive ? " (adaptive)" : "") + (waiting ? `, ${waiting} waiting` : "");
}

/** @param {Happening} event */
function happened({ at, kind, detail, error }) {
  return `${clock(at)} ${kind.replace("_", " ")}: ${detail}${kind === "opened" && error ? ` (${error})` : ""}`;
}
