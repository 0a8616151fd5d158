#include "daemon/methods/handler.h"

#include "protocol/methods/all.h"

#define DECLARE(name) extern const Handler name##_handler;
#define ADDRESS(name) &name##_handler,

EACH_METHOD(DECLARE)
static const Handler *const handlers[] = {EACH_METHOD(ADDRESS)};

const Handler *handler_of(const Method *method)
{
    int position = 0;
    while (method_table[position] != method)
        position++;
    return handlers[position];
}
