/** A part of a page that refreshes itself, but never while someone is using it. */

import { ApiError } from "../api.js";
import { restoreScroll } from "../router.js";
import { button, byId, fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { replaceInPlace } from "./place.js";
import { showToast } from "./toast.js";
import { failure, loading } from "./placeholders.js";
import { time } from "./time.js";

/** @import {Child} from "./dom.js" */

const REFRESH_MS = 5000;
/** After this long without an answer, the page says that it is out of date. It still waits for the answer. */
const OVERDUE_MS = 5000;
/** Refreshes slow down so that an open page keeps a server thread busy for at most this share of the time. */
export const MAX_BUSY_SHARE = 0.05;
/** These fields change as time passes, so a change in them alone does not count as newer data. */
const TIME_DEPENDENT_FIELDS = new Set([
  "age_s",
  "as_of",
  "health_reason",
  "from",
  "to",
  "series",
  "answer",
  "message",
  "next_cursor",
  "requests",
  "sparkline",
  "error_sparkline",
]);

/** These sentences may state an age, which alone is no news either. */
const FIELDS_WITH_AGES = new Set(["title", "reason"]);
const DURATION = /[\d.]+ (ms|s|min|h|d)\b/g;

/** @param {unknown} data */
function fingerprintOf(data) {
  return JSON.stringify(data, (key, value) => {
    if (TIME_DEPENDENT_FIELDS.has(key)) return undefined;
    return FIELDS_WITH_AGES.has(key) && typeof value === "string" ? value.replace(DURATION, "") : value;
  });
}

/**
 * Brings the sentences that state an age up to date, and touches nothing else. They have `data-ages`.
 * @param {HTMLElement} region @param {() => Child} draw
 */
function updateAges(region, draw) {
  const old = region.querySelectorAll("[data-ages]");
  const fresh = old.length ? h("div", draw()).querySelectorAll("[data-ages]") : [];
  if (fresh.length !== old.length) return;
  const selection = getSelection();
  old.forEach((element, index) => {
    const held =
      element.matches(":focus-within") || (!selection?.isCollapsed && selection?.containsNode(element, true));
    if (!held && element.textContent !== fresh[index].textContent)
      fill(element, [...fresh[index].childNodes]);
  });
}

/** @param {HTMLElement} region */
function inUse(region) {
  if (region.querySelector(":scope > :only-child:is(.state, .loading, .welcome)")) return false;
  const selection = getSelection();
  return (
    // A touch screen has no hover to warn of a tap, so rows must never move by themselves there.
    matchMedia("(hover: none)").matches ||
    region.matches(":hover") ||
    region.querySelector(":focus-visible, details[open]") !== null ||
    (selection !== null && !selection.isCollapsed && region.contains(selection.anchorNode))
  );
}

/**
 * @template T
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load gives the same object again to say that nothing has changed
 * @param {(data: T) => Child} draw
 * @param {(error: ApiError) => Child} [explain] a better explanation of some failures than the usual one
 */
export function live(signal, load, draw, explain = () => null) {
  const region = h("div.live", loading());
  /** @type {string | null} the fingerprint of the data on the page, if any is */
  let shown = null;
  /** @type {(() => void) | null} */
  let waiting = null;
  /** @type {T | undefined} */
  let drawn;
  let loadedAt = "";
  let disconnected = false;
  /** @type {Element | null} pressing "Show it" takes the focus from here, and gives it back */
  let lastFocused = null;
  region.addEventListener("focusin", () => (lastFocused = document.activeElement));

  /** @param {T} data @param {string} fingerprint */
  function show(data, fingerprint) {
    const first = shown === null;
    const hadFocus = [region, byId("toast")].some((each) => each.contains(document.activeElement));
    if (waiting) showToast(null);
    waiting = null;
    const fresh = h("div", draw(data));
    // Replacing the content with identical content would lose a screen reader's position.
    if (first) fill(region, [...fresh.childNodes]);
    else if (fingerprint !== shown || fresh.textContent !== region.textContent)
      replaceInPlace(region, [...fresh.childNodes], hadFocus ? lastFocused : null);
    [shown, drawn] = [fingerprint, data];
    if (first) restoreScroll();
  }

  /** @param {T} data */
  function arrive(data) {
    loadedAt = new Date().toISOString();
    if (disconnected) showToast(null);
    disconnected = false;
    if (shown !== null && data === drawn) return;
    const fingerprint = fingerprintOf(data);
    if (!inUse(region)) {
      show(data, fingerprint);
    } else if (fingerprint !== shown) {
      waiting = () => show(data, fingerprint);
      showToast(["There is newer data.", button("Show it", () => waiting?.())]);
    } else {
      updateAges(region, () => draw(data));
    }
  }

  /** @param {string} trouble */
  function sayOutOfDate(trouble) {
    disconnected = true;
    const advice = ". Check that it runs; this page keeps trying.";
    showToast([icon("alert"), h("span", `The server ${trouble}, so this is as of `, time(loadedAt), advice)]);
  }

  /** @param {unknown} error */
  function fail(error) {
    const temporary = error instanceof ApiError && (error.status === 0 || error.status >= 500);
    if (temporary && shown !== null) return sayOutOfDate("is not answering");
    const explanation = h("div", (error instanceof ApiError && explain(error)) || failure(error));
    if (explanation.textContent !== region.textContent) fill(region, [...explanation.childNodes]);
    shown = null;
  }

  async function refresh() {
    const began = performance.now();
    const overdue = setTimeout(() => {
      if (!signal.aborted && shown !== null && !disconnected) sayOutOfDate("is not answering, or is slow");
    }, OVERDUE_MS);
    try {
      if (!document.hidden || shown === null) {
        const data = await load();
        if (!signal.aborted) arrive(data);
      }
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
    clearTimeout(overdue);
    const pause = Math.min((performance.now() - began) / MAX_BUSY_SHARE, 60_000);
    setTimeout(() => signal.aborted || refresh(), Math.max(REFRESH_MS, pause));
  }

  refresh();
  return region;
}
