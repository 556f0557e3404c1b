/* SPDX-License-Identifier: MIT */
/* The papers' figures. All are from a machine with two sockets and 16 cores. */
#ifndef ECOTLB_BENCH_PUBLISHED_H
#define ECOTLB_BENCH_PUBLISHED_H

#define ECOTLB_TITLE "ecoTLB: Eventually Consistent TLBs"
#define ECOTLB_LINUX_SHOOTDOWN_US 2.43 /* Table 3, Linux 4.14 */
#define ECOTLB_LINUX_MUNMAP_US 5.06    /* Table 3, Linux 4.14 */
#define ECOTLB_MUNMAP_US 2.55	       /* Table 3 */
#define ECOTLB_MUNMAP_SAVED 49.6       /* Figure 8, percent */
#define ECOTLB_APACHE_TIMES 1.137      /* Figure 10 */
#define ECOTLB_MEMCACHED_GAIN 13.5     /* Figure 11, percent */
#define ECOTLB_MEMCACHED_P99_SAVED 70.8

#define LATR_TITLE "LATR: Lazy Translation Coherence"
#define LATR_POST_NS 132.3	       /* Table 5 */
#define LATR_LINUX_SHOOTDOWN_NS 1594.2 /* Table 5, Linux 4.10 */
#define LATR_MUNMAP_SAVED 70.8	       /* Figure 6, percent */
#define LATR_APACHE_TIMES 1.599	       /* Figure 9 */

#endif
