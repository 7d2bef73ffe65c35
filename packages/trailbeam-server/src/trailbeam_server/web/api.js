/** The only module that talks to the server. */

import { query } from "./router.js";

/** @import {FilterDescription, FilterList, FixedRange, Health, Labels, Screen} from "#api" */
/** @import {Params} from "./router.js" */
/** @typedef {Required<Health>} FullHealth what /api/health answers once the user is signed in */

const TIMEOUT_MS = 60_000;
/** The limit for requests that search nothing, and that someone is waiting for. */
const BRIEF_MS = 10_000;
const JSON_HEADERS = { "content-type": "application/json" };

export class ApiError extends Error {
  /**
   * @param {number} status 0 when the server did not answer @param {string} message
   * @param {string} [erased] with a 404, a sentence on what retention has erased
   */
  constructor(status, message, erased = undefined) {
    super(message);
    this.status = status;
    this.erased = erased;
  }
}

/** What the server said when the screen was opened. `connect` fills it in before any page is drawn. */
export const server = {
  signedIn: false,
  teams: /** @type {string[]} */ ([]),
  traceUrl: /** @type {string | null} */ (null),
  findingTitles: /** @type {Record<string, string>} */ ({}),
  labels: /** @type {Labels} */ ({}),
  filters: /** @type {FilterDescription[]} */ ([]),
};

/**
 * @template T
 * @param {string} url @param {RequestInit} options
 * @param {(response: Response) => Promise<T>} [read] reads a successful answer; JSON by default
 * @returns {Promise<T>}
 */
async function request(url, options, read = (response) => response.json()) {
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  const signal = options.signal ? AbortSignal.any([options.signal, timeout]) : timeout;
  let response, refusal;
  try {
    response = await fetch(url, { ...options, signal });
    if (response.ok) return await read(response);
    refusal = await response.json();
  } catch {
    // An answer that is not JSON comes from a proxy whose server is down.
    throw new ApiError(0, "the server did not answer");
  }
  throw new ApiError(response.status, refusal.error ?? response.statusText, refusal.erased);
}

/** @param {string} path @param {Params} [params] @param {AbortSignal} [signal] @returns {Promise<any>} */
export function get(path, params = {}, signal = undefined) {
  return request(path + query(params), { signal });
}

/**
 * Fetches one page of a list as CSV: its lines, heading first, the next page's cursor, and whether it has caveats.
 * @param {string} path @param {Params} params @param {AbortSignal} signal
 */
export function getCsv(path, params, signal) {
  return request(path + query({ ...params, format: "csv" }), { signal }, async (response) => ({
    lines: (await response.text()).split(/(?<=\r\n)/),
    next: response.headers.get("next-cursor"),
    hasCaveats: Boolean(response.headers.get("caveats")),
  }));
}

/** @param {string} id */
export function timelinePath(id) {
  return `/api/messages/${encodeURIComponent(id)}`;
}

/** Returns the value of the problem list's `status` filter that leaves no problem out. */
export function anyStatus() {
  return Object.keys(server.labels.problem_statuses).join(",");
}

/** @param {string} id */
export function problemPath(id) {
  return `/api/problems/${encodeURIComponent(id)}`;
}

/** @param {string} id @param {string} team @param {number | null} seconds null ignores it for good */
export function ignoreProblem(id, team, seconds) {
  const options = { method: "POST", headers: JSON_HEADERS, body: JSON.stringify({ for_s: seconds }) };
  return request(`${problemPath(id)}/ignore${query({ team })}`, options);
}

/** @param {string} id @param {string} team */
export function stopIgnoring(id, team) {
  return request(`${problemPath(id)}/ignore${query({ team })}`, { method: "DELETE" });
}

/** Fills in `server`. @returns {Promise<boolean>} false if the user must sign in first */
export async function connect() {
  /** @type {FullHealth} */
  const health = await get("/api/health", { team: null });
  if (health.sign_in_required) return false;
  /** @type {[Screen, FilterList]} */
  const [screen, { filters }] = await Promise.all([
    get("/api/screen", { team: null }),
    get("/api/filters", { team: null }),
  ]);
  server.signedIn = health.signed_in;
  server.teams = health.teams;
  server.traceUrl = screen.trace_url;
  server.findingTitles = screen.finding_titles;
  server.labels = screen.labels;
  server.filters = filters;
  return true;
}

/** Returns a range as two moments, by the server's clock. @param {Params} range @returns {Promise<FixedRange>} */
export function fixedRange(range) {
  return get("/api/screen/range", { ...range, team: null }, AbortSignal.timeout(BRIEF_MS));
}

/** @param {string} token */
export function signIn(token) {
  const [body, signal] = [JSON.stringify({ token }), AbortSignal.timeout(BRIEF_MS)];
  return request("/session", { method: "POST", headers: JSON_HEADERS, body, signal });
}

export function signOut() {
  return request("/session", { method: "DELETE", signal: AbortSignal.timeout(BRIEF_MS) });
}

/**
 * Returns the `team` parameter for a link. It is needed only if the token reads several teams.
 * @param {string} team
 */
export function ofTeam(team) {
  return server.teams.length > 1 ? { team } : {};
}
