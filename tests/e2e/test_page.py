"""The page, driven in Chromium against a real daemon and VM."""

import json
import os
import re
import shutil
import signal
import time

import pytest

from support.folded import Folded
from support.page import SPEEDSCOPE_PROBES, drive, serving_the_page
from support.paths import ROOT
from support.processes import only_child, pause, run, wait_until


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public)


def wait_for_history(daemon, pid, samples=150):
    wait_until(lambda: daemon.wait_for_vm(pid)["samples"]["taken"] >= samples, f"{samples} samples")
    return daemon.wait_for_vm(pid)


def history(daemon, range_text, **target):
    start, end = range_text.split("-")
    return Folded(daemon.http.get("/api/v1/profile", format="raw", to=end, **{"from": start}, **target).ok().text)


def finished_run(daemon, process):
    """Ends a VM once history has some of it, and gives its life as the page's URL would."""
    vm = wait_for_history(daemon, process.pid)
    process.close()
    return f"{int(vm['started'])}-{int(time.time()) + 1}"


def test_choose_a_range_search_download_and_open_the_viewer(daemon, subject, spawn, tmp_path):
    process = spawn([subject.executable, *subject.arguments]).wait_for("ready")
    vm = wait_for_history(daemon, process.pid, 250)
    process.close()
    wait_until(lambda: vm["id"] not in [each["id"] for each in daemon.vms()], "the VM to end")
    method = "Main>>count" if subject.arguments else "StandIn>>checksum"
    seen = drive(daemon, f"vm={vm['id']}", """
        await frame(args.method).waitFor();
        assert.doesNotMatch(page.url(), /token|stspy/);
        await page.locator("a.run[aria-current]", { hasText: `pid ${args.pid}` }).getByText("until").waitFor();

        const box = await page.locator(".bands").boundingBox();
        await page.mouse.move(box.x + box.width * 0.3, box.y + 30);
        await page.mouse.down();
        await page.mouse.move(box.x + box.width + 5, box.y + 30, { steps: 3 });
        await page.mouse.up();
        await settled();
        await page.keyboard.press("/");
        await page.keyboard.type(args.method.toLowerCase());
        await page.reload();
        await frame(args.method).and(page.locator(".match")).waitFor();
        const matched = await page.locator(".matched").textContent();

        const formats = await page.locator(".options strong").allTextContents();
        await page.getByText("Download", { exact: true }).click();
        const download = page.waitForEvent("download");
        await page.getByRole("button", { name: /^speedscope/ }).click();
        await (await download).saveAs(args.file);

        await button("Open in speedscope").click();
        const viewer = page.frameLocator("iframe");
        await viewer.getByText("Sandwich").click();
        await viewer.getByText(args.method, { exact: true }).waitFor();
        await button("← Back to st-spy").click();
        return { range: inUrl("range"), matched, formats, name: (await download).suggestedFilename() };
    """, expected=SPEEDSCOPE_PROBES, method=method, pid=vm["pid"], file=tmp_path / "download")

    assert int(seen["range"].split("-")[0]) > vm["started"]
    profile = history(daemon, seen["range"], vm=vm["id"])
    assert float(seen["matched"].rstrip("%")) == pytest.approx(100 * profile.share(method), abs=0.051)
    assert seen["formats"] == daemon.http.get("/api/v1/status").json()["formats"]
    assert seen["name"].endswith(".json")
    file = json.loads((tmp_path / "download").read_text())
    assert method in [each["name"] for each in file["shared"]["frames"]]


def test_keys_zoom_invert_table_and_comparison(daemon, start_stand_in):
    image = f"/srv/[{daemon.port}].image"
    before = finished_run(daemon, start_stand_in("--class", "Old", "--image", image))
    time.sleep(max(0, int(before.split("-")[1]) + 1 - time.time()))
    after = finished_run(daemon, start_stand_in("--class", "New", "--image", image))
    time.sleep(1)
    seen = drive(daemon, f"image={image}&last=60", """
        const width = async (name) => Number(await frame(name).locator("rect").getAttribute("width"));
        await frame("Old>>work").waitFor();
        await page.getByLabel("CPU timeline").focus();
        for (const key of ["Home", "Home", "Shift+ArrowRight"]) await page.keyboard.press(key);
        await page.waitForURL(/range=/);
        const [from, to] = inUrl("range").split("-");
        assert.equal(to - from, 10);
        await page.keyboard.press("Escape");
        assert.equal(inUrl("range"), null);

        const type = async (name, from, to) => {
            await page.getByLabel(`${name} from`).fill(from);
            await page.getByLabel(`${name} to`).fill(to);
            await page.keyboard.press("Enter");
        };
        await type("Range", "three", "");
        await page.getByText("“three” is not a time").waitFor();
        await type("Range", ...args.after.split("-"));
        await frame("Old>>work").waitFor({ state: "detached" });
        await settled();
        const colour = await frame("New>>work").locator("rect").getAttribute("fill");

        await frame("New>>checksum").click();
        await page.reload();
        assert.equal(Math.round(await width("New>>checksum")), Math.round(await width("all")));
        await page.goBack();
        await frame("New>>spin").waitFor();
        await page.getByLabel("Flamegraph", { exact: true }).focus();
        for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
        assert.match(inUrl("zoom"), /^1\\./);

        await button("Inverted").click();
        assert.match(await frame("New>>spin").getAttribute("transform"), /,19\\)$/);
        await button("Inverted").click();
        await button("Table").click();
        const row = await cells("New>>work").allTextContents();

        await button("Compare").click();
        await type("Baseline", ...args.before.split("-"));
        await settled();
        const change = await cells("Old>>work").allTextContents();
        await button("Flamegraph").click();
        const fills = await Promise.all(
            ["Old>>work", "New>>work"].map((name) => frame(name).locator("rect").getAttribute("fill")));
        return { colour, row, change, fills, scaled: (await width("Old>>work")) / (await width("all")) };
    """, expected=["404"], before=before, after=after)

    pattern = image.replace("[", "\\[")
    old, new = history(daemon, before, image=pattern), history(daemon, after, image=pattern)
    assert float(seen["row"][2].rstrip("%")) == pytest.approx(100 * new.share("New>>work"), abs=0.051)
    assert float(seen["change"][3].replace("−", "-")) == pytest.approx(-100 * old.share("Old>>work"), abs=0.051)
    assert seen["scaled"] == pytest.approx(old.share("Old>>work") / 2, abs=0.005)
    assert seen["fills"] == ["#5a9cf2", "#f4655c"]
    svg = daemon.http.get("/api/v1/profile", image=pattern, last=600).ok().text
    assert seen["colour"] == re.search(r'<title>New&gt;&gt;work .*?fill="(#\w+)"', svg)[1]


def test_live_processes_and_recording_keep_names_as_text(daemon, start_stand_in):
    name = "<img src=x>A"
    process = start_stand_in("--class", name, "--image", "/srv/<img src=y>.image")
    wait_for_history(daemon, process.pid, 20)
    drive(daemon, f"pid={process.pid}&tab=live", """
        const onlyTheLogo = async () => assert.equal(await page.locator("img").count(), 1);
        await cells(`${args.name}>>spin`).first().waitFor();
        await page.getByRole("heading", { name: "<img src=y>.image" }).waitFor();
        await button("Classes").click();
        await cells(args.name).first().waitFor();
        await onlyTheLogo();

        await tab("Record");
        await page.getByLabel("Record for").fill("1");
        await button("Start recording").click();
        await frame(`${args.name}>>checksum`).hover();
        assert.match(await page.locator(".tooltip").textContent(), /^<img src=x>A>>checksumSmalltalkTotal/);
        assert.match(await page.locator(".facts").textContent(), /at 997 Hz/);
        await onlyTheLogo();
        await page.getByLabel("Record for").fill("600");
        await button("Start recording").click();
        await page.getByText(/· [1-9][\\d,]+ samples$/).waitFor();
        await button("Stop now").click();
        await frame(`${args.name}>>work`).waitFor();
    """, name=name)


def test_states_say_what_to_do_and_the_theme_switches(daemon, start_stand_in):
    process = start_stand_in()
    finished_run(daemon, process)
    drive(daemon, f"pid={process.pid}&range=1000000000-1000000060", """
        await page.getByText("No samples in this range").waitFor();
        await tab("Live");
        await page.getByText("Nothing is running here").waitFor();
        await page.goto(`${origin}/#vm=vm-none`);
        await page.getByText("No such VM").waitFor();

        const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
        const light = await background();
        await button("Switch between light and dark").click();
        assert.notEqual(await background(), light);

        await page.goto(`${origin}/#pid=${args.pid}`);
        await button("Sign out").click();
        for (const [text, outcome] of [["wrong", "refused the token"], [args.link, "Most own time"]]) {
            await page.getByLabel("Link or token").fill(text);
            await page.keyboard.press("Enter");
            await page.getByText(outcome).waitFor();
        }
        assert.equal(inUrl("pid"), `${args.pid}`);

        await page.context().setOffline(true);
        await page.getByLabel("Grouping").selectOption("process");
        await page.locator(".state.error", { hasText: "check that st-spyd runs" }).waitFor();
        await page.context().setOffline(false);
        await frame("StandIn>>work").waitFor();
    """, expected=["401", "404", "ERR_INTERNET_DISCONNECTED"], pid=process.pid)


def test_without_the_npm_packages_the_page_is_left_out(tmp_path):
    (tmp_path / "web").symlink_to(ROOT / "web")
    result = run([ROOT / "web/assemble", tmp_path, tmp_path / "site", tmp_path / "stamp", tmp_path / "depfile"])
    assert "run scripts/setup" in result.stdout
    assert list((tmp_path / "site").iterdir()) == []


def test_the_page_says_why_a_vm_may_be_missing(daemon, stand_in, spawn, public, cleanup):
    parser = only_child(daemon.pid)
    pause(parser)
    cleanup.callback(os.kill, parser, signal.SIGCONT)
    spawn([shutil.copy(stand_in, public.new_folder())]).wait_for("ready")
    drive(daemon, "", """
        await page.getByText(/^The ELF parser .* has not answered/).waitFor();
        await page.getByText(/^VMs may be missing: pid .* has not answered/).waitFor();
    """)
