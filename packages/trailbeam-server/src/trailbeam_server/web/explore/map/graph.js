/** Builds the service map's nodes and links, each with its text and its URL. */

import { ofTeam, server } from "../../api.js";
import { count } from "../../parts/format.js";
import { placeOf } from "../../queues/links.js";
import { href, hrefWith } from "../../router.js";
import { tracesUrl } from "../selection.js";

/** @import {MapCall, MapQueue, MapService, ServiceMap} from "#api" */

/**
 * @typedef {{id: string, name: string, detail: string, errors: number, url: string, queue: MapQueue | null}} MapNode
 * @typedef {MapCall & {from: MapNode, to: MapNode, amount: string, url: string}} MapLink
 * @typedef {{nodes: MapNode[], links: MapLink[]}} Graph
 */

const SQS = "aws_sqs";
/** @type {Record<MapCall["kind"], [string, string]>} */
const COUNTED = {
  call: ["call", "calls"],
  send: ["send", "sends"],
  receive: ["delivery", "deliveries"],
  dead_letter: ["dead letter", "dead letters"],
  subscription: ["message", "messages"],
};
const KINDS = { queue: "SQS queue", topic: "SNS topic", bus: "EventBridge bus" };

/** @param {ServiceMap} map @returns {Graph} */
export function graphOf(map) {
  const range = { from: map.counted_from ?? map.from, to: map.to };
  const nodes = [
    ...map.services.map((service) => serviceNode(service, range)),
    ...map.queues.map((queue) => queueNode(queue, map, range)),
  ];
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const links = map.calls.map((call) => {
    const [from, to] = [call.source, call.target].map((id) => /** @type {MapNode} */ (byId.get(id)));
    const url = call.filters ? tracesUrl(call.filters) : messagesBetween(from, to, range);
    return { ...call, from, to, amount: amountOf(call, to), url };
  });
  return { nodes, links };
}

/** @param {MapCall} call @param {MapNode} to */
function amountOf({ kind, evidence, count: number, count_exact: exact }, to) {
  if (evidence === "aws") return "subscribed; no message seen";
  let [one, many] = COUNTED[kind];
  if (kind === "send" && to.queue?.kind !== "queue") [one, many] = ["publish", "publishes"];
  // A consumer records spans for both receives and handlers, so their number is not a count of deliveries.
  if (evidence === "spans" && ["receive", "subscription"].includes(kind))
    [one, many] = ["consumer span", "consumer spans"];
  return `${evidence === "bodies" ? "possibly " : ""}${exact ? "" : "at least "}${count(number, one, many)}`;
}

/**
 * Returns the part of the graph with one node, its neighbours, and the other ends of its queues.
 * @param {Graph} graph @param {string} id @returns {Graph}
 */
export function around({ nodes, links }, id) {
  const own = links.filter(({ source, target }) => source === id || target === id);
  const beyond = links.filter(
    ({ from, to }) =>
      own.some((link) => (from.queue && link.to === from) || (to.queue && link.from === to)) &&
      ![from.id, to.id].includes(id),
  );
  const kept = [...own, ...beyond];
  const ends = new Set([id, ...kept.flatMap(({ source, target }) => [source, target])]);
  return { nodes: nodes.filter((node) => ends.has(node.id)), links: kept };
}

/** @param {string} team @param {(string | false | null)[]} parts */
function detailOf(team, ...parts) {
  return [server.teams.length > 1 && team, ...parts].filter(Boolean).join(" · ");
}

/** @param {MapService} service @param {{from: string, to: string}} range @returns {MapNode} */
function serviceNode({ id, name, team, trace_count: traces, error_count: errors, filters }, range) {
  return {
    id,
    name,
    errors,
    queue: null,
    detail: detailOf(team, traces ? count(traces, "trace") : "messages only"),
    url: traces ? tracesUrl(filters) : href("/messages", { service_name: name, ...ofTeam(team), ...range }),
  };
}

/**
 * @param {MapQueue} queue @param {ServiceMap} map @param {{from: string, to: string}} range
 * @returns {MapNode}
 */
function queueNode(queue, map, range) {
  const { id, name, team, system, region, account } = queue;
  const sharesName = map.queues.some(
    (other) => other !== queue && other.name === name && other.system === system,
  );
  const detail = detailOf(
    team,
    sharesName && region,
    sharesName && account,
    system === SQS || queue.kind !== "queue" ? KINDS[queue.kind] : system,
  );
  return { id, name, errors: 0, queue, detail, url: queueContents(queue, map, range) };
}

/** @param {MapQueue} queue @param {ServiceMap} map @param {{from: string, to: string}} range */
function queueContents(queue, { calls }, range) {
  const { id, name, team, system } = queue;
  if (queue.has_messages) return href("/messages", { queue: name, ...placeOf(queue), ...range });
  // No page lists a topic's publishes, so it opens the part of the map that it feeds.
  if (queue.kind !== "queue") return hrefWith({ around: id });
  if (system !== SQS)
    return tracesUrl({ team, ...range, messaging_system: system, messaging_destination: name });
  // Spans may name an SQS queue by URL or ARN. Only the map's own IDs treat those as the same queue.
  const end = calls.some(({ target }) => target === id) ? "callee" : "caller";
  return tracesUrl({ team, ...range, [end]: `queue:${system}:${name}` });
}

/** @param {MapNode} from @param {MapNode} to @param {{from: string, to: string}} range */
function messagesBetween(from, to, range) {
  const queue = /** @type {MapQueue} */ (to.queue ?? from.queue);
  if (queue.kind !== "queue") return to.url;
  const source = from.queue?.kind === "queue" ? from : to;
  const other =
    from.queue && to.queue ? { source_queue: source.name } : { service_name: (to.queue ? from : to).name };
  return href("/messages", { queue: queue.name, ...placeOf(queue), ...other, ...range });
}
