/** The waterfall's filters, folding and zoom. All but folding live in the URL. */

import { button, fill, h } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { count, number } from "../parts/format.js";
import { currentParams, replaceParams } from "../router.js";
import { matching, nanosecondsOf } from "./span-filter.js";

/** @import {Branch, Tree} from "./tree.js" */
/** @import {Waterfall} from "./waterfall.js" */

const ZOOMS = [1, 2, 3, 4];

/** @param {Tree} tree @param {Waterfall} waterfall @param {(branch: Branch) => void} choose */
export function toolbar({ branches }, waterfall, choose) {
  const params = currentParams();
  /** @param {string} id @param {string} value @param {string} label @param {string} placeholder */
  const field = (id, value, label, placeholder) =>
    /** @type {HTMLInputElement} */ (
      h("input", {
        id,
        value,
        placeholder,
        "aria-label": label,
        autocomplete: "off",
        autocapitalize: "off",
        spellcheck: "false",
        oninput: changed,
        onkeydown: stepThrough,
      })
    );
  const search = field("span-search", params.q, "Search the spans", "Any field");
  const minDuration = field("span-min-duration", params.min_duration, "Minimum duration", "At least: 5 ms");
  const errors = button([icon("cross"), "Errors only"], () => {
    errors.ariaPressed = String(errors.ariaPressed !== "true");
    changed();
  });
  errors.ariaPressed = String(Boolean(params.errors));
  const tally = h("span", { role: "status" });
  const advice = h("p.span-advice", { id: "span-advice", role: "status" });
  minDuration.setAttribute("aria-describedby", advice.id);

  function changed() {
    replaceParams({
      q: search.value,
      min_duration: minDuration.value,
      errors: errors.ariaPressed === "true" ? 1 : null,
    });
    waterfall.refilter(matching(branches, currentParams()));
    describe();
  }

  function clear() {
    [search.value, minDuration.value, errors.ariaPressed] = ["", "", "false"];
    changed();
  }

  function describe() {
    const { matches } = waterfall;
    const unreadable = minDuration.value.trim() !== "" && Number.isNaN(nanosecondsOf(minDuration.value));
    const all = count(branches.length, "span");
    minDuration.ariaInvalid = String(unreadable);
    fill(tally, matches ? `${number(matches.size)} of ${all}` : all);
    fill(
      advice,
      unreadable && "The duration is not used: write a number such as 1.5, then ns, µs, ms, s or min. ",
      matches?.size === 0 && [
        "No span matches. Captured values and logs are not searched. ",
        button("Clear the filters", clear),
      ],
    );
  }

  /** @param {KeyboardEvent} event */
  function stepThrough({ key, shiftKey }) {
    if (key !== "Enter" || !waterfall.matches?.size) return;
    const found = [...waterfall.matches];
    const at = found.indexOf(waterfall.selected);
    choose(found.at(shiftKey ? Math.max(at, 0) - 1 : (at + 1) % found.length) ?? found[0]);
  }

  const zooms = ZOOMS.map((zoom) => {
    const onclick = () => {
      replaceParams({ zoom: zoom > 1 ? zoom : null });
      magnify(zoom);
    };
    return h("button", { type: "button", onclick }, `${zoom}×`);
  });
  /** @param {number} zoom */
  function magnify(zoom) {
    zooms.forEach((each, index) => (each.ariaPressed = String(ZOOMS[index] === zoom)));
    waterfall.magnify(zoom);
  }

  waterfall.filter(matching(branches, params));
  describe();
  magnify(ZOOMS.find((zoom) => zoom === Number(params.zoom)) ?? 1);
  const bar = h(
    "div.span-tools",
    h("div.search", icon("search"), search),
    minDuration,
    errors,
    h(
      "div.actions",
      button("Fold all", () => waterfall.foldAll(true)),
      button("Unfold all", () => waterfall.foldAll(false)),
    ),
    h("div.switch", { role: "group", "aria-label": "Zoom" }, zooms),
  );
  return { bar, tally, advice, clear };
}
