/** Draws the map: nodes and labels as links over a picture of the lines between them. */

import { server } from "../../api.js";
import { button, h, svg } from "../../parts/dom.js";
import { icon } from "../../parts/icons.js";
import { serviceColour } from "../../parts/spans.js";
import { count } from "../../parts/format.js";
import { layOut, NODE } from "./layout.js";

/** @import {Graph, MapLink, MapNode} from "./graph.js" */
/** @import {Point, Route} from "./layout.js" */
/** @typedef {{zoom: number | null, left: number, top: number}} View kept across drawings; a null zoom fits the pane */

const MAX_LABELS = 40;
const ARROW = 7;
const MIN_LEGIBLE_ZOOM = 0.75;
const ZOOM = { min: 0.1, max: 1.5, step: 1.25 };
const NODE_CLASSES = {
  service: "",
  address: "address",
  queue: "queue",
  topic: "queue.topic",
  bus: "queue.topic",
};
const COMPACT_NUMBER = new Intl.NumberFormat("en-US", { notation: "compact" });

/** @param {Graph} graph @param {View} view @param {number} room @param {MapNode[]} found are marked */
export function drawing({ nodes, links }, view, room, found) {
  const labelled = links.length <= MAX_LABELS;
  const ids = nodes.map(({ id }) => id);
  const { width, height, places, routes } = layOut(ids, links, labelled, room);
  const placeOf = (/** @type {MapNode} */ node) => /** @type {Point} */ (places.get(node.id));
  const busiest = Math.max(2, ...links.map((link) => link.count));
  const drawn = links.map((link) => {
    const route = /** @type {Route} */ (routes.get(link));
    return { link, route, line: line(link, route, busiest), label: label(link, route) };
  });
  const ordered = nodes.toSorted((a, b) => placeOf(a).x - placeOf(b).x || placeOf(a).y - placeOf(b).y);
  const boxes = new Map(ordered.map((node) => [node, box(node, placeOf(node), found.includes(node))]));

  /** @param {MapNode | MapLink | null} subject */
  function highlight(subject) {
    const lit = drawn.filter(({ link }) => [link, link.from, link.to].some((each) => each === subject));
    const near = new Set([subject, ...lit.flatMap(({ link }) => [link.from, link.to])]);
    sheet.classList.toggle("lighting", subject !== null);
    for (const [node, element] of boxes) element.classList.toggle("lit", near.has(node));
    for (const each of drawn) {
      for (const element of [each.line, each.label]) element.classList.toggle("lit", lit.includes(each));
    }
    if (!labelled) for (const each of lit) moveToFarEnd(each, subject);
  }

  /** @param {KeyboardEvent} event @param {MapNode} node */
  function walk(event, node) {
    const here = placeOf(node);
    const linked = links.flatMap(({ from, to }) => (from === node ? [to] : to === node ? [from] : []));
    const column = nodes.filter((each) => placeOf(each).x === here.x);
    const choices = {
      ArrowRight: linked.filter((each) => placeOf(each).x > here.x),
      ArrowLeft: linked.filter((each) => placeOf(each).x < here.x),
      ArrowDown: column.filter((each) => placeOf(each).y > here.y),
      ArrowUp: column.filter((each) => placeOf(each).y < here.y),
    }[event.key];
    if (!choices || event.altKey || event.metaKey) return;
    event.preventDefault();
    const away = (/** @type {MapNode} */ each) =>
      Math.hypot(placeOf(each).x - here.x, placeOf(each).y - here.y);
    boxes.get(choices.sort((a, b) => away(a) - away(b))[0])?.focus();
  }

  /** @param {Element} element @param {MapNode | MapLink} subject */
  function highlightOnHover(element, subject) {
    for (const start of ["pointerenter", "focusin"])
      element.addEventListener(start, () => highlight(subject));
    // On a dense map, labels show only while highlighted, so they must stay until the pointer reaches them.
    if (labelled)
      for (const end of ["pointerleave", "focusout"]) element.addEventListener(end, () => highlight(null));
  }

  for (const [node, element] of boxes) {
    highlightOnHover(element, node);
    element.addEventListener("keydown", (event) => walk(event, node));
  }
  if (labelled)
    for (const each of drawn) for (const part of [each.line, each.label]) highlightOnHover(part, each.link);
  const labelsOf = Map.groupBy(drawn, ({ link }) => link.from);
  const sheet = h(
    `div.sheet.${labelled ? "" : "dense"}`,
    {
      "--width": `${width}px`,
      "--height": `${height}px`,
      "--node-width": `${NODE.width}px`,
      "--node-height": `${NODE.height}px`,
      onpointerleave: () => highlight(null),
      onfocusout: (/** @type {FocusEvent} */ { relatedTarget: next }) =>
        (next instanceof Node && sheet.contains(next)) || highlight(null),
    },
    svg(
      "svg.routes",
      { width, height, "aria-hidden": "true" },
      drawn.toSorted((a, b) => a.link.error_count - b.link.error_count).map((each) => each.line),
    ),
    [...boxes].map(([node, element]) => [element, labelsOf.get(node)?.map((each) => each.label)]),
  );
  const [worst] = links.filter((link) => link.error_count).toSorted((a, b) => b.error_count - a.error_count);
  const start = placeOf(found[0] ?? worst?.to ?? ordered[0]);
  return { ...zoomable(sheet, { width, height, start }, view), labelled };
}

/**
 * @param {HTMLElement} sheet @param {{width: number, height: number, start: Point}} extent
 * @param {View} view
 */
function zoomable(sheet, { width, height, start }, view) {
  const pane = h("div.pane", { role: "group", "aria-label": "Service map" }, sheet);
  const fitting = () => Math.min(1, (pane.clientWidth - 1) / width);
  const current = () => view.zoom ?? Math.max(MIN_LEGIBLE_ZOOM, fitting());
  /** @param {number} wanted */
  function zoomTo(wanted) {
    const zoom = Math.min(ZOOM.max, Math.max(ZOOM.min, wanted));
    const [growth, across, down] = [zoom / current(), pane.clientWidth / 2, pane.clientHeight / 2];
    const [left, top] = [
      (pane.scrollLeft + across) * growth - across,
      (pane.scrollTop + down) * growth - down,
    ];
    sheet.style.zoom = String((view.zoom = zoom));
    pane.scrollTo(left, top);
  }
  const showAll = () =>
    zoomTo(Math.min(fitting(), (parseFloat(getComputedStyle(pane).maxHeight) - 1) / height));
  pane.addEventListener("scroll", () => Object.assign(view, { left: pane.scrollLeft, top: pane.scrollTop }));
  // The pane has no size until it is on the page. Zooming inside the observer would trigger it again.
  new ResizeObserver(() =>
    requestAnimationFrame(() => {
      if (!pane.isConnected) return;
      sheet.style.zoom = String(current());
      if (view.top >= 0) pane.scrollTo(view.left, view.top);
      else
        pane.scrollTo(
          start.x * current() - pane.clientWidth / 2,
          start.y * current() - pane.clientHeight / 2,
        );
    }),
  ).observe(pane);
  /** @param {string} sign @param {string} name @param {number} factor */
  const stepper = (sign, name, factor) =>
    h(
      "button.button",
      { type: "button", "aria-label": name, onclick: () => zoomTo(current() * factor) },
      sign,
    );
  return {
    pane,
    controls: [
      stepper("−", "Zoom out", 1 / ZOOM.step),
      stepper("+", "Zoom in", ZOOM.step),
      button("Fit", showAll),
    ],
  };
}

/** @param {Point} place */
function at({ x, y }) {
  return { "--x": `${x}px`, "--y": `${y}px` };
}

/** @param {MapNode} node @param {Point} place @param {boolean} found */
function box({ kind, name, team, detail, errors, url }, place, found) {
  return h(
    `a.node.${NODE_CLASSES[kind]}.${found ? "found" : ""}`,
    {
      href: url,
      title: `${name}: ${detail}${errors ? `, ${count(errors, "failed span")}` : ""}`,
      "--service": kind === "service" ? serviceColour(name) : null,
      ...at(place),
    },
    h("strong.clipped", h("bdi", name)),
    " ",
    h(
      "span.node-detail",
      // One failure often fails several spans, so a bare number would seem to contradict the links'.
      errors > 0
        ? [
            server.teams.length > 1 && h("span.clipped", team),
            " ",
            h(
              "span.figure.bad",
              icon("alert"),
              `${COMPACT_NUMBER.format(errors)} failed span${errors > 1 ? "s" : ""}`,
            ),
          ]
        : h("span.clipped", detail),
    ),
  );
}

/** @param {MapLink} link */
function described({ from, to, amount, error_count: errors }) {
  return `${from.name} to ${to.name}: ${amount}${errors ? `, ${count(errors, "error")}` : ""}`;
}

/** @param {MapLink} link @param {Route} route */
function label(link, { label: place, points }) {
  const errors = `${count(link.error_count, "error")} from ${link.from.name} to ${link.to.name}`;
  return h(
    "span.link-label",
    at(place ?? points[0]),
    h(
      "a",
      { href: link.url, title: described(link), "aria-label": described(link) },
      link.kind === "dead_letter" && h("span.figure.bad", icon("stop")),
      link.evidence === "bodies" ? "≈" : !link.count_exact && "≥",
      COMPACT_NUMBER.format(link.count),
    ),
    link.error_count > 0 &&
      h(
        "a.figure.bad",
        { href: link.errorsUrl, title: errors, "aria-label": errors },
        icon("alert"),
        COMPACT_NUMBER.format(link.error_count),
      ),
  );
}

/**
 * Moves a link's label to the end away from the highlighted node, where labels cannot overlap.
 * @param {{link: MapLink, route: Route, label: HTMLElement}} drawn @param {unknown} subject
 */
function moveToFarEnd({ link, route: { points }, label: element }, subject) {
  const leaving = link.from === subject;
  const [end, next] = leaving ? points.toReversed() : points;
  const place = at({ x: end.x + Math.sign(next.x - end.x) * 44, y: end.y + (leaving ? -12 : 12) });
  for (const [name, value] of Object.entries(place)) element.style.setProperty(name, value);
}

/** @param {MapLink} link @param {Route} route @param {number} busiest */
function line(link, { points }, busiest) {
  const tip = points[points.length - 1];
  const base = tip.x - Math.sign(tip.x - points[0].x) * ARROW;
  const way = [...points.slice(0, -1), { x: base, y: tip.y }];
  const curves = way.slice(1).map(({ x, y }, index) => {
    const middle = (way[index].x + x) / 2;
    return `C${middle} ${way[index].y} ${middle} ${y} ${x} ${y}`;
  });
  const d = `M${way[0].x} ${way[0].y}${curves.join("")}`;
  const failing = link.error_count > 0 || link.kind === "dead_letter";
  return svg(
    `a.route.${link.kind === "call" ? "" : "queued"}.${failing ? "failing" : ""}`,
    {
      href: link.url,
      tabindex: -1,
      "--weight": 1.25 + (1.5 * Math.log(link.count || 1)) / Math.log(busiest),
    },
    svg("title", described(link)),
    svg("path.reach", { d }),
    svg("path.stroke", { d }),
    svg("path.head", { d: `M${tip.x} ${tip.y}L${base} ${tip.y - 4.5}v9z` }),
  );
}
