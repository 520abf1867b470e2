"""The History tab: gaps, the means of a range, which ranges stay selected, and a daemon that stops."""

import math
import time

import pytest

from support.evidence import kill
from support.page import drive, serving_the_page
from support.processes import let_run, run, wait_until

HELPERS = """
    const reading = (field) => page.locator(`[data-field=${field}] strong`);
    const figures = async () => {
        await page.getByText("Means of the range").waitFor();
        return page.locator(".readings strong").allTextContents();
    };
    const visit = (view) => page.goto(`${origin}/#${view}`);
    const times = () => ["range", "baseline", "window", "at"].map(inUrl);
"""


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public)


def next_second():
    second = math.ceil(time.time())
    time.sleep(second - time.time())
    return second


def busy_range(daemon, process):
    """Whole seconds in which the VM ran, as the page's URL has them."""
    daemon.wait_for_vm(process.pid)
    start = next_second()
    let_run(process.pid, 0.3)
    return f"{start}-{next_second()}"


def test_the_tab_keeps_its_timeline_while_the_daemon_is_away_and_then_draws_the_gap(daemon, start_stand_in):
    process = start_stand_in()
    before = busy_range(daemon, process)
    seen = drive(daemon, f"pid={process.pid}&last=60", HELPERS + """
        await page.locator(".facts").waitFor();
        await reading("cpu").getByText("%").waitFor();
        await args.stop();
        await poll();
        await page.getByText("No answer from the daemon").waitFor();
        const facts = await page.locator(".facts").textContent();
        const beginning = page.locator(".gap[data-reason=before]");
        const place = await beginning.getAttribute("style");
        await page.waitForTimeout(2500);
        assert.equal(await beginning.getAttribute("style"), place);
        assert.ok(await page.getByLabel("CPU timeline").isVisible());
        assert.equal(await page.locator(".facts").textContent(), facts);
        await button("5 min").click();
        await page.getByText("This is the timeline as it was read at").waitFor();
        assert.ok(await page.getByLabel("CPU timeline").isVisible());

        await args.start();
        const gap = page.locator(".gap[data-reason=off]");
        await gap.waitFor();
        await page.locator(".gap-legend").getByText("Daemon not running", { exact: true }).waitFor();
        assert.equal(await page.locator(".timeline-problem").textContent(), "");
        await page.locator(".facts").waitFor();
        const [box, counters] = await Promise.all([gap, page.locator(".counters")].map((each) => each.boundingBox()));
        assert.ok(box.y + box.height >= counters.y + counters.height - 1);
        await page.mouse.move(box.x + box.width / 2, box.y + 40);
        await page.locator(".when .legend").getByText("Daemon not running").waitFor();
        assert.deepEqual(new Set(await page.locator(".readings strong").allTextContents()), new Set(["–"]));
        await page.mouse.move(0, 0);

        const { across, inside } = await args.ranges();
        await visit(`pid=${args.pid}&last=60&range=${across}`);
        await page.locator(".summary .warning", { hasText: "was not running" }).waitFor();
        const near = await figures();
        const shown = await page.locator(".facts").textContent();
        const read = page.waitForResponse(/timeline.*points=900/);
        await button("24 h").click();
        await read;
        await page.locator(".gap-legend [data-reason=before]", { hasText: "23 h" }).waitFor();
        assert.deepEqual(await figures(), near);

        await visit(`pid=${args.pid}&last=60&range=${inside}`);
        const state = page.locator(".state", { hasText: "was not running" });
        assert.doesNotMatch(await state.textContent(), /idle/);
        return { cpu: near[0], resident: near[2], shown };
    """, expected=["ERR_CONNECTION", "ERR_EMPTY"], pid=process.pid, stop=daemon.stop, start=daemon.start_again,
                 ranges=lambda: ranges_around_the_gap(daemon, process, before))
    in_profile = float(seen["shown"].split(" of CPU, ")[1].split("%")[0])
    assert float(seen["cpu"].rstrip("%")) == pytest.approx(in_profile, abs=0.11)
    assert " observed" in seen["shown"] and seen["resident"].endswith("iB")


def ranges_around_the_gap(daemon, process, before):
    gaps = daemon.http.get("/api/v1/timeline", pid=process.pid, last=300).ok().json()["gaps"]
    (gap,) = (gap for gap in gaps if gap["reason"] == "off")
    return {"across": f"{before.split('-')[0]}-{next_second()}",
            "inside": f"{math.ceil(gap['from'])}-{math.floor(gap['to'])}"}


def test_a_range_stays_selected_only_while_it_applies(daemon, start_stand_in):
    lasting, early = start_stand_in("--image", "/srv/Lasting.image"), start_stand_in("--image", "/srv/Early.image")
    early_id, lasting_id = (daemon.wait_for_vm(each.pid)["id"] for each in (early, lasting))
    first = busy_range(daemon, early)
    early.close()
    wait_until(lambda: early_id not in [vm["id"] for vm in daemon.vms()], "the VM to end")
    # The kernel rounds a process's start down, which could put it within the first range.
    next_second()
    late = start_stand_in("--image", "/srv/Late.image")
    second = busy_range(daemon, late)
    late_id = daemon.wait_for_vm(late.pid)["id"]
    drive(daemon, f"vm={early_id}&range={first}&window={first}", HELPERS + """
        const { first, second } = args;
        const choose = async (id) => {
            const link = page.locator(`.sidebar a[href*="vm=${id}"]`);
            await link.click();
            await link.and(page.locator("[aria-current]")).waitFor();
        };
        const open = async (view) => {
            await visit(view);
            await page.evaluate(() => new Promise(requestAnimationFrame));
        };
        const timeline = page.getByLabel("CPU timeline");
        await reading("cpu").getByText("%").waitFor();
        const held = [];
        await page.route(/timeline.*points=900/, (route) => held.push(route));
        await choose(args.lasting);
        await timeline.waitFor({ state: "hidden" });
        assert.deepEqual(times(), [first, null, first, null]);
        while (!held.length) await page.waitForTimeout(20);
        await held[0].continue();
        await page.unrouteAll();
        await timeline.waitFor();
        await choose(args.late);
        assert.deepEqual(times(), [null, null, null, null]);
        await page.goBack();
        assert.equal(inUrl("range"), first);

        await open(`vm=${args.lasting}&range=${second}&baseline=${first}`);
        await choose(args.late);
        assert.deepEqual(times(), [second, null, null, null]);
        await open(`vm=${args.late}&tab=processes&at=${Number(second.split("-")[1]) + 1}`);
        await choose(args.early);
        assert.equal(inUrl("at"), null);

        // A link shows what it names, and says why that is empty.
        await open(`vm=${args.late}&range=${first}`);
        await page.getByText("This VM did not run then").waitFor();
        await button("Clear the range").click();
        assert.equal(inUrl("range"), null);

        await open(`vm=${args.lasting}&baseline=${first}`);
        await page.waitForURL((url) => !url.hash.includes("baseline"));
        await button("Compare").click();
        assert.ok(inUrl("range") && inUrl("baseline"));
        await button("Compare").click();
        assert.deepEqual(times().slice(0, 2), [null, null]);

        await open(`vm=${args.lasting}&last=60&range=${second}&baseline=1000000000-1000000060`);
        await page.getByText("before the timeline").waitFor();
        await button("5 min").click();
        assert.deepEqual(times(), [second, null, null, null]);
        await button("Compare").click();
        await button("Earlier").click();
        assert.equal(inUrl("range"), second);
        await button("Compare").click();
        await button("Earlier").click();
        assert.equal(inUrl("range"), null);

        await open(`vm=${args.lasting}&last=60`);
        await page.getByLabel("CPU timeline").focus();
        await page.keyboard.press("End");
        await page.keyboard.press("Escape");
        await page.waitForTimeout(500);
        assert.equal(inUrl("range"), null);
    """, expected=["404"], first=first, second=second, early=early_id, lasting=lasting_id, late=late_id)


def test_a_range_that_outlives_the_retention_says_so_and_then_goes(start_daemon, public, start_stand_in):
    daemon = serving_the_page(start_daemon, public, "--retention", "3s")
    process = start_stand_in()
    daemon.wait_for_vm(process.pid)
    drive(daemon, f"pid={process.pid}&last=60", HELPERS + """
        // On a busy machine a range may expire before the page has read it, and is then rightly answered with 404.
        do {
            complaints.splice(0, Infinity, ...complaints.filter((text) => !text.includes("status of 404")));
            await visit(`pid=${args.pid}&last=60&range=${await args.lastSecond()}`);
            await page.evaluate(() => new Promise(requestAnimationFrame));
            await settled();
        } while (!await page.locator(".facts").isVisible());
        for (let tries = 0; !await page.getByText("no longer in history", { exact: true }).isVisible(); tries++) {
            assert.ok(tries < 150, "the range is still shown as kept");
            await poll();
            await page.waitForTimeout(200);
        }
        assert.ok(await page.locator(".facts").isVisible());
        await page.locator(".gap[data-reason=expired]").waitFor();
        await page.getByLabel("Grouping").selectOption("process");
        await settled();
        await poll();
        await page.getByText("The range is no longer in history, and was cleared.").waitFor();
        assert.equal(inUrl("range"), null);
    """, pid=process.pid, lastSecond=lambda: f"{int(time.time()) - 1}-{int(time.time())}")


def test_without_history_the_tab_says_what_is_not_kept_and_offers_the_rest(start_daemon, public, start_stand_in):
    daemon = serving_the_page(start_daemon, public, "--no-history")
    folder = public.new_folder()
    mount = f'mount -t tmpfs -o size=4m tmpfs {folder} && exec "$@"'
    full = serving_the_page(lambda *flags, **options: start_daemon(
        *flags, state_dir=folder, prefix=["unshare", "--mount", "sh", "-c", mount, "sh"], **options), public)
    full.http.post("/api/v1/tokens").ok()
    stored = start_stand_in("--nap", 5)
    full.wait_for_vm(stored.pid)
    wait_until(lambda: full.http.get("/api/v1/profile", pid=stored.pid, last=60).status == 200, "history to have it")
    run(["dd", "if=/dev/zero", f"of=/proc/{full.pid}/root{folder}/filler", "bs=4k"], check=False)
    process = start_stand_in("--nap", 5)
    wait_until(lambda: full.http.get("/api/v1/vms", past=1) and full.http.get("/healthz").status == 503, "a full disk")
    for each, words in [(daemon, "no past profiles, no timeline, no dumps and no VMs that have ended"),
                        (full, "History is not keeping new profiles")]:
        each.wait_for_vm(process.pid)
        drive(each, f"pid={process.pid}", """
            await page.getByText(args.words).waitFor();
            assert.doesNotMatch(await page.locator("main").innerText(), /was idle/);
            for (const name of ["Live", "Processes", "Heap", "Record"]) {
                await button(name).click();
                assert.equal(inUrl("tab"), name.toLowerCase());
                await tab("History");
            }
            if (!args.kill) return;
            await tab("Processes");
            await page.locator(".process").first().waitFor();
            await args.kill();
            await page.getByText(/^This dump is from .* has ended/).waitFor();
        """, expected=["404", "500"], words=words, kill=process.close if each is full else None)
    kill(full, stored)
    (vm,) = full.http.get("/api/v1/vms", past=1, pid=stored.pid).ok().json()
    assert vm["ended"] and vm["is_end_unknown"]


def test_on_a_telephone_the_forms_fit_and_a_finger_chooses_a_range(daemon, start_stand_in):
    process = start_stand_in()
    daemon.wait_for_vm(process.pid)
    drive(daemon, f"pid={process.pid}&last=60", HELPERS + """
        await page.setViewportSize({ width: 390, height: 844 });
        await reading("cpu").getByText("%").waitFor();
        await page.waitForFunction(() => document.querySelector(".u-over").clientWidth < 390);
        const { x, y, width } = await page.locator(".bands").boundingBox();
        assert.ok(Math.abs(y - (await page.locator(".u-over").first().boundingBox()).y) <= 2);
        const touch = (type, share) => page.getByLabel("CPU timeline").dispatchEvent(type,
            { pointerType: "touch", button: 0, bubbles: true, clientX: x + share * width, clientY: y + 20 });
        const swipe = async (from, to, end) => {
            await touch("pointerdown", from);
            await touch("pointermove", to);
            await touch(end, to);
        };
        // The browser cancels a touch that turns into scrolling.
        await swipe(0.2, 0.4, "pointercancel");
        assert.equal(inUrl("range"), null);
        await swipe(0.5, 0.8, "pointerup");
        const [from] = inUrl("range").split("-");
        const band = await page.locator(".band.range").boundingBox();
        await swipe((band.x + band.width + 12 - x) / width, 1, "pointerup");
        assert.equal(inUrl("range").split("-")[0], from);

        await button("Compare").click();
        const misfits = await page.locator(".when :is(input.time, button):visible").evaluateAll((all) => all
            .filter((each) => each.scrollWidth > each.clientWidth ||
                each.getBoundingClientRect().right > 390 || each.offsetHeight < 32)
            .map((each) => each.ariaLabel || each.textContent));
        assert.deepEqual(misfits, []);
    """, expected=["404"], pid=process.pid)
