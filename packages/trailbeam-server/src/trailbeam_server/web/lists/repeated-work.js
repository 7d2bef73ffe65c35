/** The tab of Duplicates that lists a tag's values whose work succeeded in several messages. */

import { get } from "../api.js";
import { journeyUrl } from "../journey/links.js";
import { looserNote } from "../message/unknown.js";
import { caveatNotes, unknownQueue } from "../parts/caveats.js";
import { h, link } from "../parts/dom.js";
import { number } from "../parts/format.js";
import { icon } from "../parts/icons.js";
import { live } from "../parts/live.js";
import { paged } from "../parts/pager.js";
import { table } from "../parts/table.js";
import { sentence } from "../parts/sentences.js";
import { time } from "../parts/time.js";
import { queueUrl } from "../queues/links.js";
import { placeIfShared } from "../queues/namesakes.js";
import { hrefWith } from "../router.js";
import { messageLink } from "./summary.js";

/** @import {DuplicateList, RepeatedWork} from "#api" */
/** @import {Column} from "../parts/table.js" */
/** @import {Params} from "../router.js" */

const PAGE = 50;
const MAX_IDS = 3;

/** @param {ReturnType<typeof placeIfShared>} placeNote @returns {Column<RepeatedWork>[]} */
const columns = (placeNote) => [
  {
    title: "Value",
    kind: "wide",
    cell: ({ key, value, team }) =>
      h("a.name", { href: journeyUrl({ tag_key: key, tag_value: value }, team), title: value }, value),
  },
  {
    title: "Queue",
    width: "20%",
    onPhone: "evident",
    cell: (each) => [
      h("div.whole.subdued", link(queueUrl({ ...each, name: each.queue }), each.queue)),
      h("div.under.whole", placeNote({ ...each, name: each.queue })),
    ],
  },
  {
    title: "Succeeded in",
    width: "9rem",
    onPhone: "brief",
    cell: ({ messages, exact }) => `${number(messages)}${exact ? "" : "+"} messages`,
  },
  {
    title: "Messages",
    width: "var(--id-width)",
    kind: "wide",
    onPhone: "evident",
    cell: ({ message_ids: ids, messages, team }) => [
      ids.slice(0, MAX_IDS).map((id) => messageLink(id, team)),
      messages > MAX_IDS && h("div.under", `+${number(messages - MAX_IDS)} more`),
    ],
  },
  {
    title: "Last seen",
    width: "7rem",
    kind: "number",
    onPhone: "brief",
    cell: (each) => time(each.last_seen, "ago"),
  },
];

/** @param {DuplicateList} page */
function draw({ by, tag_keys: keys, answer, values, caveats, match, next_cursor: next }) {
  const choices = keys.map((key) =>
    h("a.chip", { href: hrefWith({ by: key }), "aria-current": key === by && "true" }, h("span", key)),
  );
  return (
    (!values.length && unknownQueue(caveats)) || [
      keys.length > 0 && h("nav.chips.tag-choice", { "aria-label": "Tag" }, h("span.quiet", "Tag"), choices),
      caveatNotes(caveats),
      looserNote(match),
      h("p.callout.plain", icon("info"), h("span", sentence(answer ?? ""))),
      paged("value", values.length, next, () => valueTable(values), null),
    ]
  );
}

/** @param {Params} params @param {AbortSignal} signal */
export function repeatedWork(params, signal) {
  return live(signal, () => get("/api/duplicates", { ...params, limit: PAGE }, signal), draw);
}

/** @param {RepeatedWork[]} values */
function valueTable(values) {
  const placeNote = placeIfShared(values.map((each) => ({ ...each, name: each.queue })));
  return table("Repeated work", columns(placeNote), values);
}
