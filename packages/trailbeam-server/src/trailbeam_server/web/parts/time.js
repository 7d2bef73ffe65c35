/** Times on the page, which change in place when the zone is switched or time passes. */

import { h } from "./dom.js";
import { duration } from "./format.js";

/** @typedef {"clock" | "minute" | "full" | "ago"} Style */

const API_TIME = /(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z)/;
export const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

export function zone() {
  return localStorage.getItem("zone") === "Local" ? "Local" : "UTC";
}

/** @param {"UTC" | "Local"} name */
export function setZone(name) {
  localStorage.setItem("zone", name);
  retime("time");
  for (const each of document.querySelectorAll("[data-zoned]")) each.dispatchEvent(new Event("zonechange"));
}

export function localZone() {
  return Intl.DateTimeFormat().resolvedOptions().timeZone;
}

/** Returns seconds since the epoch, keeping the microseconds that `Date` would drop. @param {string} iso */
export function secondsOf(iso) {
  return Date.parse(`${iso.slice(0, 19)}Z`) / 1000 + Number(iso.slice(19, -1));
}

/**
 * Returns the seconds between two times, rounded to a microsecond to hide floating-point error.
 * @param {string} from @param {string} to
 */
export function secondsBetween(from, to) {
  return Math.round((secondsOf(to) - secondsOf(from)) * 1e6) / 1e6;
}

/** Returns a date whose UTC fields are what the chosen zone's clocks show at a moment. @param {Date} moment */
export function wallClock(moment) {
  return new Date(moment.getTime() - (zone() === "UTC" ? 0 : moment.getTimezoneOffset() * 60_000));
}

/** Returns the chosen zone's offset at a moment, such as `UTC+05:30`. @param {Date} moment */
export function offsetText(moment) {
  const east = wallClock(moment).getTime() - moment.getTime();
  const size = new Date(Math.abs(east)).toISOString().slice(11, 16);
  return east ? `UTC${east > 0 ? "+" : "−"}${size}` : "UTC";
}

/**
 * @param {string} iso @param {Style} style
 * @param {string[]} [among] a clock time has its date too unless these are all on its day; by default, now
 */
export function timeText(iso, style, among = [new Date().toISOString()]) {
  const date = new Date(iso);
  if (Number.isNaN(date.getTime())) return iso;
  if (style === "ago") {
    const seconds = (Date.now() - date.getTime()) / 1000;
    if (Math.abs(seconds) < 5) return "just now";
    return seconds > 0 ? `${duration(seconds, 0)} ago` : `in ${duration(-seconds, 0)}`;
  }
  const shifted = wallClock(date);
  const clock = shifted.toISOString().slice(11, 23);
  const day = `${shifted.getUTCDate()} ${MONTHS[shifted.getUTCMonth()]}`;
  if (style === "clock") {
    const days = [iso, ...among].map((each) => wallClock(new Date(each)).toISOString().slice(0, 10));
    return new Set(days).size > 1 ? `${day} ${clock}` : clock;
  }
  if (style === "minute") return `${day} ${clock.slice(0, 5)}`;
  return `${day} ${shifted.getUTCFullYear()}, ${clock.slice(0, 8)} ${offsetText(date)}`;
}

/** @param {string} iso @param {Style} [style] @param {string[]} [among] see `timeText` */
export function time(iso, style = "full", among = undefined) {
  return written(h("time", { datetime: iso, "data-style": style, "data-among": among?.join(" ") }));
}

/**
 * Returns one of the server's sentences with its times shown in the chosen zone.
 * @param {string} text @param {Style} [style] @param {string[]} [among] see `timeText`
 */
export function withTimes(text, style = "full", among = undefined) {
  return text.split(API_TIME).map((part, index) => (index % 2 ? time(part, style, among) : part));
}

/** Draws an age that goes on growing. @param {number} seconds @param {boolean} [acrossClocks] */
export function age(seconds, acrossClocks = false) {
  const text = h("span", { "data-since": Date.now() - seconds * 1000 }, duration(Math.max(0, seconds), 0));
  if (!acrossClocks) return text;
  return h(
    "abbr",
    { title: "Measured from SQS's clock to this server's, so it is off by their difference" },
    "≈\u00a0",
    text,
  );
}

/** @param {HTMLElement} element */
function written(element) {
  const iso = element.getAttribute("datetime") ?? "";
  const style = /** @type {Style} */ (element.dataset.style);
  const text = timeText(iso, style, element.dataset.among?.split(" "));
  if (element.textContent !== text) element.textContent = text;
  element.title = style === "full" ? iso : timeText(iso, "full");
  return element;
}

/** @param {string} selector */
function retime(selector) {
  for (const element of document.querySelectorAll(selector)) written(/** @type {HTMLElement} */ (element));
}

function tick() {
  retime('time[data-style="ago"], time[data-style="clock"]:not([data-among])');
  for (const element of document.querySelectorAll("[data-since]")) {
    const text = duration(Math.max(0, Date.now() - Number(element.getAttribute("data-since"))) / 1000, 0);
    if (element.textContent !== text) element.textContent = text;
  }
}

setInterval(tick, 5000);
