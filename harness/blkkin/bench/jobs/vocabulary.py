"""fio 3.39's engines and options, by what a benchmark does with them.

An option that is in no list is refused, because it might name a file or a command.
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _reasons(groups: dict[str, str]) -> dict[str, str]:
    return {name: reason for reason, names in groups.items() for name in names.split()}


ALIASES = {
    "data_placement": "dataplacement",
    "fileoffset": "offset",
    "fill_fs": "fill_device",
    "io_limit": "io_size",
    "iomem": "mem",
    "nr_files": "nrfiles",
    "readwrite": "rw",
    "timeout": "runtime",
    "wait_for_previous": "stonewall",
}

SYNCHRONOUS_ENGINES = _words("mmap psync pvsync pvsync2 splice sync vsync")
KERNEL_ENGINES = SYNCHRONOUS_ENGINES | _words("io_uring libaio posixaio")
ONE_DEVICE_ENGINES = _words("libblkio nbd rbd")
"""Their own options name the device, which all jobs then share."""
OTHER_BLOCK_ENGINES = ONE_DEVICE_ENGINES | _words("aio libiscsi solarisaio windowsaio")
"""They reach a block device in some other way, which the benchmark's way replaces."""

REFUSED_ENGINES = _reasons(
    {
        "makes no I/O": "cpp_null cpuio null",
        "runs a program": "exec",
        "measures a network, not a disk": "net netsplice rdma",
        "measures a file system's own operations": """dircreate dirdelete dirstat e4defrag falloc
            filecreate filedelete filestat ftruncate""",
        "needs an object store, not a disk": "http rados",
        "needs a particular file system": """dfs gfapi gfapi_async ime_aio ime_psync ime_psyncv
            libhdfs nfs""",
        "needs persistent memory": "dev-dax libpmem",
        "needs a GPU": "libcufile",
        "needs an NVMe device": "io_uring_cmd xnvme",
        "needs a SCSI device": "sg",
        "needs a zoned device": "libzbc",
        "needs a raw flash device": "mtd",
    }
)

KEPT = _words("""
    allrandrepeat ba blockalign blocksize blocksize_range blocksize_unaligned bs bs_is_seq_rand
    bs_unaligned bsrange bssplit buffer_compress_chunk buffer_compress_percentage buffer_pattern
    clocksource continue_on_error cpumask cpus_allowed cpus_allowed_policy dedupe_global
    dedupe_mode dedupe_percentage dedupe_working_set_percentage description do_verify end_fsync
    error_dump exit_what exitall exitall_on_error experimental_verify flow flow_id flow_sleep
    flow_watermark fsync fsync_on_close hugepage-size ignore_error io_size iodepth iodepth_batch
    iodepth_batch_complete iodepth_batch_complete_max iodepth_batch_complete_min
    iodepth_batch_submit iodepth_low iomem_align kb_base latency_percentile latency_run
    latency_target latency_window loops max_latency mem mem_align name new_group nice norandommap
    numa_cpu_nodes numa_mem_policy number_ios numjobs offset offset_align offset_increment
    percentage_random prio prioclass priohint random_distribution random_generator randrepeat
    randseed rate rate_cycle rate_ignore_thinktime rate_iops rate_iops_min rate_min rate_process
    ratecycle ratemin refill_buffers runtime rw rw_sequencer rwmixread rwmixwrite
    scramble_buffers serialize_overlap size softrandommap ss ss_dur ss_interval ss_ramp startdelay
    steadystate steadystate_check_interval steadystate_duration steadystate_ramp_time stonewall
    thinkcycles thinktime thinktime_blocks thinktime_blocks_type thinktime_iotime thinktime_spin
    thread time_based trim_backlog trim_backlog_batch trim_percentage trim_verify_zero verify
    verify_async verify_async_cpus verify_backlog verify_backlog_batch verify_fatal
    verify_header_seed verify_interval verify_offset verify_only verify_pattern
    verify_write_sequence wait_for zero_buffers zonemode zonerange zonesize zoneskip
""")

KERNEL = _words("""
    buffered cmdprio cmdprio_bssplit cmdprio_class cmdprio_hint cmdprio_percentage direct
    fadvise_hint fdatasync fixedbufs force_async hipri hipri_percentage invalidate io_submit_mode
    libaio_vectored nonvectored nowait registerfiles sqthread_poll sqthread_poll_cpu sync
    sync_file_range uncached userspace_reap write_barrier write_hint
""")
"""They speak to a kernel, so they apply only in a guest."""

TARGET = _words("""
    allow_file_create allow_mounted_write busy_poll clientname clustername create_fsync
    create_on_open create_serialize directory fallocate file_append file_service_type filename
    filename_format filesize fill_device initiator ioengine libblkio_driver
    libblkio_force_enable_completion_eventfd libblkio_num_entries libblkio_path
    libblkio_pre_connect_props libblkio_pre_start_props libblkio_queue_size libblkio_vectored
    libblkio_wait_mode libblkio_write_zeroes_on_trim lockfile nrfiles opendir openfiles
    overwrite pool pre_read rbdname unique_filename unlink unlink_each_loop uri
""")
"""They choose or prepare the target."""

REPORTING = _words("""
    block_error_percentiles bwavgtime clat_percentiles disable_bw disable_bw_measurement
    disable_clat disable_lat disable_slat disk_util group_reporting gtod_cpu gtod_reduce
    iopsavgtime job_start_clock_id lat_percentiles log_alternate_epoch log_alternate_epoch_clock_id
    log_avg_msec log_compression log_compression_cpus log_entries log_hist_coarseness log_hist_msec
    log_issue_time log_max_value log_offset log_prio log_store_compressed log_unix_epoch
    log_window_value per_job_logs percentile_list significant_figures slat_percentiles stats
    unified_rw_reporting unit_base
""")
"""The benchmark needs every job's own counts and latencies."""

LEFT_OUT = _reasons(
    {
        "the benchmark runs no command from a job file": "exec_postrun exec_prerun",
        "the benchmark writes no file that a job names": """verify_dump verify_state_load
            verify_state_save write_bw_log write_hist_log write_iolog write_iops_log
            write_lat_log""",
        "the benchmark changes no setting of the host": """cgroup cgroup_nodelete cgroup_weight gid
            ioscheduler lockmem uid""",
        "the benchmark has a warm-up of its own": "ramp_time",
        "only fio's tiobench profile reads it": "threads",
    }
)

REFUSED = _reasons(
    {
        "needs a device with atomic writes": "atomic",
        "needs a device with data placement": """dataplacement dp_scheme fdp fdp_pli fdp_pli_select
            plid_select plids""",
        "needs a device with protection information": """apptag apptag_mask md_per_io_size pi_act
            pi_chk""",
        "needs an NVMe device": "cmd_type num_range",
        "needs a zoned device": """ignore_zone_limits job_max_open_zones max_open_zones
            read_beyond_wp zone_reset_frequency zone_reset_threshold zonecapacity""",
        "needs a GPU": "gpu_dev_id",
        "replays a log, which names files of its own": """merge_blktrace_file merge_blktrace_iters
            merge_blktrace_scalars read_iolog read_iolog_chunked replay_align replay_no_stall
            replay_redirect replay_scale replay_skip replay_time_scale""",
        "loads jobs that name files of their own": "profile",
        "makes files and no requests": "create_only",
    }
)

ALL = KEPT | KERNEL | TARGET | REPORTING | {*LEFT_OUT, *REFUSED, *ALIASES}
