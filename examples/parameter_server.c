/* Workers fit a linear model that lives on a server. The first worker has the server make the
 * model, and shares its reference with the others. In each step every worker sends a gradient, and
 * the server holds the replies back until it has them all. Then it answers with the new weights.
 *
 * usage: mpiexec -n RANKS parameter_server, with at least 2 ranks */
#include <mfut/rpc.h>
#include <stdio.h>
#include <stdlib.h>

enum { SERVER = 0, LEADER = 1, FEATURES = 8, SAMPLES = 64, STEPS = 60, BAD_ARGUMENTS = 1 };

static const double learning_rate = 0.5;

struct vector {
    double at[FEATURES];
};

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "parameter_server: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

/* The server. Its handlers run on one pool thread, so the model needs no lock. */

struct model {
    struct vector weights, gradient_sum;
    int batch_size, gradients;
    mfut_future *next_weights; /* a promise, which every reply of this batch is linked to */
};

static void free_model(void *pointer)
{
    struct model *model = pointer;
    mfut_release(model->next_weights);
    free(model);
}

static int make_model(const mfut_rpc_call *call, mfut_future *result, void *workers)
{
    (void)call;
    struct model *model = calloc(1, sizeof *model);
    if (!model)
        return MFUT_ERR_NOMEM;
    model->batch_size = *(const int *)workers;
    return mfut_set_object(result, model, free_model);
}

static int apply_batch(struct model *model)
{
    for (int i = 0; i < FEATURES; i++)
        model->weights.at[i] -= learning_rate * model->gradient_sum.at[i] / model->batch_size;
    int code = mfut_set_result(model->next_weights, &model->weights, sizeof model->weights);
    mfut_release(model->next_weights);
    *model = (struct model){.weights = model->weights, .batch_size = model->batch_size};
    return code;
}

static int add_gradient(mfut_future *made, mfut_future *result, void *arg)
{
    const mfut_rpc_call *call = arg;
    const struct vector *gradient = call->args->data;
    void *object;
    int code = mfut_object(made, &object);
    if (code)
        return code;
    struct model *model = object;
    if (!model->next_weights)
        code = mfut_create(&model->next_weights);
    if (!code)
        code = mfut_set_from(result, model->next_weights);
    if (code)
        return code;
    for (int i = 0; i < FEATURES; i++)
        model->gradient_sum.at[i] += gradient->at[i];
    return ++model->gradients == model->batch_size ? apply_batch(model) : MFUT_SUCCESS;
}

/* A gradient may get here before the call that makes the model, so it is chained to that. */
static int update(const mfut_rpc_call *call, mfut_future *result, void *pool)
{
    if (call->args->size != sizeof(struct vector) || call->args->rref_count != 1)
        return mfut_set_error(result, BAD_ARGUMENTS, "expected a gradient and a model");
    mfut_future *made, *added;
    int code = mfut_rref_local(call->args->rrefs[0], &made);
    if (!code)
        code = mfut_then_on(pool, made, add_gradient, (void *)call, &added);
    mfut_release(made);
    return code ? code : mfut_forward(result, &added);
}

/* A worker. */

static double next_feature(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 40) / (1 << 23) - 1;
}

/* Gives the mean squared error on a rank's samples, whose true weights are 1, 2, 3 and so on. */
static double evaluate(int rank, const struct vector *weights, struct vector *gradient)
{
    uint64_t state = (uint64_t)rank;
    double loss = 0;
    *gradient = (struct vector){0};
    for (int sample = 0; sample < SAMPLES; sample++) {
        struct vector x;
        double error = 0;
        for (int i = 0; i < FEATURES; i++) {
            x.at[i] = next_feature(&state);
            error += (weights->at[i] - (i + 1)) * x.at[i];
        }
        loss += error * error / SAMPLES;
        for (int i = 0; i < FEATURES; i++)
            gradient->at[i] += 2 * error * x.at[i] / SAMPLES;
    }
    return loss;
}

static void train(mfut_rpc *rpc, int rank, mfut_rref *model)
{
    struct vector weights = {0}, gradient;
    double first_loss = evaluate(rank, &weights, &gradient), loss = first_loss;
    for (int step = 0; step < STEPS; step++) {
        if (rank == LEADER && step % 15 == 0)
            printf("parameter_server: step %2d, loss %.3g\n", step, loss);
        mfut_future *reply;
        mfut_rpc_message args = {&gradient, sizeof gradient, &model, 1};
        check(mfut_rpc_sync(rpc, SERVER, "update", &args, NULL, &reply));
        check(mfut_get(reply, &weights, sizeof weights));
        mfut_release(reply);
        loss = evaluate(rank, &weights, &gradient);
    }
    if (!(loss < first_loss * 1e-6))
        die("the loss has not fallen as it should");
}

static int take_model(const mfut_rpc_call *call, mfut_future *result, void *invitation)
{
    if (call->args->rref_count != 1)
        return mfut_set_error(result, BAD_ARGUMENTS, "expected a model");
    return mfut_rpc_set_result(invitation, call->args);
}

static void share_new_model(mfut_rpc *rpc, int ranks)
{
    mfut_rref *model;
    check(mfut_rpc_remote(rpc, SERVER, "make model", NULL, NULL, &model));
    mfut_rpc_message args = {.rrefs = &model, .rref_count = 1};
    for (int worker = LEADER; worker < ranks; worker++)
        check(mfut_rpc_sync(rpc, worker, "take model", &args, NULL, NULL));
    mfut_rref_release(model);
}

static void work(mfut_rpc *rpc, int rank, int ranks)
{
    mfut_future *invitation;
    check(mfut_create(&invitation));
    check(mfut_rpc_register(rpc, "take model", take_model, invitation, NULL));
    check(mfut_rpc_start(rpc));
    if (rank == LEADER)
        share_new_model(rpc, ranks);

    mfut_rpc_message message;
    check(mfut_wait(invitation));
    check(mfut_rpc_result(invitation, &message));
    train(rpc, rank, message.rrefs[0]);
    mfut_release(invitation);
    check(mfut_rpc_shutdown(rpc));
}

static void serve(mfut_rpc *rpc, int workers)
{
    mfut_pool *pool;
    check(mfut_pool_create(1, &pool));
    check(mfut_rpc_register(rpc, "make model", make_model, &workers, pool));
    check(mfut_rpc_register(rpc, "update", update, pool, pool));
    check(mfut_rpc_start(rpc));

    /* This serves until the workers have finished. */
    mfut_rpc_stats stats = {.struct_size = sizeof stats};
    check(mfut_rpc_shutdown_with_stats(rpc, &stats));
    check(mfut_pool_destroy(pool));
    if (stats.calls_served != 1 + (size_t)workers * STEPS)
        die("every gradient should have been served once");
    if (stats.values_let_go != 0)
        die("the model should have gone with the last worker's reference");
}

int main(int argc, char **argv)
{
    int level, rank, ranks;
    /* Handlers on the pool never call MPI, but a progress thread would. */
    int needed = getenv("MFUT_PROGRESS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, needed, &level);
    if (level < MPI_THREAD_FUNNELED)
        die("this MPI allows no threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks < 2)
        die("it takes at least 2 ranks: a server and a worker");
    check(mfut_init(NULL));

    mfut_rpc *rpc;
    check(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    if (rank == SERVER)
        serve(rpc, ranks - 1);
    else
        work(rpc, rank, ranks);
    check(mfut_finalize());

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == SERVER)
        printf("parameter_server: ok on %d ranks\n", ranks);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
