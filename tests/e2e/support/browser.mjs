// The other half of browser.py. The two exchange lines of JSON: a browser, and then for each job
// the job, any calls of the test's functions, and a result. A job that fails ends this program.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { chromium, firefox } from "playwright-core";

const ONLY_LOOPBACK = "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost";
const AsyncFunction = (async () => {}).constructor;
const input = createInterface({ input: process.stdin });
const lines = input[Symbol.asyncIterator]();
const receive = async () => JSON.parse((await lines.next()).value ?? "null");
const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

async function run(job, context) {
    for (const name of job.functions) {
        job.args[name] = (...values) => {
            send({ call: name, values });
            return receive();
        };
    }
    const page = await context.newPage();
    const problems = [];
    page.on("pageerror", (error) => problems.push(`uncaught in the page: ${error.stack ?? error}`));
    context.on("request", (request) => {
        const { protocol, hostname, href } = new URL(request.url());
        if (protocol.startsWith("http") && !["127.0.0.1", "localhost"].includes(hostname)) problems.push(`the page asked for ${href}`);
    });
    await page.goto(job.url);
    const result = await AsyncFunction("page", "assert", "args", job.script)(page, assert, job.args);
    assert.deepEqual(problems, []);
    return result ?? null;
}

const { name, ...options } = await receive();
// This channel speaks WebDriver BiDi, and so needs no patched Firefox.
const browser = await (name === "firefox" ? firefox.launch({ ...options, channel: "moz-firefox", headless: false })
    : chromium.launch({ ...options, args: ["--disable-gpu", "--disable-quic", `--host-resolver-rules=${ONLY_LOOPBACK}`] }));
try {
    for (let job; (job = await receive());) {
        // A context shares no storage, cache or connection with another.
        const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
        const result = await run(job, context);
        await context.close();
        send({ result });
    }
} finally {
    input.close();
    await browser.close();
}
