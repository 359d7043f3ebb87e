project('blkkin-trace', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=1', 'buildtype=debugoptimized'],
)

python = import('python').find_installation(pure: false)
blkkin = dependency('blkkin')

python.extension_module('_native', 'blkkin_trace/_native.c',
  dependencies: blkkin,
  link_args: '-Wl,-rpath,' + blkkin.get_variable('libdir'),
  install_rpath: blkkin.get_variable('libdir'),
  install: true,
  subdir: 'blkkin_trace',
)
python.install_sources(
  'blkkin_trace/__init__.py', 'blkkin_trace/_ceph.py', 'blkkin_trace/_hooks.py',
  'blkkin_trace/_http_client.py', 'blkkin_trace/_native.pyi', 'blkkin_trace/_service.py',
  'blkkin_trace/_span.py', 'blkkin_trace/logging.py', 'blkkin_trace/py.typed',
  'blkkin_trace/wsgi.py',
  subdir: 'blkkin_trace',
)
