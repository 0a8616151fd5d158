/* Asks how far two points are from a mesh.  cc distance.c -lgeomd -o distance && ./distance part.stl */
#include <geomd.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: distance MESH\n");
        return 2;
    }
    const double points[2][3] = {{0, 0, 3}, {0.5, 0.5, 0.25}};
    geomd_request *request = geomd_request_new("project_points");
    geomd_set_file(request, "target", argv[1]);
    geomd_set_array(request, "at", GEOMD_F64, 2, (int64_t[]){2, 3}, points);
    geomd_set_string(request, "sign", "winding");

    geomd_client *client = NULL;
    geomd_answer *answer = NULL;
    geomd_array distance = GEOMD_ARRAY_INIT;
    int failed = geomd_client_new(NULL, &client) || geomd_call(client, request, &answer) ||
                 geomd_get_array(answer, "result.distance", &distance);
    if (failed)
        fprintf(stderr, "%s\n", geomd_error_message());
    for (int64_t i = 0; i < distance.count; i++)
        printf("%g\n", ((const float *)distance.data)[i]);

    geomd_answer_free(answer);
    geomd_request_free(request);
    geomd_client_free(client);
    return failed;
}
