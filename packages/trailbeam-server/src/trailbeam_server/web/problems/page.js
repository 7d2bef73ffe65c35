/** One problem: its cause and next step, what became of the work, then when, on which release and for whom. */

import { anyStatus, get, problemPath, server } from "../api.js";
import { messageTable } from "../lists/summary.js";
import { caveatNotes, warning } from "../parts/caveats.js";
import { barChart, timeAxis } from "../parts/chart.js";
import { button, h, joined, link, setTitle } from "../parts/dom.js";
import { count, duration, number } from "../parts/format.js";
import { icon } from "../parts/icons.js";
import { badge, displayBadge, facts, section, TONE_ICONS } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { state } from "../parts/placeholders.js";
import { rate, releaseName, shareBar } from "../parts/rates.js";
import { copy } from "../parts/share.js";
import { traceHref } from "../parts/spans.js";
import { table } from "../parts/table.js";
import { sentence } from "../parts/sentences.js";
import { secondsBetween, time } from "../parts/time.js";
import { placeOf, queueUrl } from "../queues/links.js";
import { href } from "../router.js";
import { ignoreButtons } from "./ignore.js";
import { messagesUrl, queueLinks } from "./links.js";
import { isOngoing, problemTitle } from "./table.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {Icon} from "../parts/icons.js" */
/** @import {Tone} from "../parts/layout.js" */
/** @import {PageRequest} from "../router.js" */
/** @import {ProblemDetail} from "#api" */

const MIN_BARS = 40;
const MAX_BARS = 240;

/** @param {PageRequest} visit */
export function problemPage({ name: id, signal }) {
  setTitle("Problem");
  /** @param {ProblemDetail} problem */
  function draw(problem) {
    const { queue, examples, caveats = [] } = problem;
    setTitle(`${problem.display.cause} on ${queue}`);
    return [
      head(problem, signal),
      caveatNotes(caveats, { queue, ...placeOf({ ...problem, name: queue }) }),
      problem.exact === false && warning("Some messages were not examined, so these counts may be off."),
      nextStep(problem),
      figures(problem),
      work(problem),
      deadLetters(problem),
      h("div.pair", releases(problem), chart(problem)),
      tags(problem),
      examples.length > 0 &&
        section(
          "Examples",
          link(messagesUrl(problem), "All its messages"),
          messageTable("Examples", examples),
        ),
    ];
  }
  return live(
    signal,
    () => get(problemPath(id), {}, signal),
    draw,
    ({ status }) =>
      [400, 404].includes(status) &&
      state("search", "No problem has this ID", [
        "Its messages may have been erased or be past retention. A problem of a whole queue, such as a stopped consumer or a risk, is kept only while it lasts. See ",
        link(href("/problems", { status: anyStatus() }), "all problems"),
        ".",
      ]),
  );
}

/** @param {ProblemDetail} problem @param {AbortSignal} signal */
function head(problem, signal) {
  const { display, status, ignored_until: until } = problem;
  /** @param {string} title @param {string} at */
  const seen = (title, at) => h("span", title, " ", time(at), " (", time(at, "ago"), ")");
  return h(
    "header.message-head",
    h(
      "div.message-name",
      h(
        "p",
        displayBadge(display.severity, display.severity.tone === "info" ? "info" : "alert"),
        displayBadge(display.status, "info"),
        status === "ignored" && h("span.quiet", until ? ["until ", time(until)] : "for good"),
      ),
      h(
        "div.actions",
        ignoreButtons(problem, signal),
        button([icon("link"), "Copy link"], () => copy("link", location.href)),
      ),
    ),
    h("h1.answer.problem-title", problemTitle(problem)),
    h("p.quiet", { "data-ages": true }, sentence(display.reason)),
    h(
      "div.message-facts",
      h("span", "Queue ", queueLinks(problem)),
      problem.region && h("span", joined([problem.region, problem.account])),
      server.teams.length > 1 && h("span", `Team ${problem.team}`),
      problem.deadline && h("span", "Deadline ", time(problem.deadline)),
      problem.kind !== "risk" && [
        seen("First seen", problem.first_seen),
        isOngoing(problem) ? h("span", "Ongoing") : seen("Last seen", problem.last_seen),
      ],
    ),
  );
}

/** @param {ProblemDetail} problem */
function nextStep({ next_step: advice, error_location: location, failed_call_tree: tree, team }) {
  const treeUrl = tree && traceHref(tree.trace_id, team, { step: tree.path, message: tree.message_id });
  return h(
    "section.card.next-step",
    h("div", h("h2", "Next step"), h("p", sentence(advice))),
    (location || treeUrl) &&
      h(
        "div",
        h("h2", "Where it raised"),
        location && h("p", h("code", location)),
        treeUrl && h("a.arrow-link", { href: treeUrl }, "See a failed call tree", icon("next")),
      ),
  );
}

/** Draws what a risk rests on, and the values to set. @param {ProblemDetail} problem */
function figures({ display: { figures: shown = [] }, fixes = [] }) {
  /** @param {string} title @param {[string, Child][]} pairs */
  const card = (title, pairs) => pairs.length > 0 && section(title, null, h("div.card.padded", facts(pairs)));
  return h(
    "div.pair",
    card(
      "Figures",
      shown.map(({ label, value }) => [label, value]),
    ),
    card(
      "Values to set",
      fixes.map((fix) => [
        fix.function ? `Mapping to ${fix.function}` : fix.queue,
        h("code", `${fix.setting} = ${JSON.stringify(fix.value)}`),
      ]),
    ),
  );
}

/** @param {ProblemDetail} problem */
function work(problem) {
  const { messages, succeeded_twice: twice, blocked, display, queue, exact } = problem;
  if (!messages) return null;
  const about = exact === false ? "about " : "";
  /** @param {Tone} tone @param {Icon} picture @param {string} url @param {number} amount @param {string} label */
  const counted = (tone, picture, url, amount, label) =>
    h(`a.status-count.${tone}`, { href: url }, icon(picture), about, h("strong", number(amount)), " ", label);
  const twiceUrl = messagesUrl(problem, { reason: "succeeded_more_than_once" }, "/duplicates");
  return section(
    "What became of the work",
    [link(messagesUrl(problem), about, count(messages, "message")), ", as of ", time(problem.as_of)],
    h(
      "div.status-counts",
      display.work.map(({ tone, label, work_status, messages: amount }) =>
        counted(tone, TONE_ICONS[tone], messagesUrl(problem, { work_status }), amount, label.toLowerCase()),
      ),
      twice ? counted("warn", "twice", twiceUrl, twice, "of these succeeded twice") : null,
      blocked
        ? h(
            "p.status-count.warn",
            icon("clock"),
            h(
              "span",
              h("strong", number(blocked)),
              " more blocked in ",
              link(queueUrl({ ...problem, name: queue }), "FIFO groups"),
            ),
          )
        : null,
    ),
  );
}

/** Draws how a redrive went, AWS's count, and what a redrive would run twice. @param {ProblemDetail} problem */
function deadLetters(problem) {
  const { display, succeeded_examples: succeeded, succeeded_dead_letters: total = 0 } = problem;
  const sentences = [display.redriven && `${display.redriven}.`, display.aws].filter(Boolean);
  const all = messagesUrl(problem, { work_status: "dead_lettered", succeeded: "true" });
  return [
    sentences.length > 0 && section("Dead letters", null, h("p.card.padded", sentences.join(" "))),
    succeeded.length > 0 &&
      section(
        "Would run twice if redriven",
        [link(all, count(total, "dead letter")), " already succeeded"],
        messageTable("Would run twice if redriven", succeeded),
      ),
  ];
}

/** @param {ProblemDetail} problem */
function releases({ versions = [], code, messages }) {
  if (!versions.length) return null;
  if (!messages) return section("Consumers", null, h("p.card.padded", joined(versions.map(releaseName))));
  const attempts = code === "sends_failing" ? "Sends" : "Deliveries";
  return section(
    "Releases",
    "Each that used the queue meanwhile",
    table(
      "Releases",
      [
        { title: "Release", kind: "wide", cell: releaseName },
        {
          title: "Failed in this way",
          width: "34%",
          kind: "wide",
          cell: (each) => rate(each.failed, each.deliveries),
        },
        {
          title: "Failed",
          width: "5rem",
          kind: "number",
          onPhone: "brief",
          cell: (each) => number(each.failed),
        },
        {
          title: attempts,
          width: "6.5rem",
          kind: "number",
          onPhone: "brief",
          cell: (each) => number(each.deliveries),
        },
      ],
      versions,
    ),
  );
}

/**
 * Draws the time series. It runs on to the present where that fits, which shows whether the failures have ended.
 * @param {ProblemDetail} problem
 */
function chart({ series, bucket_s: width, as_of: now }) {
  if (!series.length) return null;
  const sinceFirst = Math.floor(secondsBetween(series[0].time, now) / width) + 1;
  const length = Math.max(series.length, Math.min(sinceFirst, MAX_BARS));
  const before = Math.max(0, MIN_BARS - length);
  /** @param {number} index */
  const startOf = (index) => new Date(Date.parse(series[0].time) + index * width * 1000).toISOString();
  const bars = Array.from({ length: before + length }, (_, index) => ({
    time: startOf(index - before),
    value: series[index - before]?.messages ?? 0,
  }));
  const peak = Math.max(...bars.map(({ value }) => value));
  return section(
    "Messages by latest failure",
    `A bar is ${duration(width)}; the tallest is ${number(peak)}`,
    h("div.card.panel.tall", barChart("Messages", bars, "bad"), timeAxis(bars[0].time, startOf(length))),
  );
}

/** @param {ProblemDetail} problem @returns {Child} */
function tags(problem) {
  const { tags: all, tags_sampled: sampled, messages = 0 } = problem;
  return (
    all.length > 0 &&
    section(
      "Common tag values",
      sampled < messages && `Counted in its latest ${count(sampled, "message")}`,
      table(
        "Common tag values",
        [
          {
            title: "Tag",
            kind: "wide",
            cell: ({ key, value, over_represented: standsOut }) => [
              link(messagesUrl(problem, { tag_key: key, tag_value: value }), `${key}=${value}`),
              standsOut && [" ", badge("warn", "alert", "Over-represented")],
            ],
          },
          { title: "In this problem", width: "22%", cell: (tag) => shareBar(tag.share, "info") },
          {
            title: "In the queue's others",
            width: "22%",
            cell: ({ queue_share: share }) =>
              share === null ? h("span.zero", "–") : shareBar(share, "plain"),
          },
          {
            title: "Messages",
            width: "7rem",
            kind: "number",
            onPhone: "brief",
            cell: (tag) => number(tag.messages),
          },
        ],
        all,
      ),
    )
  );
}
