// A watch of a heap, which goes on in the daemon. It is followed in short requests, and keeps the last growth that came.
import { hasStatus, isPassing, pause, requestJson } from "../core/api.js";
import { duration } from "../core/format.js";
import { sentence } from "../core/notices.js";

/**
 * @typedef {{state: string, seconds: number, elapsed: number, error: string, growth: import("./heap-tables.js").Heap | null}} State
 */

const POLL_MS = 1000;
const LAST_POLL_MS = 200;
const SILENCE_SECONDS = 8;

export class HeapWatch {
    isStopping = false;
    /** Of the last request. @type {unknown} */
    failure = null;

    /** @param {string} path @param {string} name @param {State} state */
    constructor(path, name, state) {
        this.path = path;
        this.name = name;
        this.state = state;
    }

    /**
     * Joins the watch of that name if the daemon has one, as after a reload.
     * @param {string} vmPath
     * @param {string} name
     * @param {string} seconds
     * @param {AbortSignal} signal
     */
    static async start(vmPath, name, seconds, signal) {
        const path = `${vmPath}/heap/watch`;
        return new HeapWatch(path, name, await requestJson(path, { name, growth: seconds }, { signal }));
    }

    get isLost() {
        return !!this.failure && !isPassing(this.failure) && !hasStatus(this.failure, 401);
    }

    get isUnderWay() {
        return this.state.state === "watching" && !this.isLost;
    }

    /** Why nothing newer has come, where the daemon cannot say so itself. */
    get trouble() {
        const { failure, state } = this;
        if (!failure) return "";
        const reach = `${duration(state.elapsed)} of the ${duration(state.seconds)} that were asked for`;
        if (!this.isLost) return `The last answer came after ${reach}. ${sentence(failure)} The page keeps trying.`;
        const cause = hasStatus(failure, 404) ? "The daemon no longer has it: it was restarted, or this page was out of touch for long." : sentence(failure);
        return `The watch was cut short after ${reach}. ${cause}`;
    }

    /** @param {() => void} changed */
    async follow(changed) {
        while (this.isUnderWay) {
            const isNearEnd = !this.failure && (this.isStopping || this.state.seconds - this.state.elapsed < POLL_MS / 1000);
            await pause(isNearEnd ? LAST_POLL_MS : POLL_MS);
            try {
                this.state = await requestJson(this.path, { name: this.name, stop: this.isStopping ? 1 : "" }, { silence: SILENCE_SECONDS });
                this.failure = null;
            } catch (error) {
                this.failure = error;
            }
            changed();
        }
    }
}
