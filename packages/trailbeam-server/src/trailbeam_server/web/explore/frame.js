/** The frame around every view of many traces: the tabs between the views, and the filters. */

import { byId, h } from "../parts/dom.js";
import { filters, rangeField } from "../parts/filters.js";
import { icon } from "../parts/icons.js";
import { pageHead, tabs } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { currentParams, href } from "../router.js";
import { facetList } from "./facets.js";
import { sidebar } from "./sidebar.js";
import { chosenFilters, FORM_ID, mergeTraceIdParams, TITLES, defaultFrom } from "./selection.js";

/** @import {Child} from "../parts/dom.js" */

const VIEWS = [
  ["/traces", "Traces"],
  ["/operations", "Operations"],
  ["/insights/http", "HTTP"],
  ["/insights/databases", "Databases"],
  ["/insights/queues", "Messaging"],
  ["/map", "Map"],
];

/** Whether the user has opened a collapsed sidebar. It stays open when the page is drawn again. */
let unfolded = false;

/**
 * @template T
 * @param {{title: string, lead: string, isMap?: boolean}} view the map starts with the sidebar folded, and
 *   its search finds nodes
 * @param {AbortSignal} signal @param {() => Promise<T>} load @param {(data: T) => Child} draw
 */
export function explorer({ title, lead, isMap = false }, signal, load, draw) {
  mergeTraceIdParams();
  let focused = document.activeElement?.closest("#results") ? document.activeElement.id : undefined;
  const facets = facetList(signal, isMap ? { q: null } : {});
  const results = live(signal, load, (data) => {
    facets.refresh();
    // Restores the focus here, because a control in the results exists only once they have loaded.
    if (focused && document.activeElement === byId("page")) {
      const id = focused;
      queueMicrotask(() => document.getElementById(id)?.focus({ preventScroll: true }));
    }
    focused = undefined;
    return draw(data);
  });
  const form = toolbar(isMap ? "Service, queue or ID" : "Name, service or ID");
  const entries = VIEWS.map(([path, label]) => ({
    label,
    url: href(path, { ...chosenFilters(), team: currentParams().team }),
    current: path === location.pathname,
  }));
  return [
    pageHead(title, lead),
    tabs("Views of the traces", entries),
    h(
      `div.explorer.${isMap ? "wide" : ""}`,
      form,
      sidebar(form, facets.element),
      h("div.results", { id: "results", tabindex: -1 }, results),
    ),
  ];
}

/** @param {string} example */
function toolbar(example) {
  const range = rangeField(defaultFrom(), true);
  // On a narrow screen the sidebar is above the results, so it makes way once a filter is chosen.
  unfolded &&= matchMedia("(width >= 80rem)").matches;
  const form = filters([{ name: "q", title: "Search", example }, range], TITLES);
  form.id = FORM_ID;
  const flip = () => opener.setAttribute("aria-expanded", String((unfolded = !unfolded)));
  const opener = h(
    "button.button.unfold",
    { type: "button", "aria-expanded": String(unfolded), "aria-controls": "sidebar", onclick: flip },
    "More filters",
    icon("open"),
  );
  form.querySelector("#filter-apply")?.after(opener);
  return form;
}
