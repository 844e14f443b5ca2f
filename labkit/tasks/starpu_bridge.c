// Hands a graph to StarPU. It is compiled on first use, against the StarPU that is installed,
// because the layout of StarPU's structures depends on how that was configured.

#include <starpu.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum { RUNNING = -1 };

// The first fields of Job in job.py, in the same order.
struct job {
    int32_t (*function)(void *, int32_t, int32_t, int32_t, int32_t);
    void *context;
    const int32_t (*calls)[4];
    const int64_t *first_call;
    int64_t *state;
    int64_t (*records)[3];
};

static struct job job;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int running(void) { return __atomic_load_n(job.state, __ATOMIC_ACQUIRE) == RUNNING; }

static void run_task(void **buffers, void *argument) {
    (void)buffers;
    intptr_t task = (intptr_t)argument;
    job.records[task][0] = now_ns();
    for (int64_t i = job.first_call[task]; i < job.first_call[task + 1] && running(); i++) {
        const int32_t *call = job.calls[i];
        if (!job.function(job.context, call[0], call[1], call[2], call[3]))
            __atomic_store_n(job.state, i, __ATOMIC_RELEASE);
    }
    job.records[task][1] = now_ns();
    job.records[task][2] = starpu_worker_get_id();
}

static struct starpu_codelet codelet = {.where = STARPU_CPU, .cpu_funcs = {run_task}};

int most_workers(void) { return STARPU_MAXCPUS; }

// Returns the number of workers started, or a negative errno. They are left paused.
int start(int workers) {
    struct starpu_conf conf;
    starpu_conf_init(&conf);
    conf.sched_policy_name = "prio";
    conf.ncpus = workers;
    conf.ncuda = conf.nopencl = 0;
    conf.catch_signals = 0;
    int status = starpu_init(&conf);
    if (status)
        return status;
    starpu_pause();
    return starpu_cpu_worker_get_count();
}

void finish(void) {
    starpu_resume();
    starpu_shutdown();
}

struct submission {
    int64_t tasks;
    const int32_t *priority;
    const int64_t *first_predecessor;
    const int32_t *predecessors;
    struct starpu_task **submitted;
};

// A join is a task with no codelet, submitted when the first task that waits for it is.
static int submit(const struct submission *graph, int64_t node) {
    struct starpu_task *task = graph->submitted[node] = starpu_task_create();
    task->destroy = 0; // Later tasks may name it after it has finished.
    if (node < graph->tasks) {
        task->cl = &codelet;
        task->cl_arg = (void *)(intptr_t)node;
        task->priority = graph->priority[node];
    }
    for (int64_t i = graph->first_predecessor[node]; i < graph->first_predecessor[node + 1]; i++) {
        int32_t awaited = graph->predecessors[i];
        int status = graph->submitted[awaited] ? 0 : submit(graph, awaited);
        if (status)
            return status;
        starpu_task_declare_deps_array(task, 1, &graph->submitted[awaited]);
    }
    return starpu_task_submit(task);
}

// `submitted` has a null pointer for each node. Returns 0, or a negative errno.
int execute(const struct job *given, int64_t tasks, int64_t nodes, const int32_t *priority,
            const int64_t *first_predecessor, const int32_t *predecessors,
            struct starpu_task **submitted) {
    struct submission graph = {tasks, priority, first_predecessor, predecessors, submitted};
    int status = 0;
    job = *given;
    starpu_resume();
    for (int64_t task = 0; task < tasks && !status && running(); task++)
        status = submit(&graph, task);
    starpu_task_wait_for_all();
    for (int64_t node = 0; node < nodes; node++)
        if (submitted[node])
            starpu_task_destroy(submitted[node]);
    starpu_pause();
    return status;
}
