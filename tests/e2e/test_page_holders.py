"""From a class on the page's Heap tab to its holders and its allocators."""

from support.page import drive, serving_the_page

LEAK = """| class log |
class := Object subclass: #Entry instanceVariableNames: 'a b c d e f' classVariableNames: '' poolDictionaries: ''
    category: 'X'.
class class compileSilently: 'noteIn: log 500 timesRepeat: [log add: self new]' classified: 'x'.
log := Smalltalk at: '<b>Log' asSymbol put: OrderedCollection new.
class noteIn: log.
say value: 'ready'.
[true] whileTrue: [class noteIn: log. (Delay forMilliseconds: 10) wait]"""


def test_a_class_that_grows_leads_to_its_holders_and_allocators(start_daemon, public, spawn, any_real_vm, cuis_command):
    daemon = serving_the_page(start_daemon, public)
    # What is still in eden does not count as alive, so even a short recording must hold scavenges.
    command = cuis_command(any_real_vm, LEAK, options=("-eden", "512k"))
    vm = daemon.wait_for_vm(spawn(command).wait_for("ready").pid)
    seen = drive(daemon, f"vm={vm['id']}&tab=heap&growth=1", """
        const holders = page.getByRole("region", { name: "Holders" });
        await button("What holds Entry").click();
        const path = await holders.locator("li code").first().textContent();
        assert.equal(inUrl("holders"), "Entry");

        const download = page.waitForEvent("download");
        await button("Save retained sizes").click();
        const file = (await download).suggestedFilename();

        await page.goto(`${origin}/#vm=${args.vm}&tab=heap&holders=Nothing`);
        await holders.getByText("The image has no class 'Nothing'").waitFor();
        await button("Close").click();
        assert.equal(await holders.isVisible(), false);

        await button("What allocates the Entry that stay").click();
        await page.getByLabel("Record for").fill("2");
        await button("Start recording").click();
        await frame("Entry class>>noteIn:").waitFor();
        return { path, file, mode: inUrl("mode") };
    """, expected=["404"], vm=vm["id"])
    assert seen["path"] == "Smalltalk.<b>Log › OrderedCollection.array › Array[]"
    assert seen["file"].endswith(".svg") and seen["mode"] == "retained"
