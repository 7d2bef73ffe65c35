"use strict";
// The keyed hash that is recorded in place of receipt handles, group IDs, bodies and `hash:` tags.

const crypto = require("node:crypto");

const BUILT_IN_KEY = "trailbeam";
const [BLOCK_BYTES, DIGEST_BYTES] = [64, 32];
// Room for any receipt handle.
const MAX_TEXT_BYTES = 4096;
// SNS returns no MD5, so the SDK computes a published message's own, up to this size.
const MAX_FINGERPRINTED_BYTES = 16 * 1024;

class Hasher {
  #key;
  #inner;
  #outer;

  /** @param {string} key */
  constructor(key) {
    this.#key = Buffer.from(key);
    const block = Buffer.alloc(BLOCK_BYTES);
    block.set(this.#key.length > BLOCK_BYTES ? crypto.createHash("sha256").update(key).digest() : this.#key);
    this.#inner = Buffer.concat([block.map((byte) => byte ^ 0x36)], BLOCK_BYTES + MAX_TEXT_BYTES);
    this.#outer = Buffer.concat([block.map((byte) => byte ^ 0x5c)], BLOCK_BYTES + DIGEST_BYTES);
    this.hasOwnKey = key !== BUILT_IN_KEY;
    this.keyId = this.hasOwnKey ? this.hash("key-id").slice(0, 8) : "default";
  }

  /**
   * Returns a body's fingerprint, or undefined under the built-in key, where a body could be guessed.
   * @param {unknown} md5
   */
  fingerprint(md5) {
    return this.hasOwnKey && typeof md5 === "string" && md5.length === 32
      ? this.hash(md5.toLowerCase())
      : undefined;
  }

  /**
   * Returns the fingerprint that a raw delivery of this message has, if the message is small enough.
   * @param {unknown} body
   */
  fingerprintOfPublished(body) {
    // OpenSSL has no MD5 in FIPS mode.
    if (!this.hasOwnKey || !body || typeof body !== "string" || crypto.getFips()) return undefined;
    if (body.length > MAX_FINGERPRINTED_BYTES || Buffer.byteLength(body) > MAX_FINGERPRINTED_BYTES)
      return undefined;
    return this.hash(crypto.hash?.("md5", body) ?? crypto.createHash("md5").update(body).digest("hex"));
  }

  /**
   * Returns the first 16 bytes of the text's HMAC-SHA256, in hex.
   * @param {string} text
   */
  hash(text) {
    // `crypto.hash` came with Node.js 20.12.
    if (!crypto.hash || 3 * text.length > MAX_TEXT_BYTES) {
      return crypto.createHmac("sha256", this.#key).update(text).digest("hex").slice(0, 32);
    }
    // HMAC as RFC 2104 defines it. Making an Hmac object for each handle would cost twice as much.
    const end = BLOCK_BYTES + this.#inner.write(text, BLOCK_BYTES);
    this.#outer.write(crypto.hash("sha256", this.#inner.subarray(0, end), "binary"), BLOCK_BYTES, "binary");
    return crypto.hash("sha256", this.#outer, "hex").slice(0, 32);
  }
}

module.exports = { BUILT_IN_KEY, Hasher };
