#include "daemon/engine/internal.h"

static void run(struct job *job)
{
    struct errand *errand = (struct errand *)job;
    errand->work(errand);
    mailbox_post(errand->engine->mailbox, &errand->result, errand->wakes_loop);
}

static bool handle_result(struct engine *engine, struct message *message)
{
    struct errand *errand = (void *)((char *)message - offsetof(struct errand, result));
    engine->errand_count--;
    errand->finish(engine, errand, errand->vm ? vm_of_handle(engine, errand->vm) : NULL);
    vm_handle_release(errand->vm);
    free(errand);
    return true;
}

void errand_submit(struct engine *engine, struct errand *errand, struct account *account)
{
    errand->job.run = run;
    errand->job.account = account;
    errand->result = (struct message){.handler = handle_result, .account = account};
    errand->engine = engine;
    engine->errand_count++;
    jobs_submit(engine->jobs, &errand->job);
}

void errand_submit_for(struct engine *engine, struct errand *errand, const struct vm *vm)
{
    errand->vm = vm_handle_hold(vm->handle);
    errand_submit(engine, errand, vm->payer->account);
}
