/* Flags are read from left to right. A bare word waits until all of them are known, because its field depends on them:
 *
 *     geom inspect part.stl scan.ply               fills the required file fields that no flag named, in order
 *     geom rasterize a.laz b.laz                   is joined with the others, if the method has one such field
 *     geom rasterize --cloud a.laz b.laz           continues the flag before it, if no field is left without a file
 *     geom sky-view a.tif b.tif -o '{stem}.png'    is one run of a batch */
#include "client/cli/command.h"

#include "protocol/methods/all.h"
#include "protocol/request.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_FILE_FIELDS = 4 };

static const char *const own_flags[] = {"output", "overwrite",  "skip_existing", "json", "print",
                                        "server", "token_file", "help",          NULL};

/* ---- What a command says ---- */

bool command_is(const Command *command, const char *method)
{
    return command->method && strcmp(command->method->name, method) == 0;
}

static int count_values(const Command *command, const char *path, int end)
{
    int count = 0;
    for (int i = 0; i < end; i++)
        count += command->settings[i].field && strcmp(command->settings[i].path, path) == 0;
    return count;
}

const char *command_value(const Command *command, const char *path)
{
    if (count_values(command, path, command->setting_count) != 1)
        return NULL;
    const Setting *setting = command->settings;
    while (strcmp(setting->path, path) != 0)
        setting++;
    return setting->value;
}

bool command_has(const Command *command, const char *name)
{
    size_t length = strlen(name);
    for (const Setting *setting = command->settings; setting < command->settings + command->setting_count; setting++)
        if (strcspn(setting->path, ".") == length && strncmp(setting->path, name, length) == 0)
            return strcmp(setting->value, "false") != 0;
    return false;
}

static void free_request(void *request)
{
    geomd_request_free(request);
}

/* Several values of a field that joins them are its members 0, 1 and so on. */
Status command_make_request(Arena *arena, Command *command)
{
    if (!command->method)
        return STATUS_OK;
    command->request = geomd_request_new(command->method->name);
    TRY(arena_defer(arena, free_request, command->request));
    for (int i = 0; i < command->setting_count; i++) {
        const Setting *setting = &command->settings[i];
        bool is_one = count_values(command, setting->path, command->setting_count) == 1;
        if (!is_one && !field_joins(setting->field))
            return INVALID("--%s takes one value, and has several%s", dashed(setting->path).text,
                           value_is_object(setting->field) ? "; to run once for each file, put " STEM " in -o" : "");
        char path[sizeof(Dashed) + 16];
        snprintf(path, sizeof path, is_one ? "%s" : "%s.%d", setting->path, count_values(command, setting->path, i));
        TRY(value_set(command->request, setting->field, path, setting->value));
    }
    return STATUS_OK;
}

/* ---- Names ---- */

static Status find_method(const char *word, const Method **method)
{
    Dashed name = replaced(word, strlen(word), '-', '_');
    const char *meant = strcmp(word, "convert") == 0 ? "get" : strcmp(word, "info") == 0 ? "describe" : name.text;
    if (method_find(meant, method) == STATUS_OK)
        return STATUS_OK;
    if (access(word, F_OK) == 0)
        return INVALID("a method comes before the files, as in: geom info %s", word);
    Suggestion suggestion = {.typed = name.text};
    for (const Method *const *known = method_table; *known; known++)
        suggestion_offer(&suggestion, (*known)->name);
    for (const char *const *known = NAMES("convert", "info", "status"); *known; known++)
        suggestion_offer(&suggestion, *known);
    return INVALID("there is no method %s; did you mean %s? See geom --help", word, dashed(suggestion.nearest).text);
}

static void offer_fields(Suggestion *suggestion, const Field *fields)
{
    for (; fields->name; fields++)
        suggestion_offer(suggestion, fields->name);
}

static Status refuse_flag(const Method *method, const char *path, const Field *group)
{
    if (value_is_file_option(path) && method->fields->name && value_is_object(method->fields))
        return INVALID("%s has no --%s; a file's option follows its field's name, as in --%s.%s",
                       dashed(method->name).text, path, dashed(method->fields->name).text, path);
    Suggestion suggestion = {.typed = group ? strchr(path, '.') + 1 : path};
    offer_fields(&suggestion, group ? group->members : method->fields);
    if (!group && method->computes)
        offer_fields(&suggestion, call_option_fields);
    for (const char *const *flag = own_flags; !group && *flag; flag++)
        suggestion_offer(&suggestion, *flag);
    Dashed name = dashed(method->name);
    return INVALID("%s has no --%s; did you mean --%s%s%s? See geom %s --help", name.text, dashed(path).text,
                   group ? dashed(group->name).text : "", group ? "." : "", dashed(suggestion.nearest).text, name.text);
}

/* Follows a dotted path into groups. Inside an object, a member is an array unless it is known to be text. */
static Status find_field(const Method *method, const char *path, const Field **found)
{
    static const Field member_of_object = {.type = FIELD_ARRAY}, text_member = {.type = FIELD_STRING};
    size_t length = strcspn(path, ".");
    const Field *field = method_field(method, replaced(path, length, '-', '_').text);
    if (!field || !path[length])
        *found = field;
    else if (field->members)
        *found = fields_find(field->members, path + length + 1);
    else
        *found = names_find(NAMES("crs", "columns", "units", "up"), path + length + 1) >= 0 ? &text_member
                                                                                            : &member_of_object;
    return *found ? STATUS_OK : refuse_flag(method, path, field);
}

/* ---- Flags ---- */

typedef struct {
    Arena *arena;
    char **next, **end;
    const char *attached; /* the value of --name=value */
    const Field *open;    /* the file field that a bare word would continue */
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

static Status take_switch(const Arguments *arguments, const char *name, bool *is_on)
{
    *is_on = true;
    return arguments->attached ? INVALID("--%s takes no value", dashed(name).text) : STATUS_OK;
}

static bool is_truth(const char *text)
{
    return strcmp(text, "true") == 0 || strcmp(text, "false") == 0;
}

static Status parse_field(Command *command, const char *name, Arguments *arguments)
{
    if (!command->method)
        return INVALID("--%s belongs after a method's name; see geom --help", dashed(name).text);
    Setting setting = {.path = name, .value = "true"};
    TRY(find_field(command->method, name, &setting.field));
    if (setting.field->type != FIELD_BOOL || arguments->attached ||
        (arguments->next < arguments->end && is_truth(*arguments->next)))
        TRY(take_value(arguments, name, &setting.value));
    command->settings[command->setting_count++] = setting;
    arguments->open = value_is_object(setting.field) && !strchr(name, '.') ? setting.field : NULL;
    return STATUS_OK;
}

static Status parse_flag(Command *command, const char *flag, Arguments *arguments)
{
    Dashed *kept;
    size_t length = strcspn(flag, "=");
    TRY(ARENA_NEW(arguments->arena, 1, &kept));
    *kept = replaced(flag, length, '-', '_');
    const char *name = kept->text;
    arguments->attached = flag[length] ? flag + length + 1 : NULL;
    arguments->open = NULL;
    return strcmp(name, "help") == 0            ? take_switch(arguments, name, &command->wants_help)
           : strcmp(name, "json") == 0          ? take_switch(arguments, name, &command->wants_json)
           : strcmp(name, "overwrite") == 0     ? take_switch(arguments, name, &command->overwrites)
           : strcmp(name, "skip_existing") == 0 ? take_switch(arguments, name, &command->skips_existing)
           : strcmp(name, "server") == 0        ? take_once(arguments, name, &command->server)
           : strcmp(name, "token_file") == 0    ? take_once(arguments, name, &command->token_file)
           : strcmp(name, "output") == 0        ? take_once(arguments, name, &command->output)
           : strcmp(name, "print") == 0         ? take_once(arguments, name, &command->printed)
                                                : parse_field(command, name, arguments);
}

/* ---- Bare words ---- */

/* The first is the method. Until it is placed, a later one has the path of the field that it would continue, or "". */
static Status parse_word(Command *command, const char *word, int position, const Arguments *arguments)
{
    if (word[0] == '-' && isalpha((unsigned char)word[1]) && access(word, F_OK) != 0)
        return INVALID("flags begin with two dashes, as in -%s", word);
    if (position == 0 && (strcmp(word, "status") == 0 || strcmp(word, "help") == 0)) {
        command->wants_help |= word[0] == 'h';
        return STATUS_OK;
    }
    if (position == 0 || (position == 1 && command->wants_help && !command->method))
        return find_method(word, &command->method);
    command->settings[command->setting_count++] = (Setting){NULL, arguments->open ? arguments->open->name : "", word};
    return STATUS_OK;
}

static bool is_named(const Command *command, const Field *field)
{
    for (const Setting *setting = command->settings; setting < command->settings + command->setting_count; setting++)
        if (setting->field == field)
            return true;
    return false;
}

/* The fields that may go without their names: the required ones that take files, or else a required first one. */
typedef struct {
    const Field *all[MOST_FILE_FIELDS], *missing[MOST_FILE_FIELDS];
    int count, missing_count;
} FileFields;

static FileFields file_fields(const Command *command)
{
    FileFields found = {0};
    const Field *first = command->method ? command->method->fields : &(Field){0};
    for (const Field *field = first; field->name && found.count < MOST_FILE_FIELDS; field++)
        if (field->required && (field == first || value_is_object(field))) {
            found.all[found.count++] = field;
            if (!is_named(command, field))
                found.missing[found.missing_count++] = field;
        }
    return found;
}

static int count_words(const Command *command, bool only_loose)
{
    int count = 0;
    for (const Setting *word = command->settings; word < command->settings + command->setting_count; word++)
        count += !word->field && !(only_loose && *word->path);
    return count;
}

static Setting *last_word(const Command *command)
{
    Setting *last = NULL;
    for (Setting *word = command->settings; word < command->settings + command->setting_count; word++)
        last = word->field ? last : word;
    return last;
}

/* `geom convert a.las b.laz`. A file that exists is never taken for the output: a pattern may have matched two. */
static Status take_converted_name(Command *command)
{
    Setting *last = last_word(command);
    if (count_words(command, false) != 2 || *last->path)
        return INVALID("convert needs -o FILE, or one input and then the name of a new file");
    if (access(last->value, F_OK) == 0)
        return INVALID("%s exists, so convert needs -o FILE to be told what to write", last->value);
    command->output = last->value;
    command->setting_count--;
    memmove(last, last + 1, (size_t)(command->settings + command->setting_count - last) * sizeof *last);
    return STATUS_OK;
}

/* Mistakes that would otherwise pass for files to be joined. */
static Status check_surplus_words(const Command *command)
{
    FileFields fields = file_fields(command);
    if (fields.missing_count == 0 || count_words(command, true) <= fields.missing_count || command->is_batch)
        return STATUS_OK;
    const char *last = last_word(command)->value, *brace = command->output ? strchr(command->output, '{') : NULL;
    if (brace && strchr(brace, '}'))
        return INVALID("-o has braces, but only " STEM " stands for each file's name");
    if (access(last, F_OK) == 0 || !strchr(last, '.') || strpbrk(last, ",{[*"))
        return STATUS_OK;
    if (!last[strspn(last, "0123456789.-")])
        return INVALID("\"%s\" has no --field before it; see geom %s --help", last, dashed(command->method->name).text);
    return command->output ? STATUS_OK : INVALID("there is no file %s; to write it, put -o before it", last);
}

static Status refuse_word(const FileFields *fields, const char *word)
{
    if (fields->missing_count == 0 || !value_is_object(fields->missing[0]))
        return INVALID("\"%s\" has no --field before it; if it is part of a name with spaces, quote the name", word);
    return INVALID("\"%s\" is one file too many. To run once for each file, put " STEM " in -o%s", word,
                   field_joins(fields->missing[fields->missing_count - 1]) ? "; to join them, name their field" : "");
}

static Status place_words(Command *command)
{
    FileFields fields = file_fields(command);
    bool flags_continue = count_words(command, true) >= fields.missing_count;
    bool last_takes_all = command->is_batch || (fields.count == 1 && field_joins(fields.all[0]));
    int placed = 0;
    for (Setting *word = command->settings; word < command->settings + command->setting_count; word++) {
        if (word->field)
            continue;
        if (*word->path && flags_continue) {
            word->field = method_field(command->method, word->path);
            continue;
        }
        if (placed >= fields.missing_count && (!last_takes_all || fields.missing_count == 0))
            return refuse_word(&fields, word->value);
        word->field = fields.missing[placed < fields.missing_count ? placed : fields.missing_count - 1];
        word->path = word->field->name;
        word->is_varied = ++placed >= fields.missing_count && command->is_batch;
    }
    return STATUS_OK;
}

/* If every file has a flag, the batch runs over the field that has several, or else over the last required one. */
static Status choose_varied(Command *command)
{
    Setting *const end = command->settings + command->setting_count;
    const Field *several = NULL, *last = NULL;
    for (const Setting *setting = command->settings; setting < end; setting++)
        if (setting->is_varied)
            return STATUS_OK;
    for (const Setting *setting = command->settings; setting < end; setting++) {
        if (!value_is_object(setting->field) || setting->field == several)
            continue;
        if (setting->field->required && access(setting->value, F_OK) == 0 && (!last || setting->field > last))
            last = setting->field;
        if (count_values(command, setting->path, command->setting_count) == 1)
            continue;
        if (several)
            return INVALID("both --%s and --%s have several files; give those to run once for without their flag, "
                           "straight after the method",
                           dashed(several->name).text, dashed(setting->path).text);
        several = setting->field;
    }
    for (Setting *setting = command->settings; setting < end; setting++)
        setting->is_varied = setting->field == (several ? several : last);
    return several || last ? STATUS_OK : INVALID("-o has " STEM ", but there is no file to take its name from");
}

static Status check_flags(const Command *command)
{
    if (command->printed && command->wants_json)
        return INVALID("--print and --json both want standard output; give one of them");
    if (command->output && strcmp(command->output, "-") == 0)
        return INVALID("-o takes a file's name; for standard output, give -o /dev/stdout with a --format");
    if (command->skips_existing && !command->output)
        return INVALID("--skip-existing needs -o FILE");
    for (const char *const *flag = NAMES("background", "job"); command->is_batch && *flag; flag++)
        if (command_has(command, *flag))
            return INVALID("--%s is for one job, and -o has " STEM "; leave out one of them", *flag);
    return STATUS_OK;
}

Status command_parse(Arena *arena, int argc, char **argv, Command *command)
{
    TRY(ARENA_NEW(arena, argc, &command->settings));
    int words = 0;
    bool converts = false;
    for (Arguments arguments = {arena, argv + 1, argv + argc}; arguments.next < arguments.end;) {
        const char *argument = *arguments.next++;
        argument = strcmp(argument, "-o") == 0 ? "--output" : strcmp(argument, "-h") == 0 ? "--help" : argument;
        converts |= words == 0 && strcmp(argument, "convert") == 0;
        TRY(strncmp(argument, "--", 2) == 0 ? parse_flag(command, argument + 2, &arguments)
                                            : parse_word(command, argument, words++, &arguments));
    }
    command->wants_help |= words == 0;
    if (command->wants_help)
        return STATUS_OK;
    if (converts && !command->output)
        TRY(take_converted_name(command));
    command->is_batch = command->output && strstr(command->output, STEM);
    TRY(check_surplus_words(command));
    TRY(place_words(command));
    if (command->is_batch)
        TRY(choose_varied(command));
    return check_flags(command);
}
