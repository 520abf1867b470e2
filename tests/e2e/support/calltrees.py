"""Profiles of known weights, for the page's panel."""

# Put before a script of support.page.drive(). `answer(trees)` makes the page's next profiles those of `trees`, whose
# keys are the starts of their ranges.
ANSWERS = """
    const answer = async (trees) => {
        await page.unroute("**/calltree?*");
        await page.route("**/calltree?*", (route) =>
            route.fulfill({ json: trees[new URL(route.request().url()).searchParams.get("from")] }));
    };
    const visit = async (keys) => {
        await page.goto(`${origin}/#${new URLSearchParams(keys)}`);
        await page.evaluate(() => new Promise(requestAnimationFrame));
        await settled();
    };
"""


def calltree(stacks, start, seconds, rate=100, notes=()):
    """The API's reply for {"root;callee": samples}. A name that ends in _[k] is the kernel's."""
    frames, nodes, places = [], [], {}
    for stack, samples in stacks.items():
        place = -1
        for name in stack.split(";"):
            kind = "kernel" if name.endswith("_[k]") else "smalltalk" if ">>" in name else "library"
            frame = {"name": name.removesuffix("_[k]"), "kind": kind}
            if frame not in frames:
                frames.append(frame)
            if (place, name) not in places:
                places[place, name] = len(nodes)
                nodes.append([place, frames.index(frame), 0])
            place = places[place, name]
        nodes[place][2] += samples
    counts = {"taken": sum(stacks.values()), "lost": 0, "incomplete": 0, "truncated": 0}
    return {"from": start, "to": start + seconds, "mode": "cpu", "rate": rate, "samples": counts, "notes": list(notes),
            "frames": frames, "nodes": nodes}
