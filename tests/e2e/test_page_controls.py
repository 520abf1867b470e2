"""The page's controls and links say what it shows."""

import pytest

from support.page import drive, serving_the_page
from support.processes import wait_until


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public)


@pytest.fixture
def vm(daemon, start_stand_in):
    pid = start_stand_in("--nap", "5").pid
    wait_until(lambda: daemon.wait_for_vm(pid)["samples"]["taken"] > 20, "samples")
    return daemon.wait_for_vm(pid)


def test_a_link_keeps_the_sort_order_and_zero_means_no(daemon, vm):
    drive(daemon, f"vm={vm['id']}&inverted=0&smalltalk=false&viewer=0&counters=1", """
        await frame("StandIn>>work").waitFor();
        const pressed = (name) => button(name).getAttribute("aria-pressed");
        assert.deepEqual(await Promise.all(["Inverted", "Smalltalk only", "Counters"].map(pressed)),
            ["false", "false", "true"]);
        assert.equal(await page.locator("dialog[open]").count(), 0);

        await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
        await button("Table").click();
        const names = () => page.locator("tbody .name").allTextContents();
        const header = page.getByRole("columnheader", { name: "Method" });
        await header.getByRole("button").click();
        const rising = await names();
        assert.deepEqual(rising, [...rising].sort());
        await header.getByRole("button").click();
        assert.deepEqual(await names(), rising.reverse());

        await button("Copy link").click();
        const link = await page.evaluate(() => navigator.clipboard.readText());
        await page.goto("about:blank");
        await page.goto(link);
        assert.equal(await header.getAttribute("aria-sort"), "descending");
        assert.deepEqual(await names(), (await names()).sort().reverse());

        await page.evaluate(() => void (HTMLCanvasElement.prototype.getContext = () => null));
        await button("Open in speedscope").click();
        await page.getByText("speedscope needs WebGL").waitFor();
    """)


def test_the_record_tab_shows_only_a_profile_of_the_mode_that_its_controls_show(daemon, vm):
    drive(daemon, f"vm={vm['id']}&tab=record", """
        const facts = (text) => page.locator(".facts", { hasText: text }).waitFor();
        const noProfile = () => page.locator(".facts").waitFor({ state: "detached" });
        const byProcess = page.getByRole("checkbox", { name: "By Process" });
        await page.getByLabel("Record for").fill("1");
        await page.getByLabel("Hz").fill("499");
        await button("Start recording").click();
        await facts("of CPU");
        const cpu = inUrl("recording");

        await button("Wall time").click();
        await noProfile();
        await button("Start recording").click();
        await facts("of wall time");
        await page.getByLabel("Grouping").selectOption("process");
        assert.equal(await byProcess.isChecked(), false);
        await byProcess.check();
        await noProfile();
        await byProcess.uncheck();
        await facts("of wall time");
        await button("CPU").click();
        await facts("of CPU");

        await page.goto("about:blank");
        await page.goto(`${origin}/#vm=${args.vm}&tab=record&mode=alloc&recording=${cpu}`);
        await facts("of CPU");
        assert.equal(await button("CPU").getAttribute("aria-pressed"), "true");
        assert.equal(await page.getByLabel("Hz").inputValue(), "499");
    """, vm=vm["id"])


def test_the_record_tab_says_that_a_vm_ended_and_keeps_an_error_with_its_target(daemon, start_stand_in):
    image = f"/srv/{daemon.port}.image"
    ending, lasting = (start_stand_in("--nap", "5", "--image", image) for _ in range(2))
    for each in (ending, lasting):
        daemon.wait_for_vm(each.pid)
    drive(daemon, f"pid={lasting.pid}&tab=record", """
        const refuse = (route) => route.fulfill({ status: 422, json: { error: "not sampled" } });
        await page.route(/recordings/, refuse, { times: 1 });
        await button("Start recording").click();
        await page.getByText("The recording did not start. Not sampled.").waitFor();
        await page.locator(`a.image [title="${args.image}"]`).click();
        await page.getByText("The recording did not start").waitFor({ state: "detached" });

        await page.getByLabel("Record for").fill("600");
        await button("Start recording").click();
        await page.getByText(/· [1-9][\\d,]+ samples$/).waitFor();
        await args.kill();
        const note = `(pid ${args.pid}) ended at`;
        await page.getByText(note).waitFor();
        await button("Stop now").click();
        await page.locator(".summary").getByText(note).waitFor();
    """, expected=["422"], image=image, pid=ending.pid, kill=ending.close)
