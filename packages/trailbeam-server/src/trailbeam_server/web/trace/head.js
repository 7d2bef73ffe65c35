/** The top of a trace's page: the answer, and how far the recording can be trusted. */

import { ofTeam, server } from "../api.js";
import { rangeIncluding } from "../explore/selection.js";
import { messageUrl } from "../lists/summary.js";
import { apmUrl } from "../message/trace-links.js";
import { button, h, link } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { TONE_ICONS } from "../parts/layout.js";
import { copy, download } from "../parts/share.js";
import { serviceName, traceBadge } from "../parts/spans.js";
import { time } from "../parts/time.js";
import { count } from "../parts/format.js";
import { currentParams, href } from "../router.js";
import { answerOf, gapsOf } from "./wording.js";

/** @import {Trace} from "#api" */
/** @import {Tree} from "./tree.js" */

const LONG_ANSWER = 200;

/** @param {Tree} tree */
export function traceHead(tree) {
  const { trace } = tree;
  const { trace_id: id, team } = trace;
  const apm = apmUrl(id, tree.root.span.span_id);
  const ofService = { service_name: trace.service, from: rangeIncluding(trace.start), ...ofTeam(team) };
  const answer = h("h1.answer", answerOf(tree));
  answer.classList.toggle("long", answer.textContent.length > LONG_ANSWER);
  return h(
    "header.message-head",
    h(
      "div.message-name",
      h("p", traceBadge(trace), h("code.message-id", id)),
      h(
        "div.actions",
        apm && h("a.button", { href: apm, target: "_blank", rel: "noreferrer" }, icon("send"), "Open in APM"),
        button([icon("link"), "Copy link"], () => copy("link", location.href)),
        button([icon("receive"), "Download JSON"], () =>
          download(`trailbeam-trace-${id}.json`, "application/json", [JSON.stringify(trace, null, 2)]),
        ),
      ),
    ),
    answer,
    h(
      "div.message-facts",
      messageBackLink(trace),
      h(
        "span",
        link(href("/traces", ofService), serviceName(trace.service)),
        trace.instance_id && ` (${trace.instance_id})`,
      ),
      trace.environment && h("span", trace.environment),
      server.teams.length > 1 && h("span", `Team ${team}`),
      h("span", "Began ", time(trace.start)),
      h(
        "div.chips",
        trace.tags.map(({ key, value }) =>
          h(
            "a.chip",
            {
              href: href("/traces", { tag_key: key, tag_value: value, ...ofTeam(team) }),
              title: `All traces with ${key}=${value}`,
            },
            h("span.quiet", key),
            h("span", value),
          ),
        ),
      ),
    ),
  );
}

/** Links to the message that the user came from, or else to the trace's only message. @param {Trace} trace */
function messageBackLink({ messages, messages_truncated: truncated, team }) {
  const from = currentParams().message;
  const known = from && (truncated || messages.some(({ message_id: id }) => id === from));
  const id = known ? from : messages.length === 1 && messages[0].stored && messages[0].message_id;
  return id && h("span.way-back", "Message ", h("a.id", { href: messageUrl(id, team) }, id));
}

/** @param {Tree} tree */
export function recording(tree) {
  const { completeness, end, service, coverage, display } = tree.trace;
  const { label, meaning } = display.recording;
  const gaps = gapsOf(tree);
  const tone = gaps.length ? "warn" : display.recording.tone;
  const lost = coverage.service_loss_24h;
  return h(
    `div.callout.recording.${tone}`,
    icon(tone === "plain" ? "check" : TONE_ICONS[tone]),
    h(
      "div",
      h(
        "p",
        h("strong", `${label}.`),
        " ",
        meaning,
        completeness === "abandoned" && [" Its last record is from ", time(end), "."],
      ),
      gaps.length > 0 &&
        h(
          "ul",
          gaps.map((gap) => h("li", gap)),
        ),
      lost > 0 &&
        h(
          "p",
          `In the last day ${service} reported `,
          link(href("/records"), count(lost, "lost record")),
          ", from this trace or others.",
        ),
    ),
  );
}
