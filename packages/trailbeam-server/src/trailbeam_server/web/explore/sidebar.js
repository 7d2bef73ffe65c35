/** The sidebar of the trace views: filters to type, and values to pick from. */

import { h } from "../parts/dom.js";
import { group } from "./facets.js";
import { boundsOf, chosenMeasure, MEASURES, measuring } from "./measure.js";
import { chosenFilters, FORM_ID, TITLES } from "./selection.js";

/** @import {Attributes, Children} from "../parts/dom.js" */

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

/** @param {HTMLFormElement} form takes the values of the fields here too @param {Children} facets */
export function sidebar(form, facets) {
  // The previous page's sidebar is still in the document, so its scroll position can be carried over.
  const scrolled = document.activeElement?.closest("#sidebar")?.scrollTop ?? 0;
  const aside = h(
    "aside.sidebar",
    { id: "sidebar", "aria-label": "More filters" },
    h("a.skip", { href: "#results" }, "Skip to the results"),
    durationFields(form),
    facets,
    group(
      "typed",
      "Type a value",
      false,
      h(
        "div.fields",
        Object.entries(TYPED).map(([name, example]) =>
          field(TITLES[name], input(name, { name, value: chosenFilters()[name], placeholder: example })),
        ),
        apply("typed", "Apply the typed values"),
      ),
    ),
  );
  queueMicrotask(() => (aside.scrollTop = scrolled));
  return aside;
}

/** @param {HTMLFormElement} form */
function durationFields(form) {
  const measure = chosenMeasure();
  const [shortest, longest] = boundsOf(measure).map((name) => chosenFilters()[name]);
  const inputs = [
    input("min_duration", { value: shortest, placeholder: "250 ms" }),
    input("max_duration", { value: longest, placeholder: "2 s" }),
  ];
  const bounds = () => inputs.map(({ value }) => value.trim());
  const select = /** @type {HTMLSelectElement} */ (
    h(
      "select",
      { id: "typed-measure", onchange: () => bounds().some(Boolean) && form.requestSubmit() },
      Object.entries(MEASURES).map(([value, title]) =>
        h("option", { value, selected: value === measure }, title),
      ),
    )
  );
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of Object.entries(measuring(select.value, bounds()))) formData.set(name, value);
  });
  return h(
    "div.fields.duration",
    h("h2", h("label", { for: select.id }, "Duration of")),
    select,
    h("div.bounds", field("At least", inputs[0]), field("At most", inputs[1])),
    h("div.bounds-foot", h("span.footnote", "ns, µs, ms, s or min"), apply("duration", "Apply the duration")),
  );
}

/** @param {string} id @param {string} label */
function apply(id, label) {
  return h("button.button", { id: `apply-${id}`, form: FORM_ID, "aria-label": label }, "Apply");
}

/** @param {string} id @param {Attributes} attributes */
function input(id, attributes) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return /** @type {HTMLInputElement} */ (
    h("input", { id: `typed-${id}`, form: FORM_ID, ...plain, ...attributes })
  );
}

/** @param {string} title @param {HTMLElement} control */
function field(title, control) {
  return h("div.field", h("label", { for: control.id }, title), control);
}
