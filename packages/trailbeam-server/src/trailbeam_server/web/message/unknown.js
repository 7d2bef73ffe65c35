/** What a page says when a search found only a looser match, receipts, or nothing. */

import { server } from "../api.js";
import { h, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { state } from "../parts/placeholders.js";
import { sentence } from "../parts/sentences.js";
import { hrefWith, currentParams, href } from "../router.js";

/** @import {Match} from "#api" */
/** @import {Child} from "../parts/dom.js" */

/** @param {Match | null | undefined} match */
export function looserNote(match) {
  if (!match?.found || !match.message) return null;
  const journey = link(href("/journey", { q: match.searched }), "See the journey");
  const text = h("span", match.message, Boolean(match.receipts?.length) && [" ", journey]);
  return h("p.callout.info.looser", icon("search"), text);
}

/** Says what was searched in vain, and what to try. Returns null if something was found. @param {Match | null} match */
export function notFound(match) {
  return match && !match.found ? nothing("Nothing matches", match.message, match.advice) : null;
}

/** Stands in for an empty list whose search found receipts. @param {Match | null} match */
export function onlyReceipts(match) {
  if (!match?.receipts?.length) return null;
  return state("search", "No message with details matches", "Lists leave out erased messages.");
}

/** @param {string} id @param {string | undefined} erased */
export function unknownMessage(id, erased) {
  return nothing("No message has this ID", h("code", id), [
    ...(erased ? [erased] : []),
    ["If this is a business key or another ID, ", link(href("/search", { q: id }), "search for it"), "."],
    "Its programs may not be recorded, or its records may be lost or past retention.",
  ]);
}

/** @param {string} title @param {Child} searched @param {Child[]} advice */
function nothing(title, searched, advice) {
  const { team } = currentParams();
  return state(
    "search",
    title,
    searched,
    h(
      "ul",
      team &&
        server.teams.length > 1 &&
        h("li", `Only the team ${team} was searched. `, link(hrefWith({ team: null }), "Try all teams"), "."),
      advice.map((each) => h("li", typeof each === "string" ? sentence(each) : each)),
      h(
        "li",
        "See ",
        link(href("/queues"), "which queues are recorded"),
        " and ",
        link(href("/records"), "what was lost"),
        ". If it is new, wait: this page keeps looking.",
      ),
    ),
  );
}
