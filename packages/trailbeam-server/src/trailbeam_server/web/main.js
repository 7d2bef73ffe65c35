/** The entry point: the table of pages, and the code that draws the page that the URL names. */

import { connect } from "./api.js";
import { drawBar } from "./bar.js";
import { databasesPage, httpPage, messagingPage } from "./explore/insights.js";
import { mapPage } from "./explore/map/page.js";
import { operationsPage } from "./explore/operations.js";
import { tracesPage } from "./explore/traces.js";
import { homePage } from "./home/page.js";
import { recordsPage } from "./home/records.js";
import { searchPage } from "./home/search.js";
import { journeyPage } from "./journey/page.js";
import { duplicatesPage, messagesPage } from "./lists/pages.js";
import { stuckPage } from "./lists/stuck.js";
import { messagePage } from "./message/page.js";
import { byId, fill, link } from "./parts/dom.js";
import { showToast } from "./parts/toast.js";
import { failure, loading, state } from "./parts/placeholders.js";
import { problemsPage } from "./problems/list.js";
import { problemPage } from "./problems/page.js";
import { queuesPage } from "./queues/list.js";
import { queuePage } from "./queues/page.js";
import { currentParams, href, redraw, route } from "./router.js";
import { signInPage } from "./sign-in.js";
import { functionPage } from "./trace/examples.js";
import { tracePage } from "./trace/page.js";

/** @import {Child} from "./parts/dom.js" */
/** @import {PageRequest} from "./router.js" */

/**
 * The pages. A path that ends in `/*` takes a name. `menu` adds the page to the navigation, and `under` names
 * the navigation entry to highlight for it. The server must know each path too: see PAGES in api/screen.py.
 * @type {{path: string, page: (visit: PageRequest) => Child, menu?: string, under?: string}[]}
 */
const PAGES = [
  { path: "/", page: homePage, menu: "Home" },
  { path: "/problems", page: problemsPage, menu: "Problems" },
  { path: "/problems/*", page: problemPage },
  { path: "/messages", page: messagesPage, menu: "Messages" },
  { path: "/messages/*", page: messagePage },
  { path: "/stuck", page: stuckPage, menu: "Stuck" },
  { path: "/duplicates", page: duplicatesPage, menu: "Duplicates" },
  { path: "/queues", page: queuesPage, menu: "Queues" },
  { path: "/queues/*", page: queuePage },
  { path: "/traces/*", page: tracePage },
  { path: "/functions/*", page: functionPage, under: "/traces" },
  { path: "/traces", page: tracesPage, menu: "Traces" },
  { path: "/operations", page: operationsPage, under: "/traces" },
  { path: "/insights/http", page: httpPage, under: "/traces" },
  { path: "/insights/databases", page: databasesPage, under: "/traces" },
  { path: "/insights/queues", page: messagingPage, under: "/traces" },
  { path: "/map", page: mapPage, menu: "Map" },
  { path: "/journey", page: journeyPage, under: "/messages" },
  { path: "/search", page: searchPage },
  { path: "/records", page: recordsPage },
];
const MENU = PAGES.flatMap(({ path, menu }) => (menu ? [{ path, label: menu }] : []));
const RETRY_MS = 3000;

const main = byId("page");
let leaving = new AbortController();

function routeAtUrl() {
  const [, section, ...rest] = location.pathname.split("/");
  const name = decoded(rest.join("/"));
  const paths = name ? [`/${section}/${name}`, `/${section}/*`] : [`/${section}`];
  const found = PAGES.find(({ path }) => paths.includes(path));
  return { name, page: found?.page ?? noSuchPage, section: found?.under ?? `/${section}` };
}

function noSuchPage() {
  return state("search", "There is no such page", ["Start from ", link(href("/"), "Home"), "."]);
}

/**
 * Decodes a name from the URL. One typed by hand may have a bare percent sign, and is kept as it is.
 * @param {string} name
 */
function decoded(name) {
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

/** @param {boolean} samePage */
function draw(samePage) {
  leaving.abort();
  leaving = new AbortController();
  const focused = document.activeElement?.id;
  showToast(null);
  const { name, page, section } = routeAtUrl();
  drawBar(MENU, section);
  fill(main, page({ name, params: currentParams(), signal: leaving.signal }));
  scrollTo(0, 0);
  const kept = samePage && focused ? document.getElementById(focused) : null;
  const first = main.querySelector("[data-first]");
  const target = kept?.checkVisibility() ? kept : first instanceof HTMLElement ? first : main;
  target.focus({ preventScroll: true });
  // What is typed next replaces the last search, and is not joined to it.
  if (target instanceof HTMLInputElement) target.select();
}

async function start() {
  try {
    if (await connect()) {
      route(draw);
      redraw();
    } else {
      fill(main, signInPage());
      byId("token").focus();
    }
  } catch (error) {
    fill(main, failure(error));
    setTimeout(start, RETRY_MS);
  }
}

drawBar([]);
fill(main, loading());
start();
