"""The way through every tab that a user takes in an incident: in Firefox, and on a telephone's screen."""

import contextlib
import json

import pytest

from support.page import SPEEDSCOPE_PROBES, drive, serving_the_page
from support.processes import wait_until


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public)


@pytest.fixture
def vm(daemon, start_stand_in):
    pid = start_stand_in("--nap", "5", "--image", f"/srv/{daemon.port}.image").pid
    wait_until(lambda: daemon.wait_for_vm(pid)["samples"]["taken"] > 50, "samples")
    return daemon.wait_for_vm(pid)


def test_the_main_path_in_firefox(daemon, vm, tmp_path):
    def saved_frames():
        for file in tmp_path.glob("*.json"):
            with contextlib.suppress(json.JSONDecodeError):
                return [each["name"] for each in json.loads(file.read_text())["shared"]["frames"]]

    drive(daemon, "", """
        assert.match(await page.evaluate(() => navigator.userAgent), /Firefox/);
        await page.locator("a.run", { hasText: `pid ${args.pid}` }).click();
        await page.getByText(`pid ${args.pid} ·`).waitFor();
        await frame("StandIn>>checksum").waitFor();
        const box = await page.locator(".bands").boundingBox();
        await page.mouse.move(box.x + box.width * 0.3, box.y + 30);
        await page.mouse.down();
        await page.mouse.move(box.x + box.width + 5, box.y + 30, { steps: 3 });
        await page.mouse.up();
        assert.match(inUrl("range"), /^\\d+-\\d+$/);
        await settled();
        await frame("StandIn>>work").click();
        assert.ok(inUrl("zoom"));
        await page.getByLabel("Search methods").fill("checksum");
        await frame("StandIn>>checksum").and(page.locator(".match")).waitFor();
        const matched = await page.locator(".matched").textContent();
        await button("Table").click();
        assert.equal(await cells("StandIn>>checksum").nth(2).textContent(), matched);

        await page.getByText("Download", { exact: true }).click();
        await page.getByRole("button", { name: /^speedscope/ }).click();
        assert.ok((await args.savedFrames()).includes("StandIn>>checksum"));
        await button("Open in speedscope").click();
        const viewer = page.frameLocator("iframe");
        await viewer.getByText("Sandwich").click();
        await viewer.getByText("StandIn>>checksum", { exact: true }).waitFor();
        await button("← Back to st-spy").click();

        await tab("Processes");
        await page.getByText("stand-in waiter").click();
        await page.locator(".frames").getByText("StandInSleeper>>await").waitFor();
        await tab("Heap");
        await page.getByText("Counted at").waitFor();
        await tab("Record");
        await page.getByLabel("Record for").fill("1");
        await button("Start recording").click();
        await cells("StandIn>>work").first().waitFor();
        await tab("Live");
        await cells("StandIn>>spin").first().waitFor();

        await args.stop();
        await page.getByText("No answer from the daemon since").waitFor();
        await args.start();
        await page.getByText("No answer from the daemon since").waitFor({ state: "detached" });
    """, browser="firefox", expected=SPEEDSCOPE_PROBES, pid=vm["pid"], downloads=tmp_path,
          savedFrames=lambda: wait_until(saved_frames, "the download"), stop=daemon.stop, start=daemon.start_again)


def test_every_tab_fits_a_telephone(daemon, vm):
    drive(daemon, "show=table", """
        await page.setViewportSize({ width: 390, height: 844 });
        const run = page.locator("a.run", { hasText: `pid ${args.pid}` });
        await page.getByRole("button", { name: /^Choose a VM/ }).click();
        await run.click();
        await run.waitFor({ state: "hidden" });
        assert.ok((await page.getByRole("navigation", { name: "Views" }).boundingBox()).y < 200);

        const beyondTheEdge = () => page.evaluate(() =>
            [...document.querySelectorAll("a, button, input, select, td, th")]
            .filter((element) => element.getBoundingClientRect().right > document.documentElement.clientWidth)
            .map((element) => element.textContent));
        const steps = [
            () => cells("StandIn>>work").first().waitFor(),
            () => page.getByText("Download", { exact: true }).click(),
            () => tab("Live").then(() => cells("StandIn>>spin").first().waitFor()),
            () => button("Processes").click(),
            () => tab("Processes").then(() => page.locator(".process").first().waitFor()),
            () => tab("Heap").then(() => page.getByText("Counted at").waitFor()),
            () => tab("Record").then(() => button("Start recording").waitFor()),
        ];
        for (const step of steps) {
            await step();
            assert.deepEqual(await beyondTheEdge(), [], `${step}`);
        }
    """, pid=vm["pid"])
