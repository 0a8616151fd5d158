#include "client/cli/command.h"

#include "client/cli/value.h"
#include "protocol/methods/all.h"
#include "protocol/request.h"
#include "protocol/text.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

bool command_is(const Command *command, const char *method)
{
    return command->method && strcmp(command->method->name, method) == 0;
}

/* Follows a dotted path into groups. Inside an object, a member is an array unless it is known to be text. */
static Status find_field(const Method *method, const char *path, const Field **found)
{
    static const Field member_of_object = {.type = FIELD_ARRAY}, text_member = {.type = FIELD_STRING};
    size_t length = strcspn(path, ".");
    Dashed first = replaced(path, length, '-', '_');
    const Field *field = method_field(method, first.text);
    if (field && path[length])
        field = field->members ? fields_find(field->members, path + length + 1) : &member_of_object;
    if (field == &member_of_object && names_find(NAMES("crs", "columns", "units", "up"), path + length + 1) >= 0)
        field = &text_member;
    *found = field;
    if (field)
        return STATUS_OK;
    Suggestion suggestion = {first.text, .nearest = "help", .distance = INT_MAX};
    for (field = method->fields; field->name; field++)
        suggestion_offer(&suggestion, field->name);
    for (field = call_option_fields; method->computes && field->name; field++)
        suggestion_offer(&suggestion, field->name);
    return INVALID("%s has no --%s; did you mean --%s? See geom %s --help", dashed(method->name).text,
                   dashed(path).text, dashed(suggestion.nearest).text, dashed(method->name).text);
}

static void note_field(Command *command, const char *path, const char *value)
{
    bool is_on = strcmp(value, "false") != 0;
    command->keeps |= is_on && strcmp(path, "keep") == 0;
    command->is_background |= is_on && strcmp(path, "background") == 0;
    command->is_estimate |= is_on && strcmp(path, "estimate") == 0;
    command->has_parts |= strncmp(path, "parts", 5) == 0;
    if (strcmp(path, "format") == 0)
        command->format = value;
    if (strcmp(path, "object") == 0)
        command->object = value;
    if (strcmp(path, "scene") == 0 || strcmp(path, "mesh") == 0)
        command->surface = value;
    command->has_own_sites |= strcmp(path, "at") == 0 && !strstr(value, "\"spacing\"");
    char text_model[4096], binary_model[4096];
    snprintf(text_model, sizeof text_model, "%s/cameras.txt", value);
    snprintf(binary_model, sizeof binary_model, "%s/cameras.bin", value);
    command->has_text_model |= access(text_model, F_OK) == 0 && access(binary_model, F_OK) != 0;
}

static Status note_input(Command *command, const char *name)
{
    if (access(name, F_OK) != 0)
        return STATUS_OK;
    if (command->input_count == COMMAND_MOST_INPUTS)
        return INVALID("a command reads at most %d files", COMMAND_MOST_INPUTS);
    command->inputs[command->input_count++] = name;
    return STATUS_OK;
}

static Status set_field(Command *command, const Field *field, const char *path, const char *value)
{
    if (!value_is_text(field))
        TRY(note_input(command, value));
    note_field(command, path, value);
    if (!field_joins(field))
        return value_set(command->request, field, path, value);
    if (command->part_count == COMMAND_MOST_INPUTS)
        return INVALID("a command takes at most %d objects", COMMAND_MOST_INPUTS);
    command->parts[command->part_count].field = field;
    command->parts[command->part_count++].value = value;
    return STATUS_OK;
}

static int count_parts(const Command *command, const Field *field, int end)
{
    int count = 0;
    for (int i = 0; i < end; i++)
        count += command->parts[i].field == field;
    return count;
}

/* Several values of one field are its members 0, 1 and so on. */
static Status set_parts(Command *command)
{
    for (int i = 0; i < command->part_count; i++) {
        const Field *field = command->parts[i].field;
        char path[sizeof(Dashed)];
        snprintf(path, sizeof path, count_parts(command, field, command->part_count) > 1 ? "%s.%d" : "%s", field->name,
                 count_parts(command, field, i));
        TRY(value_set(command->request, field, path, command->parts[i].value));
    }
    return STATUS_OK;
}

typedef struct {
    char **next, **end;
    const char *attached; /* the value of --name=value */
} Arguments;

static Status take_value(Arguments *arguments, const char *name, const char **value)
{
    if (!arguments->attached && (arguments->next == arguments->end || strncmp(*arguments->next, "--", 2) == 0))
        return INVALID("--%s needs a value", dashed(name).text);
    *value = arguments->attached ? arguments->attached : *arguments->next++;
    return STATUS_OK;
}

static Status take_once(Arguments *arguments, const char *name, const char **value)
{
    return *value ? INVALID("--%s is given twice, and a command takes one", dashed(name).text)
                  : take_value(arguments, name, value);
}

static bool is_truth(const char *text)
{
    return strcmp(text, "true") == 0 || strcmp(text, "false") == 0;
}

static Status parse_flag(Command *command, const char *name, Arguments *arguments)
{
    if (strcmp(name, "help") == 0 || strcmp(name, "json") == 0) {
        *(name[0] == 'h' ? &command->wants_help : &command->wants_json) = true;
        return STATUS_OK;
    }
    if (strcmp(name, "overwrite") == 0) {
        command->overwrites = true;
        return arguments->attached ? INVALID("--overwrite takes no value") : STATUS_OK;
    }
    if (strcmp(name, "server") == 0)
        return take_once(arguments, name, &command->server);
    if (strcmp(name, "token_file") == 0)
        return take_once(arguments, name, &command->token_file);
    if (strcmp(name, "output") == 0)
        return take_once(arguments, name, &command->output);
    if (strcmp(name, "print") == 0)
        return take_once(arguments, name, &command->printed);
    if (!command->method)
        return INVALID("--%s belongs after a method's name; see geom --help", dashed(name).text);

    const Field *field;
    const char *value = "true";
    TRY(find_field(command->method, name, &field));
    if (field->type != FIELD_BOOL || arguments->attached ||
        (arguments->next < arguments->end && is_truth(*arguments->next)))
        TRY(take_value(arguments, name, &value));
    return set_field(command, field, name, value);
}

/* The first bare word is the method, and the second is the value of its first field. */
static Status parse_word(Command *command, const char *word, int position)
{
    if (position == 0 && (strcmp(word, "status") == 0 || strcmp(word, "help") == 0)) {
        command->wants_help |= word[0] == 'h';
        return STATUS_OK;
    }
    if (position == 0 || (position == 1 && command->wants_help && !command->method)) {
        TRY(method_find(replaced(word, strlen(word), '-', '_').text, &command->method));
        command->request = geomd_request_new(command->method->name);
        return STATUS_OK;
    }
    if (position > 1 || !command->method || !command->method->fields->required)
        return INVALID("\"%s\" has no --field before it; if it is part of a name with spaces, quote the name", word);
    return set_field(command, command->method->fields, command->method->fields->name, word);
}

static bool has_flag(int argc, char **argv, const char *name)
{
    for (int i = 1; i < argc; i++)
        if (strncmp(argv[i], "--", 2) == 0 &&
            strcmp(replaced(argv[i] + 2, strcspn(argv[i] + 2, "="), '-', '_').text, name) == 0)
            return true;
    return false;
}

/* A bare word straight after an object is joined to it, as in `--cloud *.laz`, unless the first field still needs it.
 */
static const Field *continued_field(const Command *command, int argc, char **argv, const char *previous)
{
    if (command->part_count == 0 || command->parts[command->part_count - 1].value != previous)
        return NULL;
    const Field *first = command->method->fields;
    bool has_first = has_flag(argc, argv, first->name) || count_parts(command, first, command->part_count) > 0;
    return has_first ? command->parts[command->part_count - 1].field : NULL;
}

Status command_parse(int argc, char **argv, Command *command)
{
    int words = 0;
    for (Arguments arguments = {argv + 1, argv + argc}; arguments.next < arguments.end;) {
        const char *argument = *arguments.next++;
        argument = strcmp(argument, "-o") == 0 ? "--output" : strcmp(argument, "-h") == 0 ? "--help" : argument;
        if (strncmp(argument, "--", 2) != 0) {
            const Field *field = continued_field(command, argc, argv, arguments.next[-2]);
            TRY(field ? set_field(command, field, field->name, argument) : parse_word(command, argument, words++));
            continue;
        }
        size_t length = strcspn(argument + 2, "=");
        arguments.attached = argument[2 + length] ? argument + 3 + length : NULL;
        TRY(parse_flag(command, replaced(argument + 2, length, '-', '_').text, &arguments));
    }
    TRY(set_parts(command));
    command->wants_help |= words == 0;
    if (command->printed && command->wants_json)
        return INVALID("--print and --json both want standard output; give one of them");
    return command->token_file ? note_input(command, command->token_file) : STATUS_OK;
}
