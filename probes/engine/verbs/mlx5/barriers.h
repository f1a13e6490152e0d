/*
 * What orders a CPU's accesses as the NIC sees them. C11's fences order them only among CPUs. Each
 * is the stronger of rdma-core's (util/udma_barrier.h) and UCX's (ucs/arch). A doorbell register is
 * write-combining memory, where a store can pass earlier ones, linger, or merge with the next.
 */
#pragma once

#if defined(__x86_64__)
#define RM_HAVE_BARRIERS 1
#define RM_ORDER_STORES ""
#define RM_ORDER_LOADS "lfence"
#define RM_FLUSH_STORES "sfence"
#elif defined(__AARCH64EL__)
#define RM_HAVE_BARRIERS 1
#define RM_ORDER_STORES "dmb oshst"
#define RM_ORDER_LOADS "dmb oshld"
#define RM_FLUSH_STORES "dsb st"
#else
#define RM_HAVE_BARRIERS 0
#define RM_ORDER_STORES ""
#define RM_ORDER_LOADS ""
#define RM_FLUSH_STORES ""
#endif

/* Between requests and the doorbell record that hands them over. */
static inline void rm_order_stores(void)
{
    __asm__ volatile(RM_ORDER_STORES ::: "memory");
}

/* Between seeing that a device wrote something, and using or overwriting it. */
static inline void rm_order_loads(void)
{
    __asm__ volatile(RM_ORDER_LOADS ::: "memory");
}

/* Between doorbell records and the first doorbell, and after each doorbell. */
static inline void rm_flush_stores(void)
{
    __asm__ volatile(RM_FLUSH_STORES ::: "memory");
}
