/* The first similarity, from a bundle's own frame onto its survey. */
#pragma once

#include "daemon/methods/bundle/survey.h"

typedef struct {
    bool moves; /* false if the bundle is held, or is in place and the survey could not say more */
    Similarity similarity;
    DVec3 shift;                   /* of the priors against the control */
    double factors[SURVEY_GROUPS]; /* of variance; see MOST_SQUARE */
    int count;                     /* of the positions that it rests on */
    DVec3 held_turn;               /* the axis of a turn that `looking` settled, or zero */
    bool *jumped;                  /* for each fix, whether it is one of those that jump together */
    DVec3 jump;                    /* what those read more than the others, or zero */
} Georeference;

/* Refuses positions that cannot be this bundle's. `skipped` has a flag for each control point. */
Status georeference(Arena *arena, const Survey *survey, const Cameras *cameras, const Object *bundle,
                    const bool *skipped, bool is_held, json_t *warnings, Georeference *found);
