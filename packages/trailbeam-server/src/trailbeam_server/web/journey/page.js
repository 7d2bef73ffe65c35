/** The page of a journey: the answer, then the tree from each publish or send to its last handler. */

import { get } from "../api.js";
import { taggedTraces, tracesSection } from "../home/tagged-traces.js";
import { looserNote, notFound } from "../message/unknown.js";
import { caveatNotes, warning } from "../parts/caveats.js";
import { button, h, joined, link, setTitle } from "../parts/dom.js";
import { count } from "../parts/format.js";
import { icon } from "../parts/icons.js";
import { displayBadge, section } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { state, whichTeam } from "../parts/placeholders.js";
import { copy, download } from "../parts/share.js";
import { href } from "../router.js";
import { findJourney } from "./links.js";
import { journeyTree } from "./tree.js";

/** @import {Journey, MessageList, TraceList} from "#api" */
/** @import {Params, PageRequest} from "../router.js" */
/** @typedef {{journey: Journey, traces: TraceList | null} | {miss: MessageList}} Loaded */

const LONG_ANSWER = 260;

/** @param {PageRequest} visit */
export function journeyPage({ params, signal }) {
  const { q, id, tag_key, tag_value } = params;
  const typed = q ?? id ?? tag_value;
  setTitle(typed ? `Journey of ${typed}` : "Journey");
  if (!typed)
    return state("search", "Which journey?", ["Start from ", link(href("/search"), "a search"), "."]);
  const listed = tag_value ? { tag_key, tag_value } : { q: typed };

  /** @returns {Promise<Loaded>} */
  async function load() {
    const journey = await findJourney({ q, id, tag_key, tag_value }, signal);
    if (!journey) return { miss: await get("/api/messages", { ...listed, limit: 1 }, signal) };
    return { journey, traces: await taggedTraces(journey.match, signal) };
  }

  /** @param {Loaded} loaded */
  function draw(loaded) {
    if ("miss" in loaded) {
      const elsewhere = ["Only a trace has it. ", link(href("/search", { q: typed }), "Search for it"), "."];
      return notFound(loaded.miss.match) ?? state("search", "No message or publish has this", elsewhere);
    }
    const { journey, traces } = loaded;
    const { nodes, match } = journey;
    const byId = nodes.length > 1 && !match?.tag_values?.length;
    return [
      looserNote(match),
      head(journey, tag_key && tag_value ? `${tag_key}=${tag_value}` : typed, listed),
      caveatNotes(journey.caveats),
      journey.truncated &&
        warning([
          `Only ${count(nodes.length, "node")} of this journey were examined. `,
          listsSeveral(journey) && [
            link(href("/messages", listed), "List its messages"),
            ", or search for a rarer tag.",
          ],
        ]),
      section("Where it went", tally(journey), journeyTree(nodes, byId), legend(journey)),
      tracesSection(traces, match),
    ];
  }

  return live(signal, load, draw, (error) => whichTeam("journey", error));
}

/** @param {Journey} journey @param {string} name @param {Params} listed */
function head(journey, name, listed) {
  return h(
    "header.message-head",
    h(
      "div.message-name",
      h("p", displayBadge(journey.display), h("code.message-id", name)),
      h(
        "div.actions",
        button([icon("link"), "Copy link"], () => copy("link", location.href)),
        listsSeveral(journey) &&
          h("a.button", { href: href("/messages", listed) }, icon("text"), "List the messages"),
        button([icon("receive"), "Download JSON"], () =>
          download("trailbeam-journey.json", "application/json", [JSON.stringify(journey, null, 2)]),
        ),
      ),
    ),
    h(
      `h1.answer.${journey.answer.length > LONG_ANSWER ? "long" : ""}`,
      { "data-ages": true },
      journey.answer,
    ),
  );
}

/** Whether the same search, as a list, would show more than one message. @param {Journey} journey */
function listsSeveral({ nodes, match }) {
  const tagged = nodes.filter(({ type, matched }) => type === "message" && matched);
  return Math.max(tagged.length, match?.message_ids?.length ?? 0) > 1;
}

/** @param {Journey} journey */
function tally({ nodes }) {
  const groups = Map.groupBy(nodes, ({ type }) => type);
  const nouns = /** @type {const} */ ([
    ["publish", "publish", "publishes"],
    ["message", "message", "messages"],
    ["refused_send", "failed send", "failed sends"],
    ["missing", "missing copy", "missing copies"],
  ]);
  return joined(
    nouns.map(([type, one, many]) => groups.has(type) && count(groups.get(type)?.length ?? 0, one, many)),
  );
}

/** @param {Journey} journey */
function legend({ nodes }) {
  return (
    nodes.some(({ type, certainty }) => type !== "missing" && certainty === "possible") &&
    h(
      "p.footnote",
      "A solid line is proven. A dashed one rests on an equal body or tag, so it is only possible.",
    )
  );
}
