/**
 * Replaces a region's content and keeps the reader's place: open folds, the focus, and the row in view.
 *
 * An element is recognised after a redraw by its `data-key`, or else by its first heading or link. One that draws its
 * content only when opened lists the keys inside it in `data-holds`, and draws one on a `reveal` event.
 */

import { fill } from "./dom.js";

const ROWS = "[data-key], tr";
const KNOWN = `${ROWS}, details, section, .card`;
const FOCUSABLE = "a[href], button, summary, input, select";

/** @param {HTMLElement} region @returns {Map<string, HTMLElement>} in the page's order */
function byKey(region) {
  const [found, repeats] = [new Map(), new Map()];
  for (const element of /** @type {NodeListOf<HTMLElement>} */ (region.querySelectorAll(KNOWN))) {
    const name =
      element.dataset.key ?? `${element.tagName} ${element.querySelector("summary, h2, h3, a")?.textContent}`;
    const before = repeats.get(name) ?? 0;
    repeats.set(name, before + 1);
    found.set(before ? `${name} ${before}` : name, element);
  }
  return found;
}

/**
 * Returns the elements in view with their distance from the top, the best scroll anchor first. While the
 * region's start is in view there are none, so that new rows are seen.
 * @param {HTMLElement} region @param {[string, HTMLElement][]} known
 */
function inView(region, known) {
  if (region.getBoundingClientRect().top >= 0) return [];
  /** @param {HTMLElement} element */
  const rank = (element) => (element.matches("details[open]") ? 0 : element.matches(ROWS) ? 1 : 2);
  return known
    .map(([key, element]) => ({
      key,
      rank: rank(element),
      top: element.getBoundingClientRect().top,
      element,
    }))
    .filter(({ top, element }) => top >= 0 && top < innerHeight && element.checkVisibility())
    .sort((a, b) => a.rank - b.rank);
}

/**
 * @param {HTMLElement} region @param {Node[]} content
 * @param {Element | null} focused the control in the region that should have the focus afterwards
 */
export function replaceInPlace(region, content, focused) {
  const old = [...byKey(region)];
  const anchors = inView(region, old);
  const folds = old.filter(([, element]) => element.matches("details"));
  const open = folds.filter(([, element]) => element.hasAttribute("open"));
  // The last row of an open fold says how far it had been drawn.
  const wanted = open.flatMap(([key, element]) => [
    key,
    .../** @type {HTMLElement[]} */ ([...element.querySelectorAll("[data-key]")])
      .slice(-1)
      .map((last) => last.dataset.key ?? ""),
  ]);
  const [focusKey, holder] = old.findLast(([, element]) => element.contains(focused)) ?? ["", region];
  const focusIndex = [...holder.querySelectorAll(FOCUSABLE)].findIndex((each) => each === focused);
  const scrolled = scrollY;

  fill(region, content);
  for (const key of wanted)
    region
      .querySelector(`[data-holds~="${CSS.escape(key)}"]`)
      ?.dispatchEvent(new CustomEvent("reveal", { detail: key }));
  const fresh = byKey(region);
  for (const [key, element] of folds) fresh.get(key)?.toggleAttribute("open", element.hasAttribute("open"));

  const control = (focusKey ? fresh.get(focusKey) : region)?.querySelectorAll(FOCUSABLE)[focusIndex];
  if (control instanceof HTMLElement && document.activeElement === document.body)
    control.focus({ preventScroll: true });
  const anchor = anchors.find(({ key }) => fresh.get(key)?.checkVisibility());
  const top = anchor && fresh.get(anchor.key)?.getBoundingClientRect().top;
  scrollTo(scrollX, anchor ? scrollY + Number(top) - anchor.top : scrolled);
}
