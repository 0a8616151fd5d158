#include "kernels/grid/sample.h"

KERNEL(resample_sites, args, thread)
{
    Site site;
    if (!site_load(&args->chunk, thread, &site))
        return;
    double at[3] = {site.asked ? site.exact.x : NAN, site.exact.y, site.exact.z};
    Tally unused = tally_empty();
    if (args->sampler.order == 0)
        sample_into(&args->sampler, 0, at, args->output, site.slot, &unused);
    else if (args->sampler.order == 1)
        sample_into(&args->sampler, 1, at, args->output, site.slot, &unused);
    else
        sample_into(&args->sampler, 3, at, args->output, site.slot, &unused);
}
