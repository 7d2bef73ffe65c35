/** The search box, and the page that opens what it finds. The server decides what the typed text means. */

import { get } from "../api.js";
import { findJourney } from "../journey/links.js";
import { drawPage, loadPage } from "../lists/paging.js";
import { messageUrl } from "../lists/summary.js";
import { looserNote, notFound } from "../message/unknown.js";
import { caveatNotes } from "../parts/caveats.js";
import { byId, h, setTitle } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { section } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { traceHref } from "../parts/spans.js";
import { state, whichTeam } from "../parts/placeholders.js";
import { go, href } from "../router.js";
import { taggedTraces, tracesSection } from "./tagged-traces.js";

/** @import {MessageList, TraceList} from "#api" */
/** @import {PageRequest} from "../router.js" */
/**
 * @typedef {object} Found
 * @property {MessageList} page
 * @property {TraceList | null} [traces]
 * @property {string} [url] the page to open instead of listing these
 */

/** @param {{large?: boolean, value?: string}} [options] */
export function searchBox({ large = false, value = "" } = {}) {
  const input = /** @type {HTMLInputElement} */ (
    h("input", {
      id: "search",
      type: "search",
      value,
      required: true,
      "data-first": large,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      "aria-label": "Message ID, trace ID or business key",
      placeholder: "Message ID, trace ID or business key",
    })
  );
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    if (input.value.trim()) go(href("/search", { q: input.value.trim() }));
  };
  return h(
    `form.search.${large ? "large" : ""}`,
    { role: "search", onsubmit: submit },
    icon("search"),
    input,
    large ? h("button.button.primary", "Find") : h("kbd", { "aria-hidden": "true" }, "/"),
  );
}

/** @param {string} id @param {AbortSignal} signal */
async function urlOfTrace(id, signal) {
  /** @type {TraceList} */
  const { traces } = await get("/api/traces", { trace_id: id }, signal);
  return traces.length === 1 ? traceHref(id, traces[0].team) : href("/traces", { trace_id: id });
}

/** @param {string} q @param {string} cursor @param {AbortSignal} signal @returns {Promise<Found>} */
async function find(q, cursor, signal) {
  const page = await loadPage("/api/messages", { q, cursor }, signal);
  const { match, messages } = page;
  if (!match?.found) return { page };
  if (match.trace_stored && match.trace_id) return { page, url: await urlOfTrace(match.trace_id, signal) };
  const [journey, traces] = await Promise.all([findJourney({ q }, signal), taggedTraces(match, signal)]);
  const nodes = journey?.nodes ?? [];
  // A publish has no page of its own, so even a lone one opens as a journey.
  if (nodes.length > 1 || nodes[0]?.type === "publish") return { page, url: href("/journey", { q }) };
  const urls = [
    ...[...messages, ...(match.receipts ?? [])].map(({ message_id: id, team }) => messageUrl(id, team)),
    ...(traces?.traces ?? []).map(({ trace_id: id, team }) => traceHref(id, team)),
  ];
  return urls.length === 1 && !cursor ? { page, url: urls[0] } : { page, traces };
}

/** @param {Found} found */
function draw({ page, traces = null, url }) {
  const note = looserNote(page.match);
  if (url) {
    go(url, { replace: true });
    // A journey's page has the same note from its own search.
    if (note && !page.match?.exact && !url.startsWith("/journey")) byId("page").prepend(note);
    return null;
  }
  const messages = drawPage("Messages found", page, null);
  const listed = tracesSection(traces, page.match);
  return [
    note,
    caveatNotes(page.caveats),
    messages && section("Messages", "Latest activity first", h("div.live", messages)),
    listed,
    !messages &&
      !listed &&
      !page.match?.receipts?.length &&
      (notFound(page.match) ?? state("search", "Nothing matches", "Try the value without its key.")),
  ];
}

/** @param {PageRequest} visit */
export function searchPage({ params, signal }) {
  const typed = params.q?.trim();
  setTitle(typed ? `Search for ${typed}` : "Search");
  return [
    h("div.hero", h("h1", "Find a message or a trace"), searchBox({ large: true, value: typed })),
    typed
      ? live(
          signal,
          () => find(typed, params.cursor, signal),
          draw,
          (error) => whichTeam("message", error),
        )
      : state(
          "search",
          "What are you looking for?",
          "Type a message ID, a trace ID or a business key above.",
        ),
  ];
}
