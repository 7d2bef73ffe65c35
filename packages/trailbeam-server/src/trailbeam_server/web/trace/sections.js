/** The sections beneath the waterfall: errors, messages and related traces. */

import { messageLink } from "../lists/summary.js";
import { button, fill, h, joined, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { badge, section } from "../parts/layout.js";
import { elapsed, serviceName, traceBadge, traceHref, withMethod } from "../parts/spans.js";
import { table } from "../parts/table.js";
import { time } from "../parts/time.js";
import { count, duration, number } from "../parts/format.js";
import { hrefWith, currentParams } from "../router.js";
import { errorOf } from "./tree.js";
import { actionsOf, errorName, shortName } from "./wording.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {TraceView} from "./detail.js" */
/** @import {ErrorGroups, RelatedTraces, TouchedMessage} from "#api" */
/** @import {Branch, Tree} from "./tree.js" */

const FIRST_ROWS = 8;

/** @param {Branch} branch @param {TraceView} view */
export function spanButton(branch, { choose }) {
  const attributes = { type: "button", title: "Select this span", onclick: () => choose(branch) };
  return h("button.text-button.clipped", attributes, shortName(branch.span));
}

/** @param {TouchedMessage} message @param {string} team */
export function touchedMessageLink({ message_id: id, stored }, team) {
  return stored ? messageLink(id, team) : [h("code", id), h("span.quiet", " has no stored timeline")];
}

/**
 * Draws the first rows, with a button that shows them all.
 * @template T @param {T[]} rows @param {(rows: T[]) => Child} draw
 */
function expandable(rows, draw) {
  const region = h("div.expandable", { tabindex: -1 }, draw(rows.slice(0, FIRST_ROWS)));
  const showAll = () => {
    fill(region, draw(rows));
    region.focus({ preventScroll: true });
  };
  if (rows.length > FIRST_ROWS) region.append(button(`Show all ${number(rows.length)}`, showAll));
  return region;
}

/** @param {ErrorGroups | null} errors @param {TraceView} view */
export function errorSection(errors, view) {
  if (!errors?.groups.length) return null;
  const { groups, error_count: total, truncated } = errors;
  /** @param {ErrorGroups["groups"][number]} group */
  function row(group) {
    const branch = view.tree.byId.get(group.span_ids.at(-1) ?? "");
    return h(
      "li",
      h(`span.pin.${group.origin ? "bad" : "plain"}`, icon("cross")),
      h(
        "p",
        h("strong", errorName(group.error_type ?? (branch ? errorOf(branch.span).type : "")) || "Error"),
        group.message && h("span.error-message", group.message),
      ),
      h(
        "span.error-marks",
        group.origin &&
          h("span", { title: "Nothing beneath this span failed" }, badge("bad", null, "Innermost")),
        h("span.quiet", count(group.count, "span")),
      ),
      h("p.error-place", branch ? spanButton(branch, view) : group.span_name, serviceName(group.service)),
    );
  }
  return section(
    "Errors",
    `${count(total, "failed span")} in ${truncated ? "over " : ""}${count(groups.length, "group")}`,
    expandable(groups, (some) => h("ol.card.error-groups", some.map(row))),
  );
}

/** @param {TraceView} view */
export function messageSection(view) {
  const { messages, messages_truncated: truncated, team } = view.tree.trace;
  /** @param {TouchedMessage[]} some */
  const draw = (some) =>
    table(
      "Messages that this trace touched",
      [
        {
          title: "Message",
          width: "var(--id-width)",
          kind: "wide",
          cell: (each) => [touchedMessageLink(each, team), h("div.under", each.queue)],
        },
        { title: "In this trace", cell: (each) => joined(actionsOf(each)) },
        {
          title: "Span",
          cell: (each) =>
            view.tree
              .touching(each)
              .slice(0, 1)
              .map((branch) => spanButton(branch, view)),
        },
      ],
      some,
    );
  return (
    messages.length > 0 &&
    section(
      "Messages",
      `${truncated ? "The first " : ""}${count(messages.length, "message")}`,
      expandable(messages, draw),
    )
  );
}

/** @param {RelatedTraces | null} related null if the trace has no tags @param {Tree} tree */
export function relatedSection(related, tree) {
  if (!related) {
    const advice = ["This trace has no tags to look for. Add one with ", h("code", "trailbeam.tag()"), "."];
    return section("Related traces", null, h("p.card.note", advice));
  }
  const { items, searched_tag_keys: keys, window_s: seconds, truncated } = related;
  /** @param {RelatedTraces["items"][number]} other */
  function began(other) {
    const apart = tree.offset(other.start_unix_nano) / 1e9;
    return [
      apart ? `${duration(Math.abs(apart))} ${apart < 0 ? "earlier" : "later"}` : "Same time",
      h("div.under", time(other.start, "ago")),
    ];
  }
  /** @param {RelatedTraces["items"]} some */
  const draw = (some) =>
    table(
      "Related traces",
      [
        {
          title: "Trace",
          kind: "wide",
          cell: ({ trace_id: id, team, name, http_method: method, service }) => [
            h("a.name", { href: traceHref(id, team) }, withMethod(name, method)),
            h("div.under", serviceName(service)),
          ],
        },
        {
          title: "Shared tags",
          width: "24%",
          cell: (each) =>
            each.shared_tags.map(({ key, value }) => h("span.clipped", h("span.quiet", key), " ", value)),
        },
        { title: "Result", width: "7.75rem", cell: traceBadge },
        {
          title: "Duration",
          width: "5.5rem",
          kind: "number",
          cell: ({ duration_ms: ms }) => ms !== undefined && elapsed(ms * 1e6),
        },
        { title: "Began", width: "8.5rem", kind: "number", cell: began },
      ],
      some,
    );
  const period = `since ${duration(seconds)} before this one`;
  return section(
    "Related traces",
    [
      `${truncated ? "The nearest " : ""}${count(items.length, "trace")} ${period}`,
      !currentParams().window && [" · ", link(hrefWith({ window: "7d" }), "Look back 7 days")],
    ],
    items.length
      ? [
          expandable(items, draw),
          h("p.footnote", "These share a tag with this trace. That does not mean that one caused another."),
        ]
      : h("p.card.note", `No other trace ${period} has the same value of the tag ${keys.join(" or ")}.`),
  );
}
