/** Reads and writes dates as people type them, in the chosen zone. */

import { MONTHS, offsetText, wallClock, zone } from "./time.js";

const DATE = /^(\d{4})[-/]?(\d\d)[-/]?(\d\d)(?:(?:t|,? +)(.+))?$/;
const CLOCK = /^(\d\d?)(?::?(\d\d))?(?::?(\d\d)([.,]\d+)?)?$/;
/** A date as the screen shows it, such as `3 Mar 2026, 09:30`, perhaps without the year. */
const SHOWN = new RegExp(`^(\\d\\d?) (${MONTHS.join("|")})[a-z]*(?: (\\d{4}))?(?=$|[ ,])`, "i");
const INSTANT = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;

/**
 * Returns the moment at which the chosen zone's clocks show this. Days are counted on the calendar, since
 * daylight saving makes some 23 or 25 hours long.
 * @param {number} year @param {number} month from 0 @param {number} day @param {number[]} clock
 */
function momentAt(year, month, day, ...clock) {
  return zone() === "UTC"
    ? new Date(Date.UTC(year, month, day, ...clock))
    : new Date(year, month, day, ...clock);
}

/** @param {Date} moment @param {string} [fraction] of a second, with its point */
function isoOf(moment, fraction = "") {
  return `${moment.toISOString().slice(0, 19)}${fraction}Z`;
}

/** @param {number} daysAgo */
function dateOf(daysAgo) {
  return new Date(wallClock(new Date()).getTime() - daysAgo * 86_400_000).toISOString().slice(0, 10);
}

/** Rewrites the other ways to give a date so that they start with `YYYY-MM-DD`. @param {string} text */
function withYearFirst(text) {
  return text
    .toLowerCase()
    .replace("−", "-")
    .replace(/^(?=\d\d?:\d\d)/, "today ")
    .replace(/^(today|yesterday)\b/, (word) => dateOf(word === "today" ? 0 : 1))
    .replace(SHOWN, (_, day, name, year) => {
      const month = MONTHS.findIndex((each) => each.toLowerCase() === name) + 1;
      const rest = `-${String(month).padStart(2, "0")}-${day.padStart(2, "0")}`;
      const thisYear = Number(dateOf(0).slice(0, 4));
      return (year ?? (thisYear + rest > dateOf(0) ? thisYear - 1 : thisYear)) + rest;
    })
    .replace(/(?<=^[\d-]{10}),/, "");
}

/**
 * Turns a typed date without a zone into the moment that it is in the chosen zone. Anything else, such as
 * `2h` or a time with its own zone, is left for the server to read or refuse.
 * @param {string} typed @param {boolean} [isEnd] a date without a time then includes that whole day
 */
export function typedMoment(typed, isEnd = false) {
  const text = withYearFirst(typed.trim());
  const [, ...date] = DATE.exec(text) ?? [];
  if (!date.length) return typed.trim();
  const [year, month, day] = date.map(Number);
  const clock = CLOCK.exec(date[3] ?? "0");
  const [hours, minutes, seconds] = [1, 2, 3].map((index) => Number(clock?.[index] ?? 0));
  const exists = new Date(Date.UTC(year, month - 1, day)).getUTCMonth() === month - 1 && year >= 1970;
  if (!clock || !exists || hours > 24 || minutes > 59 || seconds > 59) return text.toUpperCase();
  const moment = momentAt(year, month - 1, day + Number(isEnd && !date[3]), hours, minutes, seconds);
  return isoOf(moment, clock[4]?.replace(",", "."));
}

/** @param {string} value */
export function isInstant(value) {
  return INSTANT.test(value) && !Number.isNaN(Date.parse(value));
}

/** Returns a parameter's time as `typedMoment` would read it back. @param {string} value */
export function momentText(value) {
  // The server takes a date without a zone as UTC.
  if (!isInstant(value)) return /^\d{4}-\d\d-\d\d([T ][\d:.]+)?$/.test(value) ? `${value} UTC` : value;
  const moment = new Date(value);
  const text = wallClock(moment).toISOString().slice(0, 19).replace("T", " ").replace(/:00$/, "");
  // When the clocks go back an hour happens twice, and only the offset tells which is meant.
  return typedMoment(text) === isoOf(moment) ? text : `${text} ${offsetText(moment)}`;
}
