/** Line icons on a 16-unit grid. They are hidden from screen readers, so each needs words beside it. */

import { svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";
const PATHS = {
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5a4.75 4.75 0 0 0 0-9.5M10.5 10.5l3.5 3.5",
  send: "M4 12l8-8M5.5 4H12v6.5",
  receive: "M8 2.5v8M4.5 7L8 10.5L11.5 7M3.5 13.5h9",
  delete: "M2.75 4.5h10.5M6 4.5v-2h4v2M4.25 4.5l.5 9h6.5l.5-9",
  release: "M6 3L3 6l3 3M3 6h6.5a3.5 3.5 0 0 1 0 7H7",
  check: "M3 8.5l3.25 3.25L13 4.75",
  cross: "M4 4l8 8M12 4l-8 8",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  alert: "M8 2L1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  info: `${RING}M8 7.5V11M8 5v.01`,
  question: "M5.25 5.5a2.75 2.75 0 1 1 4.25 2.3C8.6 8.4 8 8.9 8 10M8 13v.01",
  stop: `${RING}M3.75 3.75l8.5 8.5`,
  eye: "M1.5 8C3 5 5.3 3.5 8 3.5S13 5 14.5 8C13 11 10.7 12.5 8 12.5S3 11 1.5 8M8 6.25a1.75 1.75 0 1 0 0 3.5a1.75 1.75 0 0 0 0-3.5",
  twice: "M5.5 5.5h8v8h-8zM2.5 10.5v-8h8",
  next: "M2.5 8h11M9.5 4l4 4l-4 4",
  open: "M6 3.5L10.5 8L6 12.5",
  more: "M3 8v.01M8 8v.01M13 8v.01",
  link: "M6.5 9.5l3-3M7 4.5l1-1a3.18 3.18 0 0 1 4.5 4.5l-1 1M9 11.5l-1 1A3.18 3.18 0 0 1 3.5 8l1-1",
  text: "M3 4h10M3 8h10M3 12h6",
  message: "M2 3.75h12v8.5H2zM2.25 4.25L8 9l5.75-4.75",
  leave: "M6.5 2.5H3v11h3.5M6.5 8H14M11 5l3 3l-3 3",
  theme: "M13.75 9.75A6.1 6.1 0 1 1 6.25 2.25a5.75 5.75 0 0 0 7.5 7.5z",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
