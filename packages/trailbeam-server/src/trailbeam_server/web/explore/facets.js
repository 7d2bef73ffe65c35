/** The values that each filter can take, with the number of traces that each would list. */

import { get } from "../api.js";
import { fill, h } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { MAX_BUSY_SHARE } from "../parts/live.js";
import { serviceName } from "../parts/spans.js";
import { time } from "../parts/time.js";
import { label, number } from "../parts/format.js";
import { hrefWith } from "../router.js";
import { apiFilters, chosenFilters, TITLES, typedFilters } from "./selection.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {Params} from "../router.js" */
/** @import {Facet, Facets} from "#api" */

const FIRST_VALUES = 6;
const MAX_VALUES = 50;
const TYPING_MS = 200;
const CODE_FACETS = ["status", "root_status", "completeness"];

// Choosing a value draws the page again. This state keeps the sidebar from moving under the pointer.
const opened = new Set(["status", "service_name", "operation", "http_status_code", "tag_value"]);
/** @type {Set<string>} */
const expanded = new Set();
/** @type {Facets | null} */
let latest = null;

/** @param {string} name @param {Child} title @param {boolean} forced open for now @param {Child} content */
export function group(name, title, forced, content) {
  const note = () => (details.hasAttribute("open") ? opened.delete(name) : opened.add(name));
  const details = h(
    "details.group",
    { open: forced || opened.has(name) },
    h("summary", { id: `group-${name}`, onclick: note }, icon("open"), title),
    content,
  );
  return details;
}

/** @param {AbortSignal} signal @param {Params} unused filters that the view reads in its own way, as nulls */
export function facetList(signal, unused) {
  const groups = h("div.facets", { "aria-busy": "true" });
  let [searchText, requests, typing, nextLoadAt] = ["", 0, 0, Infinity];

  /** @param {Child} content */
  function show(content) {
    const focused = groups.contains(document.activeElement) && document.activeElement?.id;
    fill(groups, content);
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  /** @param {Facets} answer */
  function draw(answer) {
    const again = () => draw(answer);
    const lists = Object.keys(TITLES)
      .filter((name) => answer.facets[name]?.values.length)
      .map((name) => facetGroup(name, answer.facets[name], searchText !== "", again));
    show([
      lists.length
        ? lists
        : h("p.footnote", searchText ? "No value contains that." : "No values in this range."),
      answer.counted_from && h("p.footnote", "Counted from ", time(answer.counted_from), " on."),
    ]);
  }

  /** @param {() => boolean} [shouldDiscard] */
  async function load(shouldDiscard = () => false) {
    const [request, began] = [++requests, performance.now()];
    nextLoadAt = Infinity;
    /** @type {Facets | null} */
    const answer = await get(
      "/api/traces/facets",
      { ...apiFilters(), ...unused, facet_search: searchText, limit: MAX_VALUES },
      signal,
    )
      // The request for the results fails in the same way, and shows the error.
      .catch(() => null);
    if (signal.aborted || request !== requests) return;
    nextLoadAt = began + (performance.now() - began) / MAX_BUSY_SHARE;
    if (shouldDiscard()) return;
    if (!searchText) latest = answer;
    if (answer) draw(answer);
    else show(h("p.footnote", "The values could not be counted."));
    groups.ariaBusy = "false";
  }

  /** @param {{target: HTMLInputElement}} event */
  function seek({ target }) {
    searchText = target.value.trim();
    clearTimeout(typing);
    typing = setTimeout(() => signal.aborted || load(), TYPING_MS);
  }

  if (latest) draw(latest);
  load();
  const name = "Find a filter value";
  const box = h("input", { type: "search", "aria-label": name, placeholder: name, oninput: seek });
  const inUse = () => groups.matches(":hover, :has(:focus-visible)");
  return {
    element: [h("div.search", icon("search"), box), groups],
    refresh: () => performance.now() > nextLoadAt && load(inUse),
  };
}

/** @param {string} name @param {Facet} facet @param {boolean} searching @param {() => void} again */
function facetGroup(name, { values, truncated }, searching, again) {
  const chosen = chosenFilters()[name];
  const long = searching || expanded.has(name) || values.length <= FIRST_VALUES + 1;
  const shown = values.filter(({ value }, rank) => long || rank < FIRST_VALUES || value === chosen);
  const flip = () => {
    if (!expanded.delete(name)) expanded.add(name);
    again();
  };
  return group(name, TITLES[name], searching || chosen !== undefined, [
    h(
      "ul",
      { "aria-label": TITLES[name] },
      shown.map(({ value, count }) => h("li", valueLink(name, value, count, value === chosen))),
    ),
    long && truncated && h("p.footnote", `The ${MAX_VALUES} most common. Search for others.`),
    !searching &&
      values.length > FIRST_VALUES + 1 &&
      h(
        "button.show-more",
        { type: "button", id: `show-more-${name}`, onclick: flip },
        long ? "Show fewer" : `Show ${values.length - shown.length} more`,
      ),
  ]);
}

/** @param {string} name @param {string} value @param {number} count @param {boolean} chosen */
function valueLink(name, value, count, chosen) {
  const text = !CODE_FACETS.includes(name) ? value : value === "ok" ? "OK" : label(value);
  // A tag is otherwise sought in all time, which would list more traces than are counted here.
  const range = name === "tag_value" && !chosen ? { from: apiFilters().from } : {};
  const changes = { [name]: chosen ? null : value, ...range };
  const keepTyped = (/** @type {{currentTarget: Element}} */ { currentTarget: link }) =>
    link.setAttribute("href", hrefWith({ ...typedFilters(), ...changes }));
  return h(
    "a",
    {
      id: `facet-${name}-${encodeURIComponent(value)}`,
      href: hrefWith(changes),
      onclick: keepTyped,
      title: chosen ? "Remove this filter" : text,
      "aria-current": chosen && "true",
    },
    h("span.tick", chosen && icon("check")),
    h("span.whole", name === "service_name" ? serviceName(value) : text),
    " ",
    h("span.count", number(count)),
  );
}
