#include "daemon/push/libcurl.h"

#include <dlfcn.h>
#include <errno.h>

int libcurl_load(struct libcurl *curl, struct error *error)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library != NULL;
#define LOAD(name) is_whole = is_whole && (curl->name = dlsym(library, "curl_" #name)) != NULL;
    LIBCURL_FUNCTIONS(LOAD)
    if (!is_whole)
        return error_set(error, -ENOENT, "--push needs libcurl (Debian's libcurl4): %s", dlerror());
    CURLcode code = curl->global_init(CURL_GLOBAL_DEFAULT);
    return code == CURLE_OK ? 0 : error_set(error, -EIO, "cannot start libcurl: %s", curl->easy_strerror(code));
}
