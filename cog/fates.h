/* What is known of an object that was sampled as it was allocated. */
#pragma once

enum cog_fate {
    COG_UNJUDGED, /* no collection has looked at it yet */

    COG_SURVIVED, /* the last scavenge, and is still young */
    COG_TENURED,  /* by a scavenge, and no full collection has run since */
    COG_MARKED,   /* in old space, by the last full collection */

    COG_DIED,

    /* From here on, it is not known whether it lives. */
    COG_FIRST_UNFOLLOWED,
    COG_BECAME_ANOTHER = COG_FIRST_UNFOLLOWED,
    COG_COPIED_TO_PIN,
    COG_MADE_PERMANENT,
    COG_RESHAPED, /* its header has another class or size */
    COG_OBJECT_UNREADABLE,
    COG_MISSED_COLLECTION,
    COG_NO_ROOM_TO_FOLLOW,
    COG_OBJECT_NOT_FOUND, /* as it was allocated */
    COG_BEFORE_PROBES,
    COG_SAMPLE_LOST,
    COG_NEWS_LOST,
    COG_FATE_COUNT,
};
