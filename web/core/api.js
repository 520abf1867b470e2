// The daemon's HTTP API, as docs/api.md describes it.
import { now } from "./time.js";

/**
 * @typedef {Record<string, string | number>} Query
 * @typedef {{taken: number, lost: number, incomplete: number, truncated: number}} Counts
 * @typedef {{id: string, pid: number, user: string, image: string, vm_version: string, status: string, reason: string,
 *     vm_family: string, dialect: string, stand_in: boolean, executable: string, command_line: string,
 *     container: string, labels: Record<string, string>, started: number, ended: number | null,
 *     is_end_unknown?: boolean}} Vm
 * @typedef {{version: string, host: string, uid: number, started: number, time: number, rate: number, formats: string[],
 *     history: {state: string, message: string, oldest: number | null},
 *     health: {problems: {part: string, message: string}[]},
 *     unexamined: {count: number, processes: {pid: number, reason: string}[]},
 *     limits: {rate: number, seconds: number}}} Status
 * @typedef {{from: number, to: number, unobserved: number, mode: string, rate: number, samples: Counts, notes?: string[],
 *     frames: {name: string, kind: string}[], nodes: [parent: number, frame: number, own: number][]}} CallTree
 */

export class ApiError extends Error {
    /** @param {number} status 0 where no reply came @param {string} message */
    constructor(status, message) {
        super(message);
        this.status = status;
    }
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof ApiError && error.status === status;

/** Whether asking again later may succeed. @param {unknown} error */
export const isPassing = (error) => error instanceof ApiError && (error.status === 0 || error.status === 429 || error.status >= 500);

/** More than a busy daemon lets a query wait for its turn and then run. */
const SILENCE_LIMIT_SECONDS = 90;
const RETRY_MS = 1000;

let acceptedToken = "";

/** When a request last succeeded. */
export let lastAnswered = 0;

/** @param {string} token */
export const useToken = (token) => void (acceptedToken = token);

/** The requests under way, each with the time at which it began or last got bytes. @type {Map<AbortController, number>} */
const pending = new Map();

/** Frees the browser's few connections from requests that have heard nothing for that long. @param {number} seconds */
export function giveUpSilentRequests(seconds) {
    for (const [controller, heard] of pending) if (performance.now() - heard >= seconds * 1000) controller.abort();
}

const unreachable = () =>
    new ApiError(0, "the daemon does not answer; check that st-spyd runs, and any tunnel that leads to it");

/**
 * Reads the whole reply, since a daemon can stop in the middle of one.
 * @param {string} url
 * @param {RequestInit} options
 * @param {number} silence in seconds, after which it gives up
 */
async function fetchWhole(url, options, silence) {
    const controller = new AbortController();
    const abort = () => controller.abort();
    let timer = 0;
    const hear = () => {
        pending.set(controller, performance.now());
        clearTimeout(timer);
        timer = setTimeout(abort, silence * 1000);
    };
    options.signal?.throwIfAborted();
    options.signal?.addEventListener("abort", abort);
    try {
        hear();
        const reply = await fetch(url, { ...options, signal: controller.signal });
        const reader = reply.body?.getReader();
        const chunks = [];
        for (let part; (part = await reader?.read())?.value; hear()) chunks.push(part.value);
        return new Response(chunks.length ? new Blob(chunks) : null, reply);
    } catch {
        options.signal?.throwIfAborted();
        throw unreachable();
    } finally {
        clearTimeout(timer);
        pending.delete(controller);
        options.signal?.removeEventListener("abort", abort);
    }
}

/**
 * @param {string} path below /api/v1/
 * @param {Query} query
 * @param {RequestInit & {token?: string, silence?: number}} options
 */
export async function request(path, query = {}, { token = acceptedToken, silence = SILENCE_LIMIT_SECONDS, ...options } = {}) {
    const parameters = new URLSearchParams(
        Object.entries(query).flatMap(([key, value]) => (value === "" ? [] : [[key, `${value}`]])),
    );
    const headers = { Authorization: `Bearer ${encodeURI(token)}` };
    const reply = await fetchWhole(`api/v1/${path}?${parameters}`, { ...options, headers, cache: "no-store" }, silence);
    if (reply.ok) {
        lastAnswered = now();
        return reply;
    }
    const body = await reply.json().catch(() => null);
    // The daemon explains its errors. These come from a proxy that cannot reach it.
    if (!body?.error && reply.status >= 502) throw unreachable();
    throw new ApiError(reply.status, body?.error ?? `the reply was ${reply.status} ${reply.statusText}; try again`);
}

/** @param {Parameters<typeof request>} args @returns {Promise<any>} */
export async function requestJson(...args) {
    return (await request(...args)).json().catch(() => {
        throw new ApiError(502, "the reply is cut short, or not from st-spyd; check any proxy in between");
    });
}

/** @param {number} ms @param {AbortSignal} [signal] */
export async function pause(ms, signal) {
    await new Promise((resolve) => setTimeout(resolve, ms));
    signal?.throwIfAborted();
}

/**
 * Asks until the daemon answers at all. The banner meanwhile says that it does not.
 * @template Reply
 * @param {() => Promise<Reply>} ask must be harmless to repeat
 * @param {AbortSignal} signal
 */
export async function patiently(ask, signal) {
    for (;;) {
        try {
            return await ask();
        } catch (error) {
            if (!hasStatus(error, 0)) throw error;
        }
        await pause(RETRY_MS, signal);
    }
}

const LONGEST_REST_POLLS = 8;

/**
 * Runs one task at a time, and each only once, so that a late reply never replaces a newer one. A task that failed for
 * a reason that may pass runs again once the daemon has answered the page's poll; if it keeps failing, less often.
 */
export class Loader {
    /** How many polls the daemon has answered. */
    static answers = 0;
    key = "";
    busy = false;
    controller = new AbortController();
    failures = 0;
    retryAt = Infinity;

    /**
     * @param {unknown} inputs The task is skipped if these are as they were.
     * @param {(signal: AbortSignal) => Promise<void>} task
     * @param {(error: unknown) => void} failed
     */
    async run(inputs, task, failed) {
        const key = JSON.stringify(inputs);
        if (key === this.key && Loader.answers < this.retryAt) return;
        const failures = key === this.key ? this.failures : 0;
        this.cancel();
        this.key = key;
        this.busy = true;
        const { signal } = (this.controller = new AbortController());
        try {
            await task(signal);
        } catch (error) {
            if (signal.aborted) return;
            this.failures = hasStatus(error, 0) ? 0 : failures + 1;
            // A poll is answered only under a token that works, so that cures a 401 too.
            if (isPassing(error) || hasStatus(error, 401))
                this.retryAt = Loader.answers + Math.max(1, Math.min(this.failures, LONGEST_REST_POLLS));
            failed(error);
        }
        if (!signal.aborted) this.busy = false;
    }

    cancel() {
        this.controller.abort();
        this.key = "";
        this.busy = false;
        this.retryAt = Infinity;
    }
}
