"use strict";
// Tags: the business keys that a user names, and the only parts of a message that leave the process.

const { unescape } = require("node:querystring");
const { warnOnce } = require("../guard.js");
const { BodyReader, kombuValue } = require("./envelopes.js");
const { EVERY_ITEM, valuesAt } = require("./json-fields.js");
const { longerThan, storable } = require("./text.js");

const MAX_VALUES = 32;
const MAX_KEY_LENGTH = 64;
const MAX_VALUE_LENGTH = 1024;

const PATH_STEP = /\.([^.[\]]+)|\[(\d+|\*)\]|\[["']([^"']+)["']\]/g;
const S3_EVENT_KEY = /^\["Records",-?\d+,"s3","object","key"\]$/;

/** @typedef {Map<string, string[]>} Tags */
/**
 * @typedef {object} TagRule
 * @property {string} key
 * @property {boolean} hashed
 * @property {string} [attribute]
 * @property {import("./json-fields.js").Path} [path]
 * @property {boolean} [urlEncoded] whether the path leads to an S3 event's key, which S3 sends URL-encoded
 */

/**
 * @param {string} key
 * @param {string} text
 * @returns {TagRule | string} the rule, or what is wrong with it
 */
function parseTagRule(key, text) {
  if (!key || longerThan(key, MAX_KEY_LENGTH)) return `its key needs 1 to ${MAX_KEY_LENGTH} characters`;
  const source = text.replace(/^hash:\s*/i, "");
  const hashed = source !== text;
  if (hashed && !source) return { key, hashed };
  const attribute = /^attributes\.(.+)/i.exec(source)?.[1];
  if (attribute) return { key, hashed, attribute };
  const steps = /^body(.+)/i.exec(source)?.[1];
  if (!steps || steps.replace(PATH_STEP, "")) {
    return "write its source like body.order.id, body.items[*].sku or attributes.tenant";
  }
  const path = [...steps.matchAll(PATH_STEP)].map(
    ([, name, index, quoted]) => name ?? quoted ?? (index === "*" ? EVERY_ITEM : Number(index)),
  );
  return { key, hashed, path, urlEncoded: S3_EVENT_KEY.test(JSON.stringify(path)) };
}

class Tagger {
  #rules;
  #hashedKeys;
  #hasher;
  #bodyReader;

  /**
   * @param {TagRule[]} rules
   * @param {import("./hashing.js").Hasher | undefined} hasher without one, tags that must be hashed are left out
   */
  constructor(rules, hasher) {
    this.#rules = rules;
    this.#hashedKeys = new Set(rules.filter((rule) => rule.hashed).map((rule) => rule.key));
    this.#hasher = hasher;
    this.hasRules = rules.length > 0;
    this.attributeNames = rules.flatMap((rule) => rule.attribute ?? []);
    const paths = rules.flatMap(({ path }) => (path ? [path] : []));
    this.#bodyReader = new BodyReader(paths, this.attributeNames);
  }

  /**
   * Returns the tags of one message, or undefined if there are no rules.
   * @param {unknown} body
   * @param {any} attributes the message attributes, from the AWS SDK or a Lambda event
   */
  read(body, attributes) {
    if (!this.hasRules) return undefined;
    const { documents, ids, snsAttributes, hasKombuTypes } = this.#bodyReader.open(body);
    /** @type {Tags} */
    const tags = new Map();
    for (const [key, id] of Object.entries(ids)) this.add(tags, key, [id]);
    for (const { key, attribute, path, urlEncoded } of this.#rules) {
      if (attribute) {
        const value = attributes?.[attribute]?.StringValue || attributes?.[attribute]?.stringValue;
        this.add(tags, key, [value || snsAttributeValue(snsAttributes, attribute)]);
      } else if (path) {
        let values = documents.map((document) => valuesAt(document, path)).find(({ length }) => length) ?? [];
        if (hasKombuTypes) values = values.map(kombuValue);
        this.add(tags, key, urlEncoded ? values.map(urlDecoded) : values);
      }
    }
    return tags;
  }

  /**
   * Adds values to a tag, within the server's limits.
   * @param {Tags} tags
   * @param {string} key
   * @param {unknown[]} values
   */
  add(tags, key, values) {
    const hashed = this.#hashedKeys.has(key);
    if (hashed && !this.#hasher) return;
    let room = MAX_VALUES;
    for (const { length } of tags.values()) room -= length;
    for (const value of new Set(values)) {
      const plain = textOf(value);
      if (!plain) continue;
      const text = hashed ? `hmac:${this.#hasher?.hash(plain)}` : plain;
      const known = tags.get(key) ?? [];
      if (known.includes(text)) continue;
      if (room === 0)
        return warnOnce(`a message has more than ${MAX_VALUES} tag values; the rest are left out`);
      if (!key || longerThan(key, MAX_KEY_LENGTH) || longerThan(text, MAX_VALUE_LENGTH)) {
        warnOnce(
          `a tag is left out: keys have 1 to ${MAX_KEY_LENGTH} characters, values up to ${MAX_VALUE_LENGTH}`,
        );
        continue;
      }
      // A copy, since V8 keeps a whole body in memory for as long as a slice of it lives.
      tags.set(key, [...known, Buffer.from(text).toString()]);
      room -= 1;
    }
  }
}

/**
 * Returns a value's text, or "" for an object, so that a path that stops early cannot leak part of a body.
 * @param {unknown} value
 */
function textOf(value) {
  return ["string", "number", "bigint", "boolean"].includes(typeof value) ? storable(String(value)) : "";
}

/** @param {unknown} value */
function urlDecoded(value) {
  return typeof value === "string" ? unescape(value.replaceAll("+", " ")) : value;
}

/**
 * @param {unknown} attributes
 * @param {string} name
 */
function snsAttributeValue(attributes, name) {
  const field = (/** @type {string} */ key) => valuesAt(attributes, [name, key])[0];
  return field("Type") === "Binary" ? undefined : field("Value");
}

module.exports = { Tagger, parseTagRule };
