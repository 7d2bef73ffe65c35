/** The sidebar of the trace views: filters to type, and values to pick from. */

import { h } from "../parts/dom.js";
import { hrefWith, go } from "../router.js";
import { group } from "./facets.js";
import { chosenFilters, TITLES } from "./selection.js";

/** @import {Children} from "../parts/dom.js" */

/** The filters that have a text field, with an example of each. No facet covers all their values. */
const TYPED = {
  tag_value: "A business key",
  http_status_code: "503 or 5xx",
  trace_id: "Up to 100, with commas",
  root_service: "Service",
  http_service: "Service",
  db_service: "Service",
  messaging_service: "Service",
  http_failed: "true or false",
  db_failed: "true or false",
  messaging_failed: "true or false",
  caller: "service:NAME",
  callee: "service:NAME",
};

/** @param {Children} facets */
export function sidebar(facets) {
  // The previous page's sidebar is still in the document, so its scroll position can be carried over.
  const scrolled = document.activeElement?.closest("#sidebar")?.scrollTop ?? 0;
  const aside = h(
    "aside.sidebar",
    { id: "sidebar", "aria-label": "More filters" },
    h("a.skip", { href: "#results" }, "Skip to the results"),
    typedForm(
      "duration",
      h("h2", "Duration"),
      h("div.bounds", field("min_duration", "250 ms"), field("max_duration", "2 s")),
      h(
        "div.bounds-foot",
        h("span.footnote", "ns, µs, ms, s or min"),
        apply("duration", "Apply the duration"),
      ),
    ),
    facets,
    group(
      "typed",
      "Type a value",
      false,
      typedForm(
        "typed",
        Object.entries(TYPED).map(([name, example]) => field(name, example)),
        apply("typed", "Apply the typed values"),
      ),
    ),
  );
  queueMicrotask(() => (aside.scrollTop = scrolled));
  return aside;
}

/** @param {string} name @param {Children} content */
function typedForm(name, ...content) {
  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    const typed = [...new FormData(/** @type {HTMLFormElement} */ (event.currentTarget))];
    go(hrefWith(Object.fromEntries(typed.map(([filter, value]) => [filter, String(value).trim()]))));
  }
  return h(`form.${name}`, { onsubmit: submit }, content);
}

/** @param {string} form @param {string} label */
function apply(form, label) {
  return h("button.button", { id: `apply-${form}`, "aria-label": label }, "Apply");
}

/** @param {string} name @param {string} example */
function field(name, example) {
  const id = `typed-${name}`;
  return h(
    "div.field",
    h("label", { for: id }, TITLES[name]),
    h("input", {
      id,
      name,
      value: chosenFilters()[name],
      placeholder: example,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
    }),
  );
}
