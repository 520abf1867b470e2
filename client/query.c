#include "client/query.h"

#include "util/clock.h"
#include "util/memory.h"

#include <curl/curl.h>
#include <inttypes.h>

void query_add(struct buffer *query, const char *name, const char *value)
{
    if (!value)
        return;
    char *escaped = curl_easy_escape(NULL, value, 0);
    buffer_printf(query, "%s%s=%s", query->size ? "&" : "", name, escaped ? escaped : "");
    curl_free(escaped);
}

void query_add_number(struct buffer *query, const char *name, uint64_t number)
{
    AUTO_FREE char *text = xasprintf("%" PRIu64, number);
    query_add(query, name, text);
}

void query_add_seconds(struct buffer *query, const char *name, uint64_t ns)
{
    /* The daemon quotes it in its errors. */
    AUTO_FREE char *text =
        ns % NS_PER_S ? xasprintf("%llu.%09llu", ns / NS_PER_S, ns % NS_PER_S) : xasprintf("%llu", ns / NS_PER_S);
    query_add(query, name, text);
}
