/** Draws one page of a list, with links to the other pages. */

import { hrefWith, currentParams } from "../router.js";
import { h, link } from "./dom.js";
import { icon } from "./icons.js";
import { state } from "./placeholders.js";
import { count } from "./format.js";

/** @import {Child} from "./dom.js" */

/**
 * Returns a link to the next page. The API's cursors only go forward, so following it notes the way back, in
 * storage that outlasts a reload.
 * @param {string} selector @param {string} next @param {Child} label
 */
function onward(selector, next, label) {
  const url = hrefWith({ cursor: next });
  const note = () => sessionStorage.setItem(`before ${url}`, currentParams().cursor ?? "");
  return h(selector, { href: url, onclick: note }, label);
}

/** Draws how many rows a list has in all. @param {string} noun @param {number} total @param {boolean} exact */
export function totalLine(noun, total, exact) {
  return h("p.total", `${exact ? "" : "At least "}${count(total, noun)}`);
}

/**
 * @param {string} noun @param {number} size how many are on this page @param {string | null} next
 * @param {() => Child} rows @param {Child} whenEmpty
 */
export function paged(noun, size, next, rows, whenEmpty) {
  const { cursor } = currentParams();
  if (!size && next) {
    return state("search", "Nothing so far", [
      `There are more ${noun}s to look through. Narrow the filters, or `,
      onward("a", next, "keep searching"),
      ".",
    ]);
  }
  if (!size) {
    return cursor
      ? state("info", "That was the last page", link(hrefWith({}), "Go to the first page"))
      : whenEmpty;
  }
  const before = sessionStorage.getItem(`before ${hrefWith({ cursor })}`);
  return [
    rows(),
    (cursor || next) &&
      h(
        "div.pager",
        h("span.quiet", count(size, noun), " on this page"),
        cursor && before !== "" && h("a.button", { href: hrefWith({}) }, "First page"),
        before !== null && h("a.button", { href: hrefWith({ cursor: before }) }, "Previous page"),
        next && onward("a.button", next, ["Next page", icon("next")]),
      ),
  ];
}
