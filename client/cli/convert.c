#include "client/cli/convert.h"

#include "client/cli/report.h"
#include "client/cli/value.h"

static bool has_text(geomd_answer *answer, const char *path, const char *expected)
{
    const char *text;
    return geomd_get_string(answer, path, &text) == GEOMD_OK && strcmp(text, expected) == 0;
}

Status convert_choose_format(geomd_client *client, const Command *command, Source source, FormatName *format)
{
    geomd_answer *described = NULL;
    if (output_is_folder(command->output) || strcasestr(command->output, ".txt"))
        TRY(call_on(client, "describe", source, NULL, &described));
    bool holds_bundle = has_text(described, "result.kind", "bundle");
    geomd_answer_free(described);
    return output_format(command, holds_bundle, format);
}

Status convert_to_png(geomd_client *client, Source source, geomd_answer **png)
{
    geomd_answer *described;
    TRY(call_on(client, "describe", source, NULL, &described));
    bool is_image = has_text(described, "result.kind", "grid") &&
                    geomd_get_number(described, "summary.shape.2", &(double){0}) != GEOMD_OK &&
                    (has_text(described, "summary.arrays.values.dtype", "u8") ||
                     has_text(described, "summary.arrays.values.dtype", "u16"));
    source.mesh = has_text(described, "result.kind", "cloud") ? source.mesh : NULL;
    geomd_answer_free(described);
    return call_on(client, is_image ? "get" : "picture", source, "png", png);
}

static Status fetch_file(geomd_client *client, const Command *command, Source source, geomd_answer **file)
{
    if (has_extension(command->output, "png"))
        return convert_to_png(client, source, file);
    FormatName format;
    TRY(convert_choose_format(client, command, source, &format));
    return call_on(client, "get", source, format.text, file);
}

Status convert_to_output(geomd_client *client, const Command *command, Source source)
{
    geomd_answer *file;
    TRY(fetch_file(client, command, source, &file));
    report_warnings(command, file);
    Status status = convert_save(command, file);
    geomd_answer_free(file);
    return status;
}

Status convert_save(const Command *command, geomd_answer *answer)
{
    size_t size;
    const void *content = geomd_get_content(answer, &size);
    const char *name = geomd_get_file_name(answer);
    if (name && has_extension(name, "tar") && output_is_folder(command->output))
        return output_unpack(command->output, content, size);
    return output_write(command->output, content, size);
}
