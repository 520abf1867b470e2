// The daemon's HTTP API, as docs/api.md describes it.
import { load, store } from "./storage.js";

/**
 * @typedef {Record<string, string | number>} Query
 * @typedef {{taken: number, lost: number, incomplete: number, truncated: number}} Counts
 * @typedef {{id: string, pid: number, user: string, image: string, vm_version: string, status: string, reason: string,
 *     vm_family: string, dialect: string, stand_in: boolean, executable: string, command_line: string,
 *     container: string, labels: Record<string, string>, started: number, ended: number | null}} Vm
 * @typedef {{version: string, host: string, time: number, rate: number, formats: string[],
 *     history: {state: string, message: string, oldest: number | null},
 *     health: {problems: {part: string, message: string}[]},
 *     unexamined: {count: number, processes: {pid: number, reason: string}[]},
 *     limits: {rate: number, seconds: number}}} Status
 * @typedef {{from: number, to: number, mode: string, rate: number, samples: Counts, notes?: string[],
 *     frames: {name: string, kind: string}[], nodes: [parent: number, frame: number, own: number][]}} CallTree
 * @typedef {{from: number, to: number, step: number, times: number[], cpu: number[], gc: number[],
 *     counters?: Record<string, (number | null)[]>, vms?: {pid: number, image: string, cpu: number[]}[]}} Activity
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

export const getToken = () => load("token");

/** @param {string} token */
export const setToken = (token) => store("token", token);

const unreachable = () =>
    new ApiError(0, "the daemon does not answer; check that st-spyd runs, and any tunnel that leads to it");

/**
 * @param {string} path below /api/v1/
 * @param {Query} query
 * @param {RequestInit} options
 */
export async function request(path, query = {}, options = {}) {
    const parameters = new URLSearchParams(
        Object.entries(query).flatMap(([key, value]) => (value === "" ? [] : [[key, `${value}`]])),
    );
    const headers = { Authorization: `Bearer ${encodeURI(getToken())}` };
    const reply = await fetch(`api/v1/${path}?${parameters}`, { ...options, headers, cache: "no-store" }).catch(() => {
        throw unreachable();
    });
    if (reply.ok) return reply;
    const body = await reply.json().catch(() => null);
    throw new ApiError(reply.status, body?.error ?? `the reply was ${reply.status} ${reply.statusText}; try again`);
}

/** @param {Parameters<typeof request>} args @returns {Promise<any>} */
export async function requestJson(...args) {
    return (await request(...args)).json();
}

/**
 * Server-sent events. EventSource cannot send the token.
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* events(path, query, signal) {
    const reply = await request(path, query, { signal });
    const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    while (reader) {
        const { done, value } = await reader.read().catch(() => Promise.reject(unreachable()));
        if (done) return;
        const lines = (rest + value).split("\n");
        rest = lines.pop() ?? "";
        for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
    }
}

/** Runs one task at a time, and each only once, so that a late reply never replaces a newer one. */
export class Loader {
    key = "";
    busy = false;
    controller = new AbortController();

    /**
     * @param {unknown} inputs The task is skipped if these are as they were.
     * @param {(signal: AbortSignal) => Promise<void>} task
     * @param {(error: unknown) => void} failed
     */
    async run(inputs, task, failed) {
        const key = JSON.stringify(inputs);
        if (key === this.key) return;
        this.cancel();
        this.key = key;
        this.busy = true;
        const { signal } = (this.controller = new AbortController());
        try {
            await task(signal);
        } catch (error) {
            if (!signal.aborted) failed(error);
        }
        if (!signal.aborted) this.busy = false;
    }

    cancel() {
        this.controller.abort();
        this.key = "";
        this.busy = false;
    }
}
