/* The driver of every query of the form "for each site, compute some fields". It reads the sites of a cloud, a mesh or
 * a grid, applies the mask and the transform, sorts, runs chunks through the pipeline, and builds the result and its
 * summary. A method describes its query in its plan, and supplies the work on one chunk in its run. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/engine/placement.h"
#include "kernels/sites/site.h"

typedef struct {
    Dtype dtype;
    int64_t channels; /* 0 for one value a site */
} SiteOutput;

typedef struct {
    const SitesRequest *request;
    const Object *at; /* stands in for the request's, where the method has its own default or meaning of `spacing` */
    int64_t sites_to_come; /* instead, for a plan that is not run: how many points an earlier step will make */
    DBox target_box;       /* in the world: what `{"spacing": s}` is laid around, and where sorting matters most */
    int dimensions;        /* 3: flat points are refused, and a 2D grid's values are heights. 2: `spacing` makes a 2D
                              grid. 0: sites are taken as they come */
    bool sorted;           /* neighbouring threads get neighbouring points; a grid is always taken in tiles */
    bool with_normals;     /* pass on the sites' `normals`, if they have any */
    const Array *inputs[SITE_MOST_INPUTS]; /* the method's own arrays with one entry a site; it checks their length */
    SiteOutput outputs[SITE_MOST_OUTPUTS]; /* by position in the method's outputs */
    json_t *periods; /* their starts, if the outputs have an axis for them; the result notes them */

    size_t held_bytes;  /* on the device throughout: the target and what was derived from it */
    size_t setup_bytes; /* the most that is held at once before the first chunk, if that is more */
    size_t site_bytes;  /* what the chunk function allocates, for each site */
    double setup_ms;    /* rough times on a large GPU. Chunks are cut to last about 10 ms */
    double site_ns;
    bool largest_chunks; /* instead, as large as memory allows: each has a fixed cost, and reports its own progress */
    int64_t least_chunk_sites; /* worth a longer chunk, where sites gain much from having close neighbours in it */
} SitesQuery;

/* Fills job->plan. */
Status sites_plan(Job *job, const SitesQuery *query);

/* After sites_plan: the object whose sites are asked, or NULL if they are still to come. */
const Object *sites_object(const Job *job);

/* Whether the sites' coordinates were given as float32. A grid's are not. */
bool sites_are_float32(const SitesRequest *request);

/* Queues the work on one chunk. It must write every wanted output of every site, also where there is no answer. Device
 * memory that it allocates is freed after it. */
typedef Status ChunkFunction(Compute *compute, const SiteChunk *chunk, const void *context);

/* `to_local` takes the world into the frame in which the query wants its sites. */
Status sites_run(Job *job, const Affine *to_local, ChunkFunction *run_chunk, const void *context, Object *result);

/* The simple case: one kernel, launched over chunk.threads, whose arguments begin with a `SiteChunk chunk`. */
#define SITES_RUN_KERNEL(job, to_local, name, args, result) \
    sites_run_kernel(job, to_local, &kernel_##name, &((name##_args *){args})->chunk, result)
Status sites_run_kernel(Job *job, const Affine *to_local, Kernel *kernel, SiteChunk *args, Object *result);
