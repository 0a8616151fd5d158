#include "daemon/engine/draft.h"

#include "common/interruption.h"

static Status wait_for_sites(Arrival *sites, size_t count)
{
    Draft *draft = (Draft *)sites;
    pthread_mutex_lock(&draft->lock);
    while (draft->final_sites == sites->size && !is_interrupted(&draft->interruption))
        pthread_cond_wait(&draft->changed, &draft->lock);
    sites->size = draft->final_sites;
    pthread_mutex_unlock(&draft->lock);
    sites->is_whole = sites->size == sites->most;
    return interruption_status(&draft->interruption);
}

void draft_init(Draft *draft, void (*on_shown)(void *owner), void *owner)
{
    *draft = (Draft){.on_shown = on_shown, owner, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

void draft_show(Draft *draft, const Object *object, int64_t sites)
{
    draft->object = object_retain(object);
    draft->sites = (Arrival){.most = (size_t)sites, .wait = wait_for_sites};
    draft->on_shown(draft->owner);
}

void draft_advance(Draft *draft, int64_t final_sites)
{
    if (!draft)
        return;
    pthread_mutex_lock(&draft->lock);
    draft->final_sites = (size_t)final_sites;
    pthread_cond_signal(&draft->changed);
    pthread_mutex_unlock(&draft->lock);
}

void draft_stop(Draft *draft)
{
    if (!draft)
        return;
    pthread_mutex_lock(&draft->lock);
    __atomic_store_n(&draft->interruption, INTERRUPTED_BY_CANCEL, __ATOMIC_RELAXED);
    pthread_cond_signal(&draft->changed);
    pthread_mutex_unlock(&draft->lock);
}

static bool is_same_member(const Member *a, const Member *b)
{
    return strcmp(a->name, b->name) == 0 && a->array.buffer == b->array.buffer && a->array.dtype == b->array.dtype &&
           a->array.rank == b->array.rank && memcmp(a->array.shape, b->array.shape, sizeof a->array.shape) == 0;
}

static bool is_same_grid(const Grid *a, const Grid *b)
{
    bool same = a->rank == b->rank;
    for (int i = 0; i < 3; i++) {
        same &= a->size[i] == b->size[i] && a->origin[i] == b->origin[i] && a->spacing[i] == b->spacing[i];
        for (int j = 0; j < 3; j++)
            same &= a->axes[i][j] == b->axes[i][j];
    }
    return same;
}

void draft_conclude(Draft *draft, const Object *result)
{
    const Object *shown = draft ? draft->object : NULL;
    if (!shown)
        return;
    bool same = result && draft->final_sites == draft->sites.most && shown->kind == result->kind &&
                shown->member_count == result->member_count && is_same_grid(&shown->grid, &result->grid) &&
                json_equal(shown->attributes, result->attributes);
    for (int i = 0; same && i < result->member_count; i++)
        same = is_same_member(&shown->members[i], &result->members[i]);
    draft->came_true = same;
    if (!same)
        draft_stop(draft);
}
