capture = static_library('capture', 'capture.c', 'decode.c',
  dependencies: blkkin,
  build_by_default: false,
)

foreach source : [
  'app.cc', 'headers.c', 'outage.c',
  'clock.c', 'control.c', 'fork.c', 'full_buffer.c', 'sampling.c', 'scopes.cc', 'session.c',
  'threads.c', 'tree.c', 'unconfigured.c', 'unsampled.c',
]
  name = source.split('.')[0]
  program = executable(name, source,
    link_whole: capture,
    dependencies: blkkin,
    export_dynamic: true,
    build_by_default: false,
  )
  test(name, program, timeout: 120)
endforeach

steady = executable('steady', 'steady.c', dependencies: blkkin, build_by_default: false)
with_lttng = {'lttng': steady}
# ThreadSanitizer does not let the child of a process with threads start any.
if 'thread' not in get_option('b_sanitize')
  with_lttng += {
    'prefork': executable('prefork', 'prefork.c', dependencies: blkkin, build_by_default: false),
  }
endif
foreach name, program : with_lttng
  test(name, find_program('../bench/private-lttng.sh'),
    args: [files(name + '.sh'), program],
    env: {
      'BLKKIN_BACKEND': lttng_backend.full_path(),
      'TSAN_OPTIONS': 'suppressions=' + meson.current_source_dir() / 'tsan.supp',
    },
    depends: lttng_backend,
    timeout: 240,
  )
endforeach
