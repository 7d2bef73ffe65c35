/** The buttons that ignore a problem, and that stop ignoring it. */

import { ignoreProblem, stopIgnoring } from "../api.js";
import { button, h } from "../parts/dom.js";
import { errorSentence } from "../parts/format.js";
import { flashToast, showToast } from "../parts/toast.js";
import { redraw } from "../router.js";

/** @import {ProblemDetail} from "#api" */

/** @type {[string, number | null][]} */
const PERIODS = [
  ["1 hour", 3600],
  ["1 day", 86_400],
  ["7 days", 7 * 86_400],
  ["Always", null],
];

/** @param {Promise<unknown>} request @param {string} done @param {AbortSignal} signal */
async function report(request, done, signal) {
  try {
    await request;
    if (!signal.aborted) redraw();
    flashToast(done);
  } catch (error) {
    showToast(`The change was not confirmed. ${errorSentence(/** @type {Error} */ (error).message)}`);
  }
}

/** @param {ProblemDetail} problem @param {AbortSignal} signal */
export function ignoreButtons({ id, team, status, can_ignore: allowed }, signal) {
  if (!allowed) return null;
  if (status === "ignored")
    return button("Stop ignoring", () => report(stopIgnoring(id, team), "No longer ignored.", signal));
  return h(
    "div.actions",
    { role: "group", "aria-label": "Ignore this problem" },
    h("span.quiet", "Ignore"),
    PERIODS.map(([period, seconds]) =>
      button(period, () =>
        report(ignoreProblem(id, team, seconds), `Ignored for ${seconds ? period : "good"}.`, signal),
      ),
    ),
  );
}
