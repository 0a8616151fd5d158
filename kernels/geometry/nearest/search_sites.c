/* The CPU's search: one site after another, each starting from what the one before found. */
#include "kernels/geometry/nearest/project_kernels.h"

/* Hints stay within a run, so that an answer under `min_distance` does not depend on the count of threads. */
enum { RUN_SITES = 128 };

static inline __attribute__((always_inline)) void search_range(const ProjectArgs *args, int corners, int64_t begin,
                                                               int64_t end)
{
    const NearestTree tree = args->projection.tree;
    Found found = found_nothing(0);
    for (int64_t thread = begin; thread < end; thread++) {
        Site site;
        if (thread % RUN_SITES == 0)
            found = found_nothing(0);
        if (!site_load(&args->chunk, thread, &site))
            continue;
        found = is_searched_quickly(args, &site) ? search_quickly(&tree, corners, site.position, &args->projection.limits,
                                                                  skipped_index(args, &site), found.position)
                                                 : found_without_search(&site);
        write_found(args, thread, &site, found);
    }
}

CPU_KERNEL(search_sites, args, begin, end, RUN_SITES)
{
    if (args->projection.tree.corners == 3)
        search_range(args, 3, begin, end);
    else if (args->projection.tree.corners == 2)
        search_range(args, 2, begin, end);
    else
        search_range(args, 1, begin, end);
}
