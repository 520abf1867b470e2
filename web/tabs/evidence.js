// What a tab has read from running VMs. It cannot be read again once a VM has ended, so only the user replaces it.
import { hasStatus, isPassing, Loader } from "../core/api.js";
import { duration } from "../core/format.js";
import { errorState, warning } from "../core/notices.js";
import { moment, now } from "../core/time.js";

/** @typedef {import("../core/api.js").Vm} Vm */

const MOST_VMS = 16;
const NOTABLE_AGE = 60;

/**
 * For an error that the VM's own progress cures, as when it has not loaded its image: the task runs again after the
 * next poll.
 * @param {Loader} loader
 * @param {unknown} error
 */
export function retryWhileRunning(loader, error) {
    if (!isPassing(error) && !hasStatus(error, 400)) loader.retryAt = Loader.answers + 1;
}

/** An error that leaves room for what was read before. @type {typeof errorState} */
export function errorAbove(title, error, retry) {
    const element = errorState(title, error, retry);
    element.classList.add("above");
    return element;
}

/** @template Reading */
export class Evidence {
    loader = new Loader();
    /** By the VM's id, the oldest first. @type {Map<string, Reading>} */
    readings = new Map();
    targetKey = "";
    shownId = "";
    /** The VM that the user has asked to read again. */
    wantedId = "";
    /** The VM whose reading shows. @type {Vm | undefined} */
    vm;
    /** The VM that a new reading would be of. @type {Vm | undefined} */
    source;
    /** Of the last try to read the source. @type {unknown} */
    failure = null;

    /** @param {() => void} changed called when a reading has come or failed */
    constructor(changed) {
        this.changed = changed;
    }

    get reading() {
        return this.vm && this.readings.get(this.vm.id);
    }

    /** Stays with a VM for as long as the target is the same, whichever others start or end. @param {import("../core/target.js").Target} target */
    follow({ query, vms, running }) {
        const targetKey = JSON.stringify(query);
        if (targetKey !== this.targetKey) {
            this.loader.cancel();
            this.targetKey = targetKey;
            this.shownId = this.wantedId = "";
            this.failure = null;
        }
        const only = running.length === 1 ? running[0] : undefined;
        this.vm = vms.find(({ id }) => id === this.shownId) ??
            (running.length ? [only] : [...vms].reverse()).find((vm) => vm && this.readings.has(vm.id));
        this.shownId = this.vm?.id ?? this.shownId;
        const source = this.vm?.ended === null ? this.vm : only;
        if (source?.id !== this.source?.id) [this.wantedId, this.failure] = ["", null];
        this.source = source;
    }

    /**
     * @param {Vm} vm
     * @param {unknown} inputs as for a Loader
     * @param {(path: string, signal: AbortSignal) => Promise<Reading>} ask gets the VM's path in the API
     */
    read(vm, inputs, ask) {
        this.loader.run([vm.id, inputs], async (signal) => {
            const reading = await ask(`vms/${encodeURIComponent(vm.id)}`, signal);
            signal.throwIfAborted();
            this.readings.delete(vm.id);
            this.readings.set(vm.id, reading);
            if (this.readings.size > MOST_VMS) this.readings.delete([...this.readings.keys()][0]);
            [this.shownId, this.wantedId, this.failure] = [vm.id, "", null];
            this.changed();
        }, (error) => {
            this.failure = error;
            if (vm.ended === null) retryWhileRunning(this.loader, error);
            this.changed();
        });
    }

    /** Reads the source if nothing shows yet, or the user has asked. @param {(path: string, signal: AbortSignal) => Promise<Reading>} ask */
    readIfWanted(ask) {
        if (this.source && (!this.vm || this.wantedId)) this.read(this.source, null, ask);
    }

    refresh() {
        this.loader.cancel();
        [this.wantedId, this.failure] = [this.source?.id ?? "", null];
        this.changed();
    }

    /** The source, where it is not the VM that shows. */
    get successor() {
        return this.vm && this.source !== this.vm ? this.source : undefined;
    }

    /** Says that the reading is not of the present, if it is not. @param {string} noun @param {number} time */
    ageNotice(noun, time) {
        const { vm, successor } = this;
        if (!vm) return false;
        const age = now() - time;
        if (vm.ended === null) return age > NOTABLE_AGE && warning(`This ${noun} is from ${moment(time)}, ${duration(age - age % 60)} ago.`);
        const end = vm.is_end_unknown ? "" : `, at ${moment(vm.ended)}`;
        return warning(`This ${noun} is from ${moment(time)}, and the VM (pid ${vm.pid}) has ended${end}.` +
            (successor ? ` Pid ${successor.pid} runs now.` : ""));
    }
}
