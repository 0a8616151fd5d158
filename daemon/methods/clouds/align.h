/* What `align` finds out about a scan, for a recipe that has it as a step. */
#pragma once

#include "daemon/engine/job.h"

/* Lengths are the target's. */
typedef struct {
    double noise;
    double point_area; /* of the surface that each of the scan's points stands for */
    float normal_sign; /* 1 or -1 if the scan has sound normals, which face outward or inward; otherwise 0 */

    /* A sample of the moved scan's points that go on from the target's surface where it has none (fit_evidence.h), with
     * their normals; or NULL. It lasts as long as the step. */
    const Object *attached;
    double attached_spacing;

    DVec3 table_point; /* of the plane that the part stands on */
    Vec3 table_normal; /* zero if the scan shows none */
} ScanFacts;

/* After the step has run. */
ScanFacts align_scan_facts(const Job *step);
