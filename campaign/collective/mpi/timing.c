#include "campaign/collective/mpi/timing.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/units.h"
#include "campaign/collective/mpi/traffic.h"

/*
 * Values are small whole numbers, so that their sum is exact in any order up to 65,536 ranks. The
 * moduli are primes, so that a block at the wrong offset does not pass.
 */
enum { SUMMAND_MODULUS = 251, BLOCK_MODULUS = 16777213, PIECE_FLOATS = 1 << 16 };

enum content { SENT, POISON, EXPECTED };

static float block_value(size_t source, size_t destination, size_t offset)
{
    return (float)((source * 7919 + destination * 104729 + offset) % BLOCK_MODULUS);
}

static float summand(size_t rank, size_t index)
{
    return (float)((rank + index) % SUMMAND_MODULUS);
}

static void make_piece(const struct rm_bench *bench, enum content content, const float *sums,
                       size_t start, float *piece, size_t length)
{
    size_t rank = (size_t)bench->ranks->rank, each = bench->count / (size_t)bench->ranks->size;

    for (size_t i = 0, at = start; i < length; i++, at++) {
        if (content == POISON)
            piece[i] = -1;
        else if (bench->op == RM_ALLREDUCE)
            piece[i] = content == SENT ? summand(rank, at) : sums[at % SUMMAND_MODULUS];
        else
            piece[i] = content == SENT ? block_value(rank, at / each, at % each)
                                       : block_value(at / each, rank, at % each);
    }
}

static bool fill(const struct rm_bench *bench, const struct rm_memory *memory, enum content content,
                 struct rm_error *err)
{
    float *piece = rm_alloc(PIECE_FLOATS, sizeof(float));
    bool ok = true;

    for (size_t start = 0; ok && start < bench->count; start += PIECE_FLOATS) {
        size_t length = RM_MIN(bench->count - start, (size_t)PIECE_FLOATS);

        make_piece(bench, content, NULL, start, piece, length);
        ok = memory->ops->put(memory, start * sizeof(float), piece, length * sizeof(float), err);
    }
    free(piece);
    return ok;
}

static bool check(const struct rm_bench *bench, int *wrong, struct rm_error *err)
{
    float *wanted = rm_alloc(PIECE_FLOATS, sizeof(float)),
          *got = rm_alloc(PIECE_FLOATS, sizeof(float));
    float sums[SUMMAND_MODULUS] = { 0 };
    bool ok = true;

    for (size_t index = 0; index < SUMMAND_MODULUS; index++)
        for (size_t rank = 0; rank < (size_t)bench->ranks->size; rank++)
            sums[index] += summand(rank, index);
    for (size_t start = 0; ok && start < bench->count; start += PIECE_FLOATS) {
        size_t length = RM_MIN(bench->count - start, (size_t)PIECE_FLOATS);

        make_piece(bench, EXPECTED, sums, start, wanted, length);
        ok =
            bench->to.ops->get(&bench->to, start * sizeof(float), got, length * sizeof(float), err);
        for (size_t i = 0; i < length; i++)
            *wrong |= got[i] != wanted[i];
    }
    free(wanted);
    free(got);
    return ok;
}

/* Gives the slowest rank's time, and the traffic of all ranks. Nothing else is sent meanwhile. */
static bool time_operations(const struct rm_bench *bench, int64_t times, double *elapsed_s,
                            struct rm_traffic *sent, struct rm_error *err)
{
    struct rm_traffic before = rm_traffic_read();

    MPI_Barrier(MPI_COMM_WORLD);

    double start_s = rm_now_s();
    bool ok = bench->library->run(bench->ranks, bench->op, &bench->from, &bench->to, bench->count,
                                  times, err);

    *elapsed_s = rm_now_s() - start_s;
    *sent = rm_traffic_read();
    sent->tcp_bytes -= before.tcp_bytes;
    sent->tcp_segments -= before.tcp_segments;
    sent->rdma_packets -= before.rdma_packets;
    MPI_Allreduce(MPI_IN_PLACE, elapsed_s, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, sent, sizeof(*sent) / sizeof(double), MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    return rm_ranks_agree(bench->ranks, ok, err);
}

bool rm_bench_prepare(struct rm_bench *bench, enum rm_collective_op op, int64_t size_bytes,
                      double duration_s, struct rm_error *err)
{
    struct rm_traffic sent;
    double elapsed_s;

    bench->op = op;
    bench->count = (size_t)size_bytes / sizeof(float);
    /* Libraries connect on first use, so the first operation is not timed. */
    if (!rm_ranks_agree(bench->ranks, fill(bench, &bench->from, SENT, err), err) ||
        !time_operations(bench, 1, &elapsed_s, &sent, err))
        return false;
    for (int64_t times = 1;; times *= 4) {
        if (!time_operations(bench, times, &elapsed_s, &sent, err))
            return false;
        if (elapsed_s >= duration_s / 10) {
            bench->times = (int64_t)ceil((double)times * duration_s / elapsed_s);
            return true;
        }
    }
}

/*
 * In each operation every host sends at least one message and about one buffer. The thresholds are
 * fractions of that, and well above the traffic of a library's heartbeats and the barrier.
 */
static enum rm_carrier find_carrier(const struct rm_bench *bench, const struct rm_traffic *sent)
{
    double messages = (double)bench->times * bench->ranks->hosts;

    if (sent->tcp_segments >= messages / 2 &&
        sent->tcp_bytes >= messages * (double)(bench->count * sizeof(float)) / 8)
        return RM_CARRIER_TCP;
    if (bench->ranks->hosts == 1)
        return RM_CARRIER_LOCAL;
    return sent->rdma_packets >= messages / 2 ? RM_CARRIER_RDMA : RM_CARRIER_UNKNOWN;
}

bool rm_bench_measure(const struct rm_bench *bench, struct rm_timing *timing, struct rm_error *err)
{
    struct rm_traffic sent;
    double elapsed_s;
    int wrong = 0;

    if (!rm_ranks_agree(bench->ranks, fill(bench, &bench->to, POISON, err), err) ||
        !time_operations(bench, bench->times, &elapsed_s, &sent, err) ||
        !rm_ranks_agree(bench->ranks, check(bench, &wrong, err), err))
        return false;
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    *timing =
        (struct rm_timing){ elapsed_s / (double)bench->times, find_carrier(bench, &sent), wrong };
    return true;
}
