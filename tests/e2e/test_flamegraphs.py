"""One search and one set of rules: in the SVG's fixed picture, in its script, and on the page."""

import pytest

from support.browser import browse
from support.calltrees import ANSWERS, calltree
from support.page import drive, serving_the_page
from support.processes import run

START = 1_700_000_000
CHAIN = ";".join(f"World>>step{index}" for index in range(12))
STACKS = {
    f"{CHAIN};Shop>>total;SmallInteger>>*": 10,
    f"{CHAIN};Shop>>total;SmallInteger>>+": 91,
    f"{CHAIN};Shop>>total": 499,
    f"{CHAIN};Cart>>add:;[] in Cart>>add:;write;write_[k]": 300,
    "Idle>>relax": 100,
}


def save(folder, name, stacks):
    (folder / name).write_text("".join(f"{stack} {samples}\n" for stack, samples in stacks.items()))
    return folder / name


def svg_of(st_spyctl, folder, command, *profiles):
    files = [save(folder, f"{index}.folded", stacks) for index, stacks in enumerate(profiles)]
    run([st_spyctl, command, *files, "-o", folder / "graph.svg"])
    return folder / "graph.svg"


def varied(factor):
    """Names of every length and script, frames of every width down to none, and siblings of equal weight."""
    names = ["OrderedCollection>>inject:into:", "[] in AVeryLongNameOfAClass>>do:", "日本語のクラス名前>>計算する",
             "A>>😀😀😀😀😀😀😀😀", "Été>>àLaCarte:", "aFunctionWithoutAnyClass", "vfs_write_[k]", "[scavenge]",
             "Ab>>aSelectorThatIsLongerThanItsFrame:"]
    stacks = {f"Main>>run;Step{step}>>go;{name}": (step + 1) ** 3 + index % 3 * factor * step
              for step in range(14) for index, name in enumerate(names)}
    return {**stacks, **{f"Main>>deep{width};{name}": width * factor for width in (5000, 8000) for name in names[:5]}}


@pytest.mark.parametrize("command, profiles", [("convert", [varied(1)]), ("diff", [varied(1), varied(3)])])
def test_the_fixed_picture_is_what_the_script_draws(st_spyctl, tmp_path, command, profiles):
    svg = svg_of(st_spyctl, tmp_path, command, *profiles)
    fixed, scripted = browse("about:blank", """
        const picture = async (javaScriptEnabled) => {
            const viewport = { width: 1200, height: 800 };
            const tab = await page.context().browser().newPage({ javaScriptEnabled, viewport });
            // The file cannot measure the reader's font, and so takes the usual one.
            await tab.addInitScript(() => (SVGTextElement.prototype.getComputedTextLength = () => 0));
            await tab.goto(args.svg);
            assert.equal(await tab.locator("#search").count(), Number(javaScriptEnabled));
            const frames = await tab.$$eval("#frames > g", (all) => all.map((frame) => {
                const rect = frame.querySelector("rect");
                const { x, y, width, height } = rect.getBoundingClientRect();
                return [y, x, width, height, rect.getAttribute("fill"), frame.querySelector("text")?.textContent];
            }));
            return frames.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
        };
        return [await picture(false), await picture(true)];
    """, svg=svg.as_uri())
    assert 50 < len(fixed) < len(profiles[0]), "some frames are too narrow to draw"
    assert any(label and "…>>" in label for *_, label in fixed)
    assert fixed == [pytest.approx(frame, abs=0.06) for frame in scripted]


def test_the_svg_and_the_page_search_and_draw_alike(start_daemon, public, start_stand_in, st_spyctl, tmp_path):
    daemon = serving_the_page(start_daemon, public)
    daemon.wait_for_vm(start_stand_in("--nap", 10).pid)
    shares = {"SmallInteger>>*": 1, "smallinteger>>+": 9.1, "SMALLINTEGER": 10.1, "^(Cart|Idle)": 40,
              '"Cart>>add:"': 30, '"Cart>>add"': None, "[] in": 30, "[scavenge]": None, "((": None, "write": 30,
              "step1\\d": 90, "all$": None}
    on_page, in_svg = drive(daemon, "tab=processes", ANSWERS + """
        const observe = async (tab, box, result) => {
            const seen = { shares: {}, patterns: [] };
            for (const text of args.texts) {
                await box.fill(text);
                seen.shares[text] = parseFloat(await result.textContent());
                if (await result.and(tab.locator(".as-pattern")).count()) seen.patterns.push(text);
            }
            await box.fill("SmallInteger>>*");
            const frames = () => tab.$$eval("g.frame", (all) => all.map((each) =>
                [each.getAttribute("name"), each.getAttribute("class"), each.firstChild.getAttribute("fill")]));
            seen.whole = await frames();
            await tab.getByRole("button", { name: "Skip 11 shared callers" }).click();
            seen.skipped = await frames();
            assert.equal(await tab.getByRole("button", { name: /^Skip \\d/ }).count(), 0);
            return seen;
        };
        await answer({ [args.tree.from]: args.tree });
        await visit({ range: `${args.tree.from}-${args.tree.to}` });
        const onPage = await observe(page, page.getByLabel("Search methods"), page.locator(".matched"));
        assert.equal(inUrl("zoom"), "12.141bhon", "addresses in links last");
        const svg = await page.context().browser().newPage();
        await svg.goto(args.svg);
        return [onPage, await observe(svg, svg.locator("#search"), svg.locator("#matched"))];
    """, tree=calltree(STACKS, START, 10), texts=list(shares),
        svg=svg_of(st_spyctl, tmp_path, "convert", STACKS).as_uri())

    assert on_page["shares"] == in_svg["shares"] == shares
    assert on_page["patterns"] == in_svg["patterns"] == ["^(Cart|Idle)", "step1\\d"]
    assert on_page["whole"] == in_svg["whole"] and on_page["skipped"] == in_svg["skipped"]
    assert [name for name, classes, _ in in_svg["whole"] if "match" in classes] == ["SmallInteger>>*"]
    assert [name for name, *_ in in_svg["skipped"][:8]] == [
        "all", "… 8 callers", *(f"World>>step{index}" for index in range(8, 12)), "Shop>>total", "Cart>>add:"]
    skipped = run([st_spyctl, "convert", tmp_path / "0.folded", "--skip-shared-callers", "-f", "raw", "-o", "-"]).stdout
    assert "[11 shared callers];World>>step11;Shop>>total" in skipped, "the client counts as the buttons do"


def test_the_svg_skips_a_long_chain_only_and_searches_both_sides_of_a_comparison(st_spyctl, tmp_path):
    seven = ";".join(CHAIN.split(";")[:7])
    before, after = ({f"{seven};A>>a": 600, f"{seven};B>>b": samples} for samples in (400, 1400))
    browse(svg_of(st_spyctl, tmp_path, "diff", before, after), """
        await page.locator("#search").fill("B>>b");
        assert.equal(await page.locator("#matched").textContent(), "40.00% → 70.00% matched");
        assert.ok(await page.locator("#skip").isHidden());
    """)
