/**
 * One trace: the answer, then the waterfall beside the selected span, then errors, logs and what it touched.
 */

import { get, server } from "../api.js";
import { ALL_TIME } from "../parts/range.js";
import { fill, h, link, setTitle } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { section } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { sentence } from "../parts/sentences.js";
import { serviceName } from "../parts/spans.js";
import { state, whichTeam } from "../parts/placeholders.js";
import { hrefWith, currentParams, href, replaceParams } from "../router.js";
import { spanDetail } from "./detail.js";
import { recording, traceHead } from "./head.js";
import { loadLogs, logSection } from "./logs.js";
import { errorSection, messageSection, relatedSection } from "./sections.js";
import { toolbar } from "./toolbar.js";
import { culpritOf, culpritOfTrace, Tree } from "./tree.js";
import { Waterfall } from "./waterfall.js";

/** @import {PageRequest} from "../router.js" */
/** @import {TraceView} from "./detail.js" */
/** @import {ErrorGroups, LogPage, RelatedTraces, Trace} from "#api" */
/** @import {Branch} from "./tree.js" */
/** @import {WaterfallState} from "./waterfall.js" */

/**
 * @typedef {{trace: Trace, errors: ErrorGroups | null, logs: LogPage, related: RelatedTraces | null}} Answers
 * @typedef {WaterfallState & {opened: Set<string>, selected?: string}} PageState what is kept across refreshes
 */

/** A trace with more spans than this is fetched again only when its summary has changed. */
const MANY_SPANS = 1000;
/**
 * The delay before loading a row's values, so that holding an arrow key does not load every row on the way.
 */
const KEY_PAUSE_MS = 90;
const MAX_SERVICES = 12;

/** @param {PageRequest} visit */
export function tracePage({ name: id, params, signal }) {
  setTitle(`Trace ${id}`);
  /** @type {PageState} */
  const pageState = { folded: new Set(), opened: new Set() };
  /** @type {Answers | undefined} */
  let latest;

  async function load() {
    if (latest && (await unchanged(latest.trace, signal))) return latest;
    /** @type {Trace} */
    const trace = await get(`/api/traces/${encodeURIComponent(id)}`, {}, signal);
    const path = `/api/traces/${trace.trace_id}`;
    while (trace.next_offset) {
      /** @type {Trace} */
      const more = await get(path, { offset: trace.next_offset }, signal);
      [trace.spans, trace.next_offset] = [trace.spans.concat(more.spans), more.next_offset];
    }
    const [errors, logs, related] = await Promise.all([
      trace.error_count ? get(`${path}/errors`, {}, signal) : null,
      loadLogs(trace, {}, signal),
      trace.tags.length ? get(`${path}/related`, { window: params.window }, signal) : null,
    ]);
    const fresh = { trace, errors, logs, related };
    if (!latest || JSON.stringify(fresh) !== JSON.stringify(latest)) latest = fresh;
    return latest;
  }

  return live(
    signal,
    load,
    (answers) => draw(answers, pageState, signal),
    (error) => (error.status === 404 ? unknownTrace(id, error.erased) : whichTeam("trace", error)),
  );
}

/** @param {Trace} trace @param {AbortSignal} signal */
async function unchanged(trace, signal) {
  if (trace.span_count <= MANY_SPANS || trace.completeness === "running") return false;
  const [summary] = (await get("/api/traces", { trace_id: trace.trace_id }, signal)).traces;
  return (
    Boolean(summary) &&
    JSON.stringify({ ...trace, spans: 0 }) === JSON.stringify({ ...trace, ...summary, spans: 0 })
  );
}

/** @param {string} id @param {string | undefined} erased */
function unknownTrace(id, erased) {
  const { team } = currentParams();
  return state(
    "search",
    "No trace has this ID",
    h("code", id),
    h(
      "ul",
      erased && h("li", sentence(erased)),
      h("li", "A trace ID has 32 hex digits. A whole traceparent header or X-Ray ID works too."),
      team &&
        server.teams.length > 1 &&
        h("li", `Only the team ${team} was searched. `, link(hrefWith({ team: null }), "Try all teams"), "."),
      h("li", "If the trace is new, wait: this page keeps looking."),
      h(
        "li",
        "Spans from OpenTelemetry are stored only by ",
        h("code", "trailbeam serve --keep-traces"),
        ". The trace may also be sampled out or past retention. See ",
        link(href("/traces", { from: ALL_TIME }), "the traces that are stored"),
        ".",
      ),
    ),
  );
}

/**
 * Returns the span that the URL asks for: by ID in `span`, or the failed or open call in the block `step`.
 * @param {Tree} tree
 */
function requestedSpan(tree) {
  const { span, step } = currentParams();
  if (span) return tree.byId.get(span.toLowerCase());
  if (!step) return culpritOfTrace(tree);
  const block = tree.byPath.get(step)?.at(-1);
  return block && culpritOf(block);
}

/** @param {Answers} answers @param {PageState} pageState @param {AbortSignal} signal */
function draw({ trace, errors, logs, related }, pageState, signal) {
  setTitle(`${trace.name} · Trace`);
  const tree = new Tree(trace);
  const requested = tree.byId.get(pageState.selected ?? "") ?? requestedSpan(tree);
  pageState.selected = requested?.span.span_id;
  const pane = h("div.card.span-detail", {
    id: "span-detail",
    role: "region",
    tabindex: 0,
    "aria-label": "Selected span",
    onkeydown: (/** @type {KeyboardEvent} */ { key }) => key === "Escape" && waterfall.element.focus(),
  });
  const waterfall = new Waterfall(tree, pageState, requested ?? culpritOfTrace(tree), chosenInWaterfall);
  const tools = toolbar(tree, waterfall, select);
  /** @type {TraceView} */
  const view = { tree, logs, choose: chosenElsewhere, opened: pageState.opened, signal };
  let pause = 0;

  function showSelected() {
    if (signal.aborted) return;
    const focused = pane.contains(document.activeElement) ? document.activeElement : null;
    replaceParams({ span: pageState.selected, step: null });
    fill(pane, spanDetail(waterfall.selected, view));
    pane.scrollTop = 0;
    if (focused) (document.getElementById(focused.id) ?? pane).focus({ preventScroll: true });
  }

  /** @param {Branch} branch @param {boolean} [byKey] */
  function select(branch, byKey = false) {
    pageState.selected = branch.span.span_id;
    waterfall.select(branch);
    clearTimeout(pause);
    if (byKey) pause = setTimeout(showSelected, KEY_PAUSE_MS);
    else showSelected();
  }

  /** On a narrow screen the pane lies beneath the waterfall. */
  function revealPane() {
    pane.firstElementChild?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Branch} branch @param {boolean} byKey */
  function chosenInWaterfall(branch, byKey) {
    select(branch, byKey);
    if (!byKey) revealPane();
    else document.getElementById(`span-${pageState.selected}`)?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Branch} branch */
  function chosenElsewhere(branch) {
    if (waterfall.matches?.has(branch) === false && !waterfall.rows.includes(branch)) tools.clear();
    select(branch);
    revealPane();
  }

  fill(pane, spanDetail(waterfall.selected, view));
  return [
    traceHead(tree),
    recording(tree),
    !requested &&
      h(
        "p.callout.recording.warn",
        icon("alert"),
        "The span that this link names is not stored, so another is selected. It may not have arrived yet.",
      ),
    h(
      "div.trace-story",
      section(
        "Waterfall",
        tools.tally,
        h("div.card.waterfall-card", tools.bar, tools.advice, waterfall.element, legend(trace)),
      ),
      h("div.trace-side", section("Selected span", null, pane)),
      h(
        "div.trace-rest",
        errorSection(errors, view),
        logSection(view),
        messageSection(view),
        relatedSection(related, tree),
      ),
    ),
  ];
}

/** @param {Trace} trace */
function legend({ services }) {
  return h(
    "div.card-foot",
    services.slice(0, MAX_SERVICES).map(serviceName),
    services.length > MAX_SERVICES && h("span", `and ${services.length - MAX_SERVICES} more`),
    services.length > 1 && h("span", "Drawn by each host's clock."),
    h("span.span-keys", "↑ ↓ select · ← → fold · Enter for details"),
  );
}
