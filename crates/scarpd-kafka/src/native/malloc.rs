//! Tunes glibc's allocator for librdkafka's threads and buffers.

/// Limits how much freed memory glibc keeps. Each limit yields to its `MALLOC_` environment
/// variable. Call this before starting any thread.
pub fn tune_malloc() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
        let limits = [
            // The Kafka clients have so many threads that they would use all of the default eight
            // arenas for each core, and each arena keeps the most memory that it has held.
            ("MALLOC_ARENA_MAX", libc::M_ARENA_MAX, cores.clamp(2, 1024) as libc::c_int),
            // By default these two rise with the largest buffer that was freed, and each arena
            // then keeps the memory of a slow link's batches.
            ("MALLOC_MMAP_THRESHOLD_", libc::M_MMAP_THRESHOLD, 1 << 20),
            ("MALLOC_TRIM_THRESHOLD_", libc::M_TRIM_THRESHOLD, 4 << 20),
        ];
        for (variable, parameter, limit) in limits {
            if std::env::var_os(variable).is_none() {
                // SAFETY: the call only sets a limit, and takes any positive one.
                unsafe { libc::mallopt(parameter, limit) };
            }
        }
    }
}
