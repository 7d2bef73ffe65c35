/** The service map, drawn and in words. */

import { get } from "../../api.js";
import { byId, h, link } from "../../parts/dom.js";
import { icon } from "../../parts/icons.js";
import { count } from "../../parts/format.js";
import { hrefWith, go } from "../../router.js";
import { anyTrace, noMatch } from "../empty.js";
import { partialRangeWarning, rangeText, warning } from "../columns.js";
import { explorer } from "../frame.js";
import { apiFilters, chosenFilters } from "../selection.js";
import { drawing } from "./drawing.js";
import { around, graphOf, nodesNamed } from "./graph.js";
import { failedPublishes, linkSection } from "./tables.js";

/** @import {PageRequest, Params} from "../../router.js" */
/** @import {ServiceMap, TraceList} from "#api" */
/** @import {MapNode} from "./graph.js" */

const MAX_LIMITS = { service_limit: 500, call_limit: 2000 };

/** @param {PageRequest} visit */
export function mapPage({ params, signal }) {
  const { service_limit, call_limit } = params;
  const view = { zoom: null, left: 0, top: -1 };
  let drawn = false;

  /** @param {Params} more */
  const loadMap = (more) => get("/api/service-map", { ...apiFilters(), sort: "errors", ...more }, signal);

  /** The search finds nodes by name. If it names none, it chooses the traces that are drawn. */
  async function load() {
    if (params.q) {
      /** @type {ServiceMap} */
      const map = await loadMap({ ...MAX_LIMITS, q: null });
      if (nodesNamed(graphOf(map, null), params.q).length) return { map, stored: null, byName: true };
    }
    /** @type {ServiceMap} */
    const map = await loadMap({ service_limit, call_limit });
    return { map, stored: map.services.length ? null : await anyTrace(signal), byName: false };
  }

  /** @param {{map: ServiceMap, stored: TraceList | null, byName: boolean}} data */
  function draw({ map, stored, byName }) {
    if (stored)
      return [
        partialRangeWarning(map),
        noMatch(stored, "services", "They come from traces and from recorded SQS calls."),
      ];
    const all = graphOf(map, byName ? null : params.q);
    const found = byName ? nodesNamed(all, params.q) : [];
    // A search goes before a node that was chosen earlier, unless it finds that node.
    const choices = byName ? found : all.nodes;
    const centre = choices.find(({ id }) => id === params.around);
    const graph = centre ? around(all, [centre]) : byName ? around(all, found) : all;
    const room = byId("results").clientWidth - 4;
    const { pane, controls, labelled } = drawing(graph, view, room, centre ? [centre] : found);
    const publishes = failedPublishes(all.links, params);
    if (!drawn) requestAnimationFrame(() => publishes?.scrollIntoView({ block: "nearest" }));
    drawn = true;
    const kinds = Object.groupBy(graph.nodes, ({ kind }) => kind);
    const narrowed = Object.keys(chosenFilters()).some(
      (name) => !["from", "to", byName && "q"].includes(name),
    );
    return [
      partialRangeWarning(map),
      (map.services_truncated || map.calls_truncated) &&
        warning(
          `Only the failing and the busiest ${map.services_truncated ? "services" : "links"} are drawn. Narrow the filters`,
          !byName &&
            Number(service_limit) !== MAX_LIMITS.service_limit && [
              ", or ",
              link(hrefWith(MAX_LIMITS), "draw more"),
            ],
          ".",
        ),
      publishes,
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
              ...(kinds.address ? [count(kinds.address.length, "address", "addresses")] : []),
            ]),
          ),
          h("div.actions", centreChoice(choices, centre, byName), controls),
        ),
        pane,
        legend(labelled, Boolean(kinds.topic ?? kinds.bus)),
      ),
      graph.links.length > 0 && linkSection(graph.links),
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
  return explorer({ title: "Service map", lead, isMap: true }, signal, load, draw);
}

/** @param {MapNode[]} nodes @param {MapNode | undefined} centre @param {boolean} searched */
function centreChoice(nodes, centre, searched) {
  const namesakes = Map.groupBy(nodes, ({ name }) => name);
  /** @param {MapNode} node */
  const title = ({ name, detail }) =>
    `Around ${name}${namesakes.get(name)?.length === 1 ? "" : ` (${detail})`}`;
  /** @param {string} label @param {MapNode[]} some */
  const options = (label, some) =>
    some.length > 0 &&
    h(
      "optgroup",
      { label },
      some
        .sort((a, b) => a.name.localeCompare(b.name))
        .map((node) => h("option", { value: node.id, selected: node === centre }, title(node))),
    );
  const choose = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
    go(hrefWith({ around: target.value }));
  const {
    service = [],
    queue = [],
    topic = [],
    bus = [],
    address = [],
  } = Object.groupBy(nodes, ({ kind }) => kind);
  return h(
    "select",
    { "aria-label": "Part of the map", id: "around", onchange: choose },
    h("option", { value: "" }, searched ? "All that was found" : "The whole map"),
    options("Services", service),
    options("Queues", queue),
    options("Topics and buses", [...topic, ...bus]),
    options("Addresses", address),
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
