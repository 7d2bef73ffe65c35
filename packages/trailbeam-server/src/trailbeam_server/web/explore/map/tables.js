/** The tables that go with the map: its links, and the failed publishes of one. */

import { journeyUrl } from "../../journey/links.js";
import { byId, fill, h, link } from "../../parts/dom.js";
import { icon } from "../../parts/icons.js";
import { section } from "../../parts/layout.js";
import { serviceName } from "../../parts/spans.js";
import { table } from "../../parts/table.js";
import { time } from "../../parts/time.js";
import { number } from "../../parts/format.js";
import { currentParams, hrefWith, replaceParams } from "../../router.js";
import { choices, percent } from "../columns.js";

/** @import {MapLink, MapNode} from "./graph.js" */

const SORTS = { errors: "Most errors", count: "Busiest" };

/** @param {MapLink[]} links with the most errors first */
export function linkSection(links) {
  const region = h("section.links");
  function draw() {
    const sort = currentParams().sort === "count" ? "count" : "errors";
    const order = choices("Order", "sort", SORTS, sort, "errors");
    order.addEventListener("click", reorder);
    const ordered = sort === "count" ? links.toSorted((a, b) => b.count - a.count) : links;
    fill(region, h("div.results-head", h("h2", "Links"), order), linkTable(ordered));
  }

  /** Sorts in place, as loading the page again would lose the reader's place beneath the map. @param {Event} event */
  function reorder(event) {
    const { id, search } = /** @type {HTMLAnchorElement} */ (event.target);
    if (!id) return;
    event.preventDefault();
    event.stopPropagation();
    replaceParams({ sort: new URLSearchParams(search).get("sort") });
    draw();
    byId(id).focus();
  }
  draw();
  return region;
}

/** @param {MapLink[]} links */
function linkTable(links) {
  /** @param {MapNode} node */
  const end = ({ kind, name, url, queue, detail }) =>
    h(
      "div.whole.subdued",
      { title: name },
      link(
        url,
        queue
          ? [h(`i.key-node.${queue.kind === "queue" ? "queue" : "topic"}`), name]
          : kind === "service"
            ? serviceName(name)
            : name,
      ),
      kind !== "service" && h("span.footnote", ` ${detail}`),
    );
  return table(
    "Links",
    [
      { title: "From", cell: ({ from }) => end(from) },
      { title: "To", cell: ({ to }) => end(to) },
      {
        title: "Count",
        width: "20%",
        kind: "number",
        cell: ({ url, amount }) => h("a.figure.info", { href: url }, amount),
      },
      {
        title: "Errors",
        width: "14%",
        kind: "number",
        cell: ({ count: all, error_count: errors, count_exact: exact, errorsUrl }) =>
          errors
            ? [
                h("a.figure.bad", { href: errorsUrl }, icon("alert"), !exact && "≥", number(errors)),
                exact && h("span.quiet", ` (${percent(errors / all)})`),
              ]
            : h("span.zero", exact ? "0" : "≥0"),
      },
    ],
    links,
  );
}

/** Draws the failed publishes of the link that the URL names. @param {MapLink[]} links @param {Record<string, string>} params */
export function failedPublishes(links, { failed_from: source, failed_to: target }) {
  const chosen = links.find((each) => each.source === source && each.target === target);
  if (!chosen?.failed_publishes?.length) return null;
  const { from, to, failed_publishes: publishes, error_count: errors } = chosen;
  return section(
    `Failed publishes from ${from.name} to ${to.name}`,
    [
      publishes.length < errors && `The latest ${number(publishes.length)} of ${number(errors)} · `,
      link(hrefWith({ failed_from: null, failed_to: null }), "Close"),
    ],
    table(
      "Failed publishes",
      [
        {
          title: "Error",
          cell: ({ id, error_type: type }) => link(journeyUrl({ id }, to.team), type ?? "Not recorded"),
        },
        { title: "Time", cell: (each) => time(each.time) },
      ],
      publishes,
    ),
  );
}
