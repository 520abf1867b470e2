"""What the Processes and Heap tabs have read stays, whatever becomes of the VM, the daemon or the network."""

import pytest

from support.evidence import DEADLOCK, kill
from support.page import drive, serving_the_page

OUTAGE = ["net::ERR_", "404", "409"]

HELPERS = """
    const seen = async (text) => {
        const timer = setInterval(() => poll().catch(() => {}), 200);
        await page.getByText(text).first().waitFor().finally(() => clearInterval(timer));
    };
    const saved = async () => {
        const [download] = await Promise.all([page.waitForEvent("download"), button("Save as file").click()]);
        return Buffer.concat(await (await download.createReadStream()).toArray()).toString();
    };
    const open = (view) => page.goto(`${origin}/#${view}`);
"""


def restart(daemon):
    daemon.stop()
    daemon.start_again()


def test_without_history_a_dump_and_a_census_stay(start_daemon, public, start_stand_in):
    daemon = serving_the_page(start_daemon, public, "--no-history")
    image = f"/{public.new_folder().name}.image"
    first = start_stand_in("--nap", 10, "--image", image, "--class", "First")
    other = start_stand_in("--nap", 10, "--class", "Other")
    vms = [daemon.wait_for_vm(each.pid)["id"] for each in (first, other)]

    def run_again():
        return daemon.wait_for_vm(start_stand_in("--nap", 10, "--image", image, "--class", "Second").pid)["pid"]

    drive(daemon, f"vm={vms[0]}&tab=processes&at=1700000000", HELPERS + """
        await seen("There is no dump from");
        assert.equal(await page.locator(".process").count(), 0);
        await button("Show the Processes now").click();
        await seen("--no-history, and keeps no dumps. To keep this one");
        await open(`image=${args.image}&tab=processes`);
        const dump = await saved();
        assert.match(dump, new RegExp(`^${args.image} .pid ${args.pid}. at [^]*First>>work`));
        await tab("Heap");
        await seen("--no-history, and keeps no counts");
        const census = await saved();
        assert.match(census, /^240\\t5\\tStandInProcess$/m);
        const bothStay = async (mark) => {
            for (const [name, text] of [["Heap", census], ["Processes", dump]]) {
                await tab(name);
                await seen(mark);
                assert.equal(await saved(), text);
            }
        };

        await page.route(/(dump|heap)\\?/, (route) => route.abort());
        await button("Count again").click();
        await tab("Processes");
        await button("Refresh").click();
        await bothStay("a new one failed");
        await args.stop();
        await bothStay("No answer from the daemon");
        await args.kill_and_start();
        const ended = new RegExp(`is from \\\\d\\\\d:\\\\d\\\\d:\\\\d\\\\d, and the VM .pid ${args.pid}. has ended`);
        await bothStay(ended);
        await page.unrouteAll();
        const pid = await args.run_again();
        await bothStay(`Pid ${pid} runs now`);
        assert.equal(await page.getByText("a new one failed").count(), 0);

        await button(`Read pid ${pid}`).click();
        await page.getByText(ended).waitFor({ state: "detached" });
        assert.match(await saved(), /Second>>work/);
        await page.route(/(dump|heap)\\?/, () => {});
        for (const name of ["processes", "heap"]) {
            await open(`vm=${args.vms[1]}&tab=${name}`);
            await seen("The VM keeps running");
            assert.equal(await page.locator(".process, tbody tr").count(), 0);
        }
        await open(`vm=${args.vms[0]}&tab=processes`);
        await bothStay(ended);
    """, expected=OUTAGE, image=image, pid=first.pid, vms=vms, run_again=run_again, stop=daemon.stop,
          kill_and_start=lambda: (first.close(), daemon.start_again()))


def test_a_real_deadlock_stays_on_the_screen_and_in_history(start_daemon, public, spawn, any_real_vm, script_command):
    daemon = serving_the_page(start_daemon, public, "--dump-interval", "1h")
    process = spawn(script_command(any_real_vm, DEADLOCK)).wait_for("ready")
    drive(daemon, f"vm={daemon.wait_for_vm(process.pid)['id']}&tab=processes", HELPERS + """
        const stuck = page.locator(".process", { hasText: "takes a, then b" });
        await stuck.locator("summary").click();
        const dump = await saved();
        await args.kill();
        await seen("has ended");
        await stuck.locator(".frames", { hasText: "Semaphore>>critical:" }).waitFor();
        await page.reload();
        await seen("This is the last dump of this VM");
        assert.equal(await saved(), dump);
    """, expected=OUTAGE, kill=lambda: kill(daemon, process))


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public, "--dump-interval", "off")


def test_a_watch_keeps_its_growth_whatever_cuts_it_short(daemon, start_stand_in):
    process = start_stand_in("--leak", "--nap", 100)
    vm = daemon.wait_for_vm(process.pid)["id"]

    def from_api(name):
        return daemon.http.get(f"/api/v1/vms/{vm}/heap/watch", name=name).ok().json()["growth"]

    token = daemon.http.post("/api/v1/tokens", read_only=1).ok().json()["token"]
    drive(daemon, f"vm={vm}", HELPERS + """
        await open(`token=${args.token}&vm=${args.vm}&tab=heap&growth=3600`);
        const leak = cells("StandInLeak").nth(1);
        const isCut = async (note) => {
            await seen(note);
            const { classes: [row] } = await args.from_api(inUrl("watch"));
            assert.equal(await leak.textContent(), `+${row.instances_grown.toLocaleString("en-US")}`);
            assert.ok(!await button("Stop").isVisible());
        };
        const startOver = async () => {
            await button("Start over").click();
            await button("Stop").waitFor();
            await leak.waitFor();
        };

        await leak.waitFor();
        await page.context().setOffline(true);
        await seen(/The last answer came after .* of the 1 h that were asked for/);
        const early = await leak.textContent();
        await page.context().setOffline(false);
        await leak.filter({ hasNotText: early }).waitFor();
        await button("Stop").click();
        await isCut("The watch was cut short: it was stopped. Its counts cover");

        await startOver();
        await args.restart();
        await seen(/The watch was cut short after .* it was restarted/);
        assert.match(await saved(), /cut short after[^]*StandInLeak/);

        await startOver();
        await args.kill();
        await isCut("The watch was cut short: the VM has ended. Its counts cover");
        await page.reload();
        await isCut("The watch was cut short: the VM has ended. Its counts cover");

        await page.setViewportSize({ width: 390, height: 800 });
        const { x, width } = await cells("StandInLeak").last().boundingBox();
        assert.ok(x >= 0 && x + width <= 390);
    """, expected=OUTAGE, vm=vm, token=token, from_api=from_api, restart=lambda: restart(daemon),
          kill=lambda: kill(daemon, process))


def test_errors_pass_by_themselves_and_six_watches_hang_nothing(daemon, start_stand_in):
    vm = daemon.wait_for_vm(start_stand_in("--nap", 100).pid)["id"]
    drive(daemon, f"vm={vm}&tab=processes&at=1700000000", HELPERS + """
        await seen("History has no dump of this VM");
        await args.dump();
        await seen("This is its first");

        for (const [name, content] of [["Processes", "stand-in waiter"], ["Heap", "StandInProcess"]]) {
            await page.route(/(dump|heap)\\?/, (route) => route.fulfill({ status: 409, json: { error: "no image" } }));
            await tab(name);
            await seen("No image.");
            await page.unrouteAll();
            await seen(content);
        }

        // The browser's six connections serve all its tabs.
        for (let count = 0; count < 6; count++) {
            const [other] = await Promise.all([page.waitForEvent("popup"),
                page.evaluate((vm) => void open(`#vm=${vm}&tab=heap&growth=3600`), args.vm)]);
            await other.getByRole("button", { name: "Stop" }).waitFor();
        }
        await button("Growth").click();
        await button("Stop").waitFor();
    """, expected=OUTAGE, vm=vm, dump=lambda: daemon.http.get(f"/api/v1/vms/{vm}/dump").ok().status)
