/* Several runs are under way at once, so that the daemon reads and writes some files while it computes another. Each is
 * the batch's command with one of the varied files, and with that file's stem for every {stem}. */
#include "client/cli/batch.h"

#include "client/cli/call.h"
#include "client/cli/output.h"
#include "client/cli/report.h"
#include "client/cli/run.h"
#include "protocol/writer.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

enum { RUNS_AT_ONCE = 8 };

typedef struct {
    geomd_client *client;
    const Command *command;
    pthread_mutex_t lock; /* of the rest, and of the terminal */
    int next;             /* the setting at which to look for a file */
    int count, written, skipped, failed;
    int unprinted;    /* of the written, those whose answer lacks what --print names */
    bool is_hopeless; /* the daemon is gone, or will not serve us */
} Batch;

/* "tiles/a.nii.gz" has the stem "a". A folder's is its whole name. */
static const char *find_stem(const char *file, size_t *length)
{
    const char *end = file + strlen(file), *stem;
    while (end > file && end[-1] == '/')
        end--;
    for (stem = end; stem > file && stem[-1] != '/';)
        stem--;
    struct stat facts;
    bool is_folder = stat(file, &facts) == 0 && S_ISDIR(facts.st_mode);
    for (int endings = is_folder ? 0 : 1 + has_extension(file, "gz"); endings > 0; endings--) {
        const char *dot = memrchr(stem, '.', (size_t)(end - stem));
        end = dot && dot > stem ? dot : end;
    }
    *length = (size_t)(end - stem);
    return stem;
}

static Status fill_in(Arena *arena, const char *file, const char **text)
{
    size_t length;
    const char *stem = find_stem(file, &length), *rest = *text;
    Writer *filled;
    TRY(writer_new(arena, &filled));
    for (const char *mark; (mark = strstr(rest, STEM)); rest = mark + strlen(STEM)) {
        writer_bytes(filled, rest, (size_t)(mark - rest));
        writer_bytes(filled, stem, length);
    }
    writer_bytes(filled, rest, strlen(rest) + 1);
    *text = (const char *)filled->data;
    return filled->status;
}

static Status make_run(Arena *arena, const Command *batch, const Setting *file, Command *run)
{
    *run = *batch;
    run->batch_input = file->value;
    run->setting_count = 0;
    TRY(ARENA_NEW(arena, batch->setting_count, &run->settings));
    for (const Setting *setting = batch->settings; setting < batch->settings + batch->setting_count; setting++) {
        if (setting->is_varied && setting != file)
            continue;
        Setting *copy = &run->settings[run->setting_count++];
        *copy = *setting;
        if (setting != file)
            TRY(fill_in(arena, file->value, &copy->value));
    }
    return fill_in(arena, file->value, &run->output);
}

/* ---- Before the first run ---- */

typedef struct {
    char text[48];
} Identity;

/* The same for every name of one file. Empty if there is no such file. */
static Identity identity_of(const char *name)
{
    Identity identity = {""};
    struct stat facts;
    if (stat(name, &facts) == 0)
        snprintf(identity.text, sizeof identity.text, "%lx:%lx", facts.st_dev, facts.st_ino);
    return identity;
}

/* `inputs` has the position of each file by its identity, and `outputs` by its output's name. */
static Status check_output(Arena *arena, const Command *command, int position, json_t *inputs, json_t *outputs)
{
    const char *file = command->settings[position].value, *output = command->output;
    TRY(fill_in(arena, file, &output));
    json_t *rival = json_object_get(outputs, output), *reader = json_object_get(inputs, identity_of(output).text);
    if (rival)
        return INVALID("%s and %s would both be written to %s; run them apart, into different folders",
                       command->settings[json_integer_value(rival)].value, file, output);
    if (reader && json_integer_value(reader) != position)
        return INVALID("%s is both an input and the output for %s; write into another folder", output, file);
    json_object_set_new_nocheck(outputs, output, json_integer(position));
    return STATUS_OK;
}

Status batch_check(const Command *command)
{
    json_t *inputs = json_object(), *outputs = json_object();
    for (int i = 0; i < command->setting_count; i++)
        if (command->settings[i].is_varied)
            json_object_set_new(inputs, identity_of(command->settings[i].value).text, json_integer(i));
    json_object_del(inputs, "");
    Status status = STATUS_OK;
    for (int i = 0; i < command->setting_count && status == STATUS_OK; i++) {
        Arena arena = {0};
        if (command->settings[i].is_varied)
            status = check_output(&arena, command, i, inputs, outputs);
        arena_release(&arena);
    }
    json_decref(inputs);
    json_decref(outputs);
    return status;
}

/* ---- The runs ---- */

/* NULL when all have begun, or no more should. */
static const Setting *take_file(Batch *batch)
{
    const Setting *file = NULL;
    pthread_mutex_lock(&batch->lock);
    while (!file && batch->next < batch->command->setting_count && !batch->is_hopeless && !call_was_interrupted()) {
        const Setting *setting = &batch->command->settings[batch->next++];
        file = setting->is_varied ? setting : NULL;
    }
    pthread_mutex_unlock(&batch->lock);
    return file;
}

/* There is no answer if the file is skipped. */
static Status run_file(const Batch *batch, Arena *arena, const Setting *file, Command *run, geomd_answer **answer)
{
    TRY(make_run(arena, batch->command, file, run));
    bool is_skipped;
    TRY(output_is_skipped(run, &is_skipped));
    if (is_skipped)
        return STATUS_OK;
    TRY(command_make_request(arena, run));
    TRY(output_make_folder(run->output));
    TRY(output_check(run));
    return run_command(batch->client, run, answer);
}

static void count_outcome(Batch *batch, const Command *run, Status status, geomd_answer *answer)
{
    pthread_mutex_lock(&batch->lock);
    report_progress_end();
    if (status == STATUS_OK && answer && report_outcome(run, answer) != STATUS_OK && batch->unprinted++ == 0)
        report_error(run);
    if (status == STATUS_OK) {
        ++*(answer ? &batch->written : &batch->skipped);
    } else if (!call_was_interrupted()) {
        report_error(run);
        batch->failed++;
    }
    batch->is_hopeless |= status == STATUS_UNAVAILABLE || status == STATUS_UNAUTHENTICATED;
    fflush(stdout);

    char stage[40];
    int ended = batch->written + batch->skipped + batch->failed;
    snprintf(stage, sizeof stage, "%d of %d files", ended, batch->count);
    report_progress((double)ended / batch->count, stage);
    pthread_mutex_unlock(&batch->lock);
}

static void *run_files(void *batch)
{
    for (const Setting *file; (file = take_file(batch));) {
        Arena arena = {0};
        Command run;
        geomd_answer *answer = NULL;
        Status status = run_file(batch, &arena, file, &run, &answer);
        count_outcome(batch, &run, status, answer);
        geomd_answer_free(answer);
        arena_release(&arena);
    }
    return NULL;
}

Status batch_run(geomd_client *client, const Command *command)
{
    Batch batch = {client, command, PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < command->setting_count; i++)
        batch.count += command->settings[i].is_varied;
    call_hide_progress();
    pthread_t threads[RUNS_AT_ONCE - 1];
    int started = 0;
    while (started < COUNT_OF(threads) && pthread_create(&threads[started], NULL, run_files, &batch) == 0)
        started++;
    run_files(&batch);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    report_progress_end();

    int left = batch.count - batch.written - batch.skipped - batch.failed;
    fprintf(stderr, "%d written, %d skipped, %d failed", batch.written, batch.skipped, batch.failed);
    fprintf(stderr, left ? ", %d left\n" : "\n", left);
    if (batch.failed + left == 0)
        return batch.unprinted == 0 ? STATUS_OK
                                    : INVALID("--print %s is not in the answer for %d of the files, whose outputs were "
                                              "still written; --json shows what it holds",
                                              command->printed, batch.unprinted);
    return FAIL(STATUS_FAILED_PRECONDITION, "%d of %d files are not done; --skip-existing does those with no output",
                batch.failed + left, batch.count);
}
