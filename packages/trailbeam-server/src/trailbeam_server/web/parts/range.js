/** The Time filter: a period that ends now, today, yesterday, or any two dates. */

import { fixedRange } from "../api.js";
import { currentParams, go, href, hrefWith } from "../router.js";
import { momentText, typedMoment } from "./dates.js";
import { button, fill, h } from "./dom.js";
import { errorSentence } from "./format.js";
import { icon } from "./icons.js";
import { copy } from "./share.js";
import { localZone, zone } from "./time.js";
import { flashToast } from "./toast.js";

/** @typedef {{from?: string, to?: string}} Range */

export const ALL_TIME = "0";
const DATES = "Between dates";
const PERIODS = {
  "Last 15 minutes": "15m",
  "Last hour": "1h",
  "Last 6 hours": "6h",
  "Last 24 hours": "24h",
  "Last 7 days": "7d",
  "Last 30 days": "30d",
};

/**
 * Returns the ranges on offer, by title. A day is given by its moments, so its URL means the same in any zone.
 * @param {string | undefined} usual @param {boolean} allTime @returns {Record<string, Range>}
 */
function choices(usual, allTime) {
  return {
    ...(!usual && { "Any time": {} }),
    ...Object.fromEntries(Object.entries(PERIODS).map(([title, from]) => [title, { from }])),
    Today: { from: typedMoment("today") },
    Yesterday: { from: typedMoment("yesterday"), to: typedMoment("today") },
    ...(allTime && { "All time": { from: ALL_TIME } }),
  };
}

/** Returns this page's URL with the range as two moments, by the server's clock. @param {Range} range */
async function fixedUrl(range) {
  const open = !range.to && (!range.from || range.from === ALL_TIME);
  const fixed = open ? {} : await fixedRange(range);
  return location.origin + href(location.pathname, { ...currentParams(), ...fixed });
}

/** @param {"from" | "to"} name @param {string} title @param {string} example @param {string} value */
function dateField(name, title, example, value) {
  const id = `filter-${name}`;
  const input = /** @type {HTMLInputElement} */ (
    h("input", { id, name, placeholder: example, autocomplete: "off", spellcheck: "false" })
  );
  const label = h("label", { for: id });
  const edited = () => input.value !== input.defaultValue;
  function write() {
    fill(label, `${title} (${zone() === "UTC" ? "UTC" : localZone()})`);
    input.defaultValue = value === ALL_TIME ? "" : momentText(value);
  }
  write();
  const read = () => (edited() ? typedMoment(input.value, name === "to") : value);
  return { element: h("div.field.date", label, input), write, read };
}

/**
 * Draws the control, and the button that copies a link to the same period.
 * @param {{usual?: string, allTime?: boolean}} field @param {() => void} apply submits the form
 */
export function rangeControl({ usual, allTime = false }, apply) {
  const { to, from = to ? undefined : usual } = currentParams();
  const offered = () => choices(usual, allTime);
  const titleNow = () =>
    Object.entries(offered()).find(([, each]) => each.from === from && each.to === to)?.[0] ?? DATES;
  const chosen = titleNow();
  const dates = [
    dateField("from", "From", "2025-11-14 09:30, or 2h", from ?? ""),
    dateField("to", "Until", "Now", to ?? ""),
  ];
  const select = /** @type {HTMLSelectElement} */ (
    h(
      "select",
      { id: "filter-time", onchange: pick, "data-zoned": true, onzonechange: followZone },
      [...Object.keys(offered()), DATES].map((title) => h("option", { selected: title === chosen }, title)),
    )
  );
  const showDates = () => dates.forEach(({ element }) => (element.hidden = select.value !== DATES));
  showDates();

  function pick() {
    if (select.value !== DATES) return apply();
    showDates();
  }

  function followZone() {
    if (select.value === chosen && chosen !== DATES && titleNow() !== chosen)
      go(hrefWith({ to: null, ...offered()[chosen] }), { replace: true });
    else for (const { write } of dates) write();
  }

  /** Returns the parameters for what the control now shows. @returns {Range} */
  function read() {
    if (select.value === DATES) return { from: dates[0].read(), to: dates[1].read() };
    const range = select.value === chosen ? currentParams() : offered()[select.value];
    return { from: range.from, to: range.to };
  }

  const share = () =>
    copy("link", fixedUrl({ from, to })).catch((error) =>
      flashToast(`Nothing was copied. ${errorSentence(error.message)}`),
    );
  const copyButton = button([icon("link"), "Copy link"], share);
  copyButton.title = "The link keeps this period, whenever it is opened";
  return {
    fields: [
      h("div.field", h("label", { for: select.id }, "Time"), select),
      dates.map(({ element }) => element),
    ],
    copyButton,
    read,
    hasDates: chosen === DATES,
  };
}
