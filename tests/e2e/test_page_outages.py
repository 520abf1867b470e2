"""The page while the daemon freezes, stops and restarts, and while the network drops."""

import pytest

from support.page import drive, serving_the_page

OUTAGE = ["ERR_CONNECTION", "ERR_INTERNET_DISCONNECTED", "ERR_EMPTY_RESPONSE", "ERR_INCOMPLETE_CHUNKED"]


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public)


@pytest.fixture
def vm(daemon, start_stand_in):
    return daemon.wait_for_vm(start_stand_in("--nap", "5").pid)


def test_a_frozen_daemon_is_named_and_its_numbers_are_marked_as_old(daemon, vm):
    drive(daemon, f"vm={vm['id']}&tab=live", """
        const banner = page.getByRole("alert").getByText(/^No answer from the daemon since \\d\\d:/);
        const isDimmed = () => page.locator(".figure").first().evaluate((element) => {
            for (; element; element = element.parentElement) if (getComputedStyle(element).opacity < 1) return true;
            return false;
        });
        await cells("StandIn>>spin").first().waitFor();
        assert.equal(await isDimmed(), false);
        await args.freeze();
        await banner.waitFor();
        assert.match(await page.title(), /^No answer/);
        assert.equal(await isDimmed(), true);
        await cells("StandIn>>spin").first().waitFor();

        await tab("History");
        await args.thaw();
        await banner.waitFor({ state: "detached" });
        await frame("StandIn>>work").waitFor();
        assert.doesNotMatch(await page.title(), /^No answer/);
        await page.locator(".gap[data-reason=frozen]").waitFor();
        await page.mouse.move(0, 0);
        await page.locator("[data-field=gc]").getByText("≥").waitFor();
    """, freeze=daemon.freeze, thaw=daemon.thaw)


def test_every_tab_recovers_by_itself_when_the_daemon_is_back(daemon, vm):
    drive(daemon, f"vm={vm['id']}&tab=record", """
        const signs = { History: "Most own time", Live: "StandIn>>spin", Processes: "innermost frame first",
            Heap: "Counted at", Record: "Take a closer look" };
        await page.getByText(signs.Record).waitFor();
        const pages = { Record: page };
        for (const title of ["History", "Live", "Processes", "Heap"]) {
            pages[title] = await page.context().newPage();
            await pages[title].goto(page.url());
            await pages[title].getByText(signs.Record).waitFor();
        }
        await args.stop();
        await button("Start recording").click();
        await page.getByText("The recording did not start").waitFor();
        for (const [title, each] of Object.entries(pages)) {
            await each.getByRole("link", { name: title, exact: true }).click();
            await each.getByText("No answer from the daemon since").waitFor();
        }
        await args.start();
        for (const [title, each] of Object.entries(pages)) {
            await each.getByText(signs[title]).first().waitFor();
            await each.getByText(/does not answer|No answer/).first().waitFor({ state: "detached" });
        }
    """, expected=[*OUTAGE, "404"], stop=daemon.stop, start=daemon.start_again)


def test_a_recording_outlasts_a_dropped_network_and_its_profile_a_restart(daemon, vm):
    drive(daemon, f"vm={vm['id']}&tab=record", """
        const record = async () => {
            await page.getByLabel("Record for").fill("600");
            await button("Start recording").click();
            await page.getByText(/· [1-9][\\d,]+ samples$/).waitFor();
        };
        await record();
        await page.context().setOffline(true);
        await page.waitForEvent("requestfailed", (request) => request.url().includes("recordings/"));
        await button("Stop now").click();
        await page.context().setOffline(false);
        await frame("StandIn>>work").waitFor();
        assert.equal(await page.locator(".state.error").count(), 0);

        const finished = await page.context().newPage();
        await finished.goto(page.url());
        await finished.getByText("Most own time").waitFor();
        await button("Wall time").click();
        await record();
        await args.restart();
        await page.getByText("The daemon was restarted, and no recording outlives it").waitFor();
        await button("Show the history").click();
        await frame("StandIn>>work").waitFor();

        await finished.getByText("Its profile stays here").waitFor();
        assert.ok(await finished.getByRole("button", { name: "Smalltalk only" }).isDisabled());
        await finished.goto(`${finished.url()}&focus=spin`);
        await finished.getByText("The profile could not be read").waitFor();
        await finished.getByRole("button", { name: "Remove focus" }).click();
        await finished.getByText("Most own time").waitFor();
    """, expected=[*OUTAGE, "404"], restart=lambda: (daemon.stop(), daemon.start_again()))


def test_a_page_that_is_opened_in_an_outage_comes_up_by_itself(daemon, vm):
    drive(daemon, f"vm={vm['id']}", """
        await page.getByRole("heading", { level: 1 }).waitFor();
        await page.route("**/api/v1/**", (route) => route.fulfill({ status: 502, body: "<h1>Bad Gateway</h1>" }));
        await page.reload();
        await page.getByText("check that st-spyd runs").waitFor();
        await page.unrouteAll();
        await frame("StandIn>>work").waitFor();
    """, expected=["502", "404"])
