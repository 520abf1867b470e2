// The libraries that index.html loads as classic scripts.
declare const uPlot: typeof import("uplot");
declare const d3: { select(element: Element): any; timerFlush(): void };
declare const flamegraph: { default(): any };
