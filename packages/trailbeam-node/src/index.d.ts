/** Each setting overrides the environment variable that is named beside it. */
export interface Options {
  /** TRAILBEAM_ENDPOINT: the server's base URL. */
  endpoint?: string | URL | undefined;
  /** TRAILBEAM_TOKEN: an ingest token. */
  token?: string | undefined;
  /** TRAILBEAM_HASH_KEY: the secret for hashing, the same in every process on a queue. */
  hashKey?: string | undefined;
  /** TRAILBEAM_QUEUES: name patterns to record, or with `!` to leave out. */
  queues?: string | Iterable<string> | undefined;
  /** TRAILBEAM_TAGS: such as `{ order_id: "body.order.id" }`. */
  tags?: string | Readonly<Record<string, string>> | undefined;
  /** TRAILBEAM_BUFFER_MB: the most memory that waiting records may take. */
  bufferMb?: number | undefined;
  /** TRAILBEAM_FLUSH_ON_SIGTERM: on SIGTERM, deliver what is pending before the process ends. */
  flushOnSigterm?: boolean | undefined;
  /** TRAILBEAM_DISABLED */
  disabled?: boolean | undefined;
  /** OTEL_SERVICE_NAME */
  serviceName?: string | undefined;
  /** OTEL_RESOURCE_ATTRIBUTES */
  resourceAttributes?: string | Readonly<Record<string, string>> | undefined;
  /** The class, or any one client, of each further copy of the AWS SDK's SQS, SNS or EventBridge client. */
  clients?: SqsCopy | readonly SqsCopy[] | undefined;
}

export type SqsCopy = SqsClient | (abstract new (...args: never) => SqsClient);

export interface SqsClient {
  send: (...args: never) => unknown;
  middlewareStack: object;
}

/** A message from ReceiveMessage, or a record of a Lambda event. */
export type Message =
  | { MessageId?: string | undefined; ReceiptHandle?: string | undefined }
  | { messageId: string; receiptHandle: string; eventSourceARN?: string };

export type TagValue = string | number | bigint | boolean | null | undefined;

/**
 * Starts recording the calls of every SQS, SNS and EventBridge client, old and new, in this thread.
 * A further call changes only the settings that it names. A wrong setting is logged, never thrown.
 */
export function instrument(options?: Options): void;

/** Stops recording at once, and delivers what is pending, as at exit. Never rejects. */
export function uninstrument(): Promise<void>;

/** Waits until the server has all that was recorded. False if time ran out or records were dropped. */
export function flush(timeoutMs?: number): Promise<boolean>;

/**
 * Runs `work`, and records when it began and how it ended. Its result or error passes through.
 * Give `queue`, a URL or ARN, if another process or thread received the message.
 */
export function handling<M extends Message, Result>(
  message: M,
  work: (message: M) => Result,
  options?: { queue?: string | undefined },
): Result extends PromiseLike<infer Value> ? Promise<Value> : Result;

/** Adds business keys to the message being handled. */
export function tag(tags: Readonly<Record<string, TagValue | readonly TagValue[]>>): void;

/**
 * Records a receive and an outcome for each SQS record that a Lambda handler gets, and turns recording on.
 * Pass `reportBatchItemFailures: false` if the event source mapping lacks that setting.
 */
export function wrapHandler<Handler extends (...args: never) => unknown>(
  handler: Handler,
  options?: { reportBatchItemFailures?: boolean | undefined },
): Handler;
