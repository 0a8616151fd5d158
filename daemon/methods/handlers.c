#include "daemon/methods/handlers.h"

#include "daemon/engine/step.h"

OBJECT_METHODS(DECLARE_HANDLER)

const Handler *handler_of(const Method *method)
{
#define RETURN_IF_NAMED(name)     \
    if (method == &name##_method) \
        return &name##_handler;
    COMPUTE_METHODS(RETURN_IF_NAMED)
    OBJECT_METHODS(RETURN_IF_NAMED)
    return NULL;
}
