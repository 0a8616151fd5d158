/* A COLMAP model as several files, or as a tar of them. */
#include "protocol/formats/bundle/colmap.h"

#include "protocol/formats/bundle/tar.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

const char *const colmap_file_stems[MODEL_FILE_COUNT] = {"cameras", "images", "points3D", "rigs", "frames"};

struct IdEntry {
    int64_t id, position;
};

static int compare_ids(const void *a, const void *b)
{
    const struct IdEntry *left = a, *right = b;
    return (left->id > right->id) - (left->id < right->id);
}

Status id_map_build(Arena *arena, const int64_t *ids, int64_t count, const char *what, IdMap *map)
{
    *map = (IdMap){.count = count, .first = count ? ids[0] : 0};
    uint64_t skips = 0;
    for (int64_t i = 0; i < count; i++)
        skips |= (uint64_t)ids[i] - (uint64_t)ids[0] - (uint64_t)i;
    if (!skips)
        return STATUS_OK;
    TRY(ARENA_NEW(arena, (size_t)count, &map->entries));
    bool ascends = true;
    for (int64_t i = 0; i < count; i++) {
        map->entries[i] = (struct IdEntry){ids[i], i};
        ascends &= i == 0 || ids[i] > ids[i - 1];
    }
    if (ascends)
        return STATUS_OK;
    qsort(map->entries, (size_t)count, sizeof *map->entries, compare_ids);
    for (int64_t i = 1; i < count; i++)
        if (map->entries[i].id == map->entries[i - 1].id)
            return INVALID("the %s id %" PRId64 " is used twice", what, map->entries[i].id);
    return STATUS_OK;
}

int64_t id_map_find(const IdMap *map, int64_t id)
{
    uint64_t position = (uint64_t)id - (uint64_t)map->first;
    if (!map->entries)
        return position < (uint64_t)map->count ? (int64_t)position : -1;
    const struct IdEntry *found =
        bsearch(&(struct IdEntry){.id = id}, map->entries, (size_t)map->count, sizeof *found, compare_ids);
    return found ? found->position : -1;
}

/* MODEL_FILE_COUNT for any other name. */
static ModelFile identify_file(const char *name, const char *extension)
{
    int file = 0;
    for (; file < MODEL_FILE_COUNT; file++) {
        size_t length = strlen(colmap_file_stems[file]);
        if (strncasecmp(name, colmap_file_stems[file], length) == 0 && strcasecmp(name + length, extension) == 0)
            break;
    }
    return (ModelFile)file;
}

static bool is_archive(const char *name)
{
    return has_extension(name, "tar") || has_extension(name, "tgz");
}

static bool recognize_colmap(const Reading *reading)
{
    if (is_archive(reading->name))
        return reading->file_count == 1;
    return identify_file(reading->name, ".bin") != MODEL_FILE_COUNT ||
           (identify_file(reading->name, ".txt") != MODEL_FILE_COUNT && reading->wanted & BUNDLES);
}

typedef struct {
    const char *extension;
    const File *files[MODEL_FILE_COUNT];
    int needed_count; /* of the three files that every model has */
} Model;

static Status collect(const File *files, int count, Model *model)
{
    for (int i = 0; i < count; i++) {
        ModelFile file = identify_file(files[i].name, model->extension);
        if (file == MODEL_FILE_COUNT)
            continue;
        if (model->files[file])
            return INVALID("there is more than one %s; send one model at a time", files[i].name);
        model->files[file] = &files[i];
        model->needed_count += file < RIGS_FILE;
    }
    return STATUS_OK;
}

static Status read_colmap(Reading *reading, Object *object)
{
    const File *files = reading->files;
    int count = reading->file_count;
    if (is_archive(reading->name))
        TRY(tar_list(reading, &files, &count));
    Model binary = {.extension = ".bin"}, text = {.extension = ".txt"};
    TRY(collect(files, count, &binary));
    TRY(collect(files, count, &text));
    const Model *model = text.needed_count > binary.needed_count ? &text : &binary; /* COLMAP prefers binary too */
    bool has_rigs = model->files[RIGS_FILE] || model->files[FRAMES_FILE];
    for (int file = 0; file < (has_rigs ? MODEL_FILE_COUNT : RIGS_FILE); file++)
        if (!model->files[file]) {
            reading->name = NULL;
            return INVALID("the COLMAP model lacks %s%s; send all the files of its folder", colmap_file_stems[file],
                           model->extension);
        }
    return colmap_read_model(reading, model->files, model == &text, object);
}

static Status write_binary(Writing *writing, const Object *object)
{
    return colmap_write_model(writing, object, false);
}

static Status write_text(Writing *writing, const Object *object)
{
    return colmap_write_model(writing, object, true);
}

const Format colmap_format = {
    .names = NAMES("colmap", "tar"),
    .extensions = NAMES("tar", "tgz", "bin", "txt"),
    .media_type = "application/x-tar",
    .writes = BUNDLES,
    .recognize = recognize_colmap,
    .reads_many_files = true,
    .read = read_colmap,
    .write = write_binary,
};

const Format colmap_text_format = {
    .names = NAMES("colmap_text"),
    .extensions = NAMES("tar"),
    .media_type = "application/x-tar",
    .writes = BUNDLES,
    .write = write_text,
};
