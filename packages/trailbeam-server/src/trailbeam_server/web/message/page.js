/** The page of one message: the answer, then the findings, then the recorded steps. */

import { get, server, timelinePath } from "../api.js";
import { journeyUrl } from "../journey/links.js";
import { statusBadge } from "../lists/status.js";
import { messageLink, messageUrl, queueLink, statusCell } from "../lists/summary.js";
import { button, fill, h, joined, link, setTitle } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { badge, section } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { copy, download } from "../parts/share.js";
import { whichTeam } from "../parts/placeholders.js";
import { table } from "../parts/table.js";
import { sentence } from "../parts/sentences.js";
import { time } from "../parts/time.js";
import { capitalized, count, number } from "../parts/format.js";
import { problemUrl } from "../problems/links.js";
import { currentParams, href, replaceParams } from "../router.js";
import { Evidence } from "./evidence.js";
import { rowsOf } from "./rows.js";
import { lanesPicture } from "./lanes.js";
import { TraceLinks } from "./trace-links.js";
import { stepList } from "./steps.js";
import { timelineText } from "./plain-text.js";
import { unknownMessage } from "./unknown.js";
import { numberOf, sourceNames } from "./events.js";

/** @import {PageRequest} from "../router.js" */
/** @import {Finding, Timeline} from "#api" */
/** @import {Row} from "./rows.js" */

const LONG_ANSWER = 260;

/** @param {PageRequest} visit */
export function messagePage({ name: id, params, signal }) {
  setTitle(`Message ${id}`);
  return live(
    signal,
    () =>
      get(
        timelinePath(id),
        { lambda_timeout_s: params.lambda_timeout_s, from_event: params.from_event },
        signal,
      ),
    draw,
    (error) => (error.status === 404 ? unknownMessage(id, error.erased) : whichTeam("message", error)),
  );
}

/** @param {Timeline} timeline */
function draw(timeline) {
  const rows = rowsOf(timeline);
  if (timeline.details_erased) return [head(timeline, rows), notices(timeline)];
  const evidence = new Evidence();
  const traceLinks = new TraceLinks(timeline);
  const story = timeline.events.length
    ? h(
        "div.story",
        h("div.story-picture", section("Who had it, and when", null, lanesPicture(timeline, rows, evidence))),
        section(
          "What happened",
          stepCounts(timeline),
          h("div.card.step-list", conflicts(timeline), stepList(timeline, rows, evidence, traceLinks)),
        ),
      )
    : section(
        "What happened",
        null,
        h(
          "p.card.note",
          timeline.omitted_events.length
            ? "The timeline ends before this page."
            : "No SQS call or outcome is recorded.",
        ),
      );
  return [
    head(timeline, rows),
    findings(timeline, evidence, traceLinks, story),
    notices(timeline),
    story,
    related(timeline),
  ];
}

/** @param {Timeline} timeline */
function stepCounts({ events, omitted_events: omitted }) {
  const unproven = events.filter(
    (event) => event.shape === "step" && event.after.some((after) => after.across_clocks),
  ).length;
  return joined([
    count(events.length, "step") + (omitted.length ? " on this page" : ""),
    unproven && `${number(unproven)} placed by hosts' clocks`,
  ]);
}

/** @param {Timeline} timeline @param {Row[]} rows */
function head(timeline, rows) {
  const { message_id: id, team, source_queue: source, current_queue: current, tags } = timeline;
  const {
    continued_as: next,
    display: { detail },
  } = timeline;
  const original = timeline.related.find(({ reason }) => reason === "redriven_from");
  const url = () => location.origin + messageUrl(id, team);
  return h(
    "header.message-head",
    h(
      "div.message-name",
      h("p", statusBadge(timeline), h("code.message-id", id)),
      h(
        "div.actions",
        button([icon("link"), "Copy link"], () => copy("link", location.href)),
        button([icon("text"), "Copy as text"], () => copy("timeline", timelineText(timeline, rows, url()))),
        button([icon("receive"), "Download JSON"], () =>
          download(`trailbeam-${id}.json`, "application/json", [JSON.stringify(timeline, null, 2)]),
        ),
      ),
    ),
    h(
      `h1.answer.${timeline.answer.length > LONG_ANSWER ? "long" : ""}`,
      { "data-ages": true },
      timeline.answer,
    ),
    h(
      "div.message-facts",
      h(
        "span",
        "Queue ",
        queueLink(timeline, source),
        current !== source && [" → ", queueLink(timeline, current)],
      ),
      timeline.origin && h("span", timeline.origin.text),
      timeline.problem_id &&
        h("a.arrow-link", { href: problemUrl(timeline.problem_id, team) }, "See its problem", icon("next")),
      h("a.arrow-link", { href: journeyUrl({ id }, team) }, "See its journey", icon("next")),
      detail && h("span", capitalized(detail)),
      next && h("span.way-back", "Continued as ", messageLink(next, team)),
      original && h("span.way-back", "Probably redriven from ", messageLink(original.message_id, team)),
      timeline.region && h("span", joined([timeline.region, timeline.account])),
      server.teams.length > 1 && h("span", `Team ${team}`),
      h(
        "span",
        "First seen ",
        time(timeline.first_seen),
        timeline.first_seen_clock === "sqs" && " by SQS's clock",
      ),
      h("span", "Last seen ", time(timeline.last_seen, "ago")),
      h(
        "div.chips",
        tags.map(({ key, value }) =>
          h(
            "a.chip",
            {
              href: href("/messages", { tag_key: key, tag_value: value }),
              title: `All messages with ${key}=${value}`,
            },
            h("span.quiet", key),
            h("span", value),
          ),
        ),
      ),
    ),
  );
}

/**
 * Returns a sentence with the IDs of other messages turned into links.
 * @param {string} text @param {string[]} ids @param {string} team
 */
function linked(text, ids, team) {
  const named = ids.filter((id) => text.includes(id)).map((id) => id.replace(/[^\w]/g, "\\$&"));
  if (!named.length) return sentence(text);
  const parts = text.split(new RegExp(`(?<![\\w-])(${named.join("|")})(?![\\w-])`));
  return parts.map((part, index) => (index % 2 ? messageLink(part, team) : sentence(part)));
}

/**
 * @param {Timeline} timeline @param {Evidence} evidence @param {TraceLinks} traceLinks
 * @param {HTMLElement} story
 */
function findings({ findings: all, team }, evidence, traceLinks, story) {
  if (!all.length)
    return h(
      "p.callout.plain",
      icon("info"),
      "No findings: the recorded steps match none of the faults that Trailbeam knows.",
    );
  /** @type {Finding | undefined} */
  let selected;
  const buttons = all.map(() => h("button.button", { type: "button" }));
  const cards = all.map((finding, index) => {
    const proven = finding.certainty === "proven";
    /** @param {Event} event */
    const choose = ({ target }) => {
      if (target instanceof Element && target.closest("a")) return;
      // A click that ends a text selection is for copying, so it does not select the finding.
      if (
        !finding.events.length ||
        (!getSelection()?.isCollapsed && document.activeElement !== buttons[index])
      )
        return;
      select(selected === finding ? undefined : finding);
      replaceParams({ finding: selected?.code });
      if (selected) story.querySelector(".lanes")?.scrollIntoView({ block: "nearest" });
    };
    return h(
      `li.card.finding.${finding.events.length ? "selectable" : ""}`,
      { onclick: choose },
      h(
        "div.finding-head",
        h("h3", finding.title),
        h(
          "span",
          {
            title: proven
              ? "The recorded facts leave no other explanation"
              : "The recorded facts allow another explanation",
          },
          proven ? badge("bad", "alert", "Proven") : badge("warn", "question", "Possible"),
        ),
      ),
      h("p.finding-what", { "data-ages": true }, linked(finding.message, finding.message_ids, team)),
      h(
        "p.finding-next",
        h("strong", "Next step"),
        linked(finding.next_step, finding.message_ids, team),
        traceLinks.ofFinding(finding),
      ),
      finding.events.length > 0 && buttons[index],
    );
  });

  /** @param {Finding | undefined} finding */
  function select(finding) {
    selected = finding;
    evidence.select(finding?.events ?? []);
    all.forEach((each, index) => {
      cards[index].classList.toggle("selected", each === finding);
      buttons[index].setAttribute("aria-pressed", String(each === finding));
      fill(buttons[index], `Evidence: ${count(each.events.length, "step")}`);
    });
  }

  select(all.find(({ code }) => code === currentParams().finding));
  return h("section", h("h2.visually-hidden", "Findings"), h("ol.findings", cards));
}

/** @param {Timeline} timeline */
function notices(timeline) {
  const all = timeline.notices;
  return (
    all.length > 0 &&
    h(
      "ul.notices",
      { "aria-label": "Notices" },
      all.map(({ code, message }) =>
        h(
          "li.callout.plain",
          icon("info"),
          h(
            "span",
            { "data-ages": true },
            sentence(message),
            code === "records_lost" && [
              " ",
              link(href("/records", { from: timeline.first_seen }), "See lost records"),
              ".",
            ],
          ),
        ),
      ),
    )
  );
}

/** @param {Timeline} timeline */
function conflicts({ order }) {
  const { length } = order.conflicts;
  return (
    length > 0 &&
    h(
      "details.conflicts.warn",
      { open: length <= 6 },
      h(
        "summary",
        icon("alert"),
        `${order.edges_complete ? "" : "At least "}${count(length, "fact")} about the order contradict each other, and are not used`,
      ),
      h(
        "ul",
        order.conflicts.map(({ from, to, sources }) =>
          h("li", `Step ${numberOf(from)} before step ${numberOf(to)}, by ${sourceNames(sources)}`),
        ),
      ),
    )
  );
}

/** @param {Timeline} timeline */
function related({ related: all, team }) {
  return (
    all.length > 0 &&
    section(
      "Related messages",
      null,
      table(
        "Related messages",
        [
          {
            title: "Message",
            width: "var(--id-width)",
            kind: "wide",
            cell: (each) => messageLink(each.message_id, team),
          },
          { title: "Queue", width: "17%", cell: (each) => each.queue },
          {
            title: "Status",
            width: "12rem",
            cell: (each) => statusCell({ ...each, team }),
          },
          {
            title: "Relation",
            kind: "wide",
            cell: (each) => [
              each.detail,
              each.certainty === "possible" && h("span.quiet", " Possibly the same work."),
            ],
          },
        ],
        all,
      ),
    )
  );
}
