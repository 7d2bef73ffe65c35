/** What a page shows when it has no data: loading, empty or failed. Each says what to do next. */

import { ApiError, server } from "../api.js";
import { hrefWith, href } from "../router.js";
import { button, h, link } from "./dom.js";
import { icon } from "./icons.js";
import { errorSentence } from "./format.js";

/** @import {Child, Children} from "./dom.js" */
/** @import {Icon} from "./icons.js" */

/** @param {Icon} picture @param {Child} title @param {Child} advice @param {Children} more */
export function state(picture, title, advice, ...more) {
  return h("div.state", h("span.state-icon", icon(picture)), h("h2", title), h("p", advice), more);
}

/**
 * Offers a choice of team if the error says that an ID is in several. Returns null for any other error.
 * @param {string} noun @param {ApiError} error
 */
export function whichTeam(noun, { status, message }) {
  if (status !== 400 || !message.endsWith("pass team")) return null;
  return state(
    "question",
    `Which team's ${noun}?`,
    errorSentence(message.replace(/; pass team$/, "")),
    h(
      "div.actions",
      server.teams.map((team) => h("a.button", { href: hrefWith({ team }) }, team)),
    ),
  );
}

export function loading() {
  return h(
    "div.loading",
    { role: "status" },
    h("p", "Loading…"),
    h("div"),
    h("div"),
    h("div"),
    h(
      "p.slow",
      "The server is not answering, or is slow. Check that it runs. A shorter time range or one queue is quicker to search.",
    ),
  );
}

/** @param {unknown} error */
export function failure(error) {
  if (!(error instanceof ApiError)) {
    reportError(error);
    return state(
      "alert",
      "This page could not be drawn",
      "Reload it. If that does not help, the browser's console has the cause.",
    );
  }
  if (error.status === 0) {
    return state("stop", "The server is not answering", [
      "Check that ",
      h("code", "trailbeam serve"),
      ` is running at ${location.host}. This page tries again by itself.`,
    ]);
  }
  if (error.status === 401) {
    return state(
      "stop",
      "You are signed out",
      errorSentence(error.message),
      button("Sign in", () => location.reload()),
    );
  }
  if (error.status >= 500) {
    return state(
      "alert",
      "The server could not answer",
      `${errorSentence(error.message)} Its log has the cause. This page tries again by itself.`,
    );
  }
  return state("alert", "The server refused this request", [
    errorSentence(error.message),
    " Correct it, or ",
    link(href(location.pathname, { team: null }), "clear the filters"),
    ".",
  ]);
}
