/** Pages of a list of messages, and the whole list as a file. */

import { get, getCsv } from "../api.js";
import { looserNote, notFound, onlyReceipts } from "../message/unknown.js";
import { caveatNotes, noneFound, unknownQueue } from "../parts/caveats.js";
import { button } from "../parts/dom.js";
import { icon } from "../parts/icons.js";
import { flashToast, showToast } from "../parts/toast.js";
import { paged, totalLine } from "../parts/pager.js";
import { download } from "../parts/share.js";
import { count, errorSentence, number } from "../parts/format.js";
import { currentParams } from "../router.js";
import { messageTable } from "./summary.js";

/** @import {Child} from "../parts/dom.js" */
/** @import {Params} from "../router.js" */
/** @import {MessageList} from "#api" */

const PAGE = 50;
const MAX_REQUESTS = 20;
const MAX_CSV_ROWS = 100_000;

/**
 * Fetches one page of a list. The server may return a short or empty page with a cursor, so this asks again
 * until the page is full. Only a page of the usual size comes with the list's total.
 * @template {MessageList} [T=MessageList]
 * @param {string} path @param {Params} params @param {AbortSignal} signal @param {number} [size]
 * @returns {Promise<T>}
 */
export async function loadPage(path, params, signal, size = PAGE) {
  /** @type {T} */
  const page = await get(path, { ...params, limit: size, total: size === PAGE || null }, signal);
  for (let made = 1; made < MAX_REQUESTS && page.next_cursor && page.messages.length < size; made++) {
    const more = await get(
      path,
      { ...params, cursor: page.next_cursor, limit: size - page.messages.length },
      signal,
    );
    page.messages.push(...more.messages);
    page.next_cursor = more.next_cursor;
    page.caveats = more.caveats;
  }
  if (page.total && !page.total.exact) {
    const whole = !params.cursor && !page.next_cursor;
    page.total = { messages: Math.max(page.total.messages, page.messages.length), exact: whole };
  }
  return page;
}

/** @param {string} name @param {MessageList} page @param {Child} whenEmpty */
export function drawPage(name, { messages, next_cursor: next, total }, whenEmpty) {
  const rows = () => [
    total && totalLine("message", total.messages, total.exact),
    messageTable(name, messages),
  ];
  return paged("message", messages.length, next, rows, whenEmpty);
}

/**
 * Draws a page of a list under its caveats. `title` and `advice` are for a list that is surely empty.
 * @param {string} name @param {MessageList} page @param {string} title @param {Child} advice
 */
export function drawList(name, page, title, advice) {
  const { queue, current_queue: current, source_queue: source, region, account } = currentParams();
  return (
    (!page.messages.length && unknownQueue(page.caveats)) || [
      caveatNotes(page.caveats, { queue: queue ?? current ?? source, region, account }),
      looserNote(page.match),
      drawPage(
        name,
        page,
        notFound(page.match) || onlyReceipts(page.match) || noneFound(page.caveats, title, advice),
      ),
    ]
  );
}

/**
 * Draws a button that saves every page of a list as one CSV file.
 * @param {string} path @param {Params} params @param {AbortSignal} signal @param {string} [noun] of a row
 */
export function csvButton(path, params, signal, noun = "message") {
  let saving = false;
  async function save() {
    const rows = [];
    /** @type {string | null} */
    let cursor = null;
    let heading;
    let doubted = false;
    do {
      showToast(`Collecting ${noun}s… ${number(rows.length)}`);
      const { lines, next, hasCaveats } = await getCsv(path, { ...params, cursor, limit: 1000 }, signal);
      heading = lines[0];
      doubted ||= hasCaveats;
      rows.push(...lines.slice(1));
      cursor = next;
    } while (cursor && rows.length < MAX_CSV_ROWS);
    if (!rows.length) return flashToast(`There are no ${noun}s to save.`);
    const name = `trailbeam-${path.split("/").pop()}${cursor ? "-partial" : ""}.csv`;
    // Excel reads a file as UTF-8 only if it starts with a byte order mark.
    download(name, "text/csv", ["\ufeff", heading, ...rows]);
    if (cursor)
      showToast(`Saved only the first ${number(rows.length)} ${noun}s. Narrow the filters to get the rest.`);
    else if (doubted) showToast(`Saved ${count(rows.length, noun)}. Some may be missing from this list.`);
    else flashToast(`Saved ${count(rows.length, noun)}.`);
  }
  return button([icon("receive"), "Download CSV"], () => {
    if (saving) return;
    saving = true;
    save()
      .catch((error) => signal.aborted || showToast(`Nothing was saved. ${errorSentence(error.message)}`))
      .finally(() => (saving = false));
  });
}
