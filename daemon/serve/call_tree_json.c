#include "daemon/model/sample_counts.h"
#include "daemon/serve/download.h"
#include "daemon/serve/json.h"
#include "profile/call_tree.h"
#include "profile/summary.h"
#include "util/quote.h"

#include <inttypes.h>

/* Writes the summary as a JSON object without its closing brace, so that the caller can add members. */
static void write_summary(const struct profile *profile, FILE *out)
{
    cJSON *summary = cJSON_CreateObject();
    json_add_duration(summary, "from", profile->start_ns);
    json_add_duration(summary, "to", profile->end_ns);
    json_add_duration(summary, "unobserved", profile->unobserved_ns);
    cJSON_AddStringToObject(summary, "mode", profile_mode_name(profile->mode));
    json_add_count(summary, "rate", profile->rate_hz);
    struct sample_counts counts = sample_counts_of(profile);
    json_add_samples(summary, &counts);
    cJSON *notes = cJSON_AddArrayToObject(summary, "notes");
    ARRAY_FOREACH (label, &profile->labels) {
        if (strcmp(label->key, PROFILE_NOTE_KEY) == 0)
            cJSON_AddItemToArray(notes, cJSON_CreateString(label->value));
    }
    AUTO_FREE char *text = cJSON_PrintUnformatted(summary);
    fwrite(text, 1, strlen(text) - 1, out);
    cJSON_Delete(summary);
}

static void write_call_tree(const struct profile *profile, const struct format_options *options, FILE *out)
{
    struct call_tree tree;
    call_tree_build(&tree, profile, &options->by);
    write_summary(profile, out);
    fputs(",\"frames\":[", out);
    for (size_t i = 0; i < tree.names.count; i++) {
        fputs(i ? ",{\"name\":" : "{\"name\":", out);
        quote_write_json(out, tree.names.items[i]->name);
        fprintf(out, ",\"kind\":\"%s\"}", frame_kind_name(tree.names.items[i]->kind));
    }
    /* The tree's root node is left out, which makes every index one lower. */
    fputs("],\"nodes\":[", out);
    for (size_t i = 1; i < tree.nodes.count; i++) {
        const struct call_node *node = &tree.nodes.items[i];
        fprintf(out, "%s[%" PRId64 ",%u,%" PRIu64 "]", i > 1 ? "," : "", (int64_t)node->parent - 1, node->name,
                node->self);
    }
    fputs("]}\n", out);
    call_tree_free(&tree);
}

const struct format call_tree_format = {
    .name = "calltree", .content_type = "application/json", .write = write_call_tree};
