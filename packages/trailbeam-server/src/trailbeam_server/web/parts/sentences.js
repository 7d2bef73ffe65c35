/** Draws the sentences that the server words. */

import { h } from "./dom.js";
import { withTimes } from "./time.js";

// The server puts only its own commands between backticks. Any others are part of a user's text.
const COMMAND = /`(trailbeam [^`]+)`/;

/** Returns a sentence with its commands as code, and its times in the chosen zone. @param {string} text */
export function sentence(text) {
  return text.split(COMMAND).flatMap((part, index) => (index % 2 ? h("code", part) : withTimes(part)));
}
