#include "protocol/formats/geometry/ply_header.h"

#include "protocol/formats/attributes.h"
#include "protocol/formats/frame_note.h"

#include <ctype.h>
#include <stdlib.h>

const char *const ply_type_names[DTYPE_LIMIT][2] = {
    [DTYPE_U8] = {"uchar", "uint8"},   [DTYPE_I8] = {"char", "int8"},      [DTYPE_U16] = {"ushort", "uint16"},
    [DTYPE_I16] = {"short", "int16"},  [DTYPE_U32] = {"uint", "uint32"},   [DTYPE_I32] = {"int", "int32"},
    [DTYPE_I64] = {"int64", "uint64"}, [DTYPE_F32] = {"float", "float32"}, [DTYPE_F64] = {"double", "float64"},
};

/* Undoes the writer's percent-encoding. */
static void append_unescaped(Writer *out, Cursor text)
{
    while (cursor_left(&text)) {
        bool escaped = cursor_left(&text) >= 3 && *text.at == '%' && isxdigit(text.at[1]) && isxdigit(text.at[2]);
        WRITER_PUT(out, uint8_t,
                   escaped ? (uint8_t)strtol((char[]){(char)text.at[1], (char)text.at[2], 0}, NULL, 16) : *text.at);
        text.at += escaped ? 3 : 1;
    }
}

static Status parse_type(Cursor *line, Dtype *dtype)
{
    Cursor word;
    cursor_word(line, &word);
    for (*dtype = DTYPE_U8; *dtype < DTYPE_LIMIT; ++*dtype)
        if (cursor_is(&word, ply_type_names[*dtype][0]) || cursor_is(&word, ply_type_names[*dtype][1]))
            return STATUS_OK;
    return INVALID_AT_LINE(&word, "\"%s\" is not a PLY type", cursor_excerpt(&word).text);
}

static Status parse_property(Element *element, Cursor *line)
{
    Dtype dtype = DTYPE_NONE;
    Cursor word, rest = *line;
    if (cursor_word(&rest, &word) && cursor_is(&word, "list")) {
        if (element->list_count == MOST_LISTS)
            return INVALID_AT_LINE(line, "an element may have %d lists at most", MOST_LISTS);
        List *list = &element->lists[element->list_count++];
        list->column = element->table.count;
        *line = rest;
        TRY(parse_type(line, &list->count_type));
        TRY(parse_type(line, &list->item_type));
    } else {
        TRY(parse_type(line, &dtype));
    }
    cursor_trim(line);
    if (!cursor_left(line))
        return INVALID_AT_LINE(line, "the property has no name");
    Writer name = {0};
    append_unescaped(&name, *line);
    Status status = name.status ? name.status : table_add(&element->table, name.data, name.size, dtype);
    writer_discard(&name);
    return status;
}

static Status parse_format(Ply *ply, Cursor *line)
{
    Cursor word;
    cursor_word(line, &word);
    ply->has_format = true;
    ply->is_text = cursor_is(&word, "ascii");
    ply->cursor.big_endian = cursor_is(&word, "binary_big_endian");
    if (!ply->is_text && !ply->cursor.big_endian && !cursor_is(&word, "binary_little_endian"))
        return INVALID_AT_LINE(&word, "the format \"%s\" is not ascii, binary_little_endian or binary_big_endian",
                               cursor_excerpt(&word).text);
    return STATUS_OK;
}

static Status parse_element(Ply *ply, Arena *arena, Cursor *line)
{
    if (ply->element_count == MOST_ELEMENTS)
        return INVALID_AT_LINE(line, "a file may have %d elements at most", MOST_ELEMENTS);
    Element *element = &ply->elements[ply->element_count++];
    element->table.arena = arena;
    cursor_word(line, &element->name);
    return cursor_count(line, "the element's count", &element->count);
}

static Status parse_comment(Ply *ply, Cursor line)
{
    if (cursor_skip(&line, PLY_TEXTURE_COMMENT " ")) {
        if (!object_meta(ply->object, "textures"))
            TRY(object_set_meta(ply->object, "textures", json_array()));
        return list_add_text(object_meta(ply->object, "textures"), (const char *)line.at, cursor_left(&line));
    }
    for (int i = 0; i < PLY_COMMENTED_COUNT; i++) {
        Cursor rest = line;
        if (cursor_skip(&rest, "comment ") && cursor_skip(&rest, ply_commented[i]) && cursor_skip(&rest, " ")) {
            append_unescaped(ply->commented[i], rest);
            return ply->commented[i]->status;
        }
    }
    return frame_note_read(line, ply->object);
}

/* obj_info and whatever else programs put in the header are passed over. */
Status ply_parse_header(Ply *ply, Arena *arena)
{
    Cursor line, word;
    if (!cursor_word(&ply->cursor, &word) || !cursor_is(&word, "ply"))
        return INVALID_AT_LINE(&word, "this is not a PLY file, which begins with \"ply\"");
    while (cursor_line(&ply->cursor, &line)) {
        if (cursor_starts_with(line, "comment "))
            TRY(parse_comment(ply, line));
        else if (!cursor_word(&line, &word))
            continue;
        else if (cursor_is(&word, "format"))
            TRY(parse_format(ply, &line));
        else if (cursor_is(&word, "element"))
            TRY(parse_element(ply, arena, &line));
        else if (cursor_is(&word, "property") && ply->element_count)
            TRY(parse_property(&ply->elements[ply->element_count - 1], &line));
        else if (cursor_is(&word, "end_header"))
            return ply->has_format ? STATUS_OK : INVALID_AT_LINE(&word, "the header has no format line");
    }
    return INVALID_AT_LINE(&ply->cursor, "the file is cut off: its header has no end_header");
}
