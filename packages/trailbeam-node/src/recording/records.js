"use strict";
// The types of the records that wait in the buffer until they are encoded as spans.

/** @import { Queue } from "../sqs/queues.js" */
/** @import { Parent } from "./otel-context.js" */
/** @import { Interval } from "./process.js" */
/** @import { Tags } from "./tags.js" */

/** @typedef {Record<string, string | number | bigint | boolean | undefined>} SpanAttributes */

/** @typedef {{ attributes: SpanAttributes, tags?: Tags | undefined }} Entry one message's part of a record */

/**
 * One call or outcome. It becomes one span for each entry.
 * @typedef {object} MessageRecord
 * @property {"send" | "publish" | "receive" | "delete" | "change_visibility" | "handling" | "outcome"} kind
 * @property {string} operation
 * @property {Queue} queue of a publish, its topic or bus
 * @property {Interval} interval
 * @property {Parent | undefined} parent
 * @property {SpanAttributes} attributes those that all of its spans have
 * @property {Entry[]} entries
 * @property {boolean} [withdrawn] set on a `handling` record that a later record replaces
 */

/**
 * A record about a queue or the process, such as its polls or a loss.
 * @typedef {object} StatusRecord
 * @property {"polls" | "purge" | "redrive" | "loss"} kind
 * @property {Queue | undefined} queue
 * @property {{ startMs: number, endMs: number }} interval
 * @property {SpanAttributes} attributes
 */

module.exports = {};
