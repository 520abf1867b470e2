/* A stretch of the past, from the parameters `last`, or `from` and `to`, and a target's part of history within it. */
#pragma once

#include "daemon/serve/request.h"
#include "daemon/serve/target_parameters.h"
#include "daemon/store/history.h"

#define RANGE_PARAMETERS "last from to"

bool range_is_given(const struct parameters *parameters);

/* Without range parameters, the query covers all of history. `to_ns` is never 0. The query borrows the target. `now_ns`
 * is Unix time, and the query is in steady time. */
int range_parse(struct history_query *query, const struct parameters *parameters, const struct target *target,
                uint64_t now_ns, struct error *error);

/* The same for history_timeline(). */
int range_parse_in_unix_time(struct history_query *query, const struct parameters *parameters,
                             const struct target *target, uint64_t now_ns, struct error *error);

/* Fails if history is off. Otherwise counts the request among the caller's queries, and brings history up to now. */
int range_begin_reading(struct request *request);

/* The profile of the request's range: as history_profile(), but within LIMIT_DECODERS, in Unix time, and with the host,
 * the labels and notes on its gaps. It calls range_begin_reading(). */
int range_read_profile(struct request *request, const struct target *target, enum history_detail detail,
                       enum frame_detail details, struct profile **profile);
