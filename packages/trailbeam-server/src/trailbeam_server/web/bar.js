/** The bar above every page: navigation, search, team, time zone and theme. */

import { server, signOut } from "./api.js";
import { searchBox } from "./home/search.js";
import { byId, fill, h } from "./parts/dom.js";
import { iconButton } from "./parts/layout.js";
import { showToast } from "./parts/toast.js";
import { localZone, setZone, zone } from "./parts/time.js";
import { chosenTeam, currentParams, go, href, hrefWith, remember, replaceParams } from "./router.js";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

addEventListener("keydown", (event) => {
  const box = document.getElementById("search");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !(box instanceof HTMLInputElement)) return;
  // After a search the box has the focus, with the last search selected. The key still starts a new one.
  const untouched = box.value !== "" && box.selectionStart === 0 && box.selectionEnd === box.value.length;
  const typing = event.target instanceof Element && event.target.matches("input, select, textarea");
  if (typing && !(event.target === box && untouched)) return;
  event.preventDefault();
  box.focus();
  box.select();
});

/**
 * @param {{path: string, label: string}[]} menu empty until the user has signed in
 * @param {string} [section]
 */
export function drawBar(menu, section = "") {
  // Going back can reach a page from before a sign-out, whose team this token may not read.
  if (menu.length > 0 && !server.teams.includes(chosenTeam() ?? "")) remember({ teamChosen: false });
  const entries = menu.map(({ path, label }) =>
    h("a", { href: href(path), "aria-current": path === section && "page" }, label),
  );
  const open = menu.length > 0;
  fill(
    byId("bar"),
    h("a.brand", { href: href("/") }, h("img", { src: "/static/icon.svg", alt: "" }), "Trailbeam"),
    open && h("nav", { "aria-label": "Pages" }, entries),
    open && !["/", "/search"].includes(section) && searchBox(),
    h(
      "div.choices",
      server.teams.length > 1 && teamChoice(),
      open && zoneChoice(),
      themeChoice(),
      server.signedIn && iconButton("leave", "Sign out", leave),
    ),
  );
}

function leave() {
  signOut().then(
    () => {
      replaceParams({ team: null });
      location.reload();
    },
    () => showToast("The server did not answer, so you are still signed in."),
  );
}

function teamChoice() {
  const [chosen, own] = [chosenTeam(), currentParams().team];
  const select = h(
    "select",
    { id: "team", "aria-label": "Team" },
    h("option", { value: "" }, "All teams"),
    server.teams.map((team) => h("option", { value: team, selected: team === chosen }, team)),
    own && !chosen && h("option", { value: own, selected: true, disabled: true }, `${own} (this page)`),
  );
  select.addEventListener("change", () => {
    const team = /** @type {HTMLSelectElement} */ (select).value;
    go(hrefWith({ team }), { team });
  });
  return select;
}

function zoneChoice() {
  const buttons = /** @type {const} */ (["UTC", "Local"]).map((name) => {
    const choose = () => {
      setZone(name);
      for (const each of buttons) each.setAttribute("aria-pressed", String(each.textContent === name));
    };
    const title = name === "UTC" ? "Show times in UTC" : `Show times in ${localZone()}`;
    return h(
      "button",
      { type: "button", title, "aria-pressed": String(zone() === name), onclick: choose },
      name,
    );
  });
  return h("div.switch", { role: "group", "aria-label": "Time zone" }, buttons);
}

function themeChoice() {
  const toggle = () => {
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (root.dataset.theme || preferred) === "dark" ? "light" : "dark";
    // Choosing the system's current theme clears the override, so the page follows the system again.
    root.dataset.theme = next === preferred ? "" : next;
    localStorage.setItem("theme", root.dataset.theme);
  };
  return iconButton("theme", "Switch between the light and dark themes", toggle);
}
