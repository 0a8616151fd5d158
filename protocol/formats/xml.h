/* An XML document as a tree, read by expat. Names keep their prefixes. */
#pragma once

#include "common/arena.h"
#include "protocol/writer.h"

typedef struct XmlElement XmlElement;
struct XmlElement {
    const char *name;
    const char *text;        /* "" if it has children */
    const char **attributes; /* names and values in turn, and then NULL */
    XmlElement *parent, *first_child, *last_child, *next;
};

/* The tree lasts as long as `arena`. A document type, which could declare entities, is refused. */
Status xml_parse(Arena *arena, const char *text, size_t length, const XmlElement **root);

/* These give NULL for what is absent, and take a NULL element. */
const XmlElement *xml_child(const XmlElement *element, const char *name);
const char *xml_attribute(const XmlElement *element, const char *name);
