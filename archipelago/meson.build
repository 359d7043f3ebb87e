# SPDX-License-Identifier: MIT
project(
  'archipelago',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.1',
  default_options: ['c_std=gnu11', 'warning_level=2'],
)

add_project_arguments('-D_GNU_SOURCE', '-Wno-unused-parameter', '-Wshadow', language: 'c')

includes = include_directories('include', 'src')
glib = dependency('glib-2.0', version: '>=2.76')
rados = meson.get_compiler('c').find_library('rados')
# librados allocates dozens of times for each request. A sanitizer brings its own allocator.
allocator = get_option('b_sanitize') == 'none' ? dependency('libtcmalloc_minimal') : []
runpath = get_option('runpath')

format_sources = files('src/format/map.c', 'src/format/names.c', 'src/transport/protocol.c')

# All that a client needs. It uses nothing but libc.
core = declare_dependency(
  include_directories: includes,
  link_with: static_library(
    'core',
    format_sources,
    'src/transport/arena.c',
    'src/transport/inbox.c',
    'src/transport/link.c',
    'src/transport/outbox.c',
    'src/transport/segment.c',
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
  ),
)

peer_dependencies = [core, glib, dependency('inih')]
peer = declare_dependency(
  dependencies: peer_dependencies,
  link_with: static_library(
    'peer',
    'src/peer/blocker.c',
    'src/peer/config.c',
    'src/peer/loop.c',
    'src/peer/startup.c',
    dependencies: peer_dependencies,
  ),
)

shared_library(
  'archipelago',
  'src/batching.c',
  'src/client.c',
  'src/crowding.c',
  'src/shortcut.c',
  dependencies: core,
  gnu_symbol_visibility: 'hidden',
  soversion: 1,
  install: true,
  install_rpath: runpath,
)
install_headers('include/archipelago.h')

programs = {
  'vlmc': files('src/vlmc.c'),
  'archip-vlmcd': files('src/vlmcd.c'),
  'archip-mapperd': files(
    'src/mapperd/lookup.c',
    'src/mapperd/main.c',
    'src/mapperd/manage.c',
    'src/mapperd/store.c',
    'src/mapperd/volume.c',
  ),
  'archip-filed': files(
    'src/filed/descriptors.c',
    'src/filed/files.c',
    'src/filed/locks.c',
    'src/filed/main.c',
  ),
  'archip-radosd': files('src/radosd/cluster.c', 'src/radosd/locks.c', 'src/radosd/main.c'),
}
foreach name, sources : programs
  executable(
    name,
    sources,
    dependencies: name == 'archip-radosd' ? [peer, rados, allocator] : peer,
    install: true,
    install_rpath: runpath,
  )
endforeach

shared_module('crash-shim', 'tests/crash_shim.c', override_options: ['b_sanitize=none'])

if get_option('fuzzer')
  executable(
    'fuzz-map',
    'tests/fuzz_map.c',
    format_sources,
    include_directories: includes,
    c_args: '-fsanitize=fuzzer',
    link_args: '-fsanitize=fuzzer',
  )
endif
