/**
 * The URL is the screen's state: every page is drawn from it alone. Its `team` holds for that page only,
 * unless the user chose the team in the bar, which the history entry remembers.
 */

/**
 * @typedef {Record<string, string | string[] | number | boolean | null | undefined>} Params
 * @typedef {object} PageRequest
 * @property {string} name what follows the page's own path, such as a message ID
 * @property {Record<string, string>} params
 * @property {AbortSignal} signal fires when the user leaves
 */

/** @type {(samePage: boolean) => void} */
let draw = () => {};
let drawnUrl = new URL(location.href);
let drawnForTeam = false;

/** @returns {Record<string, string>} */
export function currentParams() {
  return Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value.trim()));
}

/** Returns the team that links keep. Home has no team of its own, so one in its URL was chosen. */
export function chosenTeam() {
  return (history.state?.teamChosen ?? location.pathname === "/") ? currentParams().team : undefined;
}

/** Adds to what this history entry remembers. @param {{scroll?: number, teamChosen?: boolean}} facts */
export function remember(facts) {
  history.replaceState({ ...history.state, ...facts }, "");
}

/**
 * Builds a query string. It omits empty values, repeats the name for each item of a list, and keeps this
 * page's team unless `params` names one.
 * @param {Params} params
 */
export function query(params) {
  const pairs = Object.entries({ team: currentParams().team, ...params })
    .flatMap(([name, value]) => [value].flat().map((each) => [name, each]))
    .filter(([, value]) => value != null && value !== "")
    .map(([name, value]) => [String(name), String(value)]);
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** @param {string} path @param {Params} [params] */
export function href(path, params = {}) {
  return path + query({ team: chosenTeam(), ...params });
}

/**
 * Returns this page's URL with some parameters changed, back at the first page of results.
 * @param {Params} changes
 */
export function hrefWith(changes) {
  return href(location.pathname, { ...currentParams(), cursor: null, ...changes });
}

/** @param {string} url @param {{replace?: boolean, team?: string}} [how] `team` is the one that links then keep */
export function go(url, { replace = false, team = chosenTeam() } = {}) {
  const state = { teamChosen: new URL(url, location.href).searchParams.get("team") === team };
  if (replace || url === location.pathname + location.search) {
    history.replaceState(state, "", url);
  } else {
    remember({ scroll: scrollY });
    history.pushState(state, "", url);
  }
  redraw();
}

/** Changes the URL's parameters without drawing the page again. @param {Params} changes */
export function replaceParams(changes) {
  history.replaceState(history.state, "", hrefWith(changes));
  drawnUrl = new URL(location.href);
}

export function redraw() {
  const samePage = drawnUrl.pathname === location.pathname;
  drawnUrl = new URL(location.href);
  draw(samePage);
  drawnForTeam = Boolean(chosenTeam());
}

/** Restores the scroll position. The browser's own attempt comes too early, before the data has loaded. */
export function restoreScroll() {
  if (history.state?.scroll) scrollTo(0, history.state.scroll);
}

/** @param {(samePage: boolean) => void} drawPage */
export function route(drawPage) {
  draw = drawPage;
  addEventListener("popstate", () => {
    if (drawnUrl.pathname + drawnUrl.search !== location.pathname + location.search) redraw();
    // A link within the page makes an entry that remembers nothing.
    else if (!history.state) remember({ teamChosen: drawnForTeam });
  });
  addEventListener("pagehide", () => remember({ scroll: scrollY }));
  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    const url = link?.getAttribute("href");
    if (!url?.startsWith("/") || link?.hasAttribute("target")) return;
    if (event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(url);
  });
}
