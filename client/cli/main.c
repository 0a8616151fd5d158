/* geom: calls one method of a daemon, from the command line. */
#include "client/cli/batch.h"
#include "client/cli/call.h"
#include "client/cli/help.h"
#include "client/cli/output.h"
#include "client/cli/private_daemon.h"
#include "client/cli/report.h"
#include "client/cli/run.h"
#include "client/cli/value.h"

#include <signal.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, EXIT_INTERRUPTED = 128 + SIGINT };

/* A trusted daemon at the default address is used, even if it then refuses the call. */
static bool has_daemon(geomd_client *client)
{
    geomd_answer *status;
    geomd_code code = geomd_status(client, &status);
    geomd_answer_free(status);
    return code != GEOMD_UNAVAILABLE;
}

static Status connect_with(const Command *command, geomd_options options, geomd_client **client)
{
    TRY(from_library(geomd_client_new(&options, client)));
    const char *named = getenv("GEOMD_SERVER");
    if (command->server || (named && *named) || has_daemon(*client))
        return STATUS_OK;
    const char *lasting = command_has(command, "keep")         ? "--keep"
                          : command_has(command, "background") ? "--background"
                          : command_is(command, "put")         ? "put"
                                                               : NULL;
    if (lasting)
        return FAIL(STATUS_FAILED_PRECONDITION, "%s needs a daemon that outlives this command, and %s", lasting,
                    geomd_error_message());
    geomd_client_free(*client);
    *client = NULL;
    TRY(private_daemon_start(&options.server));
    return from_library(geomd_client_new(&options, client));
}

static Status connect_to_daemon(const Command *command, geomd_client **client)
{
    geomd_options options = GEOMD_OPTIONS_INIT;
    char *token = NULL;
    if (command->token_file)
        TRY(read_text_file(command->token_file, &token));
    options.server = command->server;
    options.token = token;
    Status status = connect_with(command, options, client);
    free(token);
    return status;
}

static Status execute(const Command *command)
{
    if (command_value(command, "format") && !command->output && !command_has(command, "background"))
        return INVALID("--format needs -o FILE to write to");
    bool is_skipped = false;
    if (!command->is_batch)
        TRY(output_is_skipped(command, &is_skipped));
    if (is_skipped) {
        fprintf(stderr, "skipped, since %s exists\n", command->output);
        return STATUS_OK;
    }
    if (command->output && !command->is_batch)
        TRY(output_check(command));
    geomd_client *client = NULL;
    geomd_answer *answer = NULL;
    call_defer_fatal_signals();
    Status status = connect_to_daemon(command, &client);
    if (status == STATUS_OK)
        status = command->is_batch ? batch_run(client, command) : run_command(client, command, &answer);
    geomd_client_free(client);
    private_daemon_stop();
    call_allow_fatal_signals();
    if (status == STATUS_OK && answer)
        status = report_outcome(command, answer);
    geomd_answer_free(answer);
    return status;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        printf("geom %s\n", geomd_version());
        return EXIT_SUCCESS;
    }
    call_catch_interrupts();
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes is a failed write, after which geom tidies up */

    Arena arena = {0};
    Command command = {0};
    Status parsing = command_parse(&arena, argc, argv, &command);
    if (parsing == STATUS_OK && !command.wants_help)
        parsing = command.is_batch ? batch_check(&command) : command_make_request(&arena, &command);
    Status status = parsing;
    if (parsing == STATUS_OK && command.wants_help)
        help_print(command.method);
    else if (parsing == STATUS_OK)
        status = execute(&command);
    if (status != STATUS_OK)
        report_error(&command);
    arena_release(&arena);
    return call_was_interrupted() ? EXIT_INTERRUPTED
           : parsing != STATUS_OK ? EXIT_USAGE
           : status != STATUS_OK  ? EXIT_FAILURE
                                  : EXIT_SUCCESS;
}
