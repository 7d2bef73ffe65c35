/** The waterfall: spans on one time axis. Only the rows in view are drawn, so any trace scrolls smoothly. */

import { fill, h } from "../parts/dom.js";
import { Axis } from "./axis.js";
import { INDENTED_LEVELS, spanRow } from "./row.js";
import { rowsOf } from "./span-filter.js";

/** @import {Branch, Tree} from "./tree.js" */

/**
 * @typedef {object} WaterfallState the folds and scroll position, which are kept across refreshes
 * @property {Set<string>} folded
 * @property {{top: number, left: number}} [scroll]
 * @property {{folded: Set<string>, top: number, selected: string}} [unfiltered] the place before filtering
 */

const SPARE_ROWS = 12;

export class Waterfall {
  /** @type {Branch[]} */
  rows = [];
  /** @type {Set<Branch> | null} */
  matches = null;
  /** @type {Map<Branch, HTMLElement>} */
  #drawn = new Map();
  #body = h("div.span-rows");
  #ticks = h("div.span-track");
  #head = h("div.span-axis", { "aria-hidden": "true" }, h("div.span-name", "Span"), this.#ticks);
  #zoom = 1;
  #tree;
  #axis;
  #state;
  #chosen;

  /**
   * @param {Tree} tree @param {WaterfallState} state @param {Branch} selected
   * @param {(branch: Branch, byKey: boolean) => void} chosen
   */
  constructor(tree, state, selected, chosen) {
    this.#tree = tree;
    this.#axis = new Axis(tree);
    this.#state = state;
    this.#chosen = chosen;
    this.selected = selected;
    this.element = h(
      "div.waterfall",
      {
        id: "waterfall",
        role: "tree",
        tabindex: 0,
        "aria-label": "Spans",
        "--levels": Math.min(Math.max(tree.deepest, 1), INDENTED_LEVELS),
        onscroll: () => this.#scrolled(),
        onkeydown: (event) => this.#pressed(event),
      },
      h("div.span-sheet", this.#head, this.#body),
    );
    // Nothing can be measured or scrolled until the element is on the page.
    let placed = false;
    new ResizeObserver(() => {
      if (!this.element.isConnected) return;
      if (!placed && state.scroll) this.element.scrollTo(state.scroll);
      else if (!placed) this.#bringIntoView(this.selected, true);
      placed = true;
      this.#drawTicks();
      this.#paint();
    }).observe(this.element);
  }

  /** @param {Set<Branch> | null} matches */
  filter(matches) {
    this.matches = matches;
    this.#list();
  }

  /**
   * Applies filters that the user has changed. Once they are cleared, the folds return, and the view goes to
   * the match that was selected or else back to where it was.
   * @param {Set<Branch> | null} matches
   */
  refilter(matches) {
    const [state, { selected }] = [this.#state, this];
    if (!matches && !this.matches) return;
    if (!this.matches)
      state.unfiltered = {
        folded: state.folded,
        top: this.element.scrollTop,
        selected: selected.span.span_id,
      };
    const before = matches ? undefined : state.unfiltered;
    // A match must not hide in a folded branch.
    state.folded = before?.folded ?? new Set();
    this.filter(matches);
    if (before?.selected === selected.span.span_id) this.element.scrollTop = before.top;
    else if (matches && !matches.has(selected)) this.element.scrollTop = 0;
    else this.select(selected);
    this.#paint();
  }

  /** Sets the zoom, keeping the selected span's start in view. @param {number} zoom */
  magnify(zoom) {
    this.#zoom = zoom;
    this.element.style.setProperty("--zoom", String(zoom));
    if (!this.element.isConnected) return;
    this.#drawTicks();
    this.#bringBarIntoView(this.selected);
  }

  /**
   * Folds or unfolds every branch. A single root stays open, since one row would show nothing.
   * @param {boolean} folded
   */
  foldAll(folded) {
    const { branches, tops } = this.#tree;
    this.#state.folded.clear();
    for (const { span, size, parent } of folded ? branches : [])
      if (size && (parent || tops.length > 1)) this.#state.folded.add(span.span_id);
    this.#list();
  }

  /** @param {Branch} branch */
  select(branch) {
    this.selected = branch;
    let unfolded = false;
    for (let above = branch.parent; above; above = above.parent)
      unfolded = this.#state.folded.delete(above.span.span_id) || unfolded;
    if (unfolded) this.#list();
    this.#bringIntoView(branch, false);
    this.#paint();
  }

  /** @param {Branch} branch */
  #toggle({ span: { span_id: id } }) {
    if (!this.#state.folded.delete(id)) this.#state.folded.add(id);
    this.#list();
  }

  #list() {
    this.rows = rowsOf(this.#tree.branches, this.matches, this.#state.folded);
    this.#body.style.setProperty("--rows", String(this.rows.length));
    this.element.hidden = !this.rows.length;
    this.#drawn.clear();
    this.#body.replaceChildren();
    this.#paint();
  }

  get #rowHeight() {
    return this.#body.getBoundingClientRect().height / this.rows.length;
  }

  get #room() {
    return this.element.clientHeight - this.#head.offsetHeight;
  }

  #scrolled() {
    this.#state.scroll = { top: this.element.scrollTop, left: this.element.scrollLeft };
    this.#paint();
  }

  #drawTicks() {
    const { step, labels } = this.#axis.ticks(this.#ticks.offsetWidth);
    this.element.style.setProperty("--tick", String(step));
    fill(
      this.#ticks,
      labels.map((label, index) => h("span", { "--from": index * step }, label)),
    );
  }

  /** Draws the rows in view. Those already drawn stay, so the one under the pointer is never replaced. */
  #paint() {
    const height = this.#rowHeight;
    const first = Math.max(0, Math.floor(this.element.scrollTop / height) - SPARE_ROWS);
    const wanted = height ? this.rows.slice(first, first + this.#room / height + 2 * SPARE_ROWS) : [];
    const kept = new Set(wanted);
    for (const [branch, row] of this.#drawn) {
      if (kept.has(branch)) continue;
      row.remove();
      this.#drawn.delete(branch);
    }
    let next = this.#body.firstElementChild;
    wanted.forEach((branch, index) => {
      const row = this.#drawn.get(branch) ?? this.#row(branch, first + index);
      if (row === next) next = row.nextElementSibling;
      else this.#body.insertBefore(row, next);
      row.ariaSelected = String(branch === this.selected);
    });
    const active = this.#drawn.get(this.selected);
    if (active) this.element.setAttribute("aria-activedescendant", active.id);
    else this.element.removeAttribute("aria-activedescendant");
  }

  /** @param {Branch} branch @param {number} index */
  #row(branch, index) {
    const row = spanRow(branch, this.#axis, {
      index,
      siblings: (branch.parent?.children ?? this.#tree.tops).length,
      folded: this.#state.folded.has(branch.span.span_id),
      faint: this.matches?.has(branch) === false,
      named: this.#tree.trace.services.length > 1,
    });
    row.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest(".span-fold:not(:empty)")) this.#toggle(branch);
      else this.#chosen(branch, false);
    });
    this.#drawn.set(branch, row);
    return row;
  }

  /** @param {Branch} branch @param {boolean} centred */
  #bringIntoView(branch, centred) {
    const index = this.rows.indexOf(branch);
    if (index < 0) return;
    const [height, room, { scrollTop }] = [this.#rowHeight, this.#room, this.element];
    const top = index * height;
    const nearest = Math.min(top, Math.max(scrollTop, top + height - room));
    const far = Math.abs(nearest - scrollTop) > (centred ? 0 : room);
    this.element.scrollTop = far ? top - room / 2 : nearest;
    this.#bringBarIntoView(branch);
  }

  /** @param {Branch} branch */
  #bringBarIntoView({ from, to }) {
    const [width, { scrollLeft }] = [this.#ticks.offsetWidth, this.element];
    const [left, right, room] = [
      this.#axis.share(from) * width,
      this.#axis.share(to) * width,
      width / this.#zoom,
    ];
    if (right < scrollLeft || left > scrollLeft + room * 0.95) this.element.scrollLeft = left - room / 4;
  }

  /** @param {KeyboardEvent} event */
  #pressed(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { rows, selected } = this;
    const at = rows.indexOf(selected);
    const page = Math.max(1, Math.floor(this.#room / this.#rowHeight) - 1);
    const folded = this.#state.folded.has(selected.span.span_id);
    /** @param {number} index */
    const move = (index) => this.#chosen(rows[Math.min(Math.max(index, 0), rows.length - 1)], true);
    const toggle = () => selected.size && this.#toggle(selected);
    /** @type {Record<string, () => unknown>} */
    const keys = {
      ArrowDown: () => move(at + 1),
      ArrowUp: () => move(at - 1),
      PageDown: () => move(at + page),
      PageUp: () => move(at - page),
      Home: () => move(0),
      End: () => move(rows.length),
      ArrowRight: () => (folded ? toggle() : rows[at + 1]?.parent === selected && move(at + 1)),
      ArrowLeft: () =>
        selected.size && !folded ? toggle() : selected.parent && move(rows.indexOf(selected.parent)),
      " ": toggle,
      Enter: () => document.getElementById("span-detail")?.focus(),
    };
    if (!keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  }
}
