"""Whose data the page shows, as tokens come and go."""

import time

import pytest

from support.page import drive, serving_the_page
from support.processes import wait_until


@pytest.fixture
def daemon(start_daemon, public):
    return serving_the_page(start_daemon, public)


def mint(daemon, user, **parameters):
    return daemon.http_as(user).post("/api/v1/tokens", **parameters).ok().json()


def test_nothing_of_one_user_stays_when_another_signs_in(daemon, start_stand_in, user, other_user):
    vm = daemon.wait_for_vm(start_stand_in("--class", "Secret", "--nap", "5", user=user).pid)
    daemon.wait_for_vm(start_stand_in("--class", "Other", "--nap", "5", user=other_user).pid)
    wait_until(lambda: daemon.wait_for_vm(vm["pid"])["samples"]["taken"] > 20, "samples")
    first, second = mint(daemon, user)["url"], mint(daemon, other_user)["url"]
    drive(daemon, "", """
        const shows = async (each, name, hidden) => {
            await each.locator(`g.frame[name="${name}>>work"]`).first().waitFor();
            assert.doesNotMatch(await each.content(), new RegExp(hidden));
        };
        // With the same range, the other user's query is the same as the first one's.
        const view = `&range=${args.from}-${args.from + 600}`;
        await page.goto(args.first + view);
        await page.locator(".host", { hasText: `${args.user}@` }).waitFor();
        await shows(page, "Secret", "Other>");
        const beside = await page.context().newPage();
        await beside.goto(page.url());
        await shows(beside, "Secret", "Other>");

        await page.goto(args.second + view);
        await shows(page, "Other", "Secret");
        await shows(beside, "Other", "Secret");
        assert.deepEqual([page, beside].map((each) => each.url().includes("range=")), [true, false]);

        await args.revoke();
        await page.getByLabel("Link or token").fill(args.first);
        assert.doesNotMatch(await page.content(), /Other|stand-in/);
        await page.keyboard.press("Enter");
        await shows(page, "Secret", "Other>");

        await button("Sign out").click();
        await beside.getByLabel("Link or token").waitFor();
        assert.doesNotMatch(await beside.content(), /Secret/);
    """, expected=["401", "404"], first=first, second=second, user=user.name, **{"from": int(vm["started"])},
          revoke=lambda: daemon.http_as(other_user).delete("/api/v1/tokens").ok().status)


def test_an_expired_link_leaves_a_good_token_alone(daemon, user):
    expired = mint(daemon, user, lifetime=1)
    wait_until(lambda: time.time() > expired["expires"], "the token to expire")
    drive(daemon, "", """
        await page.locator(".host", { hasText: "root@" }).waitFor();
        for (const isNewPage of [false, true]) {
            if (isNewPage) await page.goto("about:blank");
            await page.goto(`${args.expired}&tab=record`);
            await page.getByText(/^The link’s token was refused.*expired/).waitFor();
            await page.locator(".host", { hasText: "root@" }).waitFor();
            assert.equal(inUrl("tab"), "record");
            await page.reload();
            await page.locator(".host", { hasText: "root@" }).waitFor();
        }
    """, expected=["401"], expired=expired["url"])
