/** Builds the service map's nodes and links, each with its text and its URL. */

import { ofTeam, server } from "../../api.js";
import { count } from "../../parts/format.js";
import { placeOf } from "../../queues/links.js";
import { href, hrefWith } from "../../router.js";
import { tracesUrl } from "../selection.js";

/** @import {MapCall, MapQueue, MapService, ServiceMap} from "#api" */

/**
 * @typedef {object} MapNode
 * @property {string} id
 * @property {"service" | "address" | MapQueue["kind"]} kind
 * @property {string} team
 * @property {string} name
 * @property {string} detail
 * @property {number} errors
 * @property {string} url
 * @property {MapQueue | null} queue
 */

/**
 * @typedef {MapCall & {from: MapNode, to: MapNode, amount: string, url: string, errorsUrl: string}} MapLink
 * @typedef {{from: string, to: string}} Range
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

/** @param {ServiceMap} map @param {string | null} q the search that chose its traces, if one did @returns {Graph} */
export function graphOf(map, q) {
  const range = { from: map.counted_from ?? map.from, to: map.to };
  const nodes = [
    ...map.services.map((service) => serviceNode(service, range, q)),
    ...map.queues.map((queue) => queueNode(queue, map, range, q)),
  ];
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const links = map.calls.map((call) => {
    const [from, to] = [call.source, call.target].map((id) => /** @type {MapNode} */ (byId.get(id)));
    // The addresses of a link that was opened earlier would add its calls to this one's.
    const filters = call.filters && { callee_address: "", ...call.filters };
    const url = filters ? tracesUrl(filters, { q }) : messagesBetween(from, to, range);
    const errorsUrl = filters
      ? tracesUrl(filters, { q, link_failed: true })
      : failuresBetween(from, to, range);
    return { ...call, from, to, amount: amountOf(call, to), url, errorsUrl };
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
 * Returns the nodes whose name has the text. A queue's or topic's URL or ARN stands for its whole name.
 * @param {Graph} graph @param {string} typed
 */
export function nodesNamed({ nodes }, typed) {
  const text = typed.trim().toLowerCase();
  const pasted = /^(?:arn|https?):.*[:/]([^:/]+)\/?$/.exec(text)?.[1];
  return nodes.filter(({ name, queue }) => {
    if (name.toLowerCase().includes(text)) return true;
    const place = [queue?.region, queue?.account];
    return queue && name.toLowerCase() === pasted && place.every((part) => !part || text.includes(part));
  });
}

/**
 * Returns the part of the graph with some nodes, their neighbours, and the other ends of their queues.
 * @param {Graph} graph @param {MapNode[]} centres @returns {Graph}
 */
export function around({ nodes, links }, centres) {
  const chosen = new Set(centres);
  const own = new Set(links.filter(({ from, to }) => chosen.has(from) || chosen.has(to)));
  const fed = new Set([...own].flatMap(({ to }) => (to.queue ? [to] : [])));
  const feeding = new Set([...own].flatMap(({ from }) => (from.queue ? [from] : [])));
  const kept = links.filter((link) => own.has(link) || fed.has(link.from) || feeding.has(link.to));
  const ends = new Set([...centres, ...kept.flatMap(({ from, to }) => [from, to])]);
  return { nodes: nodes.filter((node) => ends.has(node)), links: kept };
}

/** @param {string} team @param {(string | false | null)[]} parts */
function detailOf(team, ...parts) {
  return [server.teams.length > 1 && team, ...parts].filter(Boolean).join(" · ");
}

/** @param {MapService} service @param {Range} range @param {string | null} q @returns {MapNode} */
function serviceNode(service, range, q) {
  const {
    id,
    name,
    team,
    trace_count: traces,
    error_count: errors,
    filters,
    is_address: isAddress,
  } = service;
  const detail = isAddress ? "no spans of its own" : traces ? count(traces, "trace") : "messages only";
  return {
    id,
    kind: isAddress ? "address" : "service",
    team,
    name,
    errors,
    queue: null,
    detail: detailOf(team, detail),
    url:
      traces || isAddress
        ? tracesUrl(filters, { q })
        : href("/messages", { service_name: name, ...ofTeam(team), ...range }),
  };
}

/**
 * @param {MapQueue} queue @param {ServiceMap} map @param {Range} range @param {string | null} q
 * @returns {MapNode}
 */
function queueNode(queue, map, range, q) {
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
  return {
    id,
    kind: queue.kind,
    team,
    name,
    errors: 0,
    queue,
    detail,
    url: queueContents(queue, map, range, q),
  };
}

/** @param {MapQueue} queue @param {ServiceMap} map @param {Range} range @param {string | null} q */
function queueContents(queue, { calls }, range, q) {
  const { id, name, team, system } = queue;
  if (queue.has_messages) return href("/messages", { queue: name, ...placeOf(queue), ...range });
  // No page lists a topic's publishes, so it opens the part of the map that it feeds.
  if (queue.kind !== "queue") return hrefWith({ around: id });
  if (system !== SQS)
    return tracesUrl({ team, ...range, messaging_system: system, messaging_destination: name }, { q });
  // Spans may name an SQS queue by URL or ARN. Only the map's own IDs treat those as the same queue.
  const end = calls.some(({ target }) => target === id) ? "callee" : "caller";
  return tracesUrl({ team, ...range, [end]: `queue:${system}:${name}` }, { q });
}

/** @param {MapNode} from @param {MapNode} to @param {Range} range */
function messagesBetween(from, to, range) {
  const queue = /** @type {MapQueue} */ (to.queue ?? from.queue);
  if (queue.kind !== "queue") return to.url;
  const source = from.queue?.kind === "queue" ? from : to;
  const other =
    from.queue && to.queue ? { source_queue: source.name } : { service_name: (to.queue ? from : to).name };
  return href("/messages", { queue: queue.name, ...placeOf(queue), ...other, ...range });
}

/**
 * Returns the URL of a link's failed sends or deliveries. Failed publishes are listed on the map's own page.
 * @param {MapNode} from @param {MapNode} to @param {Range} range
 */
function failuresBetween(from, to, range) {
  const queue = /** @type {MapQueue} */ (to.queue ?? from.queue);
  if (queue.kind !== "queue") return hrefWith({ failed_from: from.id, failed_to: to.id });
  const failed = to.queue ? { counted: "failed_sends", service_name: from.name } : { failed_in: to.name };
  return href("/messages", { queue: queue.name, ...placeOf(queue), ...failed, ...range });
}
