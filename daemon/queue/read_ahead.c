#include "daemon/queue/read_ahead.h"

#include "common/interruption.h"
#include "daemon/store/stored_job.h"
#include "daemon/system/pool.h"
#include "protocol/formats/gzip.h"
#include "protocol/json_tree.h"
#include "protocol/multipart.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

enum { LEAST_FILE_BYTES = 64 << 10, STEP_BYTES = 256 << 10, POLL_NANOSECONDS = 10000000 };

typedef enum { GUNZIPPING, READING, FINISHED } Stage;

/* The thread has it until it is FINISHED, and then the call. */
typedef struct Early {
    SLIST_ENTRY(Early) in_list;
    const uint8_t *data;
    char name[sizeof(File){0}.name];
    KindSet wanted;
    Stage stage;

    size_t size;
    Buffer *gunzipped; /* or NULL */
    Object *object;    /* or NULL */
    json_t *warnings;
} Early;

struct ReadAhead {
    Arrival arrival; /* the body, as the thread has seen it */
    Buffer *body;
    const Method *method;
    char content_type[CONTENT_TYPE_LIMIT];
    Work work;
    atomic_int owners;
    int interruption;

    uv_mutex_t lock; /* for the rest, and for each file's stage */
    uv_cond_t changed;
    size_t received, awaited;
    SLIST_HEAD(, Early) files;
};

static atomic_uint_fast64_t taken_count;

static void empty(Early *file)
{
    buffer_release(file->gunzipped);
    object_release(file->object);
    json_decref(file->warnings);
    file->gunzipped = NULL;
    file->object = NULL;
    file->warnings = NULL;
}

static void stop(ReadAhead *ahead)
{
    __atomic_store_n(&ahead->interruption, INTERRUPTED_BY_CANCEL, __ATOMIC_RELAXED);
}

/* ---- On the spare thread ---- */

/* A client that stalls must not hold the memory that calls need, so nothing waits for one while that is short. */
static Status wait_for_body(Arrival *arrival, size_t size)
{
    ReadAhead *ahead = (ReadAhead *)arrival;
    uv_mutex_lock(&ahead->lock);
    ahead->awaited = MIN(MAX(size, arrival->size + STEP_BYTES), arrival->most);
    while (ahead->received < ahead->awaited && !is_interrupted(&ahead->interruption))
        if (host_used() > host_limit() / 2)
            stop(ahead);
        else
            uv_cond_timedwait(&ahead->changed, &ahead->lock, POLL_NANOSECONDS);
    ahead->awaited = SIZE_MAX;
    arrival->size = ahead->received;
    uv_mutex_unlock(&ahead->lock);
    arrival->is_whole = arrival->size == arrival->most;
    return interruption_check();
}

static bool is_still_arriving(ReadAhead *ahead)
{
    uv_mutex_lock(&ahead->lock);
    bool is_arriving = ahead->received < ahead->body->size;
    uv_mutex_unlock(&ahead->lock);
    return is_arriving;
}

static void enter(ReadAhead *ahead, Early *file, Stage stage)
{
    uv_mutex_lock(&ahead->lock);
    file->stage = stage;
    uv_cond_broadcast(&ahead->changed);
    uv_mutex_unlock(&ahead->lock);
}

/* The content takes the place of the file, so it must not look gzipped itself. */
static Status gunzip(Early *file, Arrival *content)
{
    TRY(gzip_unpack_arriving(content, &file->gunzipped));
    if (!gzip_has_magic(file->gunzipped->data, file->gunzipped->size))
        return arrival_await(content, SIZE_MAX);
    empty(file);
    return INVALID("it is gzipped twice");
}

/* A file that cannot be read from the front is left to the call, unless more of the body is still to come after it. */
static Status read_object(ReadAhead *ahead, Early *file, Arrival *content, Arena *arena, Object *object)
{
    size_t size = 0;
    if (!file->gunzipped)
        TRY(formats_foresee_size(file->name, content, &size));
    if (size || (!file->gunzipped && !content->is_whole && formats_read_from_front(file->name)))
        return formats_read_arriving(file->name, content, size, file->wanted, file->warnings, object);
    TRY(arrival_await(content, SIZE_MAX));
    if (!is_still_arriving(ahead))
        return STATUS_CANCELED;
    File whole = {.content = file->gunzipped};
    memcpy(whole.name, file->name, sizeof whole.name);
    if (!whole.content) {
        TRY(buffer_slice(ahead->body, (size_t)(content->data - ahead->body->data), content->size, &whole.content));
        TRY(buffer_defer(arena, whole.content));
    }
    return formats_read(&whole, 1, &(FileOptions){0}, file->wanted, file->warnings, object);
}

static Status read_file(ReadAhead *ahead, Early *file, Arrival *content, Arena *arena)
{
    if (gzip_has_magic(content->data, content->size))
        TRY(gunzip(file, content));
    enter(ahead, file, READING);
    if (!file->wanted || !(file->warnings = json_array()))
        return STATUS_OK;
    Object *object;
    TRY(object_new_in(arena, KIND_NONE, &object));
    TRY(read_object(ahead, file, content, arena, object));
    TRY(json_check_memory());
    file->object = object_retain(object);
    buffer_release(file->gunzipped);
    file->gunzipped = NULL;
    return STATUS_OK;
}

/* What protocol/request.c will most likely want of the file, or 0. */
static KindSet guess_kinds(const Method *method, const char *path)
{
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(path, "."), path);
    const Field *field = fields_find(method->fields, name);
    if (field && field->type == FIELD_SITES && !field->kinds)
        return KINDS_WITH_SITES;
    return field && (field->type == FIELD_SITES || field->type == FIELD_OBJECT) ? field->kinds : 0;
}

/* No file is begun once the body is whole, so the call meets one at most that is under way. */
static Status on_file(void *owner, const char *path, const char *name, Arrival *content)
{
    ReadAhead *ahead = owner;
    TRY(arrival_await(content, LEAST_FILE_BYTES));
    if (content->size < LEAST_FILE_BYTES)
        return STATUS_OK;
    Early *file;
    TRY(host_alloc(sizeof *file, &file));
    *file = (Early){.data = content->data, .wanted = guess_kinds(ahead->method, path)};
    snprintf(file->name, sizeof file->name, "%s", name);
    uv_mutex_lock(&ahead->lock);
    bool is_in_time = ahead->received < ahead->body->size;
    if (is_in_time)
        SLIST_INSERT_HEAD(&ahead->files, file, in_list);
    uv_mutex_unlock(&ahead->lock);
    if (!is_in_time) {
        host_free(file);
        return STATUS_CANCELED;
    }
    Arena arena = {0};
    json_forget_overdraft();
    (void)read_file(ahead, file, content, &arena);
    arena_release(&arena);
    Status status = arrival_await(content, SIZE_MAX);
    file->size = content->size;
    if (status != STATUS_OK)
        empty(file);
    enter(ahead, file, FINISHED);
    return status;
}

static void follow(void *owner)
{
    ReadAhead *ahead = owner;
    HostPolicy policy = host_set_policy(HOST_REFUSE); /* a guess is not worth an eviction */
    interruption_watch(&ahead->interruption);
    (void)multipart_follow(&ahead->arrival, ahead->content_type, on_file, ahead);
    (void)arrival_await(&ahead->arrival, SIZE_MAX);
    interruption_watch(NULL);
    host_set_policy(policy);
    uv_mutex_lock(&ahead->lock);
    Early *file;
    if (ahead->received < ahead->body->size) /* it was stopped */
        SLIST_FOREACH(file, &ahead->files, in_list)
    empty(file);
    uv_mutex_unlock(&ahead->lock);
}

/* ---- For the call ---- */

static void release(void *owner)
{
    ReadAhead *ahead = owner;
    if (--ahead->owners > 0)
        return;
    for (Early *file = SLIST_FIRST(&ahead->files), *next; file; file = next) {
        next = SLIST_NEXT(file, in_list);
        empty(file);
        host_free(file);
    }
    buffer_release(ahead->body);
    uv_cond_destroy(&ahead->changed);
    uv_mutex_destroy(&ahead->lock);
    host_free(ahead);
}

ReadAhead *read_ahead_begin(const Method *method, const char *content_type, Buffer *body)
{
    ReadAhead *ahead;
    if (!pool_has_spare() || host_alloc(sizeof *ahead, &ahead) != STATUS_OK)
        return NULL;
    *ahead =
        (ReadAhead){{body->data, .most = body->size, .wait = wait_for_body}, buffer_retain(body), method,
                    .work = {follow, release, ahead, .is_spare = true},      .owners = 2,         .awaited = SIZE_MAX};
    snprintf(ahead->content_type, sizeof ahead->content_type, "%s", content_type);
    uv_mutex_init(&ahead->lock);
    uv_cond_init(&ahead->changed);
    pool_run(&ahead->work);
    return ahead;
}

void read_ahead_advance(ReadAhead *ahead, size_t received)
{
    uv_mutex_lock(&ahead->lock);
    ahead->received = received;
    if (received >= ahead->awaited)
        uv_cond_broadcast(&ahead->changed);
    uv_mutex_unlock(&ahead->lock);
}

/* Waits for what is being made of `sent`, and stops the making of an object unless that is for `wanted`. NULL if
 * nothing was made of it, or if the call is interrupted. */
static Early *await_file(ReadAhead *ahead, const File *sent, KindSet wanted)
{
    Early *file;
    uv_mutex_lock(&ahead->lock);
    SLIST_FOREACH(file, &ahead->files, in_list)
    if (file->data == sent->content->data && strcmp(file->name, sent->name) == 0)
        break;
    while (file && file->stage != FINISHED) {
        if (file->stage == READING && file->wanted != wanted)
            stop(ahead);
        if (interruption_check() != STATUS_OK)
            file = NULL;
        else
            uv_cond_timedwait(&ahead->changed, &ahead->lock, POLL_NANOSECONDS);
    }
    uv_mutex_unlock(&ahead->lock);
    return file;
}

static bool has_options(const FileOptions *options)
{
    return options->crs || options->units || options->up || options->columns || options->spacing_count ||
           options->has_lod;
}

static Status take(ReadAhead *ahead, Arena *arena, const File *sent, int count, const FileOptions *options,
                   KindSet wanted, json_t *warnings, Object *object)
{
    File *files;
    TRY(ARENA_NEW(arena, (size_t)count, &files));
    bool is_as_guessed = count == 1 && !has_options(options);
    for (int i = 0; i < count; i++) {
        files[i] = sent[i];
        Early *file = await_file(ahead, &sent[i], is_as_guessed ? wanted : 0);
        TRY(interruption_check());
        if (!file)
            continue;
        bool is_same = file->size == sent[i].content->size;
        if (is_same && file->object && is_as_guessed && file->wanted == wanted) {
            for (size_t j = 0; j < json_array_size(file->warnings); j++)
                warn(warnings, "%s", json_string_value(json_array_get(file->warnings, j)));
            Status status = object_copy(object, file->object);
            empty(file);
            taken_count++;
            return status;
        }
        if (is_same && file->gunzipped) {
            TRY(buffer_defer(arena, files[i].content = buffer_retain(file->gunzipped)));
            taken_count++;
        }
        empty(file);
    }
    return formats_read(files, count, options, wanted, warnings, object);
}

Status read_ahead_take(ReadAhead *ahead, const File *files, int count, const FileOptions *options, KindSet wanted,
                       json_t *warnings, Object *object)
{
    if (!ahead)
        return formats_read(files, count, options, wanted, warnings, object);
    Arena arena = {0};
    Status status = take(ahead, &arena, files, count, options, wanted, warnings, object);
    arena_release(&arena);
    return status;
}

void read_ahead_end(ReadAhead **ahead)
{
    if (!*ahead)
        return;
    stop(*ahead);
    release(*ahead);
    *ahead = NULL;
}

uint64_t read_ahead_count(void)
{
    return taken_count;
}
