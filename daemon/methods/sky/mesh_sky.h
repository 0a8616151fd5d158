/* The sky methods' work on a mesh scene.
 *
 * Sum k of a site adds up weights[k] over the rays that reach the sky, each times the cosine to the observer's normal
 * if by_cosine[k]. That normal is straight up unless `tilted`. A ray from behind a tilted observer never reaches the
 * sky.
 */
#pragma once

#include "daemon/engine/sites.h"
#include "kernels/sky/sky_rays.h"

typedef struct {
    const Object *scene;
    const SitesRequest *sites; /* `at`, which is refused if absent, and `mask` */
    double lift, max_distance; /* NaN for the defaults */
    bool tilted;               /* the sites' normals count */

    const SkyRay *rays; /* on the host, until the job ends. Fastest when each is close to the one before */
    int64_t ray_count;  /* may be 0 */
    bool by_cosine[SKY_SUMS];
    SkyOutput outputs[SITE_MOST_OUTPUTS]; /* by position in the method's outputs */
} MeshSky;

/* Fills job->plan, and takes job->prepared, where it keeps a copy of `sky`. */
Status mesh_sky_plan(Job *job, const MeshSky *sky);
Status mesh_sky_run(Job *job, Object *result);

SiteOutput sky_output_layout(SkyOutputKind kind, int64_t ray_count);
