/** The lists of all messages and of duplicates. */

import { pageHead, tabs } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { hrefWith } from "../router.js";
import { listFilters, listParams } from "./filters.js";
import { csvButton, drawList, loadPage } from "./paging.js";
import { repeatedWork } from "./repeated-work.js";

/** @import {DuplicateList} from "#api" */
/** @import {PageRequest} from "../router.js" */

const FIRST_FILTERS = ["queue", "tag_value", "service_name", "finding", "from"];
const EMPTY_ADVICE = "Clear a filter or widen the time range. New messages appear here by themselves.";

/** @param {PageRequest} visit */
export function messagesPage({ params, signal }) {
  const chosen = listParams("messages", params);
  return [
    pageHead("Messages", "Latest activity first.", csvButton("/api/messages", chosen, signal)),
    listFilters("messages", [...FIRST_FILTERS, "work_status"]),
    live(
      signal,
      () => loadPage("/api/messages", chosen, signal),
      (page) => drawList("Messages", page, "No messages match", EMPTY_ADVICE),
    ),
  ];
}

/** @param {PageRequest} visit */
export function duplicatesPage({ params, signal }) {
  const { by } = params;
  const chosen = { ...listParams("duplicates", params), ...(by && { by, reason: null }) };
  const succeeded = !by && params.reason === "succeeded_more_than_once";
  const none = `No recorded message here ${succeeded ? "succeeded" : "was received"} more than once`;
  const byTag = {
    label: "Succeeded in several messages",
    url: hrefWith({ by: by ?? "order_id", reason: null }),
  };
  const kinds = tabs("Kind of duplicate", [
    {
      label: "Received more than once",
      url: hrefWith({ reason: null, by: null }),
      current: !succeeded && !by,
    },
    {
      label: "Succeeded more than once",
      url: hrefWith({ reason: "succeeded_more_than_once", by: null }),
      current: succeeded,
    },
    { ...byTag, current: Boolean(by) },
  ]);
  /** @returns {Promise<DuplicateList>} */
  const load = () => loadPage("/api/duplicates", chosen, signal);
  /** @param {DuplicateList} page */
  function draw(page) {
    // Only an answer says which tags there are, so the last tab learns here which to open.
    const key = page.tag_keys.includes("order_id") ? null : page.tag_keys[0];
    if (key) kinds.lastElementChild?.setAttribute("href", hrefWith({ by: key, reason: null }));
    return drawList("Duplicates", page, none, EMPTY_ADVICE);
  }
  const lead = succeeded
    ? "More than one delivery of each succeeded, so its work may have been done again."
    : "SQS delivered these messages more than once, as it does for every retry.";
  return [
    pageHead(
      "Duplicates",
      by ? "Each of these was sent to one queue several times, and succeeded more than once." : lead,
      csvButton("/api/duplicates", chosen, signal, by ? "value" : "message"),
    ),
    listFilters("duplicates", FIRST_FILTERS, "reason"),
    kinds,
    by ? repeatedWork(chosen, signal) : live(signal, load, draw),
  ];
}
