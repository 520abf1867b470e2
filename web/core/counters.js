// The VM's own counters, as the timeline and the live table show them.
import { bytes, rate } from "./format.js";

/** @typedef {{field: string, title: string, colour: string, hint: string}} Counter `field` is its name in the API */

/** Those of one group share a scale. @type {{format: (value: number) => string, series: Counter[]}[]} */
export const COUNTER_GROUPS = [
    { format: bytes, series: [
        { field: "resident", title: "Resident", colour: "muted", hint: "The memory of the whole process that is in RAM" },
        { field: "heap_size", title: "Heap size", colour: "less", hint: "What the VM has reserved for objects" },
        { field: "heap_used", title: "Heap used", colour: "good", hint: "Objects, with garbage that has not been collected yet" },
    ] },
    { format: (value) => `${bytes(value)}/s`, series: [
        { field: "allocated", title: "Allocation", colour: "good", hint: "The bytes of new objects" },
    ] },
    ...[
        { field: "scavenges", title: "Scavenges", colour: "gc", hint: "Collections of young objects" },
        { field: "full_collections", title: "Full collections", colour: "gc", hint: "Collections of the whole heap" },
        { field: "code_compactions", title: "Code compactions", colour: "less", hint: "The JIT’s code zone was full" },
        { field: "process_switches", title: "Process switches", colour: "cpu", hint: "From one Smalltalk Process to another" },
    ].map((counter) => ({ format: rate, series: [counter] })),
];
