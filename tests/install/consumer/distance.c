/* Prints the distance from (3, 4, 0) to the origin, as the daemon at $GEOMD_SERVER finds it. */
#include <geomd.h>
#include <stdio.h>

int main(void)
{
    geomd_client *client;
    geomd_answer *answer;
    double distance;
    geomd_request *request = geomd_request_new("project_points");
    geomd_set_json(request, "target", "{\"kind\": \"cloud\", \"points\": [[0, 0, 0]]}");
    geomd_set_json(request, "at", "[[3, 4, 0]]");
    if (geomd_client_new(NULL, &client) || geomd_call(client, request, &answer) ||
        geomd_get_number(answer, "summary.distance.mean", &distance)) {
        fprintf(stderr, "%s\n", geomd_error_message());
        return 1;
    }
    printf("%g\n", distance);
    return 0;
}
