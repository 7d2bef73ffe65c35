/** A form whose fields are parameters of the URL. */

import { hrefWith, currentParams, go, href } from "../router.js";
import { isInstant } from "./dates.js";
import { h, link } from "./dom.js";
import { icon } from "./icons.js";
import { rangeControl } from "./range.js";
import { time } from "./time.js";
import { label } from "./format.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} title
 * @property {string} [hint] shown when the pointer rests on its title
 * @property {string} [example] shown in an empty text field
 * @property {[string, string][]} [options] values and their titles; the one with an empty value is the default
 * @property {{usual?: string, allTime?: boolean}} [range]
 */

/** @type {Record<string, string>} */
const ENDS = { from: "From", to: "Until" };

/** Applying a filter draws the page again, so this remembers whether "More filters" is open. */
let moreShown = false;

/**
 * Returns the field that sets `from` and `to`.
 * @param {string} [usual] the default start; without one the default is all time
 * @param {boolean} [allTime] offers all time although there is a default @returns {Field}
 */
export function rangeField(usual, allTime = false) {
  return { name: "from", title: "Time", range: { usual, allTime } };
}

/**
 * Draws a filter form. A parameter that no field in view can show becomes a chip that removes it.
 * @param {Field[]} fields
 * @param {Record<string, string>} [chips] the titles of such parameters
 * @param {Field[]} [more] fields that stay hidden until "More filters" is pressed
 */
export function filters(fields, chips = {}, more = []) {
  const params = currentParams();
  const timed = fields.find((field) => field.range)?.range;
  const range = timed && rangeControl(timed, () => form.requestSubmit());
  const ends = range ? Object.keys(ENDS).filter((name) => params[name]) : [];
  /** @param {Field} field */
  const fits = ({ name, options }) =>
    !options || !params[name] || options.some(([value]) => value === params[name]);
  const loose = [...Object.keys(chips), ...fields.map(({ name }) => name)]
    .filter((name, index, names) => params[name] && !ends.includes(name) && names.indexOf(name) === index)
    .filter((name) => !fields.some((field) => field.name === name && fits(field)));

  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    const typed = Object.fromEntries(
      [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]),
    );
    go(hrefWith({ ...typed, ...range?.read() }));
  }

  /** @param {Field} field */
  function control(field) {
    const { name, options, example } = field;
    const [id, value] = [`filter-${name}`, params[name] ?? ""];
    if (!options)
      return h("input", {
        id,
        name,
        value,
        placeholder: example,
        spellcheck: "false",
        autocapitalize: "off",
      });
    const offered = fits(field) ? options : [[value, "Custom"], ...options];
    return h(
      "select",
      { id, name, onchange: apply },
      offered.map(([each, title]) => h("option", { value: each, selected: each === value }, title)),
    );
  }

  /** @param {Field} field */
  function labelled(field) {
    if (field.range) return range?.fields;
    const title = h("label", { for: `filter-${field.name}`, title: field.hint }, field.title);
    return h("div.field", title, control(field));
  }

  /** Returns a parameter's value in the words of its field's options, if it has any. @param {string} name */
  function valueLabel(name) {
    const titles = new Map([...fields, ...more].find((field) => field.name === name)?.options);
    const values = params[name].split(",").map((value) => titles.get(value));
    return values.every(Boolean) ? values.join(" or ") : params[name];
  }

  const moreFields = h("div.more-filters", { id: "more-filters", hidden: !moreShown }, more.map(labelled));
  const names = [...fields.map(({ name }) => name), ...loose, ...ends];
  const kept = Object.fromEntries(
    Object.entries(params).filter(([name]) => ![...names, "cursor"].includes(name)),
  );
  const form = /** @type {HTMLFormElement} */ (
    h(
      "form.filters",
      { "aria-label": "Filters", onsubmit: apply },
      fields.length > 2 && toggle([...fields, ...more].filter(({ name }) => params[name]).length),
      fields.map(labelled),
      h(
        "div.actions",
        h("button.button", { id: "filter-apply" }, "Apply"),
        more.length > 0 && moreButton(moreFields),
        range?.copyButton,
        names.some((name) => params[name]) && link(href(location.pathname, kept), "Clear"),
      ),
      more.length > 0 && moreFields,
      range?.hasDates &&
        h(
          "div.chips.dates",
          ends.map((name) => chip(name, ENDS[name], params[name])),
        ),
      loose.length > 0 &&
        h(
          "div.chips",
          loose.map((name) => chip(name, chips[name] ?? label(name), valueLabel(name))),
        ),
    )
  );
  return form;
}

/** @param {HTMLElement} fields */
function moreButton(fields) {
  const flip = () => {
    moreShown = !moreShown;
    fields.hidden = !moreShown;
    opener.setAttribute("aria-expanded", String(moreShown));
  };
  const attributes = { type: "button", "aria-expanded": String(moreShown), "aria-controls": fields.id };
  const opener = h(
    "button.button.more-toggle",
    { ...attributes, onclick: flip },
    "More filters",
    icon("open"),
  );
  return opener;
}

/**
 * Draws the button that hides the fields on a phone, where they would push the list off the screen.
 * @param {number} active
 */
function toggle(active) {
  const flip = () => opener.setAttribute("aria-expanded", String(opener.ariaExpanded !== "true"));
  const opener = h(
    "button.button.filters-toggle",
    { type: "button", "aria-expanded": "false", onclick: flip },
    active ? `Filters: ${active} in use` : "Filters",
    icon("open"),
  );
  return opener;
}

/** @param {string} name @param {string} title @param {string} value */
function chip(name, title, value) {
  return h(
    "a.chip",
    { href: hrefWith({ [name]: null }), title: "Remove this filter" },
    h("span.quiet", title),
    h("span", isInstant(value) ? time(value) : value),
    icon("cross"),
  );
}
