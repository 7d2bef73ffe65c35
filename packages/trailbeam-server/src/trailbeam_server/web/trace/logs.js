/** A trace's OpenTelemetry log records. */

import { get, ofTeam } from "../api.js";
import { append, button, fill, h } from "../parts/dom.js";
import { section } from "../parts/layout.js";
import { flashToast } from "../parts/toast.js";
import { time } from "../parts/time.js";
import { count, errorSentence, number } from "../parts/format.js";
import { spanButton } from "./sections.js";
import { plainText } from "./span-filter.js";

/** @import {TraceView} from "./detail.js" */
/** @import {Child} from "../parts/dom.js" */
/** @import {Params} from "../router.js" */
/** @import {LogLine, LogPage, TraceSpan, TraceSummary} from "#api" */

const PAGE_SIZE = 200;
/** Few enough that the last line is in view in the panel. */
const FIRST_SPAN_LINES = 20;
/** OpenTelemetry's numbers for WARN and ERROR. */
const [WARN, ERROR] = [13, 17];
/** @type {WeakMap<TraceSpan, LogPage>} */
const loadedLogs = new WeakMap();

/**
 * @param {TraceSummary} trace @param {Params} params @param {AbortSignal} signal
 * @returns {Promise<LogPage>}
 */
export function loadLogs({ trace_id: id, team }, params, signal) {
  return get(`/api/traces/${id}/logs`, { limit: PAGE_SIZE, ...params, ...ofTeam(team) }, signal);
}

/** @param {LogLine} line @param {TraceView} [view] to lead to the line's span */
function logLine(line, view) {
  const level = line.severity_number;
  const branch = view?.tree.byId.get(line.span_id ?? "");
  const attributes = Object.entries(line.attributes).map(([key, value]) => `${key}=${plainText(value)}`);
  return h(
    "li",
    h("span.quiet", time(line.time, "clock")),
    h(`span.figure.clipped.${level >= ERROR ? "bad" : level >= WARN ? "warn" : "plain"}`, line.severity),
    attributes.length
      ? h("details.log-body", h("summary", line.body), h("p.quiet", attributes.join("\n")))
      : h("span.log-body", line.body),
    view && (branch ? spanButton(branch, view) : h("span.quiet.clipped", line.service)),
  );
}

/**
 * Draws one span's records. If the page has only some of the trace's, it loads the span's from the latest
 * back, since a failure is logged last.
 * @param {TraceSpan} span @param {TraceView} view
 */
export function spanLogs(span, { logs, tree, signal }) {
  const part = h("div.detail-part", { tabindex: -1 });

  /** @param {LogLine[]} lines @param {Child} [more] */
  function show(lines, more) {
    part.hidden = !lines.length && !more;
    const items = lines.map((line) => logLine(line));
    fill(part, h("h3", "Logs"), more, items.length > 0 && h("ol.log-lines", items));
  }

  /** @param {LogPage} page newest first */
  function showLatest(page) {
    loadedLogs.set(span, page);
    const earlier = button("Show earlier", () => load(page).then(() => part.focus({ preventScroll: true })));
    const left = number(page.total - page.logs.length);
    show(page.logs.toReversed(), page.next_cursor && h("p.footnote", earlier, ` ${left} left`));
  }

  /** @param {LogPage} [before] */
  async function load(before) {
    const params = {
      span_id: span.span_id,
      sort: "newest",
      limit: before ? PAGE_SIZE : FIRST_SPAN_LINES,
      cursor: before?.next_cursor,
    };
    const known = before?.logs ?? [];
    try {
      const page = await loadLogs(tree.trace, params, signal);
      showLatest({ ...page, logs: [...known, ...page.logs] });
    } catch (error) {
      const reason = errorSentence(`logs were not loaded: ${/** @type {Error} */ (error).message}`);
      const again = button("Try again", () => load(before));
      show(known.toReversed(), h("p.value-absent", reason, " ", again));
    }
  }

  const loaded = loadedLogs.get(span);
  if (loaded) showLatest(loaded);
  else if (!logs.next_cursor) show(logs.logs.filter(({ span_id: id }) => id === span.span_id));
  else {
    show([], h("div.loading", { role: "status" }, h("p", "Loading its logs…")));
    load();
  }
  return part;
}

/** @param {TraceView} view */
export function logSection(view) {
  if (!view.logs.total) return null;
  const [list, foot] = [h("ol.log-lines", { tabindex: 0, "aria-label": "Log records" }), h("div.card-foot")];

  /** @param {LogLine[]} lines */
  function show(lines) {
    const { total, logs, next_cursor: cursor } = view.logs;
    append(
      list,
      lines.map((line) => logLine(line, view)),
    );
    fill(foot, cursor && [button("Show more", more), h("span", `${number(total - logs.length)} left`)]);
  }

  async function more() {
    const before = view.logs;
    try {
      const page = await loadLogs(view.tree.trace, { cursor: before.next_cursor }, view.signal);
      if (view.logs !== before) return;
      view.logs = { ...page, logs: [...before.logs, ...page.logs] };
      show(page.logs);
      list.focus({ preventScroll: true });
      list.children[before.logs.length]?.scrollIntoView({ block: "nearest" });
    } catch (error) {
      if (!view.signal.aborted)
        flashToast(errorSentence(`no more logs: ${/** @type {Error} */ (error).message}`));
    }
  }

  show(view.logs.logs);
  return section("Logs", count(view.logs.total, "record"), h("div.card.trace-logs", list, foot));
}
