// The library that index.html loads as a classic script.
declare const uPlot: typeof import("uplot");
