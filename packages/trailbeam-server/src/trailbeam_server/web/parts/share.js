/** Copying to the clipboard and downloading files. */

import { button, h } from "./dom.js";
import { flashToast } from "./toast.js";

/** @param {string} what @param {string | Promise<string>} pending */
export async function copy(what, pending) {
  // Safari lets a page copy only during the click, so text that is still on its way goes in as a promise.
  const write = async () => {
    if (typeof pending === "string") return navigator.clipboard.writeText(pending);
    const blob = pending.then((text) => new Blob([text], { type: "text/plain" }));
    blob.catch(() => {});
    return navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
  };
  try {
    await write();
    flashToast(`Copied the ${what}.`);
  } catch {
    // A page served over plain HTTP from another machine has no clipboard.
    const box = /** @type {HTMLTextAreaElement} */ (
      h("textarea", { readonly: true, "aria-label": what }, await pending)
    );
    const dialog = /** @type {HTMLDialogElement} */ (
      h(
        "dialog.card",
        { "aria-label": `Copy the ${what}`, onclose: () => dialog.remove() },
        h("p", `The browser does not let this page copy. The ${what} is selected: press Ctrl+C or ⌘C.`),
        box,
        button("Close", () => dialog.close()),
      )
    );
    document.body.append(dialog);
    dialog.showModal();
    box.select();
  }
}

/** @param {string} name @param {string} type @param {string[]} parts */
export function download(name, type, parts) {
  const url = URL.createObjectURL(new Blob(parts, { type }));
  h("a", { href: url, download: name.replace(/[^\w.-]+/g, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/**
 * Escapes line breaks and control characters, so that recorded text is safe to paste into a terminal.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
