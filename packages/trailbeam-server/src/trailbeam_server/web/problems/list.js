/** The list of problems, worst first. */

import { anyStatus, get, server } from "../api.js";
import { caveatNotes, unknownQueue } from "../parts/caveats.js";
import { link } from "../parts/dom.js";
import { filters, rangeField } from "../parts/filters.js";
import { pageHead } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { paged, totalLine } from "../parts/pager.js";
import { state } from "../parts/placeholders.js";
import { href, hrefWith } from "../router.js";
import { byKind, riskSection } from "./risks.js";
import { inexactNote, isConclusive, problemTable } from "./table.js";

/** @import {Field} from "../parts/filters.js" */
/** @import {PageRequest} from "../router.js" */
/** @import {Display, ProblemList} from "#api" */

const PAGE = 50;
const CHIPS = { code: "Code", region: "Region", account: "Account" };

/** @param {Record<string, Display>} labels @returns {[string, string][]} */
function optionsOf(labels) {
  return Object.entries(labels).map(([value, { label }]) => [value, label]);
}

/** @returns {Field[]} */
function fields() {
  const { severities, problem_statuses: statuses } = server.labels;
  const { open, ...notOpen } = statuses;
  return [
    {
      name: "queue",
      title: "Queue",
      example: "Name, URL or ARN",
      hint: "The source, or its dead-letter queue",
    },
    {
      name: "kind",
      title: "Kind",
      options: [
        ["", "Any"],
        ["incident", "Incident"],
        ["risk", "Risk"],
      ],
    },
    { name: "severity", title: "Severity", options: [["", "Any"], ...optionsOf(severities)] },
    {
      name: "status",
      title: "Status",
      options: [["", open.label], ...optionsOf(notOpen), [anyStatus(), "Any"]],
    },
    { name: "service_name", title: "Service", example: "Any", hint: "This service had failures" },
    { name: "service_version", title: "Version", example: "Any", hint: "This release had failures" },
    rangeField(),
  ];
}

/** @param {PageRequest} visit */
export function problemsPage({ params, signal }) {
  const offered = fields();
  const names = ["cursor", "to", ...Object.keys(CHIPS), ...offered.map(({ name }) => name)];
  const chosen = Object.fromEntries(names.map((name) => [name, params[name]]));
  const { queue, region, account } = params;

  /** @param {ProblemList} list */
  const draw = (list) => {
    const { problems, caveats = [], next_cursor: next } = list;
    const [incidents, risks] = byKind(problems);
    const tables = () => [
      totalLine("problem", list.total, list.exact),
      incidents.length > 0 && problemTable("Problems", incidents),
      riskSection(risks, "Fix these to prevent the next incident"),
    ];
    return (
      unknownQueue(caveats) ?? [
        caveatNotes(caveats, { queue, region, account }),
        inexactNote(list),
        paged("problem", problems.length, next, tables, none(list, params)),
      ]
    );
  };
  return [
    pageHead("Problems", "Each is all the trouble with one cause on one queue. Worst first."),
    filters(offered, CHIPS),
    live(signal, () => get("/api/problems", { ...chosen, limit: PAGE }, signal), draw),
  ];
}

/** @param {ProblemList} list @param {Record<string, string>} params */
function none(list, { status }) {
  if (!list.records_match)
    return state("question", "Nothing is recorded for these filters", [
      "So Trailbeam cannot tell whether there is a problem. Widen the time range, or check the names on ",
      link(href("/queues"), "the queues' pages"),
      ".",
    ]);
  const others =
    status !== anyStatus() && link(hrefWith({ status: anyStatus() }), "See problems of any status");
  return isConclusive(list)
    ? state("search", status ? "No problem matches" : "No open problem matches", others)
    : state("question", "None found, but some may be missing", others);
}
