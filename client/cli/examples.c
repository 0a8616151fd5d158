#include "client/cli/examples.h"

#include "protocol/methods/all.h"

#define EXAMPLE(name, arguments) static const char name##_example[] = arguments;

EXAMPLE(put, "part.stl")
EXAMPLE(describe, "scan.ply")
EXAMPLE(get, "survey.laz -o survey.ply")
EXAMPLE(list, "--page-size 20")
EXAMPLE(delete, "HANDLE")
EXAMPLE(job_status, "JOB")
EXAMPLE(job_result, "JOB -o result.ply")
EXAMPLE(job_cancel, "JOB")
EXAMPLE(job_delete, "JOB")
EXAMPLE(job_list, "--page-size 20")

EXAMPLE(project_points, "--target part.stl --at scan.ply --sign normal -o distances.ply")
EXAMPLE(neighbors, "--target scan.ply --at scan.ply --k 8 --outputs index,distance -o neighbors.safetensors")
EXAMPLE(estimate_normals, "scan.ply -o with_normals.ply")
EXAMPLE(align, "--target part.stl --at scan.ply -o aligned.ply")
EXAMPLE(m3c2, "--before survey.laz --after later.laz --normal-radius 3 --radius 2 --depth 5 -o change.laz")
EXAMPLE(cloud_to_volume, "with_normals.ply --at '{\"spacing\": 2}' --sigma 2 -o distances.nrrd")
EXAMPLE(rasterize, "survey.laz --spacing 1 -o surface.tif")
EXAMPLE(merge, "survey.laz later.laz -o both.laz")
EXAMPLE(select, "survey.laz --classes 2 -o ground.laz")
EXAMPLE(thin, "survey.laz --spacing 2 -o sparse.laz")
EXAMPLE(transform, "scan.ply --transform pose.json -o moved.ply")
EXAMPLE(statistics, "distances.ply --field distance --tolerance 0.1")

EXAMPLE(winding_number, "--mesh part.stl --at scan.ply -o inside.ply")
EXAMPLE(self_intersections, "part.stl")
EXAMPLE(isosurface, "ct.nii.gz --level 300 -o bone.stl")
EXAMPLE(offset, "part.stl --distance 2 -o grown.stl")
EXAMPLE(thickness, "part.stl -o walls.png")
EXAMPLE(inspect, "part.stl scan.ply --tolerance 0.1 -o report.html")

EXAMPLE(cast_rays, "--scene part.stl --at scan.ply --directions 0,0,-1 -o hits.csv")
EXAMPLE(distance_map, "part.stl --spacing 0.5 --outputs height -o heights.tif")
EXAMPLE(back_project, "depth.png --camera camera.json --scale 0.001 -o cloud.ply")
EXAMPLE(sample, "part.stl --spacing 2 -o samples.ply")

EXAMPLE(sky_view, "surface.tif -o sky_view.tif")
EXAMPLE(sunlight, "surface.tif --weather city.epw --outputs irradiation -o energy.tif")
EXAMPLE(summarize, "energy.tif --zones roofs.geojson --scene surface.tif -o roofs.csv")

EXAMPLE(bundle_adjust, "sparse/0 --loss huber -o refined/")

EXAMPLE(convolve, "ct.nii.gz --sigma 2 -o smooth.nii.gz")
EXAMPLE(gradient, "surface.tif -o slope.tif")
EXAMPLE(curvature, "ct.nii.gz -o curvature.nrrd")
EXAMPLE(resample, "surface.tif --at '{\"spacing\": 2}' -o coarse.tif")
EXAMPLE(reorient, "ct.nii.gz --operation rotate -o turned.nrrd")
EXAMPLE(crop, "ct.nii.gz --start 2,2,2 --stop 10,10,10 -o block.nrrd")
EXAMPLE(paste, "ct.nii.gz block.nrrd --start 4,4,4 -o patched.nrrd")
EXAMPLE(fill, "surface.tif --value 1 -o ones.tif")
EXAMPLE(negate, "depth.png -o negative.png")

EXAMPLE(picture, "sky_view.tif --range 0,1 -o sky_view.png")
EXAMPLE(preview, "survey.laz --size 200000 -o light.laz")

/* So a method without an example does not compile. */
#define NAME_OF(name) name##_example,
static const char *const examples[] = {EACH_METHOD(NAME_OF)};

const char *example_of(const Method *method)
{
    int position = 0;
    while (method_table[position] != method)
        position++;
    return examples[position];
}
