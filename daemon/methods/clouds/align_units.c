#include "daemon/methods/clouds/align_units.h"

#include "daemon/engine/frame.h"

/* A scan may show a small piece of the target, or a table around it. */
bool sizes_suggest_units(double ratio)
{
    return isnormal(ratio) && (ratio > 7 || ratio < 1.0 / 15);
}

double scale_to_millimetres(const AlignRequest *request, double ratio)
{
    Frame scan;
    double scale = frame_of(request->at, false, &scan) == STATUS_OK ? 1000 * scan.unit : 0;
    bool only_scan_says = object_text(request->at, "units") && !object_text(request->target, "units") &&
                          !object_text(request->target, "crs");
    return only_scan_says && sizes_suggest_units(ratio) && scale > 0 && !sizes_suggest_units(ratio / scale) ? scale : 1;
}

Status refuse_units(const AlignRequest *request, double ratio)
{
    static const struct {
        const char *scan, *target;
        double ratio;
    } usual[] = {{"m", "mm", 1000}, {"in", "mm", 25.4}, {"cm", "mm", 10}, {"mm", "m", 1e-3}, {"mm", "in", 1 / 25.4}};
    int best = 0;
    for (int i = 1; i < COUNT_OF(usual); i++)
        if (fabs(log(ratio / usual[i].ratio)) < fabs(log(ratio / usual[best].ratio)))
            best = i;
    /* A table around the part can make inches look like centimetres. */
    const char *other = ratio < 7 || ratio > 40 ? "" : best == 1 ? " (or \"cm\")" : " (or \"in\")";
    const char *scan = request->for_inspection ? "scan" : "at", *target = request->for_inspection ? "part" : "target";
    return INVALID_FIELD(
        request->for_inspection ? "scan.units" : "at.units",
        "the scan is %.3g times %s than the %s and does not fit it, so their units probably differ; if "
        "the scan is in %s and the %s in %s, give `%s.units` as \"%s\"%s and `%s.units` as \"%s\"",
        fmax(ratio, 1 / ratio), ratio > 1 ? "smaller" : "larger", target, usual[best].scan, target, usual[best].target,
        scan, usual[best].scan, other, target, usual[best].target);
}
