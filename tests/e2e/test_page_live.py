"""The Live tab: many at once, through outages and a VM's end, and the ways from its rows."""

import uuid

import pytest

from support.page import drive, serving_the_page
from support.processes import threads_named, wait_until
from test_top import UNNAMED

NO_ANSWER = [r"net::ERR_", r"status of 404"]

LIVE = """
    const hot = "StandIn>>spin";
    const notLive = page.getByText(/^Not live: this table is from \\d\\d:\\d\\d:\\d\\d/);
    const isLive = () => page.locator(".live-table:not(.old) tbody tr").first().waitFor();
"""


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public)


def recording_count(daemon):
    return daemon.http.get("/api/v1/status").ok().json()["recordings"]


def test_seven_tabs_share_one_table_and_hidden_ones_cost_nothing(daemon, start_stand_in):
    vm = start_stand_in("--nap", 2)
    daemon.wait_for_vm(vm.pid)
    token = daemon.http.post("/api/v1/tokens", read_only=1).ok().json()["token"]
    drive(daemon, f"pid={vm.pid}&tab=live", LIVE + """
        await isLive();
        const tabs = [page];
        while (tabs.length < 7) {
            const next = await page.context().newPage();
            await next.goto(`${origin}/#pid=${args.pid}&tab=live&token=${args.token}`);
            tabs.push(next);
        }
        await page.reload();
        for (const each of tabs) await each.getByText(hot, { exact: true }).waitFor();
        assert.equal(await page.evaluate(async () => (await fetch("healthz")).status), 200);
        assert.equal(await args.count(), 1);

        const setHidden = (each, value) => each.evaluate((value) => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }, value);
        for (const each of tabs) await setHidden(each, true);
        await args.waitForNone();
        await notLive.waitFor();
        await setHidden(page, false);
        await isLive();
    """, pid=vm.pid, token=token, count=lambda: recording_count(daemon),
          waitForNone=lambda: wait_until(lambda: not recording_count(daemon), "the table to expire"))


def test_the_last_table_stays_marked_as_old_until_there_is_a_new_one(daemon, start_stand_in):
    image = f"Shop-{uuid.uuid4().hex[:8]}.image"
    first = start_stand_in("--image", f"/srv/{image}", "--nap", 2)
    daemon.wait_for_vm(first.pid)
    drive(daemon, f"image={image}&tab=live", LIVE + """
        const context = page.context();
        const outages = [
            [() => button("Pause").click(), () => button("Pause").click()],
            [() => context.setOffline(true), () => context.setOffline(false)],
            [args.freeze, args.thaw],
            [args.stop, args.startAgain],
        ];
        await isLive();
        for (const [begin, end] of outages) {
            await cells(hot).first().waitFor();
            await begin();
            await notLive.waitFor();
            assert.equal(await cells(hot).count(), 3);
            await end();
            await isLive();
            assert.equal(await notLive.count(), 0);
        }
        await cells(hot).first().waitFor();
        await args.kill();
        await notLive.filter({ hasText: "Nothing is running here any more" }).waitFor();
        assert.equal(await cells(hot).count(), 3);
        await args.restartVm();
        await isLive();
        await cells("Next>>spin").first().waitFor();
    """, NO_ANSWER, freeze=daemon.freeze, thaw=daemon.thaw, stop=daemon.stop, startAgain=daemon.start_again,
          kill=first.close, restartVm=lambda: start_stand_in("--image", f"/srv/{image}", "--class", "Next").pid)


def test_rows_lead_on_and_wall_time_has_the_waiting_processes(daemon, start_stand_in):
    label = f"app={uuid.uuid4().hex}"
    vm, ending = (start_stand_in("--nap", 2, env={"ST_SPY_LABELS": label}) for _ in range(2))
    vm_id = daemon.wait_for_vm(vm.pid)["id"]
    daemon.wait_for_vm(ending.pid)
    drive(daemon, f"label={label}&tab=live&range=1000000000-1000000060&search=spin", LIVE + """
        const link = (name) => page.locator("tbody").getByRole("link", { name, exact: true });
        // The mouse stays down while new tables come.
        await link(hot).hover();
        await page.mouse.down();
        for (let i = 0; i < 2; i++) await page.waitForResponse(/api.v1.top/);
        await page.mouse.up();
        await page.waitForURL(/callers=/);
        assert.deepEqual(["tab", "last", "range", "search", "callers"].map(inUrl), [null, "60", null, null, hot]);
        await frame("StandIn>>evaluate").waitFor();

        await tab("Live");
        await isLive();
        await args.kill();
        await page.getByText(`(pid ${args.ending}) ended at`).waitFor();
        await button("VMs").click();
        await cells(`${args.pid}`).getByRole("link").click();
        await page.waitForURL((url) => url.hash.includes(`vm=${args.id}`));
        await button("Classes").click();
        await link("StandInHelper").click();
        await link("StandInHelper>>help").waitFor();
        assert.equal(await link(hot).count(), 0);
        await page.getByLabel("Filter rows").fill("");

        await button("Wall time").click();
        await page.getByText("Wall time, summed over threads").waitFor();
        assert.equal(await args.readers(), 0);
        assert.match(await link(hot).getAttribute("href"), /tab=record.*callers=/);
        await button("Processes").click();
        await cells("stand-in waiter").getByText("waiting", { exact: true }).waitFor();
        await link("stand-in waiter").click();
        await page.locator(".process .frames").getByText("StandInSleeper>>await").waitFor();
        await page.goBack();
        await Promise.all([page.waitForResponse(/dump/), link("stand-in waiter").click()]);
    """, id=vm_id, pid=vm.pid, ending=ending.pid, kill=ending.close,
          readers=lambda: len(threads_named(daemon.pid, "st-spy-procs")))


def test_without_history_a_method_leads_to_a_recording_and_the_table_outlives_its_vm(start_daemon, public,
                                                                                     start_stand_in):
    daemon = serving_the_page(start_daemon, public, "--no-history")
    vm = start_stand_in("--nap", 2)
    daemon.wait_for_vm(vm.pid)
    drive(daemon, f"pid={vm.pid}&tab=live", LIVE + """
        await page.getByRole("link", { name: hot }).click();
        await button("Start recording").waitFor();
        assert.deepEqual(["tab", "callers"].map(inUrl), ["record", hot]);
        await tab("Live");
        await isLive();
        await args.kill();
        await notLive.filter({ hasText: "Nothing is running here any more" }).waitFor();
        await poll();
        await page.waitForResponse(/api.v1.vms/);
        await button("Classes").click();
        await cells("StandIn").first().waitFor();
        await notLive.waitFor();
    """, NO_ANSWER, kill=vm.close)


def test_processes_with_no_name_have_one_label_in_live_and_in_the_dump(daemon, any_real_vm, script_command, spawn):
    vm = spawn(script_command(any_real_vm, UNNAMED)).wait_for("ready")
    daemon.wait_for_vm(vm.pid)
    drive(daemon, f"pid={vm.pid}&tab=live&rows=processes&mode=wall", """
        const label = (priority, method) => `Process (priority ${priority}) from [] in Object>>${method}`;
        for (const method of ["spinA", "spinB"]) await cells(label(30, method)).first().waitFor();
        await cells(label(45, "sleepOn:")).getByText("3 or more alike").waitFor();
        await page.getByRole("link", { name: label(45, "sleepOn:"), exact: true }).click();
        for (const each of [1, 2, 3]) await page.getByText(`${label(45, "sleepOn:")}, ${each} of 3 alike`).waitFor();
    """)
