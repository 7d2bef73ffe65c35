/** The service map, drawn and in words. */

import { get } from "../../api.js";
import { byId, h, link } from "../../parts/dom.js";
import { icon } from "../../parts/icons.js";
import { section } from "../../parts/layout.js";
import { serviceName } from "../../parts/spans.js";
import { table } from "../../parts/table.js";
import { count, number } from "../../parts/format.js";
import { hrefWith, go } from "../../router.js";
import { anyTrace, noMatch } from "../empty.js";
import { partialRangeWarning, percent, rangeText, warning } from "../columns.js";
import { explorer } from "../frame.js";
import { apiFilters, chosenFilters } from "../selection.js";
import { drawing } from "./drawing.js";
import { around, graphOf } from "./graph.js";

/** @import {PageRequest} from "../../router.js" */
/** @import {ServiceMap, TraceList} from "#api" */
/** @import {Graph, MapLink, MapNode} from "./graph.js" */

const MAX_LIMITS = { service_limit: 500, call_limit: 2000 };

/** @param {PageRequest} visit */
export function mapPage({ params, signal }) {
  const { service_limit, call_limit } = params;
  const view = { zoom: null, left: 0, top: -1 };

  async function load() {
    /** @type {ServiceMap} */
    const map = await get("/api/service-map", { ...apiFilters(), service_limit, call_limit }, signal);
    return { map, stored: map.services.length ? null : await anyTrace(signal) };
  }

  /** @param {{map: ServiceMap, stored: TraceList | null}} data */
  function draw({ map, stored }) {
    if (stored)
      return [
        partialRangeWarning(map),
        noMatch(stored, "services", "They come from traces and from recorded SQS calls."),
      ];
    const whole = graphOf(map);
    const centre = whole.nodes.find(({ id }) => id === params.around);
    const graph = centre ? around(whole, centre.id) : whole;
    const { pane, controls, labelled } = drawing(graph, view, byId("results").clientWidth - 4);
    const kinds = Object.groupBy(graph.nodes, ({ queue }) => queue?.kind ?? "service");
    const narrowed = Object.keys(chosenFilters()).some((name) => !["from", "to"].includes(name));
    return [
      partialRangeWarning(map),
      (map.services_truncated || map.calls_truncated) &&
        warning(
          `Only the busiest ${map.services_truncated ? "services" : "links"} are drawn. Narrow the filters`,
          Number(service_limit) !== MAX_LIMITS.service_limit && [
            ", or ",
            link(hrefWith(MAX_LIMITS), "draw more"),
          ],
          ".",
        ),
      h(
        "div.card.map",
        h(
          "div.map-head",
          h(
            "h2",
            new Intl.ListFormat("en-GB").format([
              count(kinds.service?.length ?? 0, "service"),
              ...(kinds.queue ? [count(kinds.queue.length, "queue")] : []),
              ...(kinds.topic ? [count(kinds.topic.length, "topic")] : []),
              ...(kinds.bus ? [count(kinds.bus.length, "bus", "buses")] : []),
            ]),
          ),
          h("div.actions", centreChoice(whole, centre), controls),
        ),
        pane,
        legend(labelled, Boolean(kinds.topic ?? kinds.bus)),
      ),
      graph.links.length > 0 && section("Links", "Busiest first", linkTable(graph.links)),
      h(
        "p.footnote",
        rangeText(map),
        " Links to and from SQS come from message records, and open the messages that both ends touched",
        narrowed && ", whatever the other filters",
        ". Their errors are failed sends, publishes and handlers; all others are failed spans.",
      ),
    ];
  }

  const lead = "Who calls whom, and the queues and topics between them. Select a node or a link to open it.";
  return explorer({ title: "Service map", lead, wide: true }, signal, load, draw);
}

/** @param {Graph} graph @param {MapNode | undefined} centre */
function centreChoice({ nodes }, centre) {
  /** @param {string} title @param {MapNode[]} some */
  const options = (title, some) =>
    some.length > 0 &&
    h(
      "optgroup",
      { label: title },
      some
        .sort((a, b) => a.name.localeCompare(b.name))
        .map((node) => h("option", { value: node.id, selected: node === centre }, `Around ${node.name}`)),
    );
  const choose = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
    go(hrefWith({ around: target.value }));
  const {
    service = [],
    queue = [],
    topic = [],
    bus = [],
  } = Object.groupBy(nodes, (node) => node.queue?.kind ?? "service");
  return h(
    "select",
    { "aria-label": "Part of the map", id: "around", onchange: choose },
    h("option", { value: "" }, "The whole map"),
    options("Services", service),
    options("Queues", queue),
    options("Topics and buses", [...topic, ...bus]),
  );
}

/** @param {boolean} labelled @param {boolean} hasTopics */
function legend(labelled, hasTopics) {
  return h(
    "div.map-legend",
    h("span", h("i.key-node"), "Service"),
    h("span", h("i.key-node.queue"), "Queue"),
    hasTopics && h("span", h("i.key-node.topic"), "Topic or bus"),
    h("span", h("i.key-line"), "Calls"),
    h("span", h("i.key-line.queued"), "Messages"),
    h("span", h("span.figure.bad", icon("alert")), "Errors"),
    h("span", h("span.figure.bad", icon("stop")), "Dead letters"),
    h("span.hint", !labelled && "Point at a node for its counts. ", "Arrow keys move between nodes."),
  );
}

/** @param {MapLink[]} links */
function linkTable(links) {
  /** @param {MapNode} node */
  const end = ({ name, url, queue, detail }) =>
    h(
      "div.clipped.subdued",
      { title: name },
      link(
        url,
        queue ? [h(`i.key-node.${queue.kind === "queue" ? "queue" : "topic"}`), name] : serviceName(name),
      ),
      queue && h("span.footnote", ` ${detail}`),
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
        cell: ({ count: all, error_count: errors, count_exact: exact }) =>
          errors
            ? [
                h("span.figure.bad", icon("alert"), !exact && "≥", number(errors)),
                exact && h("span.quiet", ` (${percent(errors / all)})`),
              ]
            : h("span.zero", exact ? "0" : "≥0"),
      },
    ],
    links,
  );
}
