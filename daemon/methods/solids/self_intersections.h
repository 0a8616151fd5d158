/* What `self_intersections` finds out about a mesh, for a recipe that has it as a step. */
#pragma once

#include "daemon/engine/job.h"

/* After the step has run: whether any face crosses another, is buried, or lies against another body. */
bool has_inner_faces(const Job *step);
