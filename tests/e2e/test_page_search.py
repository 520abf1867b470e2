"""The tabs' filters read a text as the flamegraph's search does."""

from support.page import drive, serving_the_page


def test_each_tab_takes_a_text_as_typed_before_it_takes_a_regular_expression(start_daemon, public, start_stand_in):
    daemon = serving_the_page(start_daemon, public)
    # As a regular expression, this class's name matches every text.
    vm = daemon.wait_for_vm(start_stand_in("--class", "Odd|").pid)
    drive(daemon, f"vm={vm['id']}&tab=live", """
        const check = async (label, rows) => {
            const found = async (text) => {
                await page.getByLabel(label).fill(text);
                return (await rows.allTextContents()).map((row) => row.includes("Odd|"));
            };
            await rows.filter({ hasText: "Odd|" }).first().waitFor();
            await rows.filter({ hasNotText: "Odd|" }).first().waitFor();
            assert.deepEqual(new Set(await found("odd|")), new Set([true]), label);
            assert.deepEqual(new Set(await found("odd|.")), new Set([true, false]), label);
        };
        await check("Filter rows", page.locator("tbody tr"));
        await tab("Heap");
        await check("Filter classes", page.locator("tbody tr"));
        await tab("Processes");
        await check("Filter by name or method", page.locator(".process"));
    """)
