#pragma once

#include "profile/profile.h"
#include "util/log.h"

/* The whole numbers that every reader of JSON keeps exact end here. */
#define PROFILE_MOST_WEIGHT 9007199254740992.0

/* Whether a total weight fits, also as nanoseconds. */
bool profile_can_hold(const struct profile *profile, double total);

/* Rounds one of a series of weights so that their sum stays right. `remainder` starts at 0. */
uint64_t round_weight(double weight, double *remainder);

/* Appends the samples of `source` with their weights as they are, whatever the two modes and rates. */
void profile_append(struct profile *profile, const struct profile *source);

/* A copy whose samples are whole, with a note that says so. */
struct profile *profile_rounded(const struct profile *profile);

/* Gives up as many of the profile's decimals as it takes to hold that many samples. False if that is not enough. */
bool profile_fit_decimals(struct profile *profile, double samples);

/* Adds all of `source`. Where the rates differ the higher one holds, the other's samples are scaled to it, and a note
 * says so. Profiles that count different things give -EINVAL and change nothing. */
int profile_merge(struct profile *profile, const struct profile *source, struct error *error);
