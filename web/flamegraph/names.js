// The details in a frame's name, as profile/detail.c spells them: `[2] in Big(Shape)>>area (line 5)`.

/** How each detail is found, and what takes its place. @type {Record<string, [RegExp, string]>} */
const SPELLINGS = {
    receiver: [/^(\[[\d?]*\] in )?[^()>]+\(([^()>]+)\)>>/, "$1$2>>"],
    block: [/^\[[\d?]+\] in /, "[] in "],
    line: [/ \((?:line|pc) [\d?]+\)$/, ""],
};

export const DETAILS = Object.keys(SPELLINGS);

/** @param {string} name @param {string[]} kept the details that stay */
export function withDetails(name, kept) {
    if (!name.includes(">>")) return name;
    return DETAILS.reduce((rest, detail) => (kept.includes(detail) ? rest : rest.replace(...SPELLINGS[detail])), name);
}

/** The method of a frame, also of a block's. @param {string} name */
export const methodOf = (name) => withDetails(name, []).replace(/^\[\] in /, "");

/** A test for that name, with whatever details it leaves open. @param {string} general @returns {(name: string) => boolean} */
export function isNamed(general) {
    const given = DETAILS.filter((detail) => SPELLINGS[detail][0].test(general));
    return (name) => name === general || withDetails(name, given) === general;
}
