#include "protocol/field_value.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

static Status check_range(const Range *range, double value)
{
    bool low = range->has_least && (value < range->least || (range->least_excluded && value == range->least));
    if (!low && !(range->has_most && value > range->most))
        return STATUS_OK;
    if (range->has_most)
        return INVALID("must be from %.15g to %.15g, not %.15g", range->least, range->most, value);
    return INVALID("must be %s %.15g, not %.15g", range->least_excluded ? "above" : "at least", range->least, value);
}

/* NumPy's scalars arrive as tensors of no axes. */
static Status read_number(const Field *field, const Message *message, const json_t *value, double *number)
{
    const Attachment *attachment = message_attachment(message, value);
    if (attachment && !attachment->files && attachment->array.rank == 0)
        *number = array_get(&attachment->array, 0);
    else
        *number = json_is_number(value) ? json_number_value(value) : NAN;
    if (!isfinite(*number))
        return INVALID("must be a number");
    if (field->type == FIELD_INTEGER && (!dtype_holds(DTYPE_I64, *number) || *number <= (double)INTEGER_ABSENT))
        return INVALID("must be a whole number, not %.15g", *number);
    return check_range(&field->range, *number);
}

static Status read_string(const Message *message, const json_t *value, Arena *arena, const char **text)
{
    if (json_is_integer(value)) { /* in a form, the text 17 is also JSON */
        json_t *digits = json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
        TRY(json_defer(arena, digits));
        value = digits;
    }
    *text = json_string_value(value);
    return *text && !message_attachment(message, value) ? STATUS_OK : INVALID("must be a string");
}

static Status read_choice(const Field *field, const json_t *value, int *choice)
{
    const char *text = json_string_value(value);
    *choice = text ? names_find(field->choices, text) : -1;
    if (*choice >= 0)
        return STATUS_OK;
    return text ? INVALID("must be %s, not \"%s\"", names_text(field->choices).text, text)
                : INVALID("must be a string: %s", names_text(field->choices).text);
}

/* A list of strings, or one string with commas between the names. */
static Status read_names(const json_t *value, Arena *arena, const json_t **names)
{
    if (json_is_string(value)) {
        json_t *list = json_array();
        TRY(json_defer(arena, list));
        for (const char *at = json_string_value(value); *(at += strspn(at, ", ")); at += strcspn(at, ","))
            json_array_append_new(list, json_stringn(at, strcspn(at, ",")));
        value = list;
    }
    bool valid = json_is_array(value);
    for (size_t i = 0; valid && i < json_array_size(value); i++)
        valid = json_is_string(json_array_get(value, i));
    *names = value;
    return valid ? STATUS_OK : INVALID("must be a list of names");
}

static Status read_choices(const Field *field, const json_t *value, Arena *arena, uint32_t *chosen)
{
    const json_t *names;
    TRY(read_names(value, arena, &names));
    *chosen = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        int choice;
        TRY(read_choice(field, json_array_get(names, i), &choice));
        *chosen |= 1u << choice;
    }
    return STATUS_OK;
}

/* A form that Python fills has True and False. */
static Status read_bool(const json_t *value, bool *truth)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    *truth = json_is_true(value) || strcmp(text, "True") == 0;
    return json_is_boolean(value) || *truth || strcmp(text, "False") == 0 ? STATUS_OK
                                                                          : INVALID("must be true or false");
}

Status field_read_plain(const Field *field, const Message *message, const json_t *value, Arena *arena, void *member)
{
    double number;
    switch (field->type) {
    case FIELD_BOOL:
        return read_bool(value, member);
    case FIELD_INTEGER:
        TRY(read_number(field, message, value, &number));
        *(int64_t *)member = json_is_integer(value) ? json_integer_value(value) : (int64_t)number;
        return STATUS_OK;
    case FIELD_NUMBER:
        return read_number(field, message, value, member);
    case FIELD_CHOICE:
    case FIELD_GROUP:
        return read_choice(field, value, member);
    case FIELD_CHOICES:
        return read_choices(field, value, arena, member);
    case FIELD_NAMES:
        return read_names(value, arena, member);
    default:
        return read_string(message, value, arena, member);
    }
}

/* Reads one "[N,3]" from the pattern, with -1 for a letter, and returns what follows it. */
static const char *parse_shape(const char *pattern, Array *shape)
{
    *shape = (Array){0};
    for (pattern++; *pattern != ']'; pattern += strcspn(pattern, ",]")) {
        pattern += *pattern == ',';
        shape->shape[shape->rank++] = isdigit((unsigned char)*pattern) ? strtol(pattern, NULL, 10) : -1;
    }
    return pattern + 1 + strspn(pattern + 1, " ");
}

/* Loosely, a flat list fits a fixed shape of its length, one number fits [N], and [] fits [N, 3]. */
static bool fit_shape(Array *array, Array wanted, bool loosely)
{
    if (loosely && array->rank <= 1) {
        int64_t count = array_count(array);
        if (wanted.rank > 0 && wanted.shape[0] < 0 && (count == 0 || wanted.rank == 1))
            wanted.shape[0] = count;
        for (int axis = 0; axis < wanted.rank; axis++)
            if (wanted.shape[axis] < 0)
                return false;
        if (array_count(&wanted) != count)
            return false;
        array->rank = wanted.rank;
        memcpy(array->shape, wanted.shape, sizeof wanted.shape);
        return true;
    }
    bool fits = array->rank == wanted.rank;
    for (int axis = 0; fits && axis < wanted.rank; axis++)
        fits = wanted.shape[axis] < 0 || wanted.shape[axis] == array->shape[axis];
    return fits;
}

static Status fit_any_shape(const char *shapes, Array *array)
{
    for (int loosely = 0; loosely < 2; loosely++)
        for (const char *pattern = shapes; *pattern;) {
            Array wanted;
            pattern = parse_shape(pattern, &wanted);
            if (fit_shape(array, wanted, loosely))
                return STATUS_OK;
        }
    return INVALID("must have %s %s, not %s", strchr(shapes, ' ') ? "one of the shapes" : "the shape", shapes,
                   array_shape_text(array).text);
}

Status field_fit_array(const Field *field, Array *array)
{
    if (field->shapes)
        TRY(fit_any_shape(field->shapes, array));
    if (!field->allows_nan)
        TRY(array_require_finite(array));
    if (field->dtype != DTYPE_NONE)
        TRY(array_convert(array, field->dtype));
    int64_t count = field->range.has_least || field->range.has_most ? array_count(array) : 0;
    for (int64_t i = 0; i < count; i++)
        TRY(check_range(&field->range, array_get(array, i)));
    return STATUS_OK;
}
