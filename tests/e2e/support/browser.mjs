// The other half of browser.py: reads a job from standard input and prints the script's result as JSON.
import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { chromium } from "playwright-core";

const AsyncFunction = (async () => {}).constructor;
const job = await json(process.stdin);
const browser = await chromium.launch({ executablePath: job.chromium, args: ["--disable-gpu", "--disable-quic"] });
try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    const problems = [];
    page.on("pageerror", (error) => problems.push(`uncaught in the page: ${error.stack ?? error}`));
    await page.route(
        (url) => url.protocol.startsWith("http") && !["127.0.0.1", "localhost"].includes(url.hostname),
        (route) => {
            problems.push(`the page asked for ${route.request().url()}`);
            return route.abort();
        },
    );
    await page.goto(job.url);
    const result = await AsyncFunction("page", "assert", "args", job.script)(page, assert, job.args);
    assert.deepEqual(problems, []);
    process.stdout.write(JSON.stringify(result ?? null));
} finally {
    await browser.close();
}
