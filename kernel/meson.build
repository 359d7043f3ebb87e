project('blkkin-kernel', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)
add_project_arguments('-D_GNU_SOURCE', language: 'c')

protocol = '../libblkkin/protocol'
multiarch = run_command(meson.get_compiler('c').cmd_array(), '-print-multiarch', check: true)

object = custom_target('watch.bpf.o',
  input: 'src/watch.bpf.c',
  output: 'watch.bpf.o',
  depfile: 'watch.bpf.d',
  command: [
    find_program('clang'), '--target=bpf', '-mcpu=v3', '-O2', '-g', '-Wall', '-Werror',
    '-I', meson.current_source_dir() / protocol,
    '-idirafter', '/usr/include' / multiarch.stdout().strip(),
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
skeleton = custom_target('watch.skel.h',
  input: object,
  output: 'watch.skel.h',
  command: [find_program('bpftool'), 'gen', 'skeleton', '@INPUT@', 'name', 'watch'],
  capture: true,
)

loader = executable('blkkin-kernel',
  'src/duty.c', 'src/main.c', 'src/program.c', 'src/server.c', skeleton,
  include_directories: protocol,
  dependencies: [dependency('libbpf', version: '>= 1.1'), dependency('libsystemd')],
  install: true,
)

subdir('test')
