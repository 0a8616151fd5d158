#include "client/c/internal.h"
#include "protocol/text.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* A smaller file is sent faster than it is handed over. */
enum { LEAST_HANDED_BYTES = 256 << 10 };

geomd_request *geomd_request_new(const char *method)
{
    geomd_request *request;
    if (host_alloc_zeroed(sizeof *request, &request) != STATUS_OK)
        return NULL;
    snprintf(request->method, sizeof request->method, "%s", method ? method : "");
    Status status = message_init(&request->message);
    if (status == STATUS_OK && (!method || method[strspn(method, "abcdefghijklmnopqrstuvwxyz0123456789_")]))
        status = FAIL(STATUS_UNIMPLEMENTED, "\"%s\" is not the name of a method", request->method);
    if (status != STATUS_OK)
        request->failure = *error_last();
    return request;
}

void geomd_request_free(geomd_request *request)
{
    for (int i = 0; request && i < request->offer_count; i++)
        if (request->offers[i].content)
            close(request->offers[i].descriptor);
    if (request)
        message_release(&request->message);
    host_free(request);
}

static Status usable(const geomd_request *request, const char *path)
{
    if (!request)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "there was no memory for the request");
    if (request->failure.code != STATUS_OK)
        return error_raise(&request->failure);
    return path && *path ? STATUS_OK : INVALID("a field needs a name");
}

static geomd_code remember(geomd_request *request, const char *path, Status status)
{
    if (status == STATUS_OK || !request || request->failure.code != STATUS_OK)
        return (geomd_code)status;
    if (path && !error_last()->field[0])
        error_blame(path);
    error_prefix("%s", error_last()->field);
    request->failure = *error_last();
    return (geomd_code)status;
}

static Status set_value(geomd_request *request, const char *path, json_t *value)
{
    Status status = usable(request, path);
    if (status == STATUS_OK && value)
        return message_set(&request->message, path, value);
    json_decref(value);
    return status != STATUS_OK ? status : INVALID("must be UTF-8 text, or a finite number");
}

geomd_code geomd_set_string(geomd_request *request, const char *path, const char *text)
{
    return remember(request, path, set_value(request, path, json_string(text)));
}

geomd_code geomd_set_number(geomd_request *request, const char *path, double number)
{
    return remember(request, path, set_value(request, path, json_real(number)));
}

geomd_code geomd_set_bool(geomd_request *request, const char *path, int truth)
{
    return remember(request, path, set_value(request, path, json_boolean(truth)));
}

geomd_code geomd_set_json(geomd_request *request, const char *path, const char *json)
{
    json_t *value;
    Status status = json ? json_parse(json, strlen(json), &value) : INVALID("the JSON text is NULL");
    return remember(request, path, status == STATUS_OK ? set_value(request, path, value) : status);
}

static Status set_array(geomd_request *request, const char *path, Array array, const int64_t *shape, const void *data)
{
    TRY(usable(request, path));
    if (array.dtype <= DTYPE_NONE || array.dtype >= DTYPE_LIMIT || array.rank < 0 || array.rank > ARRAY_MAX_RANK ||
        (array.rank && !shape))
        return INVALID("an array needs a geomd_dtype, and a shape of at most %d axes", ARRAY_MAX_RANK);
    for (int axis = 0; axis < array.rank; axis++)
        if ((array.shape[axis] = shape[axis]) < 0)
            return INVALID("an array's shape cannot be negative");
    if (array_bytes(&array) == SIZE_MAX || (!data && array_bytes(&array) > 0))
        return INVALID("an array of the shape %s has no data", array_shape_text(&array).text);
    TRY(buffer_borrow(data, array_bytes(&array), &array.buffer));
    Status status = message_set_array(&request->message, path, &array);
    array_release(&array);
    return status;
}

geomd_code geomd_set_array(geomd_request *request, const char *path, geomd_dtype dtype, int rank, const int64_t *shape,
                           const void *data)
{
    return remember(request, path, set_array(request, path, (Array){(Dtype)dtype, rank}, shape, data));
}

/* Takes over `content`. The file is sent under its last name, after `prefix`. */
static Status add_file(geomd_request *request, const char *path, const char *prefix, const char *name, Buffer *content)
{
    File file = {.content = content};
    snprintf(file.name, sizeof file.name, "%s%s", prefix, strrchr(name, '/') ? strrchr(name, '/') + 1 : name);
    request->has_files = true;
    Status status = message_add_file(&request->message, path, &file);
    buffer_release(content);
    return status;
}

static Status set_file_content(geomd_request *request, const char *path, const char *name, const void *data,
                               size_t size)
{
    TRY(usable(request, path));
    if (!name || (!data && size))
        return INVALID("a file needs a name and content");
    Buffer *content;
    TRY(buffer_borrow(data, size, &content));
    return add_file(request, path, "", name, content);
}

geomd_code geomd_set_file_content(geomd_request *request, const char *path, const char *file_name, const void *content,
                                  size_t size)
{
    return remember(request, path, set_file_content(request, path, file_name, content, size));
}

static Status add_regular_file(geomd_request *request, const char *path, const char *prefix, const char *name)
{
    int descriptor = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat facts;
    Buffer *content;
    Status status;
    if (descriptor < 0 || fstat(descriptor, &facts) != 0)
        status = INVALID("cannot read %s: %s", name, strerror(errno));
    else if (!S_ISREG(facts.st_mode))
        status = INVALID("%s is not a regular file", name);
    else
        status = buffer_map(descriptor, (size_t)facts.st_size, &content);
    if (status == STATUS_OK && content->size >= LEAST_HANDED_BYTES &&
        request->offer_count < COUNT_OF(request->offers) / 2)
        request->offers[request->offer_count++] = (Offer){descriptor, content};
    else if (descriptor >= 0)
        close(descriptor);
    return status == STATUS_OK ? add_file(request, path, prefix, name, content) : status;
}

static int is_model_file(const struct dirent *entry)
{
    for (const char *const *stem = NAMES("cameras.", "images.", "points3D.", "rigs.", "frames."); *stem; stem++) {
        const char *rest = entry->d_name + strlen(*stem);
        if (strncasecmp(entry->d_name, *stem, strlen(*stem)) == 0)
            for (const char *const *extension = NAMES("bin", "txt", "bin.gz", "txt.gz"); *extension; extension++)
                if (strcasecmp(rest, *extension) == 0)
                    return true;
    }
    return false;
}

/* Adds the first file that has the raster's name with one of these extensions, in lower or upper case. */
static Status add_sidecar(geomd_request *request, const char *path, const char *name, int stem,
                          const char *const *extensions)
{
    for (; *extensions; extensions++)
        for (int upper = 0; upper < 2; upper++) {
            char file[PATH_MAX + 8];
            snprintf(file, sizeof file, "%.*s.%s", stem, name, *extensions);
            for (char *letter = file + stem; upper && *letter; letter++)
                *letter = (char)toupper(*letter);
            if (access(file, F_OK) == 0)
                return add_regular_file(request, path, "", file);
        }
    return STATUS_OK;
}

/* A raster goes with its world file, its .prj and its .aux.xml. */
static Status add_with_sidecars(geomd_request *request, const char *path, const char *name)
{
    const struct {
        const char *extension, *const *world_files;
    } rasters[] = {{".tif", NAMES("tfw", "tifw", "wld")},
                   {".tiff", NAMES("tfw", "tiffw", "wld")},
                   {".png", NAMES("pgw", "pngw", "wld")},
                   {".asc", NAMES(NULL)},
                   {".grd", NAMES(NULL)},
                   {".txt", NAMES(NULL)}};
    TRY(add_regular_file(request, path, "", name));
    int length = (int)strlen(name);
    length -= length > 3 && strcasecmp(name + length - 3, ".gz") == 0 ? 3 : 0;
    for (int i = 0; i < COUNT_OF(rasters); i++) {
        int stem = length - (int)strlen(rasters[i].extension);
        if (stem > 0 && strncasecmp(name + stem, rasters[i].extension, (size_t)(length - stem)) == 0) {
            TRY(add_sidecar(request, path, name, stem, rasters[i].world_files));
            TRY(add_sidecar(request, path, name, stem, NAMES("prj")));
            TRY(add_sidecar(request, path, name, length, NAMES("aux.xml")));
        }
    }
    return STATUS_OK;
}

typedef struct {
    char text[202]; /* which leaves room for a file's name */
} Prefix;

/* The folder's own name and a slash, after which the daemon names the model. "0" says little, so it is "sparse/0/". */
static Prefix prefix_of_model(const char *folder)
{
    Prefix prefix = {""};
    char whole[PATH_MAX];
    const char *start = realpath(folder, whole) ? strrchr(whole, '/') : NULL;
    if (!start || !start[1])
        return prefix;
    if (start > whole && !start[1 + strspn(start + 1, "0123456789")])
        start = memrchr(whole, '/', (size_t)(start - whole));
    if (strlen(start) < sizeof prefix.text)
        snprintf(prefix.text, sizeof prefix.text, "%s/", start + 1);
    return prefix;
}

static Status set_file(geomd_request *request, const char *path, const char *name)
{
    TRY(usable(request, path));
    if (!name)
        return INVALID("a file needs a name");
    struct dirent **entries;
    int count = scandir(name, &entries, is_model_file, alphasort);
    if (count < 0)
        return add_with_sidecars(request, path, name);
    Status status = count ? STATUS_OK
                          : INVALID("the folder %s holds no COLMAP model: no cameras, images or points3D file. A model "
                                    "is often in sparse/0",
                                    name);
    Prefix prefix = prefix_of_model(name);
    for (int i = 0; i < count; i++) {
        char file[PATH_MAX];
        snprintf(file, sizeof file, "%s/%s", name, entries[i]->d_name);
        status = status == STATUS_OK ? add_regular_file(request, path, prefix.text, file) : status;
        free(entries[i]);
    }
    free(entries);
    return status;
}

geomd_code geomd_set_file(geomd_request *request, const char *path, const char *file_name)
{
    return remember(request, path, set_file(request, path, file_name));
}

static Status offer_output(geomd_request *request, int descriptor, const char *member)
{
    TRY(usable(request, "format"));
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size > 0)
        return INVALID("an output must be an empty regular file");
    if (request->offer_count == COUNT_OF(request->offers))
        return INVALID("there are too many outputs");
    Offer *offer = &request->offers[request->offer_count++];
    *offer = (Offer){descriptor};
    snprintf(offer->member, sizeof offer->member, "%s", member ? member : "");
    return STATUS_OK;
}

geomd_code geomd_offer_output(geomd_request *request, int descriptor, const char *member)
{
    return remember(request, "format", offer_output(request, descriptor, member));
}

void geomd_on_progress(geomd_request *request, geomd_progress_callback *callback, void *context)
{
    if (request) {
        request->on_progress = callback;
        request->progress_context = context;
    }
}

void geomd_on_part(geomd_request *request, geomd_part_callback *callback, void *context)
{
    if (request) {
        request->on_part = callback;
        request->part_context = context;
    }
}
