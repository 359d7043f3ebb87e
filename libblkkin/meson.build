project('libblkkin', 'c', 'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'cpp_std=c++17', 'warning_level=2', 'buildtype=debugoptimized'],
)
add_project_arguments('-D_GNU_SOURCE', language: 'c')

python = find_program('python3')
catalogue = files('catalogue.py')
layers = run_command(python, catalogue, 'layers', check: true).stdout().split()
includes = include_directories('include', 'protocol', 'src')
threads = dependency('threads')

subdir('include/blkkin/stages')
names = custom_target('names.c',
  input: stage_files,
  output: 'names.c',
  command: [python, catalogue, 'names', '@INPUT@'],
  capture: true,
)

system_calls = custom_target('system_calls.h',
  output: 'system_calls.h',
  command: [find_program('system-calls.sh'), meson.get_compiler('c').cmd_array()],
  capture: true,
)

libblkkin = shared_library('blkkin',
  'src/app.c', 'src/http.c',
  'src/buffer.c', 'src/clock.c', 'src/control.c', 'src/counters.c', 'src/focus.c',
  'src/kernel.c', 'src/kernel_spans.c', 'src/process.c', 'src/request.c', 'src/sampler.c',
  'src/span.c', 'src/stream.c', 'src/util.c', 'src/volume.c',
  names, stage_headers, system_calls,
  include_directories: includes,
  dependencies: [threads, dependency('dl')],
  gnu_symbol_visibility: 'hidden',
  # Its thread outlives a dlclose() of the library that brought it in.
  link_args: ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions'],
  version: '1.0.0',
  install: true,
)
blkkin = declare_dependency(
  link_with: libblkkin,
  sources: stage_headers,
  include_directories: includes,
  dependencies: threads,
)

lttng_backend = shared_module('lttng', 'src/lttng.c', 'src/lttng_fork.c',
  name_prefix: '',
  include_directories: includes,
  dependencies: dependency('lttng-ust', version: '>= 2.13'),
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir') / 'blkkin',
)

install_headers('include/blkkin.h', 'include/blkkin.hpp')
install_headers('include/blkkin/backend.h', 'include/blkkin/request.h', 'include/blkkin/span.h',
  'include/blkkin/app.h', 'include/blkkin/app.hpp', 'include/blkkin/http.h',
  'include/blkkin/server.h', 'include/blkkin/thread.h',
  subdir: 'blkkin',
)
import('pkgconfig').generate(libblkkin, description: 'Low-overhead request tracing')

subdir('test')
