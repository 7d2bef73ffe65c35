/** The section of risks, for Home, a queue's page and the list of all problems. */

import { h, link } from "../parts/dom.js";
import { count } from "../parts/format.js";
import { section } from "../parts/layout.js";
import { sentence } from "../parts/sentences.js";
import { table } from "../parts/table.js";
import { href } from "../router.js";
import { problemUrl, whereLine } from "./links.js";
import { problemBadges, problemTitle } from "./table.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {Problem} from "#api" */

/** Returns the incidents, and then the risks. @param {Problem[]} problems */
export function byKind(problems) {
  return [problems.filter(({ kind }) => kind !== "risk"), problems.filter(({ kind }) => kind === "risk")];
}

/**
 * @param {Problem[]} risks @param {Child} aside
 * @param {Record<string, number>} [counts] by code. The last row of a code then links to those not shown
 */
export function riskSection(risks, aside, counts = {}) {
  /** @param {Problem} risk */
  function others(risk) {
    const alike = risks.filter(({ code }) => code === risk.code);
    const rest = (counts[risk.code] ?? 0) - alike.length;
    return (
      rest > 0 &&
      risk === alike.at(-1) &&
      h("div.under", link(href("/problems", { code: risk.code }), `And on ${count(rest, "more queue")}`))
    );
  }
  return (
    risks.length > 0 &&
    section(
      "Risks",
      aside,
      table(
        "Risks",
        [
          { title: "Kind", width: "7.5rem", onPhone: "evident", cell: problemBadges },
          {
            title: "What may go wrong",
            kind: "wide",
            onPhone: "evident",
            cell: (risk) => [
              h("a.problem-title", { href: problemUrl(risk.id, risk.team) }, problemTitle(risk)),
              whereLine(risk, risks),
              others(risk),
            ],
          },
          {
            title: "Next step",
            width: "36%",
            kind: "wide",
            onPhone: "evident",
            cell: (risk) => sentence(risk.next_step),
          },
        ],
        risks,
      ),
    )
  );
}
