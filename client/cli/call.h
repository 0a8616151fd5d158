/* Calls that show their progress, and that Ctrl-C cancels. */
#pragma once

#include "client/cli/command.h"

/* From now on, the first Ctrl-C cancels the call and tidies up; a second ends geom at once. */
void call_catch_interrupts(void);
bool call_was_interrupted(void);

/* Between these two, a closed terminal or pipe is an interruption, and ends geom only once it has tidied up. */
void call_defer_fatal_signals(void);
void call_allow_fatal_signals(void);

/* For calls that run side by side. */
void call_hide_progress(void);

Status call_send(geomd_client *client, geomd_request *request, geomd_answer **answer);

/* An object: as it is named on the command line, or else the content of an earlier answer. */
typedef struct {
    const char *text;
    geomd_answer *answer;
    const char *mesh; /* that its points were spread over, as it was named; or NULL */
} Source;

/* A method that takes an `object`. `format` may be NULL. */
Status call_on(geomd_client *client, const char *method, Source source, const char *format, geomd_answer **answer);
