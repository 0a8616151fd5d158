/* Calls the library with the structs of the first release, and with longer ones, as a later header may have. Each is
 * followed by a member that the library must leave alone. */
#include <geomd.h>
#include <stdio.h>

typedef struct {
    size_t size;
    const char *server, *token, *ca_file;
    int64_t retries, beyond;
} Options;

typedef struct {
    size_t size;
    int dtype, rank;
    const int64_t *shape;
    int64_t count;
    const float *data;
    int64_t beyond;
} Floats;

static int print_distance(const char *server, size_t further_bytes)
{
    Options options = {offsetof(Options, beyond) + further_bytes, server, .beyond = further_bytes ? 0 : -1};
    Floats distance = {offsetof(Floats, beyond) + further_bytes, .beyond = -1};
    geomd_request *request = geomd_request_new("project_points");
    geomd_set_json(request, "target", "[[3, 4]]");
    geomd_set_json(request, "at", "[[0, 0]]");
    geomd_client *client = NULL;
    geomd_answer *answer = NULL;
    int failed = geomd_client_new((geomd_options *)&options, &client) || geomd_call(client, request, &answer) ||
                 geomd_get_array(answer, "result.distance", (geomd_array *)&distance);
    if (failed)
        puts(geomd_error_message());
    else
        printf("%g\n", further_bytes || distance.beyond == -1 ? distance.data[0] : -1);
    geomd_answer_free(answer);
    geomd_request_free(request);
    geomd_client_free(client);
    return failed;
}

int main(int argc, char **argv)
{
    return print_distance(argv[1], 0) || print_distance(argv[1], sizeof(int64_t));
}
