/* What the reader and the writer of COLMAP's sparse models share. Text and binary files list the same things in the
 * same order, so each is read, and written, by one function for both. */
#pragma once

#include "protocol/formats/format.h"

typedef enum { CAMERAS_FILE, IMAGES_FILE, POINTS_FILE, RIGS_FILE, FRAMES_FILE, MODEL_FILE_COUNT } ModelFile;
extern const char *const colmap_file_stems[MODEL_FILE_COUNT];

enum { NO_POINT = -1 };

/* COLMAP's ids may have gaps, and come in any order. */
typedef struct {
    struct IdEntry *entries; /* NULL if they count up from `first` */
    int64_t count, first;
} IdMap;

/* Refuses an id that comes twice. `what` is "image", say. */
Status id_map_build(Arena *arena, const int64_t *ids, int64_t count, const char *what, IdMap *map);
int64_t id_map_find(const IdMap *map, int64_t id); /* its position, or -1 */

/* The last two files may be NULL. */
Status colmap_read_model(Reading *reading, const File *const files[MODEL_FILE_COUNT], bool is_text, Object *object);
Status colmap_write_model(Writing *writing, const Object *object, bool is_text);
