// Whose page this is. The browser's tabs share one stored token, and a new one replaces it only once the daemon accepts it.
import { ApiError, hasStatus, requestJson, useToken } from "./api.js";
import { sentence, toast } from "./notices.js";
import { load, store } from "./storage.js";

/** From a link or the form, and not tried yet. */
let offered = "";
/** The stored token as it was when the daemon last accepted or refused it. */
let tried = "";
/** The user whose data the page holds. @type {number | null} */
let owner = null;

/** Whether the view came with the offered token, and so is not the last user's. */
let isViewOffered = false;

/** @param {string} token @param {boolean} withView */
export function offerToken(token, withView) {
    offered = token;
    isViewOffered = withView;
}

/** Until it is tried, nobody knows whose it is, so nothing of a user's may show. */
export const isTokenUntried = () => !!offered || load("token") !== tried;

/** Only a new page is sure to hold nothing of the last user's. @returns {Promise<never>} */
function startAfresh() {
    document.body.replaceChildren();
    location.reload();
    return new Promise(() => {});
}

export function signOut() {
    store("token", "");
    startAfresh();
}

/** @param {string} token @param {number} silence @returns {Promise<import("./api.js").Status | ApiError>} the refusal, if any */
function tryToken(token, silence) {
    return requestJson("status", {}, { token, silence }).catch((error) => (hasStatus(error, 401) ? error : Promise.reject(error)));
}

/**
 * The daemon's status, under the first token that it accepts.
 * @param {number} silence the seconds to wait for an answer
 * @returns {Promise<import("./api.js").Status>}
 * @throws {ApiError} 401 if it accepts none, with no message if there was none to try
 */
export async function readStatus(silence) {
    const [fresh, stored] = [offered, load("token")];
    if (!fresh && !stored && tried) return startAfresh();
    const first = fresh || stored ? await tryToken(fresh || stored, silence) : new ApiError(401, "");
    const fallsBack = first instanceof ApiError && !!fresh && !!stored;
    const status = fallsBack ? await tryToken(stored, silence) : first;
    if (offered === fresh) offered = "";
    tried = stored;
    if (status instanceof ApiError) throw first;

    if (fallsBack) toast(`The link’s token was refused, so you stay signed in as before. ${sentence(first)}`, 15);
    else if (fresh) store("token", (tried = fresh));
    if (owner !== null && owner !== status.uid) {
        // The view names images and methods.
        if (!fresh || !isViewOffered) history.replaceState(null, "", "#");
        return startAfresh();
    }
    owner = status.uid;
    useToken(tried);
    return status;
}
