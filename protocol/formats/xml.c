#include "protocol/formats/xml.h"

#include "common/interruption.h"

#include <expat.h>
#include <limits.h>
#include <string.h>

enum { MOST_DEPTH = 64 };

typedef struct {
    Arena *arena;
    XML_Parser expat;
    XmlElement *open;
    int depth;
    Writer *text; /* since the last tag */
    Status status;
} Builder;

static void stop_unless_ok(Builder *builder, Status status)
{
    if (status == STATUS_OK || builder->status != STATUS_OK)
        return;
    builder->status = status;
    XML_StopParser(builder->expat, XML_FALSE);
}

/* The element, its list of attributes and their text are one allocation. */
static Status open_element(Builder *builder, const char *name, const char **attributes)
{
    TRY(interruption_check());
    if (++builder->depth > MOST_DEPTH)
        return INVALID("its XML nests more than %d deep", MOST_DEPTH);
    size_t count = 0, text_bytes = strlen(name) + 1;
    for (; attributes[count]; count++)
        text_bytes += strlen(attributes[count]) + 1;
    XmlElement *element, *parent = builder->open;
    TRY(arena_alloc_zeroed(builder->arena, sizeof *element + (count + 1) * sizeof(char *) + text_bytes, &element));
    const char **list = (const char **)(element + 1);
    char *text = (char *)(list + count + 1);
    *element = (XmlElement){text, "", list, parent};
    text = stpcpy(text, name) + 1;
    for (size_t i = 0; i < count; i++) {
        list[i] = text;
        text = stpcpy(text, attributes[i]) + 1;
    }
    *(parent->last_child ? &parent->last_child->next : &parent->first_child) = element;
    builder->open = parent->last_child = element;
    builder->text->size = 0;
    return STATUS_OK;
}

static Status close_element(Builder *builder)
{
    XmlElement *element = builder->open;
    builder->open = element->parent;
    builder->depth--;
    TRY(builder->text->status);
    if (element->first_child || builder->text->size == 0)
        return STATUS_OK;
    char *text;
    TRY(ARENA_ZEROED(builder->arena, builder->text->size + 1, &text));
    element->text = memcpy(text, builder->text->data, builder->text->size);
    return STATUS_OK;
}

static void on_start(void *builder, const char *name, const char **attributes)
{
    stop_unless_ok(builder, open_element(builder, name, attributes));
}

static void on_end(void *context, const char *name)
{
    Builder *builder = context;
    if (builder->status == STATUS_OK)
        stop_unless_ok(builder, close_element(builder));
}

static void on_text(void *builder, const char *text, int length)
{
    writer_bytes(((Builder *)builder)->text, text, (size_t)length);
}

static void on_doctype(void *builder, const char *name, const char *system, const char *public, int has_subset)
{
    stop_unless_ok(builder, INVALID("its XML declares a document type, which this format has none of"));
}

static void free_parser(void *expat)
{
    XML_ParserFree(expat);
}

Status xml_parse(Arena *arena, const char *text, size_t length, const XmlElement **root)
{
    if (length > INT_MAX)
        return INVALID("its XML is longer than 2 GB");
    XmlElement *document;
    TRY(ARENA_ZEROED(arena, 1, &document));
    Builder builder = {arena, .open = document};
    TRY(writer_new(arena, &builder.text));
    builder.expat = XML_ParserCreate(NULL);
    if (!builder.expat)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "there is no memory to read its XML");
    TRY(arena_defer(arena, free_parser, builder.expat));
    XML_SetUserData(builder.expat, &builder);
    XML_SetElementHandler(builder.expat, on_start, on_end);
    XML_SetCharacterDataHandler(builder.expat, on_text);
    XML_SetStartDoctypeDeclHandler(builder.expat, on_doctype);
    bool parsed = XML_Parse(builder.expat, text, (int)length, XML_TRUE) == XML_STATUS_OK;
    TRY(builder.status);
    if (!parsed)
        return INVALID("line %lu of its XML: %s", XML_GetCurrentLineNumber(builder.expat),
                       XML_ErrorString(XML_GetErrorCode(builder.expat)));
    *root = document->first_child;
    return STATUS_OK;
}

const XmlElement *xml_child(const XmlElement *element, const char *name)
{
    const XmlElement *child = element ? element->first_child : NULL;
    while (child && strcmp(child->name, name) != 0)
        child = child->next;
    return child;
}

const char *xml_attribute(const XmlElement *element, const char *name)
{
    for (const char **pair = element ? element->attributes : NULL; pair && pair[0]; pair += 2)
        if (strcmp(pair[0], name) == 0)
            return pair[1];
    return NULL;
}
