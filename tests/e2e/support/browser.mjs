// The other half of browser.py. The two exchange lines of JSON: a job, any calls of the test's functions, and a result.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { chromium, firefox } from "playwright-core";

const ONLY_LOOPBACK = "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost";
const AsyncFunction = (async () => {}).constructor;
const input = createInterface({ input: process.stdin });
const lines = input[Symbol.asyncIterator]();
const receive = async () => JSON.parse((await lines.next()).value);
const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

const job = await receive();
for (const name of job.functions) {
    job.args[name] = (...values) => {
        send({ call: name, values });
        return receive();
    };
}
const options = { executablePath: job.executable, downloadsPath: job.args.downloads };
// This channel speaks WebDriver BiDi, and so needs no patched Firefox.
const browser = await (job.browser === "firefox" ? firefox.launch({ ...options, channel: "moz-firefox", headless: false })
    : chromium.launch({ ...options, args: ["--disable-gpu", "--disable-quic", `--host-resolver-rules=${ONLY_LOOPBACK}`] }));
try {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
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
    send({ result: result ?? null });
} finally {
    input.close();
    await browser.close();
}
