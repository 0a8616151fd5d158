/* OpenDroneMap's gcp_list.txt and geo.txt. Each has a line that names its system, and then rows:
 *
 *     x y z column row image [name]                                       a mark of a control point
 *     image x y [z [yaw pitch roll [horizontal vertical]]]                a fix, with its accuracies in metres
 */
#pragma once

#include "common/arena.h"
#include "protocol/file.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *image, *name; /* `name` is NULL for a fix, or if the row has none */
    double position[3];       /* z may be NaN */
    double pixel[2];
    double accuracy[2]; /* 0 where the row does not say */
} SurveyRow;

typedef struct {
    const char *crs;
    SurveyRow *rows;
    int64_t count;
} SurveyFile;

/* All of it lasts as long as the arena. */
Status survey_file_read(Arena *arena, const File *file, bool has_marks, SurveyFile *survey);
