/** The token goes to the server once, and comes back as a cookie that no script can read. */

import { signIn } from "./api.js";
import { fill, h, setTitle } from "./parts/dom.js";
import { errorSentence } from "./parts/format.js";
import { remember } from "./router.js";

export function signInPage() {
  setTitle("Sign in");
  const token = /** @type {HTMLInputElement} */ (
    h("input", {
      id: "token",
      type: "password",
      required: true,
      autocomplete: "current-password",
      "aria-describedby": "refusal",
    })
  );
  const refusal = h("p.refusal", { id: "refusal", role: "alert" });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    signIn(token.value).then(
      () => {
        remember({ teamChosen: false });
        location.reload();
      },
      (error) => fill(refusal, errorSentence(error.message)),
    );
  };
  return h(
    "form.card.sign-in",
    { onsubmit: submit },
    h("h1", "Sign in"),
    h(
      "p.quiet",
      "This server needs a read token. Whoever runs it can make one with ",
      h("code", "trailbeam token create --role read"),
      ".",
    ),
    h("label.field", h("span", "Token"), token),
    refusal,
    h("button.button.primary", "Sign in"),
  );
}
